"""Query strategies: numbers in, ranking out."""

from strategies.evidence import Evidence
from strategies.pool import Ids, Pool, shuffled
from strategies.selection import Choice, Plan, ranking, select
from strategies.table import MEASURES, RECIPES, STRATEGIES, Strategy, is_auto, looks, measure

__all__ = [
    "MEASURES",
    "RECIPES",
    "STRATEGIES",
    "Choice",
    "Evidence",
    "Ids",
    "Plan",
    "Pool",
    "Strategy",
    "is_auto",
    "looks",
    "measure",
    "ranking",
    "select",
    "shuffled",
]
