"""Refuses to call chips empty where a survey may only have left them out.

A chip without a polygon has no field, or was never looked at. A few scattered ones are what any
complete survey has, and so is any number on which the land cover or the model sees no farmland.
Many others, or a whole part of the work without a single field, are the sign of a partial survey.
"""

from collections.abc import Callable, Collection, Sequence
from itertools import groupby

import numpy as np
import shapely

from alearn.campaign.chips import Chips
from alearn.campaign.labelling import outlines_of
from alearn.campaign.models import engine_of
from alearn.chips.chip import BOUNDARY, INTERIOR
from alearn.errors import LabelError
from alearn.labels.outlines import Outlines
from alearn.labels.surveys import Survey
from alearn.progress import track
from alearn.states import LabelStatus, Split
from alearn.words import chip_list
from connectors.geometry import EQUAL_AREA, reproject

MOST_EMPTY = 1 / 3
MOST_EMPTY_WITH_UNKNOWN = 1 / 2
"""Of the chips that could hold fields. A survey that maps its gaps has said what it left out."""
PART_SHARE = 0.1
PART_CHIPS = 4
"""Ground counts as a part of the work from this share of the chips, and from this number."""
UNLIKELY = 0.001
"""A run of empty chips in the order of the work is no accident if it is less likely than this."""
NO_FARMLAND = 0.05
"""A chip with less farmland than this is expected to be empty."""
MOST_PREDICTED = 2000
"""The model is not asked about more chips than this."""


def require_complete(
    chips: Chips,
    survey: Survey,
    outlines: dict[int, Outlines],
    advice: str,
    queue: Sequence[int] = (),
) -> None:
    """Refuse unless the survey's empty chips are plausible. `queue` is the order of the work."""
    farmed = {id for id, found in outlines.items() if found.has_field_on(chips.grid(id))}
    gaps = {id for id, found in outlines.items() if _is_unknown(chips, id, found)}
    had = _had_fields(chips, outlines.keys() - farmed - gaps)
    empty = outlines.keys() - farmed - gaps - had.keys()
    maps_its_gaps = len(gaps) >= PART_SHARE * len(outlines)
    doubt = _doubt(chips, farmed, empty, queue, maps_its_gaps)
    for farmland_of in (_by_landcover, _by_model):
        if doubt:
            empty -= _without_farmland(chips, farmland_of, empty, farmed)
            doubt = _doubt(chips, farmed, empty, queue, maps_its_gaps)
    if lost := [id for id, has_fields in had.items() if has_fields]:
        doubt = f"{chip_list(lost)} whose labels have fields"
    if doubt:
        raise LabelError(
            f"{survey.fields.path} has no polygon on {doubt}, so it may be a partial survey. If "
            f"those chips are truly empty, add --complete. {advice}"
        )


def _doubt(
    chips: Chips, farmed: set[int], empty: set[int], queue: Sequence[int], maps_its_gaps: bool
) -> str | None:
    """Return the empty chips that look left out, in words, if any do."""
    total = len(farmed) + len(empty)
    if len(empty) > (MOST_EMPTY_WITH_UNKNOWN if maps_its_gaps else MOST_EMPTY) * total:
        return f"{chip_list(empty)} of the {total:,} that could hold fields"
    if len(empty) < PART_CHIPS:
        return None
    beyond = [] if maps_its_gaps else _beyond(chips, farmed, empty)
    if len(beyond) >= max(PART_CHIPS, PART_SHARE * total):
        return f"{chip_list(beyond)} that lie outside the area of its fields"
    worked = [id for id in queue if id in farmed or id in empty]
    of_split = {split: [id for id in worked if chips.split(id) is split] for split in Split}
    held_out = of_split[Split.VAL] + of_split[Split.TEST]
    for order in (worked, of_split[Split.TRAIN], held_out):
        runs = (list(run) for is_empty, run in groupby(order, empty.__contains__) if is_empty)
        run = max(runs, key=len, default=[])
        share_elsewhere = (len(empty) - len(run) + 1) / (total - len(run) + 2)
        if len(run) >= PART_CHIPS and total * share_elsewhere ** len(run) < UNLIKELY:
            kind = "held-out chips" if order is held_out else "chips"
            return f"{chip_list(run)} that follow one another among the round's {kind}"
    return None


def _beyond(chips: Chips, farmed: set[int], empty: set[int]) -> list[int]:
    """Return the empty chips that lie outside the convex hull of those with fields."""
    ids = np.array([*farmed, *empty])
    centres = shapely.points(chips.centres(ids))
    grid = chips.grid(min(farmed))
    width = reproject(grid.footprint, grid.crs, EQUAL_AREA).length / 4
    extent = shapely.multipoints(centres[: len(farmed)]).convex_hull
    return list(ids[shapely.distance(extent, centres) > 0.75 * width].tolist())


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


def _without_farmland(
    chips: Chips,
    farmland_of: Callable[[Chips, list[int]], list[float]],
    empty: set[int],
    farmed: set[int],
) -> set[int]:
    """Return the empty chips on which a map shows no farmland, if it finds the survey's own."""
    sample = sorted(farmed)[:: len(farmed) // 24 + 1]
    found = np.array(farmland_of(chips, sample)) >= NO_FARMLAND
    if not found.size or found.mean() < 0.5:
        return set()
    shares = zip(sorted(empty), farmland_of(chips, sorted(empty)), strict=False)
    return {id for id, share in shares if share < NO_FARMLAND}


def _by_landcover(chips: Chips, ids: list[int]) -> list[float]:
    """Return each chip's share of agriculture. Ground that the map lacks may be any."""
    landcover = chips.landcover.map
    if landcover is None:
        return []
    shape = chips.size, chips.size
    grids = zip(map(chips.grid, ids), map(chips.year, ids), strict=True)
    maps = (landcover.agriculture(grid.crs, grid.transform, shape, year) for grid, year in grids)
    return [float(np.nan_to_num(agriculture, nan=1).mean()) for agriculture in maps]


def _by_model(chips: Chips, ids: list[int]) -> list[float]:
    """Return the share of each chip on which the model in use sees fields."""
    model = chips.store.models.in_use()
    if model is None or len(ids) > MOST_PREDICTED:
        return []
    images = map(chips.read, track(ids, "Looking at chips"))
    predictions = engine_of(chips.campaign, model).predict(images)
    return [float(np.isin(found.classes(), (INTERIOR, BOUNDARY)).mean()) for found in predictions]
