"""The database's tables. A change here needs a migration, and a test compares the two."""

from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, NotRequired

from sqlalchemy import Dialect, String, TypeDecorator
from sqlalchemy.orm import declared_attr, deferred, object_session
from sqlmodel import JSON, Field, SQLModel
from typing_extensions import TypedDict  # pydantic cannot read the standard one before 3.12

from alearn.states import (
    FOR_MAP,
    Action,
    Exclusion,
    HeldOutBy,
    LabelStatus,
    ModelKind,
    Origin,
    RoundState,
    Split,
    Stratum,
)


class _EnumText(TypeDecorator[StrEnum]):
    """An enum that is stored as plain text, so that a new member needs no migration."""

    impl = String
    cache_ok = True

    def __init__(self, members: type[StrEnum]) -> None:
        super().__init__()
        self.members = members

    def process_result_value(self, value: str | None, dialect: Dialect) -> StrEnum | None:
        return None if value is None else self.members(value)


def _enum(members: type[StrEnum], **options: Any) -> Any:
    return Field(sa_type=_EnumText(members), **options)


def _loaded_on_use(column: str) -> Any:
    """Return mapper arguments that leave a large column in the database until it is used."""
    return declared_attr.directive(
        lambda table: {"properties": {column: deferred(table.__table__.c[column])}}
    )


def _patch() -> Any:
    """Return a column for a patch's column, row and side in pixels. NULL is the whole chip."""
    return Field(default=None, sa_type=JSON(none_as_null=True))


def timestamp(moment: datetime | None = None) -> str:
    """Return a moment, or else the present, as text in UTC that sorts by time."""
    return (moment or datetime.now(UTC)).astimezone(UTC).isoformat(timespec="microseconds")


class Property(SQLModel, table=True):
    """A value that belongs to the workspace as a whole."""

    __tablename__ = "fact"

    name: str = Field(primary_key=True)
    value: Any = Field(sa_type=JSON)


class File(TypedDict):
    """Some bands of a file, as a stored scene refers to them."""

    path: str  # relative if it is inside the workspace, so that the workspace can be moved
    bands: list[int]
    stamp: str  # changes whenever the file is written
    sample: str  # a digest of some of its bytes
    member: NotRequired[str]  # the file inside a zip that contains the bands
    pixels: NotRequired[list[str]]  # with `values`, the bands' fingerprint; a mask has none
    values: NotRequired[list[float]]


class SceneRow(SQLModel, table=True):
    """A stored scene. `imagery.scenes.Scene` explains the fields that the two share."""

    __tablename__ = "scene"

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
    cohort: str | None = None  # shared by scenes that were in the same draws of held-out chips
    held_out_by: HeldOutBy = _enum(HeldOutBy, default=HeldOutBy.BLOCKS)
    earlier_pixels: list[str] = Field(default_factory=list, sa_type=JSON)
    """The digests of its pixels before each correction, which older label files may refer to."""


class ChipRow(SQLModel, table=True):
    """A stored chip: its top left pixel in its scene, and its centre in the equal-area CRS."""

    __tablename__ = "chip"

    id: int = Field(default=None, primary_key=True)
    scene_id: int = Field(foreign_key="scene.id", index=True)
    row: int
    col: int
    x: float
    y: float
    split: Split = _enum(Split)
    exclusion: Exclusion | None = _enum(Exclusion, default=None)
    label_id: int | None = Field(default=None, index=True)  # the label that counts
    stack: list[int] | None = Field(default=None, sa_type=JSON(none_as_null=True))
    """The labels that the map shows here, bottom first, if that is not just `label_id`."""
    drawn: bool = False  # whether it is a held-out chip that was drawn at random for labelling
    stratum: Stratum | None = _enum(Stratum, default=None)  # set when held-out chips are drawn


class Scoring(SQLModel, table=True):
    """Everything that a score depends on. The model or land cover is empty if it was not used."""

    id: int = Field(default=None, primary_key=True)
    model_digest: str
    landcover: str
    exact: bool  # if not, it is a rough first pass that only decides which chips to score
    measures: str
    code: str = ""  # a digest of the code that computed the measures


class ScoreChunk(SQLModel, table=True):
    """The scores of many chips, as little-endian arrays with a row for each chip.

    In this form a million chips load quickly, and a new measure needs no new column.
    """

    id: int = Field(default=None, primary_key=True)
    scoring_id: int = Field(foreign_key="scoring.id", index=True)
    chips: bytes  # int64 ids
    measures: bytes  # float32
    features: bytes  # float16


class Training(TypedDict):
    """The record of a round's `finetune`. None means that a value is not known."""

    labels: str  # a digest of the labels
    inputs: str | None  # a digest of the imagery
    recipe: dict[str, Any] | None  # the settings of the training
    merge: dict[str, Any] | None  # the method and scale that were asked for
    chips: int
    history: list[dict[str, Any]]
    best_epoch: int
    scale: float | None
    scale_reason: str | None
    scales: list[dict[str, Any]]  # the val metrics of each scale that was tried
    last_label: int  # the id of the newest label at the time
    new_chips: int  # how many chips were labelled after the round before
    choice: str | None  # why the round ended with its merged or its unmerged model


class Round(SQLModel, table=True):
    """One batch of selected chips, and the training that followed."""

    number: int = Field(primary_key=True)
    key: str  # random text that marks the round's project and tasks in Label Studio
    state: RoundState = _enum(RoundState, default=RoundState.OPEN)
    opened_at: str = Field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))
    scoring_id: int | None = Field(default=None, foreign_key="scoring.id")
    server: str | None = None
    project_id: int | None = None
    training: Training | None = Field(default=None, sa_type=JSON)
    followed: str | None = None  # the name of the model that it continued from and is compared with
    result: str | None = None  # the name of the model that it ended with


class Pick(SQLModel, table=True):
    """A chip that a round sent for labelling."""

    __mapper_args__ = _loaded_on_use("offered")

    round: int = Field(foreign_key="round.number", primary_key=True)
    chip_id: int = Field(foreign_key="chip.id", primary_key=True)
    rank: int
    strategy: str
    score: float | None
    annotators: int = 1
    released: bool = False  # whether it was given back to the pool
    offered: list[dict[str, Any]] | None = Field(default=None, sa_type=JSON)  # its pre-annotations
    packaged: list[str] | None = Field(default=None, sa_type=JSON)
    """A digest of the chip's outlines in each package that `qgis` wrote."""
    minutes: float | None = None  # the time that one annotator was expected to take
    patch: list[int] | None = _patch()
    answer_id: int | None = None  # for a pick that is `for_map`, the best label from its round
    farms: bytes | None = None  # WKB of the farms' unchecked area and points on it, in pixels
    outlines: bytes | None = None  # WKB of the fields in pixels, if a layer replaces the model's

    @property
    def for_map(self) -> bool:
        """Whether it was picked to correct the map, which adds to the chip's earlier labels."""
        return self.strategy in FOR_MAP


class Label(SQLModel, table=True):
    """One revision of a chip's label. Rows are added, and never changed or deleted.

    The shapes are WKB in the chip's CRS. A label from an FTW folder has none, because its mask is
    read from that folder.
    """

    __mapper_args__ = _loaded_on_use("raw")

    id: int = Field(default=None, primary_key=True)
    chip_id: int = Field(foreign_key="chip.id", index=True)
    round: int | None = Field(default=None, foreign_key="round.number")
    status: LabelStatus = _enum(LabelStatus, default=LabelStatus.LABELLED)
    origin: Origin = _enum(Origin)
    reference: str  # the name of the file or the annotation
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
    problem: str | None = None  # why an invalid annotation cannot be read
    brought_from: list[str] = Field(default_factory=list, sa_type=JSON)
    """The folders of the workspaces that it came through, starting where it was made."""
    patch: list[int] | None = _patch()
    handout: str | None = None  # the key of the package or `labels.gpkg` that it came back in
    whole_fields: bytes | None = None  # the `fields` as their file has them, without any clipping
    part: str | None = None  # a digest of the finished area, if that is neither chip nor patch
    for_map: bool = False  # whether it was made to correct the map, and so is no random sample

    def annotation(self) -> dict[str, Any]:
        """Return `raw` without keeping it, since thousands of annotations would fill the memory."""
        raw = self.raw
        if (session := object_session(self)) and self not in session.new:
            session.expire(self, ["raw"])
        return raw or {}


class ReviewRequest(SQLModel, table=True):
    """A labelled chip that was sent to annotators again, in the project that `key` marks."""

    key: str = Field(primary_key=True)
    chip_id: int = Field(foreign_key="chip.id", primary_key=True)
    label_id: int = Field(foreign_key="label.id")
    reason: str | None = None  # None for a check, which is hidden among a round's chips
    offered: list[dict[str, Any]] = Field(sa_type=JSON)


class TaskListing(SQLModel, table=True):
    """The annotations that a chip's task in Label Studio had at one time. Rows are only added."""

    id: int = Field(default=None, primary_key=True)
    chip_id: int = Field(foreign_key="chip.id", index=True)
    round_key: str
    task_id: int
    listed_at: str
    annotations: list[str] = Field(sa_type=JSON)


class LabelDecision(SQLModel, table=True):
    """An action that a team's lead took on a revision. Rows are only added."""

    id: int = Field(default=None, primary_key=True)
    label_id: int = Field(foreign_key="label.id", index=True)
    action: Action = _enum(Action)
    made_at: str


class Model(SQLModel, table=True):
    """A checkpoint: the base (round 0), or a round's fine-tuned or merged model."""

    round: int = Field(primary_key=True)
    kind: ModelKind = _enum(ModelKind, primary_key=True)
    path: str
    digest: str  # of the weights
    parents: list[str] = Field(default_factory=list, sa_type=JSON)  # trained or merged from these
    file_digest: str | None = None  # of the file's bytes

    @property
    def name(self) -> str:
        """The name that users know it by, such as `2:merged`."""
        return f"{self.round}:{self.kind}"


class ModelChoice(SQLModel, table=True):
    """A record that a round or `use` put a model in use. The last row is the current one."""

    id: int = Field(default=None, primary_key=True)
    model: str
    made_at: str = Field(default_factory=timestamp)


class Metric(SQLModel, table=True):
    """A model's counts of right and wrong predictions on one held-out chip."""

    model_digest: str = Field(primary_key=True)
    chip_id: int = Field(foreign_key="chip.id", primary_key=True)
    basis: str  # a digest of everything else that the counts depend on
    counts: list[float] = Field(sa_type=JSON)
    by_size: list[list[float]] = Field(sa_type=JSON)  # matched, false and missed fields by size


class Output(SQLModel, table=True):
    """A record of a file as alearn wrote it, by which later edits are noticed."""

    id: int = Field(default=None, primary_key=True)
    path: str = Field(index=True)
    file_digest: str
    content: str  # a digest of the data that it shows
