"""Keeps training off held-out ground where scenes overlap."""

import logging
from collections.abc import Sequence

import numpy as np
import shapely
from numpy.typing import NDArray
from sqlmodel import col, select

from alearn.chips.chip import EQUAL_AREA, reproject
from alearn.chips.splits import footprints
from alearn.store.chips import Chips
from alearn.store.tables import ChipRow, Source

log = logging.getLogger(__name__)


def guard_held_out(chips: Chips, new: Sequence[Source]) -> None:
    """Set aside each training chip that overlaps a held-out one.

    If a model has learned from the training chip already, the held-out chip yields instead.
    """
    session = chips.store.session
    sources = np.array(session.exec(select(Source.id)).all())
    extents = shapely.STRtree([_extent(chips, int(id)) for id in sources])
    is_new = np.isin(sources, [source.id for source in new])
    pairs = extents.query(extents.geometries, predicate="intersects").T
    is_trained = any(each.training for each in chips.store.rounds())
    set_aside = 0
    for first, second in pairs[(pairs[:, 0] != pairs[:, 1]) & is_new[pairs].any(axis=1)]:
        training, training_shapes = _chips(chips, int(sources[first]), held_out=False)
        held_out, held_out_shapes = _chips(chips, int(sources[second]), held_out=True)
        for i, j in shapely.STRtree(held_out_shapes).query(training_shapes, "intersects").T:
            learned = is_trained and not is_new[first] and training[i].label_id is not None
            loser = held_out[j] if learned else training[i]
            set_aside += loser.aside is None
            loser.aside = "overlaps training ground" if learned else "overlaps held-out ground"
    if set_aside:
        log.info("%d chips are set aside where training and held-out ground overlap.", set_aside)


def _extent(chips: Chips, source_id: int) -> shapely.Polygon:
    scene = chips.scene(source_id)
    frame = shapely.box(0.1, 0.1, scene.width - 0.1, scene.height - 0.1).segmentize(256)
    return reproject(scene.grid(0, 0, chips.size).to_ground(frame), scene.crs, EQUAL_AREA)


def _chips(
    chips: Chips, source_id: int, held_out: bool
) -> tuple[Sequence[ChipRow], NDArray[np.object_]]:
    query = select(ChipRow).where(ChipRow.source_id == source_id, col(ChipRow.aside).is_(None))
    query = query.where(ChipRow.split != "train" if held_out else ChipRow.split == "train")
    found = chips.store.session.exec(query).all()
    rows, cols = np.array([(chip.row, chip.col) for chip in found], np.int64).reshape(-1, 2).T
    return found, footprints(chips.scene(source_id), rows, cols, chips.size)
