"""Merges the state dicts of several fine-tuned models into one."""

from merging.methods import METHODS
from merging.state import MergeError, State, check_compatible, merge

__all__ = ["METHODS", "MergeError", "State", "check_compatible", "merge"]
