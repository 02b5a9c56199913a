"""An arm of a simulation, as it is written: strategies joined by +, and perhaps a patch."""

import re
from dataclasses import dataclass
from typing import Self

from alearn.errors import RoundError

SMALLEST_PATCH = 16


@dataclass(frozen=True)
class Arm:
    """With a `patch`, a square of so many pixels is labelled of each training chip."""

    name: str
    strategies: list[str]
    patch: int | None

    @classmethod
    def of(cls, name: str, chip_size: int) -> Self:
        strategies = []
        patch = None
        for part in name.lower().split("+"):
            if sized := re.fullmatch(r"patch ?(\d+)", part.strip()):
                patch = int(sized[1])
            else:
                strategies.append(part.strip())
        if patch is not None and not SMALLEST_PATCH <= patch <= chip_size:
            raise RoundError(
                f"A patch is a part of a chip, and chips here are {chip_size} px. In {name}, give "
                f"it from {SMALLEST_PATCH} to {chip_size}, as in patch{chip_size // 2}."
            )
        return cls(name, strategies, patch)
