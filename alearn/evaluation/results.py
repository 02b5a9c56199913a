"""What the commands of this package return."""

import math
from dataclasses import field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from alearn.base_result import Result, frame_of
from alearn.words import percent

if TYPE_CHECKING:
    import pandas as pd


class Flag(Result):
    """A label that someone should look at again."""

    round: int
    chip: int
    reason: str
    url: str | None


class Row(Result):
    """The metrics of one model on one set, from 0 to 1. None means undefined."""

    round: int | None  # None for a model or a layer from outside the workspace
    model: str
    set: str
    pixel_iou: float | None
    pixel_precision: float | None
    pixel_recall: float | None
    object_precision: float | None
    object_recall: float | None
    object_f1: float | None
    chips: int
    intervals: dict[str, tuple[float, float] | None]  # 95%, by metric
    details: dict[str, float | None] = field(default_factory=dict)
    blocks: int = 0  # the number of held-out blocks that contain fields
    boundary_iou: float | None = None
    boundary_dice: float | None = None
    right_farmland: float | None = None  # the share of farmland in fields that were matched


class Change(Result):
    """The figure of `model` minus that of the model `against`, on the same chips."""

    round: int | None
    set: str
    metric: str
    change: float
    interval: tuple[float, float] | None  # paired, 95%
    within_noise: bool  # also True if there are too few blocks to tell
    model: str = ""
    against: str = ""
    p_value: float | None = None  # None if there are too few blocks


class Robustness(Result):
    """How much a model's results change with input that should make no difference.

    The dicts are by metric. `offset` has signed gains, and the others mean absolute changes.
    """

    round: int
    model: str
    set: str
    translation_consistency: float | None  # the share of pixels whose class survives a shift
    window_order: dict[str, float | None]
    preprocessing: dict[str, float | None]
    scale: dict[str, float | None]
    offset: dict[str, float | None] = field(default_factory=dict)  # with Sentinel-2's +1000 added


class Group(Result):
    """The figures of the model in use for one field size or one zone."""

    by: str  # "size" or "zone"
    name: str
    set: str
    chips: int
    fields: int  # the number of true fields
    figures: dict[str, float | None]  # by metric
    intervals: dict[str, tuple[float, float] | None]  # 95%, by metric


class LayerAccuracy(Result):
    """How good the layer is that `predict` writes with the model in use.

    Both figures are shares of all farmland. `checked` lies in fields that people have checked.
    `right_farmland` adds what the model gets right elsewhere, as measured on a held-out `set`.
    """

    right_farmland: float
    interval: tuple[float, float] | None  # 95%
    checked: float
    set: str
    unchecked_hectares: float = 0  # of all land, farmed or not

    def __str__(self) -> str:
        spread = " (95% interval: {:.0%} to {:.0%})".format(*self.interval) if self.interval else ""
        return (
            f"In the layer that `alearn predict` writes, {self.right_farmland:.0%} of the farmland "
            f"lies in right fields{spread}. People have checked {percent(self.checked)} of the "
            f"farmland, and the rest is estimated from the {self.set} chips."
        )


class Evaluation(Result):
    """The figures of every model on every held-out set."""

    protocol: str
    rows: list[Row]
    changes: list[Change]  # each round's result against the model that was in use before it
    robustness: list[Robustness] = field(default_factory=list)
    comparisons: list[Change] = field(default_factory=list)  # other pairs of models
    in_use: str | None = None  # a name such as "2:merged"
    notes: list[str] = field(default_factory=list)  # advice, and limits of the figures
    breakdown: list[Group] = field(default_factory=list)
    layer: LayerAccuracy | None = None

    def to_frame(self) -> "pd.DataFrame":
        """Return a table by model and set. Intervals are in columns like `object_f1_low`."""
        frame = frame_of(Row, self.rows).drop(columns=["intervals", "details"])
        for index, row in enumerate(self.rows):
            for metric, interval in row.intervals.items():
                frame.loc[index, [f"{metric}_low", f"{metric}_high"]] = interval or math.nan
            for name, value in row.details.items():
                frame.loc[index, name] = value
        return frame.astype({"round": "Int64"})


class ModelInfo(Result):
    """A model, where it came from, and its figures."""

    name: str  # as the command `use` takes it
    round: int
    kind: str
    path: Path
    digest: str
    parents: list[str]  # the names of the models that it was made from
    chips: int | None  # the number of training chips
    labels: str | None  # a digest of the training and val labels
    scale: float | None  # the merge scale, for a merged model
    accepted: bool
    in_use: bool
    fault: str | None  # what is wrong with the file, if anything
    figures: list[Row]


class ModelList(Result):
    """The workspace's models, with the name of the one in use."""

    models: list[ModelInfo]
    in_use: str | None
    notes: list[str]

    def to_frame(self) -> "pd.DataFrame":
        """Return a table by model, with figures in columns like `test_object_f1`."""
        frame = frame_of(ModelInfo, self.models).drop(columns="figures")
        for index, model in enumerate(self.models):
            for row in model.figures:
                for metric in ("pixel_iou", "object_f1"):
                    frame.loc[index, f"{row.set}_{metric}"] = getattr(row, metric)
        return frame


class Gain(Result):
    """The range of the change in a figure after `hours` more hours of labelling."""

    hours: float
    low: float
    high: float

    def __str__(self) -> str:
        bounds = (f"{end:+.2f}" if round(end, 2) else "0.00" for end in (self.low, self.high))
        return " to ".join(dict.fromkeys(bounds))


class Forecast(Result):
    """What a round of the team's usual length would gain.

    `gains` has the 90% range for object F1, which the `verdict` follows from. The other two ranges
    are for the layer's farmland in right fields, through a better model and through checked fields.
    """

    verdict: str  # "worth it", "not worth it", "unclear", "too early" or "no chips left"
    gains: list[Gain]  # empty for the last two verdicts
    by_training: Gain | None = None
    by_checking: Gain | None = None

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        """Return the forecast that `asdict` gave."""
        ways = {
            key: Gain(**stored[key]) for key in ("by_training", "by_checking") if stored.get(key)
        }
        return cls(stored["verdict"], [Gain(**gain) for gain in stored["gains"]], **ways)

    @property
    def favours_checking(self) -> bool:
        """Whether checked fields are expected to improve the layer more than a better model."""
        checking, training = self.by_checking, self.by_training
        if checking is None or training is None:
            return False
        is_larger = checking.low + checking.high > training.low + training.high
        return is_larger or self.verdict == "not worth it"

    def __str__(self) -> str:
        advice = {
            "worth it": "More training is likely to pay",
            "not worth it": "More training is not worth it",
            "unclear": "alearn cannot tell yet whether more training will pay",
            "too early": "alearn cannot tell yet what more training would gain. That takes two "
            "rounds that were measured on test chips",
            "no chips left": "Every chip is labelled, so more training needs more imagery",
        }[self.verdict]
        ranges = [f"{g} after {g.hours:g} more hour{'s' * (g.hours != 1)}" for g in self.gains]
        if not ranges:
            return f"{advice}."
        return f"{advice}: expect object F1 to change by {', or '.join(ranges)}."
