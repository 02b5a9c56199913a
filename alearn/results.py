"""What the methods of `Workspace` return. The commands' JSON is these values, field for field."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path


@dataclass(frozen=True)
class Added:
    """New scenes, and their chips by split."""

    scenes: int
    chips: dict[str, int]
    labelled: int


@dataclass(frozen=True)
class Fetched:
    """`added` is None after a dry run."""

    folder: Path
    window_a: tuple[date, date]
    window_b: tuple[date, date]
    blocks: int
    added: Added | None


@dataclass(frozen=True)
class Scored:
    chips: int
    new: int


@dataclass(frozen=True)
class SelectedChip:
    """A held-out chip has the strategy "holdout". Random draws have no score."""

    id: int
    split: str
    strategy: str
    score: float | None
    crs: str
    bounds: tuple[float, float, float, float]


@dataclass(frozen=True)
class Selection:
    """`project_url` is set if the round was pushed."""

    round: int
    chips: list[SelectedChip]
    project_url: str | None = None


@dataclass(frozen=True)
class Pushed:
    round: int
    new_tasks: int
    project_url: str


@dataclass(frozen=True)
class Flag:
    """A label that someone should look at again."""

    round: int
    chip: int
    reason: str
    url: str | None


@dataclass(frozen=True)
class Pulled:
    new_revisions: int
    waiting: int
    flags: list[Flag]


@dataclass(frozen=True)
class Imported:
    """`empty` of the `chips` hold no field; `changed` of them got a new revision."""

    chips: int
    empty: int
    changed: int
    waiting: int


@dataclass(frozen=True)
class Row:
    """One model on one set, in fractions; None is undefined. `intervals` are 95%."""

    round: int
    model: str
    set: str
    pixel_iou: float | None
    pixel_precision: float | None
    pixel_recall: float | None
    object_precision: float | None
    object_recall: float | None
    object_f1: float | None
    chips: int
    intervals: dict[str, tuple[float, float] | None]
    details: dict[str, float | None] = field(default_factory=dict)


@dataclass(frozen=True)
class Change:
    """A round's model less the one that it followed, with a paired 95% interval."""

    round: int
    set: str
    metric: str
    change: float
    interval: tuple[float, float] | None
    within_noise: bool


@dataclass(frozen=True)
class Robustness:
    """Translation is a share of agreeing pixels. The others are mean absolute changes by metric."""

    round: int
    model: str
    set: str
    translation_consistency: float | None
    window_order: dict[str, float | None]
    preprocessing: dict[str, float | None]
    scale: dict[str, float | None]


@dataclass(frozen=True)
class Evaluation:
    protocol: str
    rows: list[Row]
    changes: list[Change]
    robustness: list[Robustness] = field(default_factory=list)


@dataclass(frozen=True)
class Finetuned:
    """`model` is the checkpoint now in use: an earlier one, if this round was not accepted."""

    round: int
    accepted: bool
    model: Path
    evaluation: Evaluation
    report: Path


@dataclass(frozen=True)
class RoundStatus:
    """`state` is open, closed, rejected or cancelled. `unpulled` chips are done on the server."""

    round: int
    state: str
    selected: int
    labelled: int
    skipped: int
    waiting: int
    unpulled: int | None
    minutes_per_chip: float | None
    minutes_left: float | None
    project_url: str | None
    checkpoints: dict[str, Path | None]


@dataclass(frozen=True)
class Status:
    chips: int
    rounds: list[RoundStatus]
    model: Path | None


@dataclass(frozen=True)
class Run:
    """An arm after a round: the training `chips` and `fields` paid for, and its test accuracy."""

    strategy: str
    seed: int
    round: int
    chips: int
    fields: int
    pixel_iou: float | None
    object_f1: float | None
    val_pixel_iou: float | None
    val_object_f1: float | None


@dataclass(frozen=True)
class Simulation:
    runs: list[Run]
    page: Path


@dataclass(frozen=True)
class Mapped:
    """`fields` is None for a raster of classes."""

    path: Path
    fields: int | None


@dataclass(frozen=True)
class Changed:
    """`layer` holds the `fields`, of either year, that the mask touches."""

    mask: Path
    layer: Path
    fields: int
    hectares: float


@dataclass(frozen=True)
class Exported:
    folder: Path
    chips: int
    model: Path | None


@dataclass(frozen=True)
class Studio:
    """`invite_url` is set if other machines can reach the server. `wait` blocks while it runs."""

    url: str
    login_file: Path
    invite_url: str | None
    wait: Callable[[], None] = field(repr=False)
