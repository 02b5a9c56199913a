"""Turns a survey into labels for a workspace's chips."""

from collections.abc import Collection, Iterable

import numpy as np

from alearn.campaign.chips import Chips
from alearn.campaign.labelling import outlines_of, store_decisions
from alearn.chips.chip import reproject
from alearn.digests import digest
from alearn.labels.outlines import Outlines
from alearn.labels.surveys import Layer, Survey
from alearn.progress import track
from alearn.states import Action, LabelStatus
from alearn.store.store import Store


def cut_out(
    chips: Chips, survey: Survey, ids: Collection[int], named: Collection[int] = ()
) -> dict[int, Outlines]:
    """What a survey says of each chip.

    Where it tells apart the `named` chips, one of them does not get the fields of another on the
    same ground.
    """
    outlines = {}
    for id in track(ids, "Cutting out fields"):
        twins = _twins(chips, survey, id, named) if id in named else set()
        outlines[id] = survey.on(chips.grid(id), twins)
    return outlines


def named_by(chips: Chips, layer: Layer) -> set[int]:
    """The chips that a layer's features name and lie on. Another workspace's ids lie elsewhere."""
    ids = layer.chip_ids()
    named = set()
    for id in map(int, np.unique(ids[np.isfinite(ids)])):
        if chips.store.chips.find(id) and id in ids[layer.lying_on(chips.grid(id))]:
            named.add(id)
    return named


def spoken_of(chips: Chips, survey: Survey, among: Iterable[int]) -> tuple[list[int], set[int]]:
    """Those of some chips that a `labels.gpkg` is about, and those of them that it names by id.

    The others it knows by their ground alone, as in another workspace.
    """
    candidates = list(among)
    layer = survey.chips or survey.fields
    named = named_by(chips, layer) & set(candidates)
    ids = layer.chip_ids()
    spoken = []
    for id in candidates:
        grid = chips.grid(id)
        rows = layer.covering(grid) if survey.chips else layer.lying_on(grid)
        if id in named or any(ids[row] not in named for row in rows):
            spoken.append(id)
    return spoken, named


def without_repeats(chips: Chips, outlines: dict[int, Outlines]) -> dict[int, Outlines]:
    """Those that differ from every tracing that their chip has had.

    A `labels.gpkg` holds what was once counted, so all else in it is somebody's edit, and a stale
    one cannot undo newer work.
    """
    edited = dict(outlines)
    for label in chips.store.labels.revisions(outlines):
        id = label.chip_id
        is_traced = label.status is LabelStatus.LABELLED and label.fields is not None
        if id in edited and is_traced and edited[id].same_on(chips.grid(id), outlines_of(label)):
            del edited[id]
    return edited


def withdraw_file(store: Store, reference: str, ids: Collection[int]) -> None:
    """Take back what a file said of some chips, as when it proves to be a partial survey."""
    from_file = [label for label in store.labels.revisions(ids) if label.reference == reference]
    counting = {id for (id,) in store.chips.columns("label_id", ids=ids)}
    affected = {label.chip_id for label in from_file if label.id in counting}
    said = [label for label in from_file if label.chip_id in affected]
    if said:
        store_decisions(store, said, Action.WITHDRAW)


def outlines_digest(outlines: Outlines) -> str:
    return digest(
        [[shape.wkb_hex for shape in part] for part in (outlines.fields, outlines.unknown)]
    )


def _twins(chips: Chips, survey: Survey, id: int, named: Collection[int]) -> set[int]:
    grid = chips.grid(id)
    frame = grid.footprint
    nearby = set()
    for layer in (survey.fields, survey.unknown, survey.chips):
        if layer:
            nearby |= set(layer.chip_ids()[list(layer.near(grid))].tolist())
    twins = set()
    for other in nearby.intersection(named) - {id}:
        theirs = chips.grid(int(other))
        if (reproject(theirs.footprint, theirs.crs, grid.crs) & frame).area > 0.01 * frame.area:
            twins.add(int(other))
    return twins
