"""The options of `simulate`."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from pathlib import Path
from typing import Annotated

from alearn.labels.options import UnknownOption
from alearn.options import Argument, Option
from alearn.selection.options import WHICH_CHIPS
from alearn.training.options import EpochsOption


class SimulateOptions(EpochsOption, UnknownOption):
    """The options of `simulate`."""

    fields: Annotated[Path, Argument()]
    """Every field on the imagery, in any vector format."""
    strategy: Annotated[Sequence[str], Option("NAME")]
    """A strategy to compare, such as auto or confidence+diverse+patch112. Repeat it."""
    _: KW_ONLY
    rounds: Annotated[int, Option("R", min=1)]
    """How many rounds to run."""
    n: Annotated[int | None, Option(min=1, short="-n")] = None
    """How many chips each round selects."""
    hours: Annotated[float | None, Option("H")] = None
    """Instead of a number of chips, the hours of training labels in a round."""
    seeds: Annotated[Sequence[int], Option("1,2,3", commas=True)] = (1, 2, 3)
    """Each strategy runs once with each seed."""
    holdout: Annotated[int | None, Option("N", WHICH_CHIPS, min=1)] = None
    """How many val and test chips to label."""
    own_first_round: Annotated[bool, Option(group=WHICH_CHIPS)] = False
    """From ImageNet weights, all strategies share a random first round. With this, those that need
    no model choose their own.
    """
