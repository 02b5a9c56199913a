"""Holds out single chips where an area is too small to hold out whole blocks.

A tenth of twenty blocks is two on average, and often none. So where the blocks give too few, the
val and test chips of a new area are drawn one by one, with equal probability, and spread over as
many blocks as possible. That is still a random sample of the area.
"""

import logging
from collections.abc import Sequence

import numpy as np
import shapely

from alearn.imagery import splits
from alearn.imagery.chip import area_of_grids
from alearn.imagery.held_out import in_trained_area, trained_area
from alearn.imagery.indexing import remember_layer
from alearn.imagery.splits import TEST_CHIPS, VAL_CHIPS, SplitLayer
from alearn.imagery.workspace_chips import Chips
from alearn.imagery.years import area_of_scenes
from alearn.states import HeldOutBy, Split
from alearn.store import OpenWorkspace, SceneRow, Store
from connectors.geometry import EQUAL_AREA, reproject

log = logging.getLogger(__name__)

ENOUGH_BLOCKS = 8
"""Each split needs this many: an interval needs five blocks with fields, and some have none."""
ENOUGH_CHIPS = {Split.TEST: TEST_CHIPS, Split.VAL: VAL_CHIPS}
LARGEST_SHARE = {Split.TEST: 0.2, Split.VAL: 0.15}
MAX_SMALL_CHIPS = 5000
"""An area of more chips than this has fifty blocks in each split, so it is not checked."""


def hold_out_chips(
    workspace: OpenWorkspace, chips: Chips, new: Sequence[SceneRow], retain: bool
) -> None:
    """Split the new area of new scenes again if their region has too few held-out blocks."""
    store = workspace.store
    region = [
        s for s in store.scenes.all() if s.retain == retain and s.held_out_by is not HeldOutBy.USER
    ]
    scenes = [s for s in new if s.retain == retain and s.held_out_by is HeldOutBy.BLOCKS]
    counts = store.chips.counts_by_scene()
    if not scenes or sum(counts.get(s.id, 0) for s in region) > MAX_SMALL_CHIPS:
        return
    ids = _chip_ids(store, region)
    usable = set(ids) - in_trained_area(store, chips, ids, Split.TEST, trained_area(store))
    split_by_blocks = [s for s in region if s.held_out_by is HeldOutBy.BLOCKS]
    by_blocks = usable.intersection(_chip_ids(store, split_by_blocks))
    if all(_has_enough(store, chips, sorted(by_blocks), split) for split in ENOUGH_CHIPS):
        return
    earlier = [s for s in store.scenes.all() if s.id not in {scene.id for scene in scenes}]
    fresh = _in_new_area(store, chips, earlier, scenes)
    if not fresh:
        return
    drawn = _draw(workspace, chips, sorted(usable.intersection(fresh)), sorted(usable - by_blocks))
    val, test = (area_of_grids(map(chips.grid, drawn[split])) for split in (Split.VAL, Split.TEST))
    reach = area_of_scenes(chips.scene(scene.id) for scene in scenes)
    reach -= area_of_scenes(chips.scene(stored.id) for stored in earlier)
    layer = SplitLayer(EQUAL_AREA, val, test, reach)
    remember_layer(store, layer, HeldOutBy.CHIPS)
    new_ids = _chip_ids(store, scenes)
    centres = _centres(store, new_ids)
    for split in Split:
        chosen = layer.reaches(centres) & (layer.at(centres) == split.value)
        store.chips.set_split(np.array(new_ids)[chosen].tolist(), split)
    for scene in scenes:
        scene.held_out_by = HeldOutBy.CHIPS
    log.info("The area is small, so single chips are held out at random instead of blocks.")


def _chip_ids(store: Store, scenes: list[SceneRow]) -> list[int]:
    return sorted(id for scene in scenes for id in store.chips.of_scene(scene.id))


def _has_enough(store: Store, chips: Chips, ids: list[int], split: Split) -> bool:
    held_out = [id for (id,) in store.chips.columns("id", ids=ids, split=split)]
    blocks = set(map(chips.block, held_out))
    return len(held_out) >= ENOUGH_CHIPS[split] and len(blocks) >= ENOUGH_BLOCKS


def _in_new_area(
    store: Store, chips: Chips, earlier: list[SceneRow], scenes: list[SceneRow]
) -> list[int]:
    """Return the ids of the scenes' chips whose centre is not in any scene added before."""
    shown = [chips.scene(stored.id) for stored in (*earlier, *scenes)]
    extents = shapely.STRtree([reproject(s.extent, s.crs, EQUAL_AREA) for s in shown])
    fresh = []
    for place, stored in enumerate(scenes, start=len(earlier)):
        ids = store.chips.of_scene(stored.id)
        row, showing = extents.query(shapely.points(_centres(store, ids)), "intersects")
        fresh += np.delete(ids, row[showing < place]).tolist()
    return fresh


def _draw(
    workspace: OpenWorkspace, chips: Chips, fresh: list[int], others: list[int]
) -> dict[Split, list[int]]:
    """Draw test and val chips from the `fresh` ones, given `others` that were split this way.

    Each split keeps its share, so that all these chips have the same inclusion probability.
    """
    drawn: dict[Split, list[int]] = {split: [] for split in ENOUGH_CHIPS}
    if not fresh:
        return drawn
    width, _, _ = chips.block(fresh[0])
    centres = _centres(workspace.store, fresh)
    order = [fresh[n] for n in splits.spread_over_blocks(centres, width, workspace.settings.seed)]
    for split, enough in ENOUGH_CHIPS.items():
        total = len(fresh) + len(others)
        had = len(list(workspace.store.chips.columns("id", ids=others, split=split)))
        share = max(1 / len(splits.SPLIT_BY_TENTH), had / max(len(others), 1))
        wanted = max(min(enough, LARGEST_SHARE[split] * total), share * total)
        count = max(int(wanted + 1e-9) - had, 0)
        drawn[split], order = order[:count], order[count:]
    return drawn


def _centres(store: Store, ids: list[int]) -> splits.Points:
    """Return the centres of some chips, in order of id."""
    return np.array(list(map(tuple, store.chips.columns("x", "y", ids=ids))))
