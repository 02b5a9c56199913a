"""Query strategies: numbers in, ranking out."""

from strategies.scores import MEASURES, agriculture_share, measure_chip
from strategies.selection import Choice, Pool, draw_holdout, select, shuffled
from strategies.table import RECIPES, STRATEGIES, Strategy, expand

__all__ = [
    "MEASURES",
    "RECIPES",
    "STRATEGIES",
    "Choice",
    "Pool",
    "Strategy",
    "agriculture_share",
    "draw_holdout",
    "expand",
    "measure_chip",
    "select",
    "shuffled",
]
