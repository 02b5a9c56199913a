"""Converts between Label Studio's JSON and plain tasks and annotations."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, Self

from connectors.errors import LabelStudioError

Json = dict[str, Any]

MAX_EXPORT_BYTES = 500_000_000  # ten times the export of 400 chips with many fields
IMAGE_KEYS = ("margin", "square")


@dataclass(frozen=True)
class TaskImage:
    """A task's image shows a `square` of its chip, with a `margin` on each side.

    The square is given by its left, its top and its side. All are shares of the chip's width.
    """

    margin: float = 0
    square: Sequence[float] = (0, 0, 1)

    @classmethod
    def of(cls, meta: Mapping[str, Any]) -> Self:
        """Return the image that a task's `meta`, or a stored annotation, describes."""
        return cls(**{key: meta[key] for key in IMAGE_KEYS if key in meta})

    @property
    def width(self) -> float:
        """The image's width, as a share of the chip's."""
        return self.square[2] + 2 * self.margin

    def from_chip(self, x: float, y: float) -> list[float]:
        """Convert a point from percent of the chip to percent of the image."""
        return [
            round((percent - 100 * (start - self.margin)) / self.width, 10)
            for percent, start in zip((x, y), self.square, strict=False)
        ]

    def to_chip(self, x: float, y: float) -> list[float]:
        """Convert back to percent of the chip, rounding so that an unmoved vertex is unchanged."""
        return [
            round(percent * self.width + 100 * (start - self.margin), 8)
            for percent, start in zip((x, y), self.square, strict=False)
        ]


@dataclass(frozen=True)
class Annotation:
    """An annotation is what was submitted for a task. `annotator` is who saved it last."""

    id: int
    annotator: str
    updated_at: datetime
    seconds: float | None
    skipped: bool
    raw: Json


@dataclass(frozen=True)
class Task:
    """A task is one chip in a project, with the annotations that are submitted and not rejected."""

    id: int
    project: int | None
    chip_id: str
    meta: Json
    annotations: list[Annotation]
    listed_at: datetime | None = None  # its last change, if `annotations` is known to be complete


@dataclass(frozen=True)
class TaskState:
    """This is a task's progress, without the contents of its annotations."""

    id: int
    chip_id: str
    annotations: int
    skips: int
    overlap: int
    seconds: float | None
    has_draft: bool


@dataclass(frozen=True)
class LastChange:
    """When a task or one of its annotations last changed, and how many it has, with skips."""

    task_id: int
    time: datetime | None
    annotations: int


def parse_last_change(task: Mapping[str, Any]) -> LastChange:
    """Return the last change of a task in a list or an export."""
    count = (task.get("total_annotations") or 0) + (task.get("cancelled_annotations") or 0)
    time = _time(task["updated_at"]) if task.get("updated_at") else None
    return LastChange(task["id"], time, count)


def read_export(path: Path) -> list[Task]:
    """Return the tasks in a file made with Export > JSON in Label Studio's own interface."""
    advice = "In Label Studio, open the round's project and choose Export, then JSON."
    try:
        if (size := path.stat().st_size) > MAX_EXPORT_BYTES:
            raise LabelStudioError(
                f"{path} has {size / 1e6:,.0f} MB, and the limit for an export is "
                f"{MAX_EXPORT_BYTES / 1e6:.0f}. Filter the project's tasks, and export it in parts."
            )
        content = json.loads(path.read_bytes())
        return [parse_task(task) for task in (content if isinstance(content, list) else [content])]
    except OSError as error:
        raise LabelStudioError(f"{path} cannot be read: {error.strerror}. {advice}") from error
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise LabelStudioError(
            f"{path} is not a whole JSON export (JSON-MIN and CSV leave too much out). {advice}"
        ) from error


def parse_task(task: Mapping[str, Any]) -> Task:
    """Return the task that an item of a JSON export describes."""
    meta = task.get("meta") or {}
    # Each annotation gets a copy of the image's extent, because it is stored without its task.
    image = {key: meta[key] for key in IMAGE_KEYS if key in meta}
    listed = task["annotations"]
    annotations = [parse_annotation(raw | image) for raw in listed if not _is_rejected(raw)]
    change = parse_last_change(task)
    return Task(
        id=task["id"],
        project=task.get("project"),
        chip_id=chip_id_of(task),
        meta=meta,
        annotations=annotations,
        listed_at=change.time if len(listed) >= change.annotations else None,
    )


def chip_id_of(task: Mapping[str, Any]) -> str:
    """Return a task's chip id as text. A spreadsheet or pandas may have turned 7 into 7.0."""
    return str(task["data"].get("chip_id")).strip().removesuffix(".0")


def parse_annotation(raw: Json) -> Annotation:
    """Return who made an annotation and when. What was drawn stays in `raw`."""
    author = (_was_edited(raw) and raw.get("updated_by")) or raw.get("completed_by")
    seconds = raw.get("lead_time")
    is_timed = isinstance(seconds, int | float) and 0 <= seconds < math.inf
    return Annotation(
        id=raw["id"],
        annotator=str(author["id"] if isinstance(author, dict) else author),
        updated_at=_time(raw["updated_at"]),
        seconds=seconds if is_timed else None,
        skipped=bool(raw.get("was_cancelled")),
        raw={key: value for key, value in raw.items() if key != "prediction"},
    )


def _was_edited(raw: Json) -> bool:
    """Return whether it was saved again. Until then, `updated_by` may be whoever imported it."""
    created = raw.get("created_at") or raw["updated_at"]
    return _time(raw["updated_at"]) - _time(created) > timedelta(milliseconds=20)


def _is_rejected(raw: Json) -> bool:
    """Return whether a reviewer in Label Studio Enterprise rejected it, and nobody has fixed it."""
    if raw.get("last_action"):
        return bool(raw["last_action"] == "rejected")
    last: Json = max(raw.get("reviews") or [], key=lambda review: review["id"], default={})
    is_fixed = "created_at" in last and _time(last["created_at"]) < _time(raw["updated_at"])
    return last.get("accepted") is False and not is_fixed


def _time(text: str) -> datetime:
    """Parse a timestamp. The server's are in UTC, even when they name no time zone."""
    moment = datetime.fromisoformat(text)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
