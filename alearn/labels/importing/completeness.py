"""Refuses to label chips as empty where a survey may simply have left them out.

A chip without a polygon either has no field or was never surveyed. Any complete survey has a few
scattered ones, and any number where the land cover or the model shows no farmland. Many others, or
a whole cluster or run of chips without a field, suggest a partial survey.
"""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from itertools import groupby

import numpy as np
import shapely

from alearn.errors import LabelError
from alearn.imagery.chip import BOUNDARY, INTERIOR
from alearn.imagery.workspace_chips import Chips
from alearn.labels.importing.scope import chips_with_fields
from alearn.labels.outlines import Outlines
from alearn.labels.revisions import outlines_of
from alearn.labels.surveys import Survey
from alearn.model.workspace_models import engine_of
from alearn.progress import track
from alearn.states import LabelStatus, Split
from alearn.store import OpenWorkspace, Store
from alearn.words import chip_list
from connectors.geometry import EQUAL_AREA, reproject

MAX_EMPTY_SHARE = 1 / 3
MAX_EMPTY_SHARE_WITH_UNKNOWN = 1 / 2
"""A survey that marks its unknown areas has shown what it left out, so more may be empty."""
MIN_GROUP_SHARE = 0.1
MIN_GROUP_CHIPS = 4
MIN_RUN_PROBABILITY = 0.001
"""A run of empty chips in the order of labelling is suspect if it is less likely than this."""
MIN_FARMLAND = 0.05
"""A chip with less farmland than this is expected to be empty."""
MAX_CHIPS_TO_PREDICT = 2000


def require_complete(
    workspace: OpenWorkspace,
    chips: Chips,
    survey: Survey,
    outlines: dict[int, Outlines],
    advice: str,
    queue: Sequence[int] = (),
) -> None:
    """Refuse unless the survey's empty chips are plausible. `queue` is the order of labelling."""
    farmed = chips_with_fields(chips, outlines)
    gaps = chips_with_fields(chips, {id: Outlines(found.unknown) for id, found in outlines.items()})
    had = _had_fields(workspace.store, chips, outlines.keys() - farmed - gaps)
    empty = outlines.keys() - farmed - gaps - had.keys()
    marks_gaps = len(gaps) >= MIN_GROUP_SHARE * len(outlines)
    suspect = _suspect_chips(chips, farmed, empty, queue, marks_gaps)
    for farmland_of in (partial(_by_landcover, chips), partial(_by_model, workspace, chips)):
        if suspect:
            empty -= _without_farmland(farmland_of, empty, farmed)
            suspect = _suspect_chips(chips, farmed, empty, queue, marks_gaps)
    if lost := [id for id, has_fields in had.items() if has_fields]:
        suspect = f"{chip_list(lost)} whose labels have fields"
    if suspect:
        raise LabelError(
            f"{survey.fields.path} has no polygon on {suspect}, so it may be a partial survey. If "
            f"those chips are truly empty, add --complete. {advice}"
        )


def _suspect_chips(
    chips: Chips, farmed: set[int], empty: set[int], queue: Sequence[int], marks_gaps: bool
) -> str | None:
    """Describe the empty chips that seem to have been left out, or return None."""
    total = len(farmed) + len(empty)
    if len(empty) > (MAX_EMPTY_SHARE_WITH_UNKNOWN if marks_gaps else MAX_EMPTY_SHARE) * total:
        return f"{chip_list(empty)} of the {total:,} that could hold fields"
    if len(empty) < MIN_GROUP_CHIPS:
        return None
    outside = [] if marks_gaps else _outside_hull(chips, farmed, empty)
    if len(outside) >= max(MIN_GROUP_CHIPS, MIN_GROUP_SHARE * total):
        return f"{chip_list(outside)} that lie outside the area of its fields"
    ordered = [id for id in queue if id in farmed or id in empty]
    of_split = {split: [id for id in ordered if chips.split(id) is split] for split in Split}
    held_out = of_split[Split.VAL] + of_split[Split.TEST]
    for order in (ordered, of_split[Split.TRAIN], held_out):
        runs = (list(run) for is_empty, run in groupby(order, empty.__contains__) if is_empty)
        run = max(runs, key=len, default=[])
        share_elsewhere = (len(empty) - len(run) + 1) / (total - len(run) + 2)
        if (
            len(run) >= MIN_GROUP_CHIPS
            and total * share_elsewhere ** len(run) < MIN_RUN_PROBABILITY
        ):
            kind = "held-out chips" if order is held_out else "chips"
            return f"{chip_list(run)} that follow one another among the round's {kind}"
    return None


def _outside_hull(chips: Chips, farmed: set[int], empty: set[int]) -> list[int]:
    """Return the empty chips that lie outside the convex hull of those with fields."""
    ids = np.array([*farmed, *empty])
    centres = shapely.points(chips.centres(ids))
    grid = chips.grid(min(farmed))
    width = reproject(grid.footprint, grid.crs, EQUAL_AREA).length / 4
    extent = shapely.multipoints(centres[: len(farmed)]).convex_hull
    return list(ids[shapely.distance(extent, centres) > 0.75 * width].tolist())


def _had_fields(store: Store, chips: Chips, ids: Collection[int]) -> dict[int, bool]:
    """Return, for each of the chips that is labelled, whether its label has a field."""
    labelled = [id for id, label in store.chips.columns("id", "label_id", ids=ids) if label]
    return {
        label.chip_id: outlines_of(label).has_field_on(chips.grid(label.chip_id))
        for label in map(store.labels.counting, labelled)
        if label and label.status is LabelStatus.LABELLED
    }


def _without_farmland(
    farmland_of: Callable[[list[int]], list[float]], empty: set[int], farmed: set[int]
) -> set[int]:
    """Return the empty chips where a map shows no farmland, if it shows some on `farmed` chips."""
    sample = sorted(farmed)[:: len(farmed) // 24 + 1]
    found = np.array(farmland_of(sample)) >= MIN_FARMLAND
    if not found.size or found.mean() < 0.5:
        return set()
    shares = zip(sorted(empty), farmland_of(sorted(empty)), strict=False)
    return {id for id, share in shares if share < MIN_FARMLAND}


def _by_landcover(chips: Chips, ids: list[int]) -> list[float]:
    """Return each chip's share of agriculture, counting missing land cover as agriculture."""
    landcover = chips.landcover.map
    if landcover is None:
        return []
    shape = chips.size, chips.size
    grids = zip(map(chips.grid, ids), map(chips.year, ids), strict=True)
    maps = (landcover.agriculture(grid.crs, grid.transform, shape, year) for grid, year in grids)
    return [float(np.nan_to_num(agriculture, nan=1).mean()) for agriculture in maps]


def _by_model(workspace: OpenWorkspace, chips: Chips, ids: list[int]) -> list[float]:
    """Return the share of each chip on which the model in use predicts fields."""
    model = workspace.store.models.in_use()
    if model is None or len(ids) > MAX_CHIPS_TO_PREDICT:
        return []
    images = map(chips.read, track(ids, "Looking at chips"))
    predictions = engine_of(workspace, model).predict(images)
    return [float(np.isin(found.classes(), (INTERIOR, BOUNDARY)).mean()) for found in predictions]
