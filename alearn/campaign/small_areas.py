"""Holds out single chips where an area is too small to hold out whole blocks.

A tenth of twenty blocks is two on average, and often none. So where the blocks give too few, new
ground has its val and test chips drawn one by one, each as likely as another, and spread over as
many blocks as it has. That is still a random sample of the area.
"""

import logging
from collections.abc import Sequence

import numpy as np
import shapely

from alearn.campaign.chips import Chips
from alearn.campaign.held_out import learned_ground, on_learned
from alearn.campaign.indexing import remember_layer
from alearn.campaign.sampling import TEST_CHIPS, VAL_CHIPS
from alearn.campaign.years import ground_of
from alearn.chips import splits
from alearn.chips.chip import ground_under
from alearn.chips.splits import SplitLayer
from alearn.states import HeldOutBy, Split
from alearn.store.tables import Source
from connectors.geometry import EQUAL_AREA, reproject

log = logging.getLogger(__name__)

ENOUGH_BLOCKS = 8
"""Of each split. An interval takes fields in five, and some blocks have none."""
ENOUGH_CHIPS = {Split.TEST: TEST_CHIPS, Split.VAL: VAL_CHIPS}
LARGEST_SHARE = {Split.TEST: 0.2, Split.VAL: 0.15}
SMALL = 5000
"""An area of more chips than this has fifty blocks in each split, and is not looked at."""


def hold_out_chips(chips: Chips, new: Sequence[Source], retain: bool) -> None:
    """Split the new ground of new scenes again if their region has too few held-out blocks."""
    store = chips.store
    region = {
        source.id
        for source in store.sources.all()
        if source.retain == retain and source.held_out_by is not HeldOutBy.USER
    }
    scenes = [s for s in new if s.id in region and s.held_out_by is HeldOutBy.BLOCKS]
    counts = store.chips.counts_by_source()
    if not scenes or sum(counts.get(id, 0) for id in region) > SMALL:
        return
    ids = [id for source_id in sorted(region) for id in store.chips.of_source(source_id)]
    learned = learned_ground(store)
    usable = sorted(set(ids) - on_learned(chips, ids, Split.TEST, learned))
    by_blocks = {
        id
        for source in store.sources.all()
        if source.id in region and source.held_out_by is HeldOutBy.BLOCKS
        for id in store.chips.of_source(source.id)
    }.intersection(usable)
    if all(_has_enough(chips, sorted(by_blocks), split) for split in ENOUGH_CHIPS):
        return
    earlier = [s for s in store.sources.all() if s.id not in {scene.id for scene in scenes}]
    fresh = _on_new_ground(chips, earlier, scenes)
    if not fresh:
        return
    of_scenes = [id for scene in scenes for id in store.chips.of_source(scene.id)]
    others = sorted(set(usable) - by_blocks)
    drawn = _draw(chips, sorted(set(fresh).intersection(usable)), others)
    val, test = (ground_under(map(chips.grid, drawn[split])) for split in (Split.VAL, Split.TEST))
    reach = ground_of(chips.scene(scene.id) for scene in scenes)
    reach -= ground_of(chips.scene(source.id) for source in earlier)
    layer = SplitLayer(EQUAL_AREA, val, test, reach)
    remember_layer(store, layer, HeldOutBy.CHIPS)
    centres = _centres(chips, of_scenes)
    for split in Split:
        chosen = layer.reaches(centres) & (layer.at(centres) == split.value)
        store.chips.set_split(np.array(sorted(of_scenes))[chosen].tolist(), split)
    for scene in scenes:
        scene.held_out_by = HeldOutBy.CHIPS
    log.info("The area is small, so single chips are held out at random, in place of blocks.")


def _has_enough(chips: Chips, ids: list[int], split: Split) -> bool:
    held_out = [id for (id,) in chips.store.chips.columns("id", ids=ids, split=split)]
    blocks = set(map(chips.block, held_out))
    return len(held_out) >= ENOUGH_CHIPS[split] and len(blocks) >= ENOUGH_BLOCKS


def _on_new_ground(chips: Chips, earlier: list[Source], scenes: list[Source]) -> list[int]:
    """Return the chips of the scenes whose centre no scene before them shows."""
    every = [*earlier, *scenes]
    shown = [chips.scene(source.id) for source in every]
    extents = shapely.STRtree([reproject(s.extent, s.crs, EQUAL_AREA) for s in shown])
    fresh = []
    for place, source in enumerate(scenes, start=len(earlier)):
        ids = chips.store.chips.of_source(source.id)
        row, showing = extents.query(shapely.points(_centres(chips, ids)), "intersects")
        fresh += np.delete(ids, row[showing < place]).tolist()
    return fresh


def _draw(chips: Chips, fresh: list[int], others: list[int]) -> dict[Split, list[int]]:
    """Return the test and val chips among `fresh` ones, given the `others` drawn so before.

    Their share stays as it is, so that all these chips have one inclusion probability.
    """
    drawn: dict[Split, list[int]] = {split: [] for split in ENOUGH_CHIPS}
    if not fresh:
        return drawn
    width, _, _ = chips.block(fresh[0])
    seed = chips.campaign.settings.seed
    order = [fresh[row] for row in splits.spread_over_blocks(_centres(chips, fresh), width, seed)]
    for split, enough in ENOUGH_CHIPS.items():
        total = len(fresh) + len(others)
        had = len(list(chips.store.chips.columns("id", ids=others, split=split)))
        share = max(1 / len(splits.SPLIT_BY_TENTH), had / max(len(others), 1))
        wanted = max(min(enough, LARGEST_SHARE[split] * total), share * total)
        count = max(int(wanted + 1e-9) - had, 0)
        drawn[split], order = order[:count], order[count:]
    return drawn


def _centres(chips: Chips, ids: list[int]) -> splits.Points:
    """In order of id."""
    return np.array(list(map(tuple, chips.store.chips.columns("x", "y", ids=ids))))
