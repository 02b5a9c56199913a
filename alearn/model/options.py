"""Declares the options of `use`, and those that say how a model is run."""

from dataclasses import KW_ONLY
from typing import Annotated

from alearn.options import SPEED, Argument, Option, Options


class SchedulerOption(Options):
    """The option of the commands that can run on a cluster."""

    _: KW_ONLY
    scheduler: Annotated[str | None, Option("ADDRESS", SPEED)] = None
    """Run the model on the Dask cluster at this address."""


class AverageViewsOption(Options):
    """The option of the commands that can predict with test-time augmentation."""

    _: KW_ONLY
    average_views: Annotated[bool, Option(group=SPEED)] = False
    """Average four turned and mirrored views. It takes four times as long."""


class UseOptions(Options):
    """The options of `use`."""

    model: Annotated[str, Argument("ROUND[:KIND]")]
    """A round, such as 2, or a name that `models` lists. The base is 0."""
