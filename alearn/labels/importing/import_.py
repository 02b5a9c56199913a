"""Labels chips from a survey, or from an edited package or `labels.gpkg`."""

import logging
from dataclasses import replace

from alearn.errors import LabelError
from alearn.imagery.workspace_chips import Chips
from alearn.labels import packages
from alearn.labels.handouts import ReadHandout
from alearn.labels.importing import recognition, scope
from alearn.labels.importing.finished import DoneLayer
from alearn.labels.importing.from_handout import from_handout
from alearn.labels.importing.scope import Proposal
from alearn.labels.importing.surveying import drop_empty_chips, from_survey, without_withdrawn
from alearn.labels.label_files import labels_of_round, update_label_files
from alearn.labels.options import ImportOptions
from alearn.labels.outlines import Outlines
from alearn.labels.results import Imported
from alearn.labels.revisions import new_label, outlines_of, standing_of_each, store_from_file
from alearn.labels.surveys import LABELLED_CHIPS, PACKAGE_CHIPS, Survey
from alearn.states import Origin, Split, Standing
from alearn.store import OpenWorkspace, Store
from alearn.words import chip_list
from connectors.locations import stored_location
from connectors.vectors import layer_names, require_file

log = logging.getLogger(__name__)


def import_(
    workspace: OpenWorkspace, options: ImportOptions, read_handout: ReadHandout
) -> Imported:
    """Label chips from a file. A dry run does all that an import does, and is rolled back."""
    store = workspace.store
    chips = Chips(workspace)
    require_file(options.fields)
    package = packages.package_at(options.fields, workspace.resources)
    fields = package / packages.FIELDS_FILE if package else options.fields
    source = options.fields if options.fields.is_file() else fields
    reference = stored_location(source, workspace.root)
    sent = scope.sent_rounds(store)
    has_record = not {PACKAGE_CHIPS, LABELLED_CHIPS}.isdisjoint(layer_names(fields))
    if not (sent or has_record or options.done):
        raise LabelError("No chips are waiting for labels. Open a round with `alearn select`.")
    done = DoneLayer.read(store, chips, options.done) if options.done else None
    area = None if has_record else chips.area(sent)
    if area and done:
        area = area.with_polygons(done.polygons.table)
    survey = Survey.read(fields, options.unknown, options.presence_only, area)
    if "selection" in survey.layer_names and "fields" not in survey.layer_names:
        raise LabelError(
            f"{options.fields} holds the outlines of chips, and no fields. Give it as --done, with "
            "the file of fields."
        )
    handout = read_handout(survey) or recognition.recognise(workspace, chips, survey, sent)
    if handout is None:
        proposal = from_survey(workspace, chips, survey, done, reference, options)
    elif done is None:
        proposal = from_handout(store, chips, handout, set(), reference, options, bool(package))
    else:
        finished = done.finished(store, chips, survey, options.year, options.complete)
        if not has_record:
            handout = recognition.recognise(workspace, chips, survey, sent, finished.ids) or handout
        proposal = from_handout(store, chips, handout, finished.ids, reference, options, False)
        limited = finished.limit(chips, proposal.outlines)
        proposal = replace(proposal, outlines=limited, for_map=finished.for_map)
    imported = _store_labels(store, chips, proposal, reference, options)
    if not options.dry_run:
        workspace.save()
        inputs = filter(None, (options.fields, options.unknown, options.done))
        may_be_stale = handout and not handout.is_package and not options.done
        is_stale = may_be_stale and not _is_up_to_date(store, chips, proposal.outlines)
        spared = () if is_stale else {path.resolve() for path in inputs}
        update_label_files(workspace, chips, spared)
    return imported


def _is_up_to_date(store: Store, chips: Chips, outlines: dict[int, Outlines]) -> bool:
    """Return whether a file has the current label of every labelled chip in its rounds."""
    numbers = {pick.round for pick, _ in store.rounds.picks() if pick.chip_id in outlines}
    rounds = map(store.rounds.get, sorted(numbers))
    labelled = {one.chip_id: one for round in rounds for one in labels_of_round(store, round)}
    return labelled.keys() == outlines.keys() and all(
        found.same_on(chips.grid(id), outlines_of(labelled[id])) for id, found in outlines.items()
    )


def _store_labels(
    store: Store, chips: Chips, proposal: Proposal, reference: str, options: ImportOptions
) -> Imported:
    outlines = proposal.outlines
    handout = proposal.handout
    if options.presence_only:
        outlines = drop_empty_chips(store, chips, outlines, reference)
    empty = outlines.keys() - scope.chips_with_fields(chips, outlines)
    had_label = {id for id in outlines if store.labels.counting(id)}
    sent = scope.sent_rounds(store)
    for_map = {*proposal.for_map, *scope.picks_for_map(store)}
    labels = [
        new_label(
            id,
            found,
            round=sent.get(id) or None,
            origin=Origin.IMPORT,
            reference=reference,
            annotator=handout.annotator if handout else None,
            handout=handout.key if handout else None,
            in_bulk=id in proposal.unedited,
            for_map=id in for_map,
        )
        for id, found in outlines.items()
        if id in proposal.new
    ]
    for label in labels:
        if purpose := proposal.purposes.get(label.chip_id):
            scope.record_purpose(store, label, purpose)
            label.for_map |= label.chip_id in proposal.for_map
    labels = labels if handout else without_withdrawn(store, chips, labels)
    stored = store_from_file(store, labels, one_by_one=bool(options.done or handout))
    standings = standing_of_each(store, stored)
    counting = {label.chip_id for label in stored if standings[label.id] is Standing.COUNTS}
    if outranked := {label.chip_id for label in stored} - counting:
        log.info("A more complete label still counts on %s.", chip_list(outranked))
    had_label &= {label.chip_id for label in stored if not label.for_map}  # the rest only add
    if held_out := [id for id in counting & had_label if chips.split(id) is not Split.TRAIN]:
        log.warning(
            "This replaces the val and test labels of %s, so every model is measured again.",
            chip_list(held_out),
        )
    return Imported(
        chips=len(outlines),
        empty=len(empty),
        changed=len(stored),
        waiting=len(store.rounds.waiting()),
        labelled=sorted(counting - empty),
        emptied=sorted(counting & empty),
        replaced=sorted(counting & had_label),
        dry_run=options.dry_run,
    )
