"""Labels chips from a survey, or from a file that alearn handed out and someone has edited."""

import logging

from alearn.campaign import older_files, packages, scope
from alearn.campaign.campaign import Campaign
from alearn.campaign.chips import Chips
from alearn.campaign.importing.from_handout import from_handout
from alearn.campaign.importing.from_survey import from_survey
from alearn.campaign.importing.proposal import ImportOptions, Proposal
from alearn.campaign.labelling import new_label, outlines_of, store_from_file
from alearn.campaign.layers import update_label_files
from alearn.campaign.scope import Finished
from alearn.campaign.surveying import (
    withdraw_empty_labels,
    without_withdrawn,
)
from alearn.errors import LabelError
from alearn.labels.outlines import Outlines
from alearn.labels.surveys import LABELLED_CHIPS, PACKAGE_CHIPS, Survey
from alearn.results import Imported
from alearn.states import LabelStatus, Origin, Split
from alearn.words import chip_list
from connectors.locations import portable
from connectors.vectors import layer_names, require_file

log = logging.getLogger(__name__)


def import_(campaign: Campaign, options: ImportOptions) -> Imported:
    """A dry run does all that an import does, and is rolled back."""
    chips = Chips(campaign)
    require_file(options.fields)
    package = packages.package_at(options.fields, campaign.resources)
    fields = package / packages.FIELDS_FILE if package else options.fields
    reference = portable(options.fields if options.fields.is_file() else fields, campaign.root)
    sent = scope.latest_picks(campaign.store)
    has_record = not {PACKAGE_CHIPS, LABELLED_CHIPS}.isdisjoint(layer_names(fields))
    if not sent and not has_record:
        raise LabelError("No chips are waiting for labels. Open a round with `alearn select`.")
    area = None if has_record else chips.area(sent)
    survey = Survey.read(fields, options.unknown, options.presence_only, area)
    if "selection" in survey.layer_names and "fields" not in survey.layer_names:
        raise LabelError(
            f"{options.fields} holds the outlines of chips, and no fields. Give it as --done, with "
            "the file of fields."
        )
    finished = Finished.read(chips, options.done, options.year) if options.done else None
    named = finished.chips(chips, survey) if finished else set()
    if handout := older_files.recognise(chips, survey, sent, named):
        proposal = from_handout(
            chips, handout, named, reference, options, needs_ticks=bool(package)
        )
    else:
        proposal = from_survey(chips, survey, finished, reference, options)
    imported = _label(chips, proposal, reference, options)
    if not options.dry_run:
        campaign.save()
        inputs = (options.fields, options.unknown, options.done)
        is_ours = proposal.handout and not proposal.handout.is_package
        is_current = not is_ours or options.done or _is_what_counts(chips, proposal.outlines)
        update_label_files(chips, spared={path.resolve() for path in inputs if path and is_current})
    return imported


def _is_what_counts(chips: Chips, outlines: dict[int, Outlines]) -> bool:
    """Whether a file shows the labels that count on its chips, and on all others of their round."""
    picks = chips.store.rounds.picks()
    rounds = {pick.round for pick, _ in picks if pick.chip_id in outlines}
    traced = {
        pick.chip_id: label
        for pick, label in picks
        if pick.round in rounds and label and label.status is LabelStatus.LABELLED
    }
    return traced.keys() == outlines.keys() and all(
        found.same_on(chips.grid(id), outlines_of(traced[id])) for id, found in outlines.items()
    )


def _label(chips: Chips, proposal: Proposal, reference: str, options: ImportOptions) -> Imported:
    store = chips.store
    outlines = proposal.outlines
    handout = proposal.handout
    empty = {id for id in outlines if not outlines[id].has_field_on(chips.grid(id))}
    if options.presence_only:
        withdraw_empty_labels(chips, reference, empty)
        outlines = {id: found for id, found in outlines.items() if id not in empty}
        empty = set()
    had_label = {id for id in outlines if store.labels.counting(id)}
    sent = scope.latest_picks(store)
    labels = [
        new_label(
            id,
            found,
            round=(sent[id].round if id in sent else 0) or None,
            origin=Origin.IMPORT,
            reference=reference,
            annotator=handout.annotator if handout else None,
            handout=handout.key if handout else None,
            in_bulk=id in proposal.unedited,
        )
        for id, found in outlines.items()
        if id in proposal.new
    ]
    labels = labels if handout else without_withdrawn(chips, labels)
    stored = store_from_file(store, labels, one_by_one=bool(options.done or handout))
    counting = {label.chip_id for label in stored if store.labels.counting(label.chip_id) is label}
    if outranked := {label.chip_id for label in stored} - counting:
        log.info("A fuller tracing still counts on %s.", chip_list(outranked))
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
