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
    """A held-out chip has the strategy "holdout". Random draws have no score.

    `minutes` is an estimate, for one annotator. `patch` has the bounds of the square that is asked
    for, unless that is the whole chip.
    """

    id: int
    split: str
    strategy: str
    score: float | None
    crs: str
    bounds: tuple[float, float, float, float]
    minutes: float | None = None
    patch: tuple[float, float, float, float] | None = None


@dataclass(frozen=True)
class Selection:
    """`project_url` is set if the round was pushed.

    `hours` is an estimate of all its work, `held_out_hours` included. It rests on `timed` tasks of
    the team's own, or on assumptions if there are none. `missed` is the share of the best chips
    that `fast` is expected to have passed over.
    """

    round: int
    chips: list[SelectedChip]
    project_url: str | None = None
    hours: float | None = None
    held_out_hours: float | None = None
    timed: int = 0
    missed: float = 0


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
    """`withdrawn` counts the annotations found to be deleted in Label Studio."""

    new_revisions: int
    waiting: int
    flags: list[Flag]
    withdrawn: int = 0


@dataclass(frozen=True)
class SentBack:
    chip: int
    annotator: str | None
    reason: str


@dataclass(frozen=True)
class Reviewed:
    """`project_url` is of the newest review that has chips waiting, if any has."""

    chips: list[SentBack]
    project_url: str | None
    dry_run: bool = False


@dataclass(frozen=True)
class Imported:
    """`empty` of the `chips` hold no field; `changed` of them got a new revision.

    The lists hold the ids of the chips whose label is now another: `labelled` with fields,
    `emptied` of them, and those of either kind where it `replaced` an earlier one.
    """

    chips: int
    empty: int
    changed: int
    waiting: int
    labelled: list[int] = field(default_factory=list)
    emptied: list[int] = field(default_factory=list)
    replaced: list[int] = field(default_factory=list)
    dry_run: bool = False


@dataclass(frozen=True)
class Revision:
    """One thing that someone said about a chip.

    `origin` is import, ftw or label-studio, and `reference` names the file or the annotation.
    `status` is labelled, skipped, unusable or invalid. `standing` is counts, outranked, revised,
    deleted, withdrawn, invalid or check. `fields` is None for a mask. `brought_from` lists the
    workspaces that it came through, from the one where it was made.
    """

    id: int
    chip: int
    split: str
    round: int | None
    origin: str
    reference: str
    annotator: str | None
    made_at: str
    status: str
    standing: str
    counts: bool
    fields: int | None
    presence_only: bool
    problem: str | None
    brought_from: list[str]


@dataclass(frozen=True)
class LabelHistory:
    """By chip, and then oldest first."""

    labels: list[Revision]


@dataclass(frozen=True)
class Decided:
    """After `revisions` were withdrawn or restored, other labels count on the `changed` chips.

    The `unlabelled` ones of those have none left.
    """

    revisions: int
    changed: list[int]
    unlabelled: list[int]
    waiting: int


@dataclass(frozen=True)
class Recovered:
    """What was mended, in sentences, and what could not be."""

    repairs: list[str]
    problems: list[str]


@dataclass(frozen=True)
class Row:
    """One model on one set, in fractions; None is undefined. `intervals` are 95%.

    A model from elsewhere has no `round`. `blocks` counts the held-out blocks with fields.
    """

    round: int | None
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
    blocks: int = 0
    boundary_iou: float | None = None
    boundary_dice: float | None = None


@dataclass(frozen=True)
class Change:
    """A `model`'s figure less that of the one it is set `against`, with a paired 95% interval.

    Where blocks are too few to tell, `p_value` is None and the change counts as `within_noise`.
    """

    round: int | None
    set: str
    metric: str
    change: float
    interval: tuple[float, float] | None
    within_noise: bool
    model: str = ""
    against: str = ""
    p_value: float | None = None


@dataclass(frozen=True)
class Robustness:
    """Translation is a share of agreeing pixels. The next are mean absolute changes by metric.

    `offset` is the gain, with its sign, from adding Sentinel-2's +1000 to the imagery.
    """

    round: int
    model: str
    set: str
    translation_consistency: float | None
    window_order: dict[str, float | None]
    preprocessing: dict[str, float | None]
    scale: dict[str, float | None]
    offset: dict[str, float | None] = field(default_factory=dict)


@dataclass(frozen=True)
class Group:
    """The model in use on one class of field size, or in one zone; `by` says which.

    `fields` counts the true ones. `figures` and their 95% `intervals` are by metric.
    """

    by: str
    name: str
    set: str
    chips: int
    fields: int
    figures: dict[str, float | None]
    intervals: dict[str, tuple[float, float] | None]


@dataclass(frozen=True)
class Evaluation:
    """`changes` sets each round against the model that it followed, and `comparisons` holds other
    pairs. `in_use` is a name such as "2:merged". `notes` are advice and caveats.
    """

    protocol: str
    rows: list[Row]
    changes: list[Change]
    robustness: list[Robustness] = field(default_factory=list)
    comparisons: list[Change] = field(default_factory=list)
    in_use: str | None = None
    notes: list[str] = field(default_factory=list)
    breakdown: list[Group] = field(default_factory=list)


@dataclass(frozen=True)
class ModelInfo:
    """A model and its lineage. `name` is what `use` takes, and `parents` are such names.

    `chips` were trained on, and `labels` is a digest of their labels and val's. `scale` is a
    merge's. `fault` says what is wrong with the file, if anything is.
    """

    name: str
    round: int
    kind: str
    path: Path
    digest: str
    parents: list[str]
    chips: int | None
    labels: str | None
    scale: float | None
    accepted: bool
    in_use: bool
    fault: str | None
    figures: list[Row]


@dataclass(frozen=True)
class ModelList:
    models: list[ModelInfo]
    in_use: str | None
    notes: list[str]


@dataclass(frozen=True)
class Used:
    """The model now in use, by its name and file, and the name of the one before it."""

    name: str
    model: Path
    before: str | None


@dataclass(frozen=True)
class Finetuned:
    """`model` is the checkpoint now in use: an earlier one, if this round was not accepted.

    `choice` says why the round ended with its merged or its unmerged model, if it had both.
    """

    round: int
    accepted: bool
    model: Path
    evaluation: Evaluation
    report: Path
    choice: str | None = None


@dataclass(frozen=True)
class RoundStatus:
    """`state` is open, closed, rejected or cancelled.

    `unpulled` chips are done on the server, and `drafts` there have work that was never submitted.
    """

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
    unusable: int = 0
    drafts: int | None = None


@dataclass(frozen=True)
class Gain:
    """The 90% range of the change in object F1 after so many more `hours` of training labels."""

    hours: float
    low: float
    high: float


@dataclass(frozen=True)
class Forecast:
    """`verdict` is "worth it", "not worth it", "unclear" or "too early", which has no `gains`."""

    verdict: str
    gains: list[Gain]

    def __str__(self) -> str:
        ranges = [
            f"{gain.low:+.2f} to {gain.high:+.2f} in {gain.hours:g} hours" for gain in self.gains
        ]
        advice = {
            "worth it": "More labels are likely to pay",
            "not worth it": "More labels are not worth it: even 50 hours would add under 0.01",
            "unclear": "It is not clear whether more labels will pay",
            "too early": "It is too early to tell what more labels would gain: that takes two "
            "rounds, measured on test chips",
        }[self.verdict]
        if not ranges:
            return f"{advice}."
        return f"{advice}. Expect object F1 to change by {', or '.join(ranges)}."


@dataclass(frozen=True)
class Status:
    """`hours_spent` is timed where Label Studio timed it, and else as `select` estimated it."""

    chips: int
    rounds: list[RoundStatus]
    model: Path | None
    hours_spent: float = 0
    hours_left: float = 0
    forecast: Forecast | None = None


@dataclass(frozen=True)
class Run:
    """An arm after a round: the training `chips` and `fields` paid for, and its test accuracy.

    `clicks` and `minutes` are a scripted annotator's for all labels so far, held-out ones too.
    """

    strategy: str
    seed: int
    round: int
    chips: int
    fields: int
    pixel_iou: float | None
    object_f1: float | None
    val_pixel_iou: float | None
    val_object_f1: float | None
    clicks: int | None = None
    minutes: float | None = None
    held_out_clicks: int | None = None
    held_out_minutes: float | None = None


@dataclass(frozen=True)
class Simulation:
    runs: list[Run]
    page: Path


@dataclass(frozen=True)
class Farmland:
    """On the mapped ground, corrected by test labels in so many `blocks`. At 95%."""

    hectares: float
    interval: tuple[float, float]
    blocks: int


@dataclass(frozen=True)
class FilterCost:
    """The `fields` that a filter left out, and the share of the right fields that went with them.

    That share is measured on a `set` of held-out chips, or else expected from the probabilities.
    """

    filter: str
    fields: int
    hectares: float
    recall_lost: float
    set: str | None


@dataclass(frozen=True)
class Agreement:
    """Of a fast map with the exact one, on a sample of `tiles`.

    That share of the `pixels` has the same class, and so many of the exact `fields` are `matched`.
    """

    tiles: int
    pixels: float
    fields: int
    matched: int


@dataclass(frozen=True)
class Mapped:
    """`fields` is None for a raster of classes. `hectares` are those of the layer as it is.

    Where there is no `farmland`, the `notes` say why. `view` is the map page.
    """

    path: Path
    fields: int | None
    hectares: float | None = None
    farmland: Farmland | None = None
    filters: list[FilterCost] = field(default_factory=list)
    view: Path | None = None
    notes: list[str] = field(default_factory=list)
    agreement: Agreement | None = None


@dataclass(frozen=True)
class Changed:
    """`layer` holds the `fields`, of either year, that have changed or that the mask touches.

    `hectares` are the mask's. `changes` has those that are new, lost, split and joined, and
    `replaced` the new ones by their earlier land cover. Ground in pieces has several `masks`.
    """

    mask: Path
    layer: Path
    fields: int
    hectares: float
    changes: dict[str, float] = field(default_factory=dict)
    replaced: dict[str, float] = field(default_factory=dict)
    masks: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Exported:
    folder: Path
    chips: int
    model: Path | None


@dataclass(frozen=True)
class Studio:
    """Annotators sign up at `invite_url`. `wait` blocks while the server runs."""

    url: str
    login_file: Path
    invite_url: str | None
    wait: Callable[[], None] = field(repr=False)


@dataclass(frozen=True)
class Assisting:
    """Label Studio at `server` asks `url` for outlines. `wait` blocks until it is interrupted."""

    server: str
    url: str
    wait: Callable[[], None] = field(repr=False)
