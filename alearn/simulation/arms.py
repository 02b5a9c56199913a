"""An arm of a simulation, as it is written: strategies joined by +, and perhaps a patch."""

import re
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class Arm:
    """With a `patch`, a square of so many pixels is labelled of each training chip."""

    name: str
    strategies: list[str]
    patch: int | None

    @classmethod
    def of(cls, name: str) -> Self:
        strategies = []
        patch = None
        for part in name.lower().split("+"):
            if sized := re.fullmatch(r"patch ?(\d+)", part.strip()):
                patch = int(sized[1])
            else:
                strategies.append(part.strip())
        return cls(name, strategies, patch)
