"""Tasks as Label Studio takes them in, and as it gives them back."""

import cmath
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from connectors.errors import LabelStudioError

Json = dict[str, Any]

MAX_EXPORT_BYTES = 500_000_000
"""Ten times the export of 400 crowded chips."""

MAX_VERTICES = 20_000
"""In one annotation. The editor is already slow at half of that."""

MAX_COORDINATE = 1e6
"""In percent of the image. No vertex can be dragged so far."""

PROMPTS = ("click", "box")
"""The editor's tools that ask for an outline."""

LABELS = ("field", "not_field", "unsure", "join", "cut")
DRAWN = ("polygon", "rectangle", "ellipse", "brush", "bitmask", "keypoint", "vector", "magicwand")
"""How the types of the regions that any tool draws on an image begin."""


@dataclass(frozen=True)
class Region:
    """One ring, in percent of the chip from its top left corner, its first point not repeated."""

    id: str
    label: str
    points: list[list[float]]


@dataclass(frozen=True)
class Picture:
    """A task's image: a chip, with a `margin` on each side that is a share of the chip's width."""

    margin: float = 0

    def from_chip(self, percent: float) -> float:
        return round((percent + 100 * self.margin) / (1 + 2 * self.margin), 10)

    def to_chip(self, percent: float) -> float:
        """Rounded, so that an offered vertex comes back as it was sent."""
        return round(percent * (1 + 2 * self.margin) - 100 * self.margin, 8)


@dataclass(frozen=True)
class Annotation:
    """One person's submitted answer. A skip has no regions, whatever was on the screen.

    Neither has one with a `problem`, which says why it cannot be read. One that `has_prompts`
    was submitted with a proposed outline neither accepted nor refused. `ignored` names what else
    was drawn, and cannot be used.
    """

    id: int
    annotator: str
    updated_at: datetime
    seconds: float | None
    skipped: bool
    statuses: frozenset[str]
    regions: list[Region]
    raw: Json
    problem: str | None = None
    has_prompts: bool = False
    ignored: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Task:
    """A task with its submitted annotations. Drafts are not among them.

    `listed_at` is when it was last changed, if it is known to list all its annotations.
    """

    id: int
    project: int | None
    chip_id: str
    meta: Json
    annotations: list[Annotation]
    listed_at: datetime | None = None


@dataclass(frozen=True)
class TaskState:
    """A task without its contents."""

    id: int
    chip_id: str
    annotations: int
    skips: int
    overlap: int
    seconds: float | None
    has_draft: bool


def to_results(
    regions: Sequence[Region], size: int, picture: Picture, tool: str = "fields"
) -> list[Json]:
    """Regions of a chip of `size` pixels, as the editor's `tool` would have drawn them."""
    pixels = round(size * (1 + 2 * picture.margin))
    return [
        {
            "id": region.id,
            "from_name": tool,
            "to_name": "image",
            "type": "polygonlabels",
            "original_width": pixels,
            "original_height": pixels,
            "image_rotation": 0,
            "value": {
                "points": [list(map(picture.from_chip, point)) for point in region.points],
                "closed": True,
                "polygonlabels": [region.label],
            },
        }
        for region in regions
    ]


def to_regions(results: list[Json], picture: Picture) -> list[Region]:
    """The rings with one of our labels, from any tool that draws an area. A preview's are not."""
    return [_region(result, picture) for result in _drawn(results) if _is_usable(result)]


def read_export(path: Path) -> list[Task]:
    """The tasks of a file made with Export > JSON in Label Studio's own interface."""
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
    meta = task.get("meta") or {}
    # An annotation is stored and read again without its task, so it takes the margin along.
    margin = {"margin": meta["margin"]} if "margin" in meta else {}
    annotations = [parse_annotation(raw | margin) for raw in task["annotations"]]
    stated = (task.get("total_annotations") or 0) + (task.get("cancelled_annotations") or 0)
    is_whole = task.get("updated_at") and len(annotations) >= stated
    return Task(
        id=task["id"],
        project=task.get("project"),
        chip_id=str(task["data"].get("chip_id")),
        meta=meta,
        annotations=annotations,
        listed_at=_time(task["updated_at"]) if is_whole else None,
    )


def parse_annotation(raw: Json) -> Annotation:
    skipped = bool(raw.get("was_cancelled"))
    author = raw.get("completed_by")
    seconds = raw.get("lead_time")
    is_timed = isinstance(seconds, int | float) and 0 <= seconds < math.inf
    try:
        results = [] if skipped else raw["result"] or []
        statuses = _statuses(results)
        regions = to_regions(results, Picture(raw.get("margin", 0)))
        problem = _problem(regions)
    except (KeyError, IndexError, TypeError, ValueError, AttributeError, OverflowError):
        problem = "it has a coordinate that is no number, or a region of an unknown form"
    return Annotation(
        id=raw["id"],
        annotator=str(author["id"] if isinstance(author, dict) else author),
        updated_at=_time(raw["updated_at"]),
        seconds=seconds if is_timed else None,
        skipped=skipped,
        statuses=frozenset() if problem else statuses,
        regions=[] if problem else regions,
        raw={key: value for key, value in raw.items() if key != "prediction"},
        problem=problem,
        has_prompts=not problem and any(part.get("from_name") in PROMPTS for part in results),
        ignored=frozenset(() if problem else _ignored(results)),
    )


def _statuses(results: list[Json]) -> frozenset[str]:
    choices = (part["value"]["choices"] for part in results if part.get("from_name") == "status")
    return frozenset().union(*choices)


def _problem(regions: list[Region]) -> str | None:
    vertices = [point for region in regions for point in region.points]
    if len(vertices) > MAX_VERTICES:
        return f"it has {len(vertices):,} vertices, and the limit is {MAX_VERTICES:,}"
    if not all(abs(x) < MAX_COORDINATE and abs(y) < MAX_COORDINATE for x, y in vertices):
        return "it has a coordinate that is no number, or lies far off the chip"
    return None


def _time(text: str) -> datetime:
    """The server's times are UTC, whether they say so or not."""
    moment = datetime.fromisoformat(text)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _drawn(results: list[Json]) -> list[Json]:
    """Each with its labels. A tool without any gets them in a result of the same id."""
    labels = {
        part.get("id"): part["value"]["labels"] for part in results if part.get("type") == "labels"
    }
    return [
        part | {"labels": part["value"].get(part["type"]) or labels.get(part.get("id")) or []}
        for part in results
        if str(part.get("type")).startswith(DRAWN)
        if part.get("from_name") not in (*PROMPTS, "preview")
    ]


def _label(result: Json) -> str:
    """The editor lets a label be toggled off. A ring of our tool is then still a field."""
    is_ours = result.get("from_name", "fields") == "fields"
    return str((result["labels"] or ["field" if is_ours else ""])[0]).strip().lower()


def _is_usable(result: Json) -> bool:
    return result["type"].startswith(DRAWN[:3]) and _label(result) in LABELS


def _ignored(results: list[Json]) -> list[str]:
    return [
        f"{result['type'].removesuffix('labels')} {_label(result) or 'without a label'}"
        for result in _drawn(results)
        if not _is_usable(result)
    ]


def _region(result: Json, picture: Picture) -> Region:
    points = [[picture.to_chip(float(x)), picture.to_chip(float(y))] for x, y in _ring(result)]
    return Region(result.get("id", ""), _label(result), points)


def _ring(result: Json) -> list[list[float]]:
    """A rectangle turns about its first corner, and an ellipse about its centre."""
    value = result["value"]
    if result["type"].startswith("polygon"):
        return list(value["points"])
    if result["type"].startswith("rectangle"):
        width = value["width"]
        height = value["height"]
        offsets = [0j, complex(width, 0), complex(width, height), complex(0, height)]
    else:
        around = (cmath.rect(1, math.tau * step / 48) for step in range(48))
        offsets = [complex(at.real * value["radiusX"], at.imag * value["radiusY"]) for at in around]
    turn = cmath.rect(1, math.radians(value.get("rotation") or 0))
    placed = (complex(value["x"], value["y"]) + offset * turn for offset in offsets)
    return [[point.real, point.imag] for point in placed]
