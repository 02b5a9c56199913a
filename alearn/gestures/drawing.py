"""Reads an annotator's regions from Label Studio's JSON, and writes regions into it."""

import cmath
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from alearn.gestures.messages import Reason
from alearn.gestures.screen import LABELS
from connectors.label_studio.tasks import Json, TaskImage

MAX_VERTICES = 20_000  # in one annotation; the editor is already slow with half as many
MAX_COORDINATE = 1e6  # in percent of the image; no vertex can be dragged so far
PROMPT_TOOLS = ("click", "box")  # the editor's tools that ask the model for an outline

# The type of a drawn region starts with one of these. Only the first group can be used.
AREA_TYPES = ("polygon", "rectangle", "ellipse")

DRAWN_TYPES = (*AREA_TYPES, "brush", "bitmask", "keypoint", "vector", "magicwand")


@dataclass(frozen=True)
class Region:
    """A drawn ring, not closed, in percent of the chip from its top left corner."""

    id: str
    label: str
    points: list[list[float]]


@dataclass(frozen=True)
class Drawing:
    """The content of an annotation. It is empty if the task was skipped or has a `problem`."""

    regions: list[Region] = field(default_factory=list)
    statuses: frozenset[str] = frozenset()
    problem: str | None = None  # why the annotation cannot be read
    has_prompts: bool = False  # whether a proposed outline was neither accepted nor rejected
    ignored: frozenset[str] = frozenset()  # the kinds of drawn region that cannot be used

    def is_same_as(self, other: "Drawing") -> bool:
        """Return whether both show the same, in whatever order and over whichever view."""

        def content(drawing: Drawing) -> tuple[object, ...]:
            shapes = sorted(
                (region.label, [(round(x, 6), round(y, 6)) for x, y in region.points])
                for region in drawing.regions
            )
            return shapes, replace(drawing, regions=[])

        return content(self) == content(other)


def read_drawing(annotation: Json) -> Drawing:
    """Read the content of an annotation from its JSON."""
    try:
        results = [] if annotation.get("was_cancelled") else annotation["result"] or []
        choices = [part for part in results if part.get("from_name") == "status"]
        statuses = frozenset(status for part in choices for status in part["value"]["choices"])
        regions = read_regions(results, TaskImage.of(annotation))
        problem = _problem(regions)
    except (KeyError, IndexError, TypeError, ValueError, AttributeError, OverflowError):
        problem = Reason.MALFORMED()
    if problem:
        return Drawing(problem=problem)
    has_prompts = any(part.get("from_name") in PROMPT_TOOLS for part in results)
    ignored = frozenset(
        f"{result['type'].removesuffix('labels')} {_label(result) or 'without a label'}"
        for result in _drawn(results)
        if not _is_usable(result)
    )
    return Drawing(regions, statuses, None, has_prompts, ignored)


def to_results(
    regions: Sequence[Region], size: int, picture: TaskImage, tool: str = "fields"
) -> list[Json]:
    """Return the regions of a chip of `size` pixels as results of the editor's `tool`."""
    pixels = round(size * picture.width)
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
                "points": [picture.from_chip(*point) for point in region.points],
                "closed": True,
                "polygonlabels": [region.label],
            },
        }
        for region in regions
    ]


def read_regions(results: list[Json], picture: TaskImage) -> list[Region]:
    """Return the areas that have one of `LABELS`, leaving out prompts and previews."""
    return [_region(result, picture) for result in _drawn(results) if _is_usable(result)]


def _problem(regions: list[Region]) -> str | None:
    vertices = [point for region in regions for point in region.points]
    if len(vertices) > MAX_VERTICES:
        return Reason.TOO_MANY_VERTICES(f"{len(vertices):,}", f"{MAX_VERTICES:,}")
    if not all(abs(x) < MAX_COORDINATE and abs(y) < MAX_COORDINATE for x, y in vertices):
        return Reason.FAR_OUTSIDE()
    return None


def _drawn(results: list[Json]) -> list[Json]:
    """Return the drawn results with their labels, which may be in another one of the same id."""
    labels = {
        part.get("id"): part["value"]["labels"] for part in results if part.get("type") == "labels"
    }
    return [
        part | {"labels": part["value"].get(part["type"]) or labels.get(part.get("id")) or []}
        for part in results
        if str(part.get("type")).startswith(DRAWN_TYPES)
        if part.get("from_name") not in (*PROMPT_TOOLS, "preview")
    ]


def _label(result: Json) -> str:
    """Return a region's label. One from the `fields` tool with its label off is a field."""
    is_fields_tool = result.get("from_name", "fields") == "fields"
    return str((result["labels"] or ["field" if is_fields_tool else ""])[0]).strip().lower()


def _is_usable(result: Json) -> bool:
    return result["type"].startswith(AREA_TYPES) and _label(result) in LABELS


def _region(result: Json, picture: TaskImage) -> Region:
    points = [picture.to_chip(float(x), float(y)) for x, y in _ring(result)]
    return Region(result.get("id", ""), _label(result), points)


def _ring(result: Json) -> list[list[float]]:
    """Return the vertices. A rectangle rotates about its first corner, an ellipse its centre."""
    value = result["value"]
    if result["type"].startswith("polygon"):
        return list(value["points"])
    if result["type"].startswith("rectangle"):
        width, height = value["width"], value["height"]
        offsets = [0j, complex(width, 0), complex(width, height), complex(0, height)]
    else:
        around = (cmath.rect(1, math.tau * step / 48) for step in range(48))
        offsets = [complex(at.real * value["radiusX"], at.imag * value["radiusY"]) for at in around]
    rotation = cmath.rect(1, math.radians(value.get("rotation") or 0))
    vertices = (complex(value["x"], value["y"]) + offset * rotation for offset in offsets)
    return [[point.real, point.imag] for point in vertices]
