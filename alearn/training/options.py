"""Declares the options of `finetune` and `merge`."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY
from pathlib import Path
from typing import Annotated

from alearn.annotation.options import PullFirstOption
from alearn.errors import RoundError
from alearn.options import Argument, Option, Options

NO_MERGE = "none"
MERGING = "Merging"


class EpochsOption(Options):
    """The option of the commands that train."""

    _: KW_ONLY
    epochs: Annotated[int | None, Option("N", min=1)] = None
    """How many epochs to train. By default it depends on the base and the labels."""


class FinetuneOptions(EpochsOption, PullFirstOption):
    """The options of `finetune`."""

    merge: Annotated[str, Option("NAME", MERGING)] = "magmax"
    """How to merge with the base: magmax or none."""
    _: KW_ONLY
    scale: Annotated[float | None, Option("0.75", MERGING, min=0)] = None
    """The scale of the merge, from 0 (the base) to 1. By default it is chosen on val."""
    minutes: Annotated[float | None, Option("M")] = None
    """Fit the training and the report into this time."""

    def __post_init__(self) -> None:
        if self.merge == NO_MERGE and self.scale is not None:
            raise RoundError("--scale has no effect with --merge none. Leave out one of them.")
        if self.epochs is not None and self.epochs < 1:
            raise RoundError("Train for at least one epoch.")
        if self.minutes is not None and not 0 < self.minutes < math.inf:
            raise RoundError(f"Training cannot take {self.minutes} minutes. Give more than zero.")
        if self.minutes and self.epochs:
            raise RoundError("--minutes and --epochs both set the length. Leave out one of them.")


class MergeOptions(Options):
    """The options of `merge`."""

    base: Annotated[str, Argument()]
    """The base, as a checkpoint or the name of a published model."""
    tuned: Annotated[Sequence[Path], Argument()] = ()
    """Its fine-tuned checkpoints, oldest first."""
    _: KW_ONLY
    out: Annotated[Path, Option("FILE")]
    """The checkpoint to write."""
    scale: Annotated[float, Option("S", min=0)] = 0.75
    """The scale, from 0 (the base) to 1."""
    method: Annotated[str, Option("NAME")] = "magmax"
    """The way to merge."""
