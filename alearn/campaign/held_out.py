"""Finds the chips that overlap ground of a stricter split, which only happens between scenes."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely
from numpy.typing import NDArray

from alearn.campaign.chips import Chips
from alearn.chips.splits import footprints
from alearn.states import Aside, Split
from connectors.geometry import EQUAL_AREA, reproject

log = logging.getLogger(__name__)

INSET = 0.1
"""Pixels taken off every outline, so that chips that only touch do not overlap."""


@dataclass(frozen=True)
class Footprints:
    """Some chips' ids, the strictness of their splits, and their outlines."""

    ids: NDArray[np.int64]
    strictness: NDArray[np.int64]
    shapes: NDArray[np.object_]

    def __getitem__(self, rows: NDArray[np.bool_]) -> "Footprints":
        return Footprints(self.ids[rows], self.strictness[rows], self.shapes[rows])

    def among(self, ids: Collection[int], invert: bool = False) -> "Footprints":
        return self[np.isin(self.ids, list(ids), invert=invert)]

    def overlapping(self, others: "Footprints") -> set[int]:
        """The others are dissolved first, so that ground which many scenes hold is met once."""
        ground = shapely.get_parts(shapely.union_all(others.shapes))
        _, rows = shapely.STRtree(self.shapes).query(ground, "intersects")
        return set(self.ids[rows].tolist())

    def on_stricter(self, others: "Footprints") -> set[int]:
        found = set[int]()
        for level in np.unique(others.strictness):
            found |= self[self.strictness < level].overlapping(others[others.strictness == level])
        return found

    def on_looser(self, others: "Footprints") -> set[int]:
        found = set[int]()
        for level in np.unique(self.strictness):
            found |= self[self.strictness == level].overlapping(others[others.strictness < level])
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
        by_source = defaultdict(list)
        names = "source_id", "id", "split", "row", "col"
        strictness = {split: split.strictness for split in Split}
        for source_id, id, split, row, col in self._chips.store.chips.columns(*names, ids=ids):
            if source_id in self.crowded:
                by_source[source_id].append((id, strictness[split], row, col))
        columns = [np.zeros((2, 0), np.int64)]
        shapes = [np.zeros(0, object)]
        for source_id, values in by_source.items():
            table = np.array(values).T
            scene = self._chips.scene(source_id)
            columns.append(table[:2])
            shapes.append(
                footprints(scene, table[2], table[3], self._chips.size, EQUAL_AREA, INSET)
            )
        chosen, levels = np.concatenate(columns, axis=1)
        return Footprints(chosen, levels, np.concatenate(shapes))

    def _extent(self, source_id: int) -> shapely.Polygon:
        scene = self._chips.scene(source_id)
        frame = shapely.box(INSET, INSET, scene.width - INSET, scene.height - INSET).segmentize(256)
        return reproject(scene.grid(0, 0, 1).to_ground(frame), scene.crs, EQUAL_AREA)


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
    if ground.crowded.isdisjoint(source_ids):
        return
    everything = ground.footprints()
    held_out = ground.held_out
    arriving = {id for source_id in source_ids for id in chips.store.chips.of_source(source_id)}
    spoiled = held_out.among(arriving).on_looser(everything.among(learned))
    if spoiled_as is Aside.OVERLAPS_TRAINING:
        held_out = held_out.among(spoiled, invert=True)
    trespassers = everything.on_stricter(held_out)
    for reason in (Aside.OVERLAPS_TRAINING, Aside.LEARNED, Aside.OVERLAPS_HELD_OUT):
        trespassers -= _aside_as(chips, reason)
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
