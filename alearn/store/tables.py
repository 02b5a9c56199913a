"""The database. A change here needs a migration; a test compares the two."""

from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, NotRequired

from sqlalchemy import Dialect, String, TypeDecorator
from sqlmodel import JSON, Field, SQLModel
from typing_extensions import TypedDict  # pydantic cannot read the standard one before 3.12

from alearn.labels.history import timestamp
from alearn.states import (
    Action,
    Aside,
    HeldOutBy,
    LabelStatus,
    ModelKind,
    Origin,
    RoundState,
    Split,
    Stratum,
)


class _EnumText(TypeDecorator[StrEnum]):
    """Plain text in the database, so that a new member needs no migration."""

    impl = String
    cache_ok = True

    def __init__(self, members: type[StrEnum]) -> None:
        super().__init__()
        self.members = members

    def process_result_value(self, value: str | None, dialect: Dialect) -> StrEnum | None:
        return None if value is None else self.members(value)


def _enum(members: type[StrEnum], **options: Any) -> Any:
    return Field(sa_type=_EnumText(members), **options)


def _patch() -> Any:
    """The column, row and side of a square of a chip, in pixels; NULL for all of it."""
    return Field(default=None, sa_type=JSON(none_as_null=True))


def _this_second() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


class Property(SQLModel, table=True):
    """A value that belongs to the workspace as a whole."""

    __tablename__ = "fact"

    name: str = Field(primary_key=True)
    value: Any = Field(sa_type=JSON)


class File(TypedDict):
    """Bands of a file. A path inside the workspace is relative to it, so that it can be moved.

    `stamp` changes when the file is written, and `sample` when its bytes do. `pixels` and `values`
    are the bands' fingerprint, which a mask lacks. A zip file's `member` holds the bands.
    """

    path: str
    bands: list[int]
    stamp: str
    sample: str
    member: NotRequired[str]
    pixels: NotRequired[list[str]]
    values: NotRequired[list[float]]


class Source(SQLModel, table=True):
    """A scene, field for field."""

    id: int = Field(default=None, primary_key=True)
    files: list[File] = Field(sa_type=JSON)
    mask: File | None = Field(sa_type=JSON)
    gains: list[float] = Field(sa_type=JSON)
    offsets: list[float] = Field(sa_type=JSON)
    reflectance: bool
    crs: str
    transform: list[float] = Field(sa_type=JSON)
    width: int
    height: int
    retain: bool
    nodata: float | None = None
    year: int | None = None
    cohort: str | None = None
    """Shared by the scenes that have been in the same draws of held-out chips, if any."""
    held_out_by: HeldOutBy = _enum(HeldOutBy, default=HeldOutBy.BLOCKS)
    earlier_pixels: list[str] = Field(default_factory=list, sa_type=JSON)
    """The keys of the pixels that it had before corrections, which handed-out files may name."""


class ChipRow(SQLModel, table=True):
    """`x` and `y` are the equal-area centre. `aside` says why a chip may not be used, if so."""

    __tablename__ = "chip"

    id: int = Field(default=None, primary_key=True)
    source_id: int = Field(foreign_key="source.id", index=True)
    row: int
    col: int
    x: float
    y: float
    split: Split = _enum(Split)
    aside: Aside | None = _enum(Aside, default=None)
    label_id: int | None = Field(default=None, index=True)
    """The revision that counts, as `labels.history.decide` last ruled."""
    drawn: bool = False
    """Whether it is a held-out chip that was drawn at random for labelling."""
    stratum: Stratum | None = _enum(Stratum, default=None)
    """None unless a draw of held-out chips has looked at it."""


class Scoring(SQLModel, table=True):
    """All that a score depends on. The model or the land cover is empty if it played no role.

    One that is not `exact` is a survey: its features only decide which chips get exact scores.
    """

    id: int = Field(default=None, primary_key=True)
    model_digest: str
    landcover: str
    exact: bool
    measures: str
    code: str = ""
    """A digest of the code that computed the measures."""


class ScoreBlock(SQLModel, table=True):
    """Little-endian arrays with a row for each chip: int64 ids, float32 measures, float16 features.

    A million chips load in a fraction of a second so, and a new measure needs no new column.
    """

    id: int = Field(default=None, primary_key=True)
    scoring_id: int = Field(foreign_key="scoring.id", index=True)
    chips: bytes
    measures: bytes
    features: bytes


class Training(TypedDict):
    """How a round's `finetune` went. `scales` holds the val metrics of each scale tried.

    The first three are digests: of the labels, of the imagery and masks, and of the options.
    `last_label` is the id of the newest label of the time, and `new_chips` of the `chips` had a
    newer one than the round before knew. `choice` says why the round ended with its `result`.
    """

    labels: str
    inputs: NotRequired[str]
    recipe: str
    chips: int
    history: list[dict[str, Any]]
    best_epoch: int
    scale: float | None
    scale_reason: str | None
    scales: list[dict[str, Any]]
    last_label: int
    new_chips: int
    choice: str | None


class Round(SQLModel, table=True):
    """`key` is random, and marks the round's project and tasks in Label Studio as its own."""

    number: int = Field(primary_key=True)
    key: str
    state: RoundState = _enum(RoundState, default=RoundState.OPEN)
    opened_at: str = Field(default_factory=_this_second)
    scoring_id: int | None = Field(default=None, foreign_key="scoring.id")
    server: str | None = None
    project_id: int | None = None
    training: Training | None = Field(default=None, sa_type=JSON)
    followed: str | None = None
    """The name of the model that the round went on from, and is compared with."""
    result: str | None = None
    """The name of the model that the round ended with."""


class Pick(SQLModel, table=True):
    """A chip sent for labelling, with the regions that it was offered with, once it has been."""

    round: int = Field(foreign_key="round.number", primary_key=True)
    chip_id: int = Field(foreign_key="chip.id", primary_key=True)
    rank: int
    strategy: str
    score: float | None
    annotators: int = 1
    released: bool = False
    offered: list[dict[str, Any]] | None = Field(default=None, sa_type=JSON)
    packaged: list[str] | None = Field(default=None, sa_type=JSON)
    """A digest of the chip's outlines in each `qgis` package, as it was written."""
    minutes: float | None = None
    """That one annotator was expected to take."""
    patch: list[int] | None = _patch()


class Label(SQLModel, table=True):
    """One revision of what someone said about a chip. Rows are added, never changed or deleted.

    `reference` names the file or the annotation. The shapes are WKB, in the chip's CRS; a label
    from an FTW folder has none, since its mask is read where it lies.
    """

    id: int = Field(default=None, primary_key=True)
    chip_id: int = Field(foreign_key="chip.id", index=True)
    round: int | None = Field(default=None, foreign_key="round.number")
    status: LabelStatus = _enum(LabelStatus, default=LabelStatus.LABELLED)
    origin: Origin = _enum(Origin)
    reference: str
    digest: str
    fields: bytes | None = None
    unknown: bytes | None = None
    annotator: str | None = None
    seconds: float | None = None
    task_id: int | None = None
    raw: dict[str, Any] | None = Field(default=None, sa_type=JSON)
    made_at: str = Field(default_factory=timestamp)
    round_key: str | None = None
    presence_only: bool = False
    in_bulk: bool = False
    is_check: bool = False
    is_review: bool = False
    problem: str | None = None
    """Why an invalid annotation cannot be read."""
    brought_from: list[str] = Field(default_factory=list, sa_type=JSON)
    """The folders of the workspaces that it came through, from the one where it was made."""
    patch: list[int] | None = _patch()
    handout: str | None = None
    """The key of the package or `labels.gpkg` that it came back in, which copies of that share."""


class Recall(SQLModel, table=True):
    """A chip that has a label, sent to annotators again in the project that `key` marks.

    One for review has a `reason`. A check has none, and lies unmarked among a round's chips.
    """

    key: str = Field(primary_key=True)
    chip_id: int = Field(foreign_key="chip.id", primary_key=True)
    label_id: int = Field(foreign_key="label.id")
    reason: str | None = None
    offered: list[dict[str, Any]] = Field(sa_type=JSON)


class TaskListing(SQLModel, table=True):
    """The annotations that a chip's task held at some time. Rows are only added."""

    id: int = Field(default=None, primary_key=True)
    chip_id: int = Field(foreign_key="chip.id", index=True)
    round_key: str
    task_id: int
    listed_at: str
    annotations: list[str] = Field(sa_type=JSON)


class LabelDecision(SQLModel, table=True):
    """A withdrawal or a restoration. Rows are only added."""

    id: int = Field(default=None, primary_key=True)
    label_id: int = Field(foreign_key="label.id", index=True)
    action: Action = _enum(Action)
    made_at: str


class Model(SQLModel, table=True):
    """A checkpoint: the base (round 0), or a round's finetuned or merged model.

    `parents` names what it was made from: the start of a finetuned model, and the base and the
    finetuned models of a merged one. `digest` is of the weights, and `file_digest` of the bytes.
    """

    round: int = Field(primary_key=True)
    kind: ModelKind = _enum(ModelKind, primary_key=True)
    path: str
    digest: str
    parents: list[str] = Field(default_factory=list, sa_type=JSON)
    file_digest: str | None = None

    @property
    def name(self) -> str:
        return f"{self.round}:{self.kind}"


class ModelChoice(SQLModel, table=True):
    """A model was put to use, by a round or by `use`. The last row holds."""

    id: int = Field(default=None, primary_key=True)
    model: str
    made_at: str = Field(default_factory=timestamp)


class Metric(SQLModel, table=True):
    """A model's counts on a held-out chip. `basis` is a digest of all else that they rest on."""

    model_digest: str = Field(primary_key=True)
    chip_id: int = Field(foreign_key="chip.id", primary_key=True)
    basis: str
    counts: list[int] = Field(sa_type=JSON)
    by_size: list[list[int]] = Field(sa_type=JSON)
    """The matched, false and missed objects of each class of size."""


class Output(SQLModel, table=True):
    """A file as alearn wrote it, by which an edit is told. `content` is a digest of its subject."""

    id: int = Field(default=None, primary_key=True)
    path: str = Field(index=True)
    file_digest: str
    content: str
