"""Keeps held-out chips from overlapping training chips, or areas that a model was trained on."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely
from numpy.typing import NDArray

from alearn.imagery.learned import TrainedArea
from alearn.imagery.splits import footprints
from alearn.imagery.workspace_chips import Chips
from alearn.states import Exclusion, Split
from alearn.store import Store
from alearn.words import chip_list
from connectors.geometry import EQUAL_AREA, reproject

log = logging.getLogger(__name__)

INSET = 0.1
"""Pixels taken off every outline, so that chips that only touch do not overlap."""
PERMANENT = (
    Exclusion.OVERLAPS_TRAINING,
    Exclusion.LEARNED,
    Exclusion.OVERLAPS_HELD_OUT,
    Exclusion.EDGE,
)
"""A chip that is excluded for one of these reasons is never included again."""


@dataclass(frozen=True)
class Footprints:
    """The ids of some chips, the strictness of their splits, and their outlines."""

    ids: NDArray[np.int64]
    strictness: NDArray[np.int64]
    shapes: NDArray[np.object_]

    def overlapping(self, area: shapely.Geometry) -> set[int]:
        """Return the ids of the chips that overlap an area."""
        _, rows = shapely.STRtree(self.shapes).query(shapely.get_parts(area), "intersects")
        return set(self.ids[rows].tolist())

    def overlapping_stricter(self, others: "Footprints") -> set[int]:
        """Return the ids of the chips that overlap one of `others` in a stricter split."""
        found = set[int]()
        for level in np.unique(others.strictness):
            rows = self.strictness < level
            less_strict = Footprints(self.ids[rows], self.strictness[rows], self.shapes[rows])
            # Dissolving them means that an area which many scenes share is tested only once.
            area = shapely.union_all(others.shapes[others.strictness == level])
            found |= less_strict.overlapping(area)
        return found


class HeldOutArea:
    """The area of the val and test chips, whether they are labelled or not."""

    def __init__(self, store: Store, chips: Chips) -> None:
        self._store = store
        self._chips = chips

    def overlapping_held_out(self, ids: Iterable[int] | None = None) -> set[int]:
        """Return which of some chips, or of all, overlap a held-out chip of a stricter split."""
        found = _footprints_of(self._store, self._chips, ids, self.overlapping_scenes)
        return found.overlapping_stricter(self._held_out) if len(found.ids) else set()

    @cached_property
    def _held_out(self) -> Footprints:
        ids = (
            id
            for split in (Split.VAL, Split.TEST)
            for id, exclusion in self._store.chips.columns("id", "exclusion", split=split)
            if exclusion is not Exclusion.OVERLAPS_TRAINING
        )
        return _footprints_of(self._store, self._chips, ids, self.overlapping_scenes)

    @cached_property
    def overlapping_scenes(self) -> set[int]:
        """Return the ids of the scenes that overlap another."""
        ids = np.array([stored.id for stored in self._store.scenes.all()], np.int64)
        extents = [self._extent(int(id)) for id in ids]
        pieces = shapely.get_parts(shapely.union_all(extents))
        piece, scene = shapely.STRtree(extents).query(pieces, "intersects")
        return set(ids[scene[np.bincount(piece)[piece] > 1]].tolist())

    def _extent(self, scene_id: int) -> shapely.Polygon:
        scene = self._chips.scene(scene_id)
        frame = shapely.box(INSET, INSET, scene.width - INSET, scene.height - INSET).segmentize(256)
        return reproject(scene.grid(0, 0, 1).to_crs(frame), scene.crs, EQUAL_AREA)


def _footprints_of(
    store: Store, chips: Chips, ids: Iterable[int] | None, scene_ids: Collection[int] | None = None
) -> Footprints:
    """Return the footprints of some chips or of all, optionally only in certain scenes."""
    by_scene = defaultdict(list)
    names = "scene_id", "id", "split", "row", "col"
    strictness = {split: split.strictness for split in Split}
    for scene_id, id, split, row, col in store.chips.columns(*names, ids=ids):
        if scene_ids is None or scene_id in scene_ids:
            by_scene[scene_id].append((id, strictness[split], row, col))
    columns = [np.zeros((2, 0), np.int64)]
    shapes = [np.zeros(0, object)]
    for scene_id, values in by_scene.items():
        table = np.array(values).T
        scene = chips.scene(scene_id)
        columns.append(table[:2])
        shapes.append(footprints(scene, table[2], table[3], chips.size, EQUAL_AREA, INSET))
    chosen, levels = np.concatenate(columns, axis=1)
    return Footprints(chosen, levels, np.concatenate(shapes))


def trained_area(store: Store) -> TrainedArea:
    """Return the area that any of the workspace's models was trained on, including the base."""
    return TrainedArea.from_json(store.properties.get("learned_ground"))


def record_trained_area(store: Store, ground: TrainedArea) -> None:
    """Add to the stored area that the workspace's models were trained on."""
    store.properties.set("learned_ground", (trained_area(store) | ground).as_json())


def in_trained_area(
    store: Store, chips: Chips, ids: Iterable[int], split: Split, learned: TrainedArea
) -> set[int]:
    """Return which chips cannot be in a held-out split, because a model was trained there."""
    # Val chose among the models, so its area would inflate a test figure too.
    area = learned.train | learned.val if split is Split.TEST else learned.train
    return set() if area.is_empty else _footprints_of(store, chips, ids).overlapping(area)


def exclude_overlaps(
    store: Store,
    chips: Chips,
    scene_ids: Collection[int],
    reason: Exclusion = Exclusion.OVERLAPS_TRAINING,
) -> None:
    """Exclude chips that overlap held-out chips, now that these scenes have been added.

    Their held-out chips in an area that a model was trained on cannot measure it. Those are
    excluded with the given `reason`, which says whether training continues there.
    """
    learned = trained_area(store)
    added = set(scene_ids)
    trained_on = set[int]()
    for split in (Split.VAL, Split.TEST):
        rows = store.chips.columns("id", "scene_id", "exclusion", split=split)
        ids = [id for id, scene, exclusion in rows if scene in added and exclusion not in PERMANENT]
        trained_on |= in_trained_area(store, chips, ids, split, learned)
    if trained_on:
        store.chips.exclude(trained_on, reason)
        listed = chip_list(trained_on)
        log.warning("A model was trained on the area of held-out %s, so they are excluded.", listed)
    held_out = HeldOutArea(store, chips)
    if held_out.overlapping_scenes.isdisjoint(added):
        return
    overlapping = held_out.overlapping_held_out()
    for earlier in PERMANENT:
        overlapping -= {id for (id,) in store.chips.columns("id", exclusion=earlier)}
    store.chips.exclude(overlapping, Exclusion.OVERLAPS_HELD_OUT)
    log.info(
        "Some scenes overlap, so that area is in the pool twice; `select --min-distance` keeps a "
        "round from taking both. %d chips that overlap held-out chips are excluded.",
        len(overlapping),
    )
