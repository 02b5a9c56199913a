"""Finds the edits in a package or a `labels.gpkg` that is imported."""

import logging
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from alearn.errors import LabelError
from alearn.imagery.workspace_chips import Chips
from alearn.labels import packages
from alearn.labels.handouts import Entry, Handout, changes_in, with_earlier_unknown
from alearn.labels.importing import recognition, scope
from alearn.labels.importing.finished import keep_ticked
from alearn.labels.importing.surveying import clip_to_chips
from alearn.labels.options import ImportOptions
from alearn.labels.surveys import Layer
from alearn.store import Store
from alearn.store.workspace import SELECTION_FILE
from alearn.words import chip_list

log = logging.getLogger(__name__)


def from_handout(
    store: Store,
    chips: Chips,
    handout: Handout,
    named: set[int],
    reference: str,
    options: ImportOptions,
    needs_ticks: bool,
) -> scope.Proposal:
    """Return a package's ticked or else edited chips, or all the chips of a `labels.gpkg`."""
    ticked = set[float]()
    if handout.is_package:
        handout, ticked = _with_package_files(handout)
    listed = _rows_of(store, chips, handout, options)
    rows = {id: row for id, row in listed.items() if scope.is_of_year(chips, id, options.year)}
    unlisted = set() if handout.is_package else named - rows.keys()
    if options.done:
        rows = {id: row for id, row in rows.items() if id in named}
    elif ticked or needs_ticks:
        file_ids = handout.record.chip_ids()
        rows = {id: row for id, row in rows.items() if file_ids[row] in ticked}
    if not rows and not unlisted:
        raise LabelError(
            f"None of the chips of {options.fields} is marked as done. Tick `done` for the "
            "finished ones in its selection.gpkg, save the layer, and import the package's folder."
        )
    handout.require_ids_where_years_overlap(store, chips, rows, listed)
    entries = handout.entries(chips, rows)
    is_ticked = bool(options.done or ticked)
    unedited = set()
    if handout.is_package:
        entries = recognition.with_offers(store, chips, entries)
        if not handout.survey.unknown:
            entries = with_earlier_unknown(store, chips, handout, entries)
        unedited = {id for id, entry in entries.items() if entry.is_as_offered(chips.grid(id))}
        if not is_ticked:
            entries = _edited(entries, unedited, options.fields)
    elif not options.done:
        _warn_of_unlisted(store, chips, handout.survey.fields, entries)
    outlines = {id: entry.now for id, entry in entries.items()}
    if not handout.lists_patches:
        outlines = scope.limit_to_patches(store, chips, outlines, is_ticked)
        entries = {id: replace(entry, now=outlines[id]) for id, entry in entries.items()}
    new = changes_in(store, chips, handout, entries, reference, () if handout.is_package else named)
    added = clip_to_chips(chips, handout.survey, unlisted)
    added = scope.limit_to_patches(store, chips, added, ticked=True)
    purposes = {id: entry.purpose for id, entry in entries.items() if entry.purpose}
    return scope.Proposal(outlines | added, {*new, *added}, handout, unedited, purposes=purposes)


def _with_package_files(handout: Handout) -> tuple[Handout, set[float]]:
    """Return the package with its unknown areas, and the ids that are ticked in its selection."""
    path = handout.survey.fields.path
    ticked = set[float]()
    if (ticks := path.with_name(SELECTION_FILE)).exists():
        selection = Layer.read(ticks, "selection", key="id")
        keys = set(selection.table.get("handout", ()))
        if keys and "handout" in handout.record.table and handout.key not in keys:
            return handout, ticked  # the files of another package, as in a folder of downloads
        if keep_ticked(selection):
            ticked = set(selection.chip_ids().tolist())
    if (unknown := path.with_name(packages.UNKNOWN_FILE)).exists():
        handout = replace(handout, survey=handout.survey.with_unknown(unknown))
    return handout, ticked


def _rows_of(
    store: Store, chips: Chips, handout: Handout, options: ImportOptions
) -> dict[int, int]:
    """Return the row of the file's record for each of its chips that this workspace has."""
    candidates = {
        *scope.sent_rounds(store),
        *recognition.chips_named_in(store, chips, handout.record),
    }
    rows = handout.rows_for(chips, sorted(candidates))
    rows = {id: row for id, row in rows.items() if handout.is_certain_match(chips, id, row)}
    if not any(scope.is_of_year(chips, id, options.year) for id in rows) and not options.done:
        of_year = f" of {options.year}" if options.year else ""
        raise LabelError(
            f"{options.fields} is for another area or other imagery than the chips{of_year} that "
            "were sent here. Import it in the workspace that wrote it. To put a labels.gpkg on "
            "other imagery of its year, give it to `alearn add IMAGERY --fields`."
        )
    return rows


def _edited(entries: dict[int, Entry], unedited: set[int], path: Path) -> dict[int, Entry]:
    if len(unedited) == len(entries):
        raise LabelError(
            f"{path} is as `alearn qgis` wrote it, with only the model's outlines. Correct them "
            "and save the layer, or tick `done` in selection.gpkg for chips that are already right."
        )
    if unedited:
        log.info(
            "The file has no edits on %s. If they are right, tick `done` in selection.gpkg.",
            chip_list(unedited),
        )
    return {id: entry for id, entry in entries.items() if id not in unedited}


def _warn_of_unlisted(store: Store, chips: Chips, fields: Layer, listed: Collection[int]) -> None:
    waiting = {pick.chip_id for pick in store.rounds.waiting()}.difference(listed)
    if drawn_on := [id for id in waiting if fields.lying_on(chips.grid(id))]:
        log.warning(
            "The file also has fields on %s that it does not list. If those are finished, name "
            "them with --done.",
            chip_list(drawn_on),
        )
