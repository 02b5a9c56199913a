"""Keeps training off held-out ground where scenes overlap."""

import logging
from collections.abc import Sequence
from itertools import chain

import numpy as np
import shapely
from numpy.typing import NDArray
from sqlmodel import col, select

from alearn.chips.chip import EQUAL_AREA, reproject
from alearn.chips.splits import footprints
from alearn.store.chips import Chips
from alearn.store.tables import ChipRow, Source

log = logging.getLogger(__name__)

INSET = 0.1
"""Pixels taken off every outline, so that chips that only touch do not overlap."""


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
    pairs = pairs[(pairs[:, 0] != pairs[:, 1]) & is_new[pairs].any(axis=1)]
    for first, second in pairs:
        training, labelled, training_shapes = _chips(chips, int(sources[first]), held_out=False)
        held_out, _, held_out_shapes = _chips(chips, int(sources[second]), held_out=True)
        i, j = shapely.STRtree(held_out_shapes).query(training_shapes, "intersects")
        learned = labelled[i] & (is_trained and not is_new[first])
        for losers, reason in (
            (np.unique(held_out[j[learned]]), "overlaps training ground"),
            (np.unique(training[i[~learned]]), "overlaps held-out ground"),
        ):
            chips.set_aside(losers.tolist(), reason)
            set_aside += len(losers)
    if len(pairs):
        log.info(
            "Some scenes overlap, so their ground is in the pool twice; `select --min-distance` "
            "keeps a round from taking both. %d chips on held-out ground are set aside.",
            set_aside,
        )


def _extent(chips: Chips, source_id: int) -> shapely.Polygon:
    scene = chips.scene(source_id)
    frame = shapely.box(INSET, INSET, scene.width - INSET, scene.height - INSET).segmentize(256)
    return reproject(scene.grid(0, 0, chips.size).to_ground(frame), scene.crs, EQUAL_AREA)


def _chips(
    chips: Chips, source_id: int, held_out: bool
) -> tuple[NDArray[np.int64], NDArray[np.bool_], NDArray[np.object_]]:
    """The ids of a scene's chips, whether each is labelled, and its footprint."""
    query = select(ChipRow.id, ChipRow.row, ChipRow.col, col(ChipRow.label_id).is_not(None))
    query = query.where(ChipRow.source_id == source_id, col(ChipRow.aside).is_(None))
    query = query.where(ChipRow.split != "train" if held_out else ChipRow.split == "train")
    values = chain.from_iterable(chips.store.session.exec(query))
    ids, rows, cols, labelled = np.fromiter(values, np.int64).reshape(-1, 4).T
    shapes = footprints(chips.scene(source_id), rows, cols, chips.size, EQUAL_AREA, INSET)
    return ids, labelled > 0, shapes
