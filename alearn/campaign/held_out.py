"""Keeps held-out ground apart from training: in overlapping scenes, and in what models learned."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely
from numpy.typing import NDArray

from alearn.campaign.chips import Chips
from alearn.chips.learned import LearnedGround
from alearn.chips.splits import footprints
from alearn.states import Aside, Split
from alearn.store.store import Store
from alearn.words import chip_list
from connectors.geometry import EQUAL_AREA, reproject

log = logging.getLogger(__name__)

INSET = 0.1
"""Pixels taken off every outline, so that chips that only touch do not overlap."""
FINAL = (Aside.OVERLAPS_TRAINING, Aside.LEARNED, Aside.OVERLAPS_HELD_OUT)
"""A chip that is set aside for one of these reasons never comes back."""


@dataclass(frozen=True)
class Footprints:
    """Some chips' ids, the strictness of their splits, and their outlines."""

    ids: NDArray[np.int64]
    strictness: NDArray[np.int64]
    shapes: NDArray[np.object_]

    def __getitem__(self, rows: NDArray[np.bool_]) -> "Footprints":
        return Footprints(self.ids[rows], self.strictness[rows], self.shapes[rows])

    def overlapping(self, others: "Footprints") -> set[int]:
        """The others are dissolved first, so that ground which many scenes hold is met once."""
        return self.on(shapely.union_all(others.shapes))

    def on(self, ground: shapely.Geometry) -> set[int]:
        _, rows = shapely.STRtree(self.shapes).query(shapely.get_parts(ground), "intersects")
        return set(self.ids[rows].tolist())

    def on_stricter(self, others: "Footprints") -> set[int]:
        found = set[int]()
        for level in np.unique(others.strictness):
            found |= self[self.strictness < level].overlapping(others[others.strictness == level])
        return found


class HeldOutGround:
    """Where val and test chips lie, whether they are labelled or not."""

    def __init__(self, chips: Chips) -> None:
        self._chips = chips

    def trespassers(self, ids: Iterable[int]) -> set[int]:
        """Those of some chips that overlap held-out ground of a stricter split than their own."""
        footprints = self.footprints(ids)
        return footprints.on_stricter(self.held_out) if len(footprints.ids) else set()

    @cached_property
    def held_out(self) -> Footprints:
        rows = (
            row
            for split in (Split.VAL, Split.TEST)
            for row in self._chips.store.chips.columns("id", "aside", split=split)
        )
        return self.footprints(id for id, aside in rows if aside is not Aside.OVERLAPS_TRAINING)

    @cached_property
    def crowded(self) -> set[int]:
        """The scenes that overlap another."""
        ids = np.array([source.id for source in self._chips.store.sources.all()], np.int64)
        extents = [self._extent(int(id)) for id in ids]
        pieces = shapely.get_parts(shapely.union_all(extents))
        piece, scene = shapely.STRtree(extents).query(pieces, "intersects")
        return set(ids[scene[np.bincount(piece)[piece] > 1]].tolist())

    def footprints(self, ids: Iterable[int] | None = None) -> Footprints:
        """Of those among the chips that lie in crowded scenes."""
        return footprints_of(self._chips, ids, self.crowded)

    def _extent(self, source_id: int) -> shapely.Polygon:
        scene = self._chips.scene(source_id)
        frame = shapely.box(INSET, INSET, scene.width - INSET, scene.height - INSET).segmentize(256)
        return reproject(scene.grid(0, 0, 1).to_ground(frame), scene.crs, EQUAL_AREA)


def footprints_of(
    chips: Chips, ids: Iterable[int] | None, source_ids: Collection[int] | None = None
) -> Footprints:
    """Return the outlines of some chips or of all, perhaps only of those in certain scenes."""
    by_source = defaultdict(list)
    names = "source_id", "id", "split", "row", "col"
    strictness = {split: split.strictness for split in Split}
    for source_id, id, split, row, col in chips.store.chips.columns(*names, ids=ids):
        if source_ids is None or source_id in source_ids:
            by_source[source_id].append((id, strictness[split], row, col))
    columns = [np.zeros((2, 0), np.int64)]
    shapes = [np.zeros(0, object)]
    for source_id, values in by_source.items():
        table = np.array(values).T
        scene = chips.scene(source_id)
        columns.append(table[:2])
        shapes.append(footprints(scene, table[2], table[3], chips.size, EQUAL_AREA, INSET))
    chosen, levels = np.concatenate(columns, axis=1)
    return Footprints(chosen, levels, np.concatenate(shapes))


def learned_ground(store: Store) -> LearnedGround:
    """Return the ground that any of the workspace's models has learned from, the base included."""
    return LearnedGround.from_json(store.properties.get("learned_ground"))


def record_learned(store: Store, ground: LearnedGround) -> None:
    store.properties.set("learned_ground", (learned_ground(store) | ground).as_json())


def on_learned(chips: Chips, ids: Iterable[int], split: Split, learned: LearnedGround) -> set[int]:
    """Return those of some chips that could not serve in a held-out split, after this learning."""
    barred = learned.barred_to(split)
    return set() if barred.is_empty else footprints_of(chips, ids).on(barred)


def set_aside_overlaps(
    chips: Chips, source_ids: Collection[int], reason: Aside = Aside.OVERLAPS_TRAINING
) -> None:
    """Set aside what trespasses between these scenes and any other, so that nobody labels it.

    A held-out chip of these scenes on ground that a model has learned could measure nothing. It is
    set aside for the given `reason`, which says whether training goes on there.
    """
    store = chips.store
    learned = learned_ground(store)
    arriving = set(source_ids)
    spoiled = set[int]()
    for split in (Split.VAL, Split.TEST):
        rows = store.chips.columns("id", "source_id", "aside", split=split)
        ids = [id for id, source, aside in rows if source in arriving and aside not in FINAL]
        spoiled |= on_learned(chips, ids, split, learned)
    if spoiled:
        store.chips.set_aside(spoiled, reason)
        log.warning(
            "A model here has learned from the ground of held-out %s, so they cannot measure it "
            "and are set aside.",
            chip_list(spoiled),
        )
    ground = HeldOutGround(chips)
    if ground.crowded.isdisjoint(arriving):
        return
    trespassers = ground.footprints().on_stricter(ground.held_out)
    for earlier in FINAL:
        trespassers -= {id for (id,) in store.chips.columns("id", aside=earlier)}
    store.chips.set_aside(trespassers, Aside.OVERLAPS_HELD_OUT)
    log.info(
        "Some scenes overlap, so their ground is in the pool twice; `select --min-distance` "
        "keeps a round from taking both. %d chips on held-out ground are set aside.",
        len(trespassers),
    )
