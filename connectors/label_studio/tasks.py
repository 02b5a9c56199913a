"""Converts between Label Studio's JSON and plain tasks and annotations."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from connectors.errors import LabelStudioError

Json = dict[str, Any]

MAX_EXPORT_BYTES = 500_000_000  # ten times the export of 400 chips with many fields


@dataclass(frozen=True)
class TaskImage:
    """A task's image shows a chip with a `margin` on each side, as a share of the chip's width."""

    margin: float = 0

    def from_chip(self, percent: float) -> float:
        """Convert a coordinate from percent of the chip to percent of the image."""
        return round((percent + 100 * self.margin) / (1 + 2 * self.margin), 10)

    def to_chip(self, percent: float) -> float:
        """Convert back to percent of the chip, rounding so that an unmoved vertex is unchanged."""
        return round(percent * (1 + 2 * self.margin) - 100 * self.margin, 8)


@dataclass(frozen=True)
class Annotation:
    """An annotation is what one person submitted for a task."""

    id: int
    annotator: str
    updated_at: datetime
    seconds: float | None
    skipped: bool
    raw: Json


@dataclass(frozen=True)
class Task:
    """A task is one chip in a project, with its submitted annotations but not its drafts."""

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
    # Each annotation gets a copy of the margin, because it is stored without its task.
    margin = {"margin": meta["margin"]} if "margin" in meta else {}
    annotations = [parse_annotation(raw | margin) for raw in task["annotations"]]
    change = parse_last_change(task)
    return Task(
        id=task["id"],
        project=task.get("project"),
        chip_id=str(task["data"].get("chip_id")),
        meta=meta,
        annotations=annotations,
        listed_at=change.time if len(annotations) >= change.annotations else None,
    )


def parse_annotation(raw: Json) -> Annotation:
    """Return who made an annotation and when. What was drawn stays in `raw`."""
    author = raw.get("completed_by")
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


def _time(text: str) -> datetime:
    """Parse a timestamp. The server's are in UTC, even when they name no time zone."""
    moment = datetime.fromisoformat(text)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
