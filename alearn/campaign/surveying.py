"""Turns a survey into labels for a workspace's chips."""

import logging
from collections.abc import Collection, Iterable

import numpy as np

from alearn.campaign.chips import Chips
from alearn.campaign.labelling import outlines_of, store_decisions
from alearn.errors import LabelError
from alearn.labels.outlines import Outlines
from alearn.labels.surveys import Layer, Survey
from alearn.progress import track
from alearn.states import Action, LabelStatus
from alearn.store.tables import Label
from alearn.words import chip_list
from connectors.geometry import reproject

log = logging.getLogger(__name__)


def cut_out(
    chips: Chips, survey: Survey, ids: Collection[int], told_apart: Collection[int] = ()
) -> dict[int, Outlines]:
    """What a survey says of each chip.

    Of the chips that it has `told_apart` by id, none gets the fields of another on its ground.
    """
    outlines = {}
    for id in track(ids, "Cutting out fields"):
        twins = _twins(chips, survey, id, told_apart) if id in told_apart else set()
        outlines[id] = survey.on(chips.grid(id), twins)
    return outlines


def require_one_year(chips: Chips, survey: Survey, ids: Iterable[int], advice: str) -> None:
    """A file from elsewhere shows the fields of one year, and does not say which."""
    years = sorted(set(filter(None, map(chips.year, ids))))
    if len(years) > 1:
        raise LabelError(
            f"{survey.fields.path} would label chips of {' and '.join(map(str, years))}, and "
            f"labels belong to one year. {advice}"
        )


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

    The others it knows by their ground and year, as in another workspace.
    """
    candidates = list(among)
    layer = survey.chips or survey.fields
    named = named_by(chips, layer) & set(candidates)
    ids = layer.chip_ids()
    spoken = []
    for id in candidates:
        grid = chips.grid(id)
        rows = layer.covering(grid) if survey.chips else layer.lying_on(grid)
        rows = layer.of_year(rows, chips.year(id))
        if id in named or any(ids[row] not in named for row in rows):
            spoken.append(id)
    return spoken, named


def edits_only(
    chips: Chips, outlines: dict[int, Outlines], reference: str, ticked: bool = False
) -> dict[int, Outlines]:
    """What someone has edited in a `labels.gpkg`. The rest is only what once counted.

    So a stale copy cannot undo newer work, unless that work came from this very file or the chips
    are `ticked`.
    """
    store = chips.store
    edited = {}
    stale = set()
    for id, found in outlines.items():
        counting = store.labels.counting(id)
        tracings = (label for label in store.labels.revisions([id]) if _has_outlines(label))
        same = [label for label in tracings if found.same_on(chips.grid(id), outlines_of(label))]
        if counting in same:
            continue
        if same and counting and counting.reference != reference and not ticked:
            stale.add(id)
        else:
            edited[id] = found
    if stale:
        log.warning(
            "The file holds older labels of %s, which keep their newer ones. To go back to the "
            "file's, import it with --done for those.",
            chip_list(stale),
        )
    return edited


def withdraw_empty_labels(chips: Chips, reference: str, ids: Collection[int]) -> None:
    """Take back where a file called chips empty, since it has proved to be a partial survey."""
    store = chips.store
    counting = {id for (id,) in store.chips.columns("label_id", ids=ids)}
    from_file = [label for label in store.labels.revisions(ids) if label.reference == reference]
    empty = [
        label
        for label in from_file
        if not outlines_of(label).has_field_on(chips.grid(label.chip_id))
    ]
    affected = {label.chip_id for label in empty if label.id in counting}
    if withdrawn := [label for label in empty if label.chip_id in affected]:
        store_decisions(store, withdrawn, Action.WITHDRAW)
        log.info("The file no longer calls %s empty.", chip_list(affected))


def _has_outlines(label: Label) -> bool:
    return label.status is LabelStatus.LABELLED and label.fields is not None


def _twins(chips: Chips, survey: Survey, id: int, told_apart: Collection[int]) -> set[int]:
    grid = chips.grid(id)
    frame = grid.footprint
    nearby = set()
    for layer in (survey.fields, survey.unknown, survey.chips, survey.patches):
        if layer:
            nearby |= set(layer.chip_ids()[list(layer.near(grid))].tolist())
    twins = set()
    for other in nearby.intersection(told_apart) - {id}:
        theirs = chips.grid(int(other))
        if (reproject(theirs.footprint, theirs.crs, grid.crs) & frame).area > 0.01 * frame.area:
            twins.add(int(other))
    return twins
