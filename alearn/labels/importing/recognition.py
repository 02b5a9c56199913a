"""Recognises a package or a `labels.gpkg` that has lost its record, the layer of its chips.

That happens when only the layer `fields` is copied. The record is then rebuilt from the layers
that the file does have, and from the database.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely
from numpy.typing import NDArray

from alearn.digests import digest
from alearn.imagery.chip import Grid
from alearn.imagery.workspace_chips import Chips
from alearn.labels.handouts import Entry, Handout
from alearn.labels.label_files import Feature, common_crs, table
from alearn.labels.outlines import Outlines
from alearn.labels.packages import IMAGERY_FILES, UNKNOWN_FILE
from alearn.labels.patches import Patch
from alearn.labels.surveys import Layer, Survey
from alearn.states import LabelStatus
from alearn.store import OpenWorkspace, Pick, Store
from alearn.store.workspace import LABELS_FILE, SELECTION_FILE


def recognise(
    workspace: OpenWorkspace,
    chips: Chips,
    survey: Survey,
    candidates: Collection[int],
    named: Collection[int] = (),
) -> Handout | None:
    """Return a file without a record as a handout, or None if it is a survey.

    Its chips are the `candidates` that its fields lie on, and those that are `named`.
    """
    if not {"chip_id", "split", "origin"} <= set(survey.fields.table.columns):
        return _as_package(workspace.store, chips, survey, named)
    path = survey.fields.path
    ids = {*named, *_under_fields(workspace.store, chips, survey.fields, candidates)}
    # A round's own labels.gpkg also applies to its empty chips.
    for pick, label in workspace.store.rounds.picks():
        is_its_file = path.resolve() == workspace.round_folder(pick.round) / LABELS_FILE
        if is_its_file and label and label.status is LabelStatus.LABELLED:
            ids.add(pick.chip_id)
    return Handout(
        survey, _record(chips, ids, path), False, LABELS_FILE, lists_patches=False, has_record=False
    )


def store_package_digests(chips: Chips, picks: Sequence[Pick], fields: Path) -> None:
    """Store a digest of each chip's outlines, to recognise a copy that has lost its record."""
    handout = Handout.of(Survey.read(fields, None))
    assert handout is not None
    entries = handout.entries(chips, handout.rows_for(chips, [pick.chip_id for pick in picks]))
    for pick in picks:
        vertices = _vertices(entries[pick.chip_id].now, chips.grid(pick.chip_id))
        pick.packaged = [*(pick.packaged or []), digest(vertices.tolist())]


def with_offers(store: Store, chips: Chips, entries: dict[int, Entry]) -> dict[int, Entry]:
    """Fill in the `offered` outlines of the entries that the stored digests show as unedited."""
    known = dict(entries)
    for pick, _ in store.rounds.picks():
        entry = entries.get(pick.chip_id)
        if entry and entry.offered is None and _is_untouched(pick, entry, chips.grid(pick.chip_id)):
            known[pick.chip_id] = replace(entry, offered=entry.now)
    return known


def _as_package(
    store: Store, chips: Chips, survey: Survey, named: Collection[int]
) -> Handout | None:
    path = survey.fields.path
    picks = [pick for pick, _ in store.rounds.picks()]
    selection = path.with_name(SELECTION_FILE)
    is_in_its_folder = selection.exists() and path.with_name(UNKNOWN_FILE).exists()
    has_imagery = any(path.parent.glob(IMAGERY_FILES.format("*")))
    packaged = {pick.chip_id for pick in picks if pick.packaged or has_imagery or is_in_its_folder}
    if not packaged or not (
        survey.fields.names_chips or _has_offered_outlines(chips, survey, picks)
    ):
        return None
    if is_in_its_folder and survey.fields.names_chips:
        ids = chips_named_in(store, chips, Layer.read(selection, "selection", key="id"))
    else:
        ids = {*named, *_under_fields(store, chips, survey.fields, packaged)}
    record = _record(chips, ids, path)
    return Handout(survey, record, True, "package", survey.patches is not None, has_record=False)


def _has_offered_outlines(chips: Chips, survey: Survey, picks: Sequence[Pick]) -> bool:
    """Return whether the file has exactly the offered outlines on at least one chip."""
    for pick in picks:
        if pick.packaged:
            grid = chips.grid(pick.chip_id)
            entry = Entry(survey.on(grid), survey.spill_on(grid, pick.chip_id))
            if entry.now.has_field_on(grid) and _is_untouched(pick, entry, grid):
                return True
    return False


def chips_named_in(store: Store, chips: Chips, layer: Layer) -> set[int]:
    """Return the chips that features both name and lie on, which rules out foreign ids."""
    ids = layer.chip_ids()
    existing = filter(store.chips.find, map(int, np.unique(ids[np.isfinite(ids)])))
    return {id for id in existing if id in ids[layer.lying_on(chips.grid(id))]}


def _under_fields(
    store: Store, chips: Chips, fields: Layer, candidates: Collection[int]
) -> set[int]:
    """Return the chips that fields name, and those under other fields unless the year differs."""
    named = chips_named_in(store, chips, fields).intersection(candidates)
    ids = fields.chip_ids()
    return named | {
        id
        for id in candidates
        for row in fields.lying_on(chips.grid(id))
        if ids[row] not in named and fields.fits_year(row, chips.year(id))
    }


def _record(chips: Chips, ids: Collection[int], path: Path) -> Layer:
    footprints: list[Feature] = [(id, chips.grid(id).footprint, {}) for id in sorted(ids)]
    return Layer(path, table(chips, footprints, common_crs(chips, ids), "chip_id"))


def _is_untouched(pick: Pick, entry: Entry, grid: Grid) -> bool:
    """Return whether a chip's outlines are still the ones that a package offered."""
    fields = (field for field in entry.now.fields if not entry.spill.buffer(1e-9).covers(field))
    variants = [entry.now, replace(entry.now, fields=tuple(fields))]
    if pick.patch:
        variants += [Patch(*pick.patch).limit(variant, grid) for variant in variants]
    if pick.packaged:
        return any(
            digest(_vertices(variant, grid).tolist()) in pick.packaged for variant in variants
        )
    # A package of format 0001 has no digest, but the model's vertices lie on half pixels.
    return not entry.now.unknown and not (_vertices(variants[1], grid) % 50).any()


def _vertices(outlines: Outlines, grid: Grid) -> NDArray[np.int64]:
    """Return the vertices on a chip in hundredths of a pixel, which survive a change of CRS."""
    shapes = [*outlines.fields, *outlines.unknown]
    on_chip = [grid.to_pixels(shape) for shape in shapes if Outlines((shape,)).has_field_on(grid)]
    return np.unique(np.rint(shapely.get_coordinates(on_chip) * 100).astype(np.int64), axis=0)
