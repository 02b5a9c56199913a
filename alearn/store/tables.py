"""The database. A change here needs a migration; a test compares the two."""

from datetime import UTC, datetime
from typing import Any

from sqlmodel import JSON, Field, SQLModel
from typing_extensions import TypedDict  # pydantic cannot read the standard one before 3.12

MISSING_IMAGERY, UNREADABLE = "missing imagery", "unreadable"
"""Reasons to set a chip aside that can pass."""


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


class Fact(SQLModel, table=True):
    """What was decided once for the workspace."""

    name: str = Field(primary_key=True)
    value: Any = Field(sa_type=JSON)


class File(TypedDict):
    """Bands of a file. A path inside the workspace is relative to it, so that it can be moved.

    `stamp` changes when the file is written, and `sample` when its content does.
    """

    path: str
    bands: list[int]
    stamp: str
    sample: str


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


class ChipRow(SQLModel, table=True):
    """`x` and `y` are the equal-area centre. `aside` says why a chip may not be used, if so."""

    __tablename__ = "chip"

    id: int = Field(default=None, primary_key=True)
    source_id: int = Field(foreign_key="source.id", index=True)
    row: int
    col: int
    x: float
    y: float
    split: str
    aside: str | None = None
    label_id: int | None = Field(default=None, index=True)
    """The revision that counts."""


class Scoring(SQLModel, table=True):
    """All that a score depends on. The model or the land cover is empty if it played no role.

    Scores that are not `exact` only ever decide which chips get exact ones.
    """

    id: int = Field(default=None, primary_key=True)
    model_digest: str
    landcover: str
    exact: bool
    measures: str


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
    """How a round's `finetune` went. `scales` holds the val metrics of each scale tried."""

    labels: str
    recipe: str
    chips: int
    history: list[dict[str, Any]]
    best_epoch: int
    scale: float | None
    scale_reason: str | None
    scales: list[dict[str, Any]]


class Round(SQLModel, table=True):
    """`key` is random, and marks the round's project and tasks in Label Studio as its own."""

    number: int = Field(primary_key=True)
    key: str
    state: str = "open"
    opened_at: str = Field(default_factory=now)
    scoring_id: int | None = Field(default=None, foreign_key="scoring.id")
    server: str | None = None
    project_id: int | None = None
    training: Training | None = Field(default=None, sa_type=JSON)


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


class Label(SQLModel, table=True):
    """One revision of what someone said about a chip. Rows are added, never changed or deleted.

    `status` is labelled, skipped or unusable. `origin` is import, ftw or label-studio, and
    `reference` names the file or the annotation. The shapes are WKB, in the chip's CRS; a label
    from an FTW folder has none, since its mask is read where it lies.
    """

    id: int = Field(default=None, primary_key=True)
    chip_id: int = Field(foreign_key="chip.id", index=True)
    round: int | None = Field(default=None, foreign_key="round.number")
    status: str = "labelled"
    origin: str
    reference: str
    digest: str
    fields: bytes | None = None
    unknown: bytes | None = None
    annotator: str | None = None
    seconds: float | None = None
    task_id: int | None = None
    raw: dict[str, Any] | None = Field(default=None, sa_type=JSON)
    made_at: str = Field(default_factory=now)


class Model(SQLModel, table=True):
    """A checkpoint: the base (round 0), or a round's finetuned or merged model."""

    round: int = Field(primary_key=True)
    kind: str = Field(primary_key=True)
    path: str
    digest: str


class Metric(SQLModel, table=True):
    """A model's counts on a held-out chip. `basis` names the label and settings behind them."""

    model_digest: str = Field(primary_key=True)
    chip_id: int = Field(foreign_key="chip.id", primary_key=True)
    basis: str
    counts: list[int] = Field(sa_type=JSON)
