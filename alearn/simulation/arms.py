"""Parses the values of --strategy, such as confidence+diverse+patch112."""

import re
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class Arm:
    """One of the alternatives that a simulation compares."""

    name: str
    strategies: list[str]
    patch: int | None  # If set, only a square this many pixels wide is labelled on training chips.

    @classmethod
    def parse(cls, name: str) -> Self:
        """Return the arm for a name, which joins strategies and an optional patch size with +."""
        strategies = []
        patch = None
        for part in name.lower().split("+"):
            if sized := re.fullmatch(r"patch ?(\d+)", part.strip()):
                patch = int(sized[1])
            else:
                strategies.append(part.strip())
        return cls(name, strategies, patch)
