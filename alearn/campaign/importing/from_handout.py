"""What a package or a `labels.gpkg` proposes: the changes that someone made in it."""

import logging
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from alearn.campaign import older_files, packages, scope
from alearn.campaign.campaign import SELECTION_FILE
from alearn.campaign.chips import Chips
from alearn.campaign.handouts import Entry, Handout, changes_in, with_earlier_unknown
from alearn.campaign.importing.proposal import ImportOptions, Proposal
from alearn.campaign.surveying import cut_out
from alearn.errors import LabelError
from alearn.labels.surveys import Layer
from alearn.words import chip_list

log = logging.getLogger(__name__)


def from_handout(
    chips: Chips,
    handout: Handout,
    named: set[int],
    reference: str,
    options: ImportOptions,
    needs_ticks: bool,
) -> Proposal:
    """Of a package, the ticked chips or else the edited ones; of a `labels.gpkg`, all its chips."""
    ticked = set[float]()
    if handout.is_package:
        handout, ticked = _with_files_beside(handout)
    listed = _rows_of(chips, handout, options)
    rows = {id: row for id, row in listed.items() if scope.is_of(chips, id, options.year)}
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
    handout.require_named_on_shared_ground(chips, rows, listed)
    entries = handout.entries(chips, rows)
    unedited = set()
    if handout.is_package:
        entries = older_files.with_offers(chips, entries)
        if not handout.survey.unknown:
            entries = with_earlier_unknown(chips, handout, entries)
        unedited = {id for id, entry in entries.items() if entry.is_as_offered(chips.grid(id))}
        if not (options.done or ticked):
            entries = _edited(entries, unedited, options.fields)
    elif not options.done:
        _mention_unlisted(chips, handout, entries)
    outlines = {id: entry.now for id, entry in entries.items()}
    if not handout.lists_patches:
        outlines = scope.kept_to_patches(chips, outlines, ticked=bool(options.done or ticked))
        entries = {id: replace(entry, now=outlines[id]) for id, entry in entries.items()}
    new = changes_in(chips, handout, entries, reference, () if handout.is_package else named)
    added = scope.kept_to_patches(chips, cut_out(chips, handout.survey, unlisted), ticked=True)
    return Proposal(outlines | added, {*new, *added}, handout, unedited)


def _with_files_beside(handout: Handout) -> tuple[Handout, set[float]]:
    """Add a package's unknown ground, and return the ids that its selection has ticked."""
    path = handout.survey.fields.path
    ticked = set[float]()
    if (ticks := path.with_name(SELECTION_FILE)).exists():
        selection = Layer.read(ticks, "selection", key="id")
        keys = set(selection.table.get("handout", ()))
        if keys and "handout" in handout.record.table and handout.key not in keys:
            return handout, ticked  # the files of another package, as in a folder of downloads
        if scope.keep_ticked(selection):
            ticked = set(selection.chip_ids().tolist())
    if (unknown := path.with_name(packages.UNKNOWN_FILE)).exists():
        handout = replace(handout, survey=handout.survey.with_unknown(unknown))
    return handout, ticked


def _rows_of(chips: Chips, handout: Handout, options: ImportOptions) -> dict[int, int]:
    """Return the row of the file's record for each of its chips that this workspace has."""
    candidates = {*scope.latest_picks(chips.store), *older_files.named_by(chips, handout.record)}
    rows = handout.rows_for(chips, sorted(candidates))
    rows = {id: row for id, row in rows.items() if handout.is_surely_about(chips, id, row)}
    if not any(scope.is_of(chips, id, options.year) for id in rows) and not options.done:
        of_year = f" of {options.year}" if options.year else ""
        raise LabelError(
            f"{options.fields} is about other ground or other imagery than the chips{of_year} that "
            f"were sent here. Import it in the workspace that wrote it. To put a labels.gpkg on "
            "other imagery of its year, give it to `alearn add IMAGERY --fields`."
        )
    return rows


def _edited(entries: dict[int, Entry], unedited: set[int], path: Path) -> dict[int, Entry]:
    if len(unedited) == len(entries):
        raise LabelError(
            f"{path} is as `alearn qgis` wrote it: its outlines are the model's own. Correct them "
            "and save the layer. For chips that are right as they are, tick `done` in "
            "selection.gpkg."
        )
    if unedited:
        log.info(
            "The file shows no work on %s. If they are right as they are, tick `done` for them in "
            "selection.gpkg.",
            chip_list(unedited),
        )
    return {id: entry for id, entry in entries.items() if id not in unedited}


def _mention_unlisted(chips: Chips, handout: Handout, listed: Collection[int]) -> None:
    waiting = {pick.chip_id for pick in chips.store.rounds.waiting()}.difference(listed)
    if drawn_on := [id for id in waiting if handout.survey.fields.lying_on(chips.grid(id))]:
        log.warning(
            "The file also has fields on %s that it does not list. If those are finished, name "
            "them with --done.",
            chip_list(drawn_on),
        )
