"""Finds the chips that overlap ground of a stricter split, which only happens between scenes."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property

import numpy as np
import shapely
from numpy.typing import NDArray

from alearn.campaign.chips import Chips
from alearn.chips.chip import EQUAL_AREA, reproject
from alearn.chips.splits import footprints
from alearn.states import Aside, Split

log = logging.getLogger(__name__)

INSET = 0.1
"""Pixels taken off every outline, so that chips that only touch do not overlap."""

Footprints = tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.object_]]
"""Some chips' ids, the strictness of their splits, and their footprints."""


class HeldOutGround:
    """Where val and test chips lie, whether they are labelled or not."""

    def __init__(self, chips: Chips) -> None:
        self._chips = chips
        self._held_out: dict[int, Footprints] = {}

    def trespassers(self, ids: Iterable[int]) -> set[int]:
        """Those of some chips that overlap held-out ground of a stricter split than their own."""
        by_source = defaultdict(list)
        for id, source_id in self._chips.store.chips.columns("id", "source_id", ids=ids):
            by_source[source_id].append(id)
        return {
            loose
            for source_id, chosen in by_source.items()
            for loose, _ in self.overlaps(source_id, chosen)
        }

    def overlaps(self, source_id: int, ids: list[int] | None = None) -> Iterator[tuple[int, int]]:
        """Pairs of a scene's chip and a stricter one of another scene, on the same ground."""
        neighbours = self.neighbours(source_id)
        if not neighbours:
            return
        loose, looseness, shapes = self._footprints(source_id, ids, held_out=False)
        tree = shapely.STRtree(shapes)
        for neighbour in neighbours:
            if neighbour not in self._held_out:
                self._held_out[neighbour] = self._footprints(neighbour, None, held_out=True)
            strict, strictness, held_out = self._held_out[neighbour]
            theirs, ours = tree.query(held_out, "intersects")
            counts = looseness[ours] < strictness[theirs]
            yield from zip(
                loose[ours[counts]].tolist(), strict[theirs[counts]].tolist(), strict=True
            )

    def neighbours(self, source_id: int) -> list[int]:
        """The other scenes that overlap one."""
        return self._neighbours[source_id]

    @cached_property
    def _neighbours(self) -> dict[int, list[int]]:
        ids = [source.id for source in self._chips.store.sources.all()]
        extents = shapely.STRtree([self._extent(id) for id in ids])
        neighbours = defaultdict(list)
        for first, second in extents.query(extents.geometries, "intersects").T:
            if first != second:
                neighbours[ids[first]].append(ids[second])
        return neighbours

    def _extent(self, source_id: int) -> shapely.Polygon:
        scene = self._chips.scene(source_id)
        frame = shapely.box(INSET, INSET, scene.width - INSET, scene.height - INSET).segmentize(256)
        return reproject(scene.grid(0, 0, 1).to_ground(frame), scene.crs, EQUAL_AREA)

    def _footprints(self, source_id: int, ids: list[int] | None, held_out: bool) -> Footprints:
        names = "id", "row", "col", "split", "aside"
        strictness = {split: split.strictness for split in Split}
        found = self._chips.store.chips.columns(*names, ids=ids, source_id=source_id)
        values = [
            (id, row, col, strictness[split])
            for id, row, col, split, aside in found
            if not held_out or (split is not Split.TRAIN and aside is not Aside.OVERLAPS_TRAINING)
        ]
        chosen, rows, cols, levels = np.array(values, np.int64).reshape(-1, 4).T
        scene = self._chips.scene(source_id)
        return chosen, levels, footprints(scene, rows, cols, self._chips.size, EQUAL_AREA, INSET)


def set_aside_overlaps(
    chips: Chips,
    source_ids: Collection[int],
    learned: Collection[int] = (),
    spoiled_as: Aside = Aside.OVERLAPS_TRAINING,
) -> None:
    """Set aside what trespasses between these scenes and any other, so that nobody labels it.

    A held-out chip of these scenes on ground that was `learned` already could measure nothing,
    and is set aside with the reason `spoiled_as`. That reason says whether training there goes on.
    """
    ground = HeldOutGround(chips)
    touched = {other for id in source_ids for other in ground.neighbours(id)}
    if not touched:
        return
    pairs = [pair for id in {*source_ids, *touched} for pair in ground.overlaps(id)]
    arriving = {id for source_id in source_ids for id in chips.store.chips.of_source(source_id)}
    spoiled = {strict for loose, strict in pairs if loose in learned and strict in arriving}
    if spoiled_as is Aside.OVERLAPS_TRAINING:
        pairs = [(loose, strict) for loose, strict in pairs if strict not in spoiled]
    trespassers = {loose for loose, _ in pairs}
    trespassers -= _aside_as(chips, Aside.OVERLAPS_TRAINING) | _aside_as(chips, Aside.LEARNED)
    chips.store.chips.set_aside(trespassers, Aside.OVERLAPS_HELD_OUT)
    chips.store.chips.set_aside(spoiled, spoiled_as)
    log.info(
        "Some scenes overlap, so their ground is in the pool twice; `select --min-distance` "
        "keeps a round from taking both. %d chips on held-out ground are set aside.",
        len(trespassers | spoiled),
    )


def learned_chips(chips: Chips) -> set[int]:
    """The chips that may have trained or chosen a model: all but test ones that had a label.

    So may retained chips without one, for which the base's predictions stood in.
    """
    store = chips.store
    if not store.rounds.trained() and not store.properties.get("base_learned_here"):
        return set()
    rows = store.chips.columns("id", "split", "aside", ids=store.labels.chips())
    labelled = {id for id, split, aside in rows if split is not Split.TEST and aside is None}
    return labelled.union(*map(store.chips.bare_retained, (Split.TRAIN, Split.VAL)))


def _aside_as(chips: Chips, reason: Aside) -> set[int]:
    return {id for (id,) in chips.store.chips.columns("id", aside=reason)}
