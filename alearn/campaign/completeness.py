"""Refuses to call chips empty where a survey may only have left them out.

A chip without a polygon has no field, or was never looked at. A few scattered ones are what any
complete survey has, and so is any number that the land cover shows without farmland. Many others,
or a whole part of the work without a single field, are the sign of a partial survey. One that
comes with unknown ground has said what it left out, and is doubted only if most chips are empty.
"""

from collections.abc import Collection, Iterator, Sequence
from itertools import takewhile

import numpy as np
import shapely

from alearn.campaign.chips import Chips
from alearn.campaign.labelling import outlines_of
from alearn.errors import LabelError
from alearn.labels.outlines import Outlines
from alearn.labels.surveys import Survey
from alearn.states import LabelStatus, Split
from alearn.words import chip_list
from connectors.geometry import EQUAL_AREA, reproject

MOST_EMPTY = 1 / 3
MOST_EMPTY_WITH_UNKNOWN = 2 / 3
"""Of the chips that could hold fields."""
PART_SHARE = 0.1
PART_CHIPS = 4
"""A part of the work counts from this share of the chips, and from this number."""
NO_FARMLAND = 0.05
"""A chip with less agriculture than this in the land cover is expected to be empty."""


def require_complete(
    chips: Chips,
    survey: Survey,
    outlines: dict[int, Outlines],
    advice: str,
    queue: Sequence[int] = (),
) -> None:
    """Refuse unless the survey's empty chips are plausible. `queue` is the order of the work."""
    farmed = {id for id, found in outlines.items() if found.has_field_on(chips.grid(id))}
    empty = {id for id in outlines if id not in farmed and not _is_unknown(chips, id, outlines[id])}
    had = _had_fields(chips, empty)
    doubt = None
    if lost := [id for id, has_fields in had.items() if has_fields]:
        doubt = f"has no polygon on {chip_list(lost)} whose labels have fields"
    elif _doubt(chips, survey, farmed, empty - had.keys(), queue):
        doubt = _doubt(
            chips, survey, farmed, _on_farmland(chips, empty - had.keys(), farmed), queue
        )
    if doubt:
        raise LabelError(
            f"{survey.fields.path} {doubt}, so it may be a partial survey. If those chips are "
            f"truly empty, add --complete. {advice}"
        )


def _doubt(
    chips: Chips, survey: Survey, farmed: set[int], empty: set[int], queue: Sequence[int]
) -> str | None:
    total = len(farmed) + len(empty)
    has_unknown = any(len(layer.table) for layer in survey.unknown)
    if len(empty) > (MOST_EMPTY_WITH_UNKNOWN if has_unknown else MOST_EMPTY) * total:
        return f"has no polygon on {chip_list(empty)} of the {total:,} that could hold fields"
    least = max(PART_CHIPS, PART_SHARE * total)
    if has_unknown or len(empty) < least:
        return None
    for where, part in _parts(chips, farmed, empty, queue):
        if len(part) >= least:
            return f"has no polygon on {chip_list(part)} {where}"
    return None


def _parts(
    chips: Chips, farmed: set[int], empty: set[int], queue: Sequence[int]
) -> Iterator[tuple[str, Collection[int]]]:
    """Yield the empty chips of each part of the work in which the survey has no field at all."""
    centres = shapely.points(chips.centres(np.array([*farmed, *empty])))
    grid = chips.grid(min(farmed))
    width = reproject(grid.footprint, grid.crs, EQUAL_AREA).length / 4
    extent = shapely.multipoints(centres[: len(farmed)]).convex_hull
    is_beyond = shapely.distance(extent, centres[len(farmed) :]) > 0.75 * width
    yield "that lie beyond its last fields", np.array([*empty])[is_beyond].tolist()
    last = takewhile(lambda id: id not in farmed, reversed(queue))
    yield "that come last in the round", empty.intersection(last)
    if all(chips.split(id) is Split.TRAIN for id in farmed):
        yield "that are held out", [id for id in empty if chips.split(id) is not Split.TRAIN]


def _is_unknown(chips: Chips, id: int, outlines: Outlines) -> bool:
    """Whether the survey marks unknown ground on a chip, and so has not passed it over."""
    return Outlines(outlines.unknown).has_field_on(chips.grid(id))


def _had_fields(chips: Chips, ids: Collection[int]) -> dict[int, bool]:
    """Return, for those of the chips that are traced, whether their label has a field."""
    labelled = [id for id, label in chips.store.chips.columns("id", "label_id", ids=ids) if label]
    return {
        label.chip_id: outlines_of(label).has_field_on(chips.grid(label.chip_id))
        for label in map(chips.store.labels.counting, labelled)
        if label and label.status is LabelStatus.LABELLED
    }


def _on_farmland(chips: Chips, empty: set[int], farmed: set[int]) -> set[int]:
    """Leave out the chips that have no farmland, by a land cover that finds the survey's own."""
    landcover = chips.landcover.map
    if landcover is None:
        return empty

    def has_none(id: int) -> bool:
        grid = chips.grid(id)
        shape = chips.size, chips.size
        agriculture = landcover.agriculture(grid.crs, grid.transform, shape, chips.year(id))
        return bool(np.nan_to_num(agriculture, nan=1).mean() < NO_FARMLAND)

    if sum(map(has_none, farmed)) > len(farmed) / 2:
        return empty
    return {id for id in empty if not has_none(id)}
