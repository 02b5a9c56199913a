"""Measures chips, and ranks them by how useful their labels would be."""

from strategies.evidence import Evidence
from strategies.pool import Ids, Pool, shuffled
from strategies.selection import Pick, Plan, ranking, select
from strategies.table import MEASURES, RECIPES, STRATEGIES, image_features, is_auto, measure

__all__ = [
    "MEASURES",
    "RECIPES",
    "STRATEGIES",
    "Evidence",
    "Ids",
    "Pick",
    "Plan",
    "Pool",
    "image_features",
    "is_auto",
    "measure",
    "ranking",
    "select",
    "shuffled",
]
