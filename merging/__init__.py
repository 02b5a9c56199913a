"""Model merging: state dicts in, state dict out."""

from merging.methods import METHODS
from merging.state import MergeError, State, check_compatible, merge

__all__ = ["METHODS", "MergeError", "State", "check_compatible", "merge"]
