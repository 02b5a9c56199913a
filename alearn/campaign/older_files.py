"""Reads packages and label files that carry no record of their chips.

Earlier versions wrote none, and a copy of the layer `fields` alone has lost it. The record is then
put together from the layers that the file does have, and from what the database knows.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely
from numpy.typing import NDArray

from alearn.campaign import layers
from alearn.campaign.campaign import LABELS_FILE, SELECTION_FILE
from alearn.campaign.chips import Chips
from alearn.campaign.handouts import Entry, Handout
from alearn.campaign.packages import IMAGERY_FILES, UNKNOWN_FILE
from alearn.chips.chip import Grid
from alearn.digests import digest
from alearn.labels.outlines import Outlines
from alearn.labels.patches import Patch
from alearn.labels.surveys import LABELLED_CHIPS, Layer, Survey
from alearn.states import LabelStatus
from alearn.store.tables import Pick

ASSIGNMENT = "alearn_assignment"
"""The layer in which a package of format 0004 lists its annotator's chips."""


def recognise(
    chips: Chips, survey: Survey, candidates: Collection[int], named: Collection[int] = ()
) -> Handout | None:
    """Return the handout that a file is, with or without a record. A survey is none.

    Where a file lists no chips, it is about those that its fields lie on, and those `named`.
    """
    if handout := Handout.of(survey):
        return handout
    return _label_file(chips, survey, candidates, named) or _package(chips, survey, named)


def note_package(chips: Chips, picks: Sequence[Pick], fields: Path) -> None:
    """Record a digest of each chip's outlines, by which a copy without its record is known."""
    handout = Handout.of(Survey.read(fields, None))
    assert handout is not None
    entries = handout.entries(chips, handout.rows_for(chips, [pick.chip_id for pick in picks]))
    for pick in picks:
        vertices = _vertices(entries[pick.chip_id].now, chips.grid(pick.chip_id))
        pick.packaged = [*(pick.packaged or []), digest(vertices.tolist())]


def with_offers(chips: Chips, entries: dict[int, Entry]) -> dict[int, Entry]:
    """Give a package's entries their offered outlines, where they are still as offered."""
    known = dict(entries)
    for pick, _ in chips.store.rounds.picks():
        entry = entries.get(pick.chip_id)
        if entry and entry.offered is None and _is_untouched(pick, entry, chips.grid(pick.chip_id)):
            known[pick.chip_id] = replace(entry, offered=entry.now)
    return known


def _label_file(
    chips: Chips, survey: Survey, candidates: Collection[int], named: Collection[int]
) -> Handout | None:
    path = survey.fields.path
    if {"fields", "unknown", LABELLED_CHIPS} <= survey.layer_names:
        record = Layer.read(path, LABELLED_CHIPS)
        if record.names_chips:
            return Handout(survey, record, is_package=False, key=LABELS_FILE)
    if not {"chip_id", "split", "origin"} <= set(survey.fields.table.columns):
        return None
    ids = {*named, *_under_fields(chips, survey.fields, candidates)}
    # A round's own file is about its empty chips too.
    for pick, label in chips.store.rounds.picks():
        is_its_file = path.resolve() == chips.campaign.round_folder(pick.round) / LABELS_FILE
        if is_its_file and label and label.status is LabelStatus.LABELLED:
            ids.add(pick.chip_id)
    return Handout(survey, _record(chips, ids, path), False, LABELS_FILE, lists_patches=False)


def _package(chips: Chips, survey: Survey, named: Collection[int]) -> Handout | None:
    path = survey.fields.path
    lists_patches = survey.patches is not None
    if ASSIGNMENT in survey.layer_names:
        record = Layer.read(path, ASSIGNMENT)
        return Handout(survey, record, True, f"package of {record.value(0, 'annotator')}")
    picks = [pick for pick, _ in chips.store.rounds.picks()]
    selection = path.with_name(SELECTION_FILE)
    is_in_its_folder = selection.exists() and path.with_name(UNKNOWN_FILE).exists()
    has_imagery = any(path.parent.glob(IMAGERY_FILES.format("*")))
    packaged = {pick.chip_id for pick in picks if pick.packaged or has_imagery or is_in_its_folder}
    if not packaged or not (survey.fields.names_chips or _holds_an_offer(chips, survey, picks)):
        return None
    is_in_its_folder &= survey.fields.names_chips
    if is_in_its_folder:
        ids = named_by(chips, Layer.read(selection, "selection", key="id"))
    else:
        ids = {*named, *_under_fields(chips, survey.fields, packaged)}
    return Handout(
        survey, _record(chips, ids, path), True, "package", lists_patches, has_record=False
    )


def _holds_an_offer(chips: Chips, survey: Survey, picks: Sequence[Pick]) -> bool:
    """Whether a file without chip ids has, on some chip, just the outlines that it was offered."""
    for pick in picks:
        if pick.packaged:
            grid = chips.grid(pick.chip_id)
            entry = Entry(pick.chip_id, survey.on(grid), survey.spill_on(grid, pick.chip_id))
            if entry.now.has_field_on(grid) and _is_untouched(pick, entry, grid):
                return True
    return False


def named_by(chips: Chips, layer: Layer) -> set[int]:
    """Return the chips that features name and lie on. Another workspace's ids lie elsewhere."""
    ids = layer.chip_ids()
    named = set()
    for id in map(int, np.unique(ids[np.isfinite(ids)])):
        if chips.store.chips.find(id) and id in ids[layer.lying_on(chips.grid(id))]:
            named.add(id)
    return named


def _under_fields(chips: Chips, fields: Layer, candidates: Collection[int]) -> set[int]:
    """Return the chips that fields name, and those under other fields unless the year differs."""
    named = named_by(chips, fields).intersection(candidates)
    ids = fields.chip_ids()
    return named | {
        id
        for id in candidates
        for row in fields.lying_on(chips.grid(id))
        if ids[row] not in named
        and chips.year(id) in (None, fields.value(row, "year") or chips.year(id))
    }


def _record(chips: Chips, ids: Collection[int], path: Path) -> Layer:
    frames: list[layers.Feature] = [(id, chips.grid(id).footprint, {}) for id in sorted(ids)]
    return Layer(path, layers.table(chips, frames, layers.common_crs(chips, ids), "chip_id"))


def _is_untouched(pick: Pick, entry: Entry, grid: Grid) -> bool:
    """A package of format 0001 has no digest, but the model's vertices lie on half pixels."""
    fields = (field for field in entry.now.fields if not entry.spill.buffer(1e-9).covers(field))
    forms = [entry.now, replace(entry.now, fields=tuple(fields))]
    if pick.patch:
        forms += [Patch(*pick.patch).label(form, grid) for form in forms]
    if pick.packaged:
        return any(digest(_vertices(form, grid).tolist()) in pick.packaged for form in forms)
    return not entry.now.unknown and not (_vertices(forms[1], grid) % 50).any()


def _vertices(outlines: Outlines, grid: Grid) -> NDArray[np.int64]:
    """Of the shapes on a chip, in hundredths of a pixel, which a change of CRS leaves alone."""
    shapes = [*outlines.fields, *outlines.unknown]
    on_chip = [grid.to_pixels(shape) for shape in shapes if Outlines((shape,)).has_field_on(grid)]
    return np.unique(np.rint(shapely.get_coordinates(on_chip) * 100).astype(np.int64), axis=0)
