"""Labels chips from a survey, or from a file that alearn handed out and someone has edited."""

import logging
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

from alearn.campaign import older_files, packages, scope
from alearn.campaign.campaign import SELECTION_FILE, Campaign
from alearn.campaign.chips import Chips
from alearn.campaign.completeness import require_complete
from alearn.campaign.handouts import Entry, Handout, changes_in, with_earlier_unknown
from alearn.campaign.labelling import new_label, outlines_of, store_from_file
from alearn.campaign.layers import update_label_files
from alearn.campaign.scope import Finished
from alearn.campaign.surveying import (
    cut_out,
    require_one_year,
    withdraw_empty_labels,
    without_withdrawn,
)
from alearn.errors import LabelError
from alearn.labels.outlines import Outlines
from alearn.labels.surveys import LABELLED_CHIPS, PACKAGE_CHIPS, Layer, Survey
from alearn.results import Imported
from alearn.states import LabelStatus, Origin, Split
from alearn.words import chip_list
from connectors.locations import portable
from connectors.vectors import layer_names, read_polygons, require_file

log = logging.getLogger(__name__)

PARTIAL_ADVICE = (
    "Otherwise name the finished chips with --done, or give --presence-only to leave all other "
    "ground unknown."
)


@dataclass(frozen=True)
class ImportOptions:
    fields: Path
    unknown: Path | None = None
    done: Path | None = None
    presence_only: bool = False
    dry_run: bool = False
    year: int | None = None
    complete: bool = False

    def __post_init__(self) -> None:
        if self.complete and self.presence_only:
            raise LabelError("A survey is --complete or --presence-only. Leave out one of them.")


@dataclass(frozen=True)
class _Proposal:
    """The `outlines` of the chips that a file is about, and the ids of those that are `new` in it.

    The `unedited` ones are still the model's own, and yield to anyone's tracing.
    """

    outlines: dict[int, Outlines]
    new: Collection[int]
    handout: Handout | None = None
    unedited: Collection[int] = field(default_factory=set)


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
    finished = Finished.read(chips, options.done, options.year) if options.done else None
    named = finished.chips(chips, survey) if finished else set()
    if handout := older_files.recognise(chips, survey, sent, named):
        proposal = _of_handout(chips, handout, named, reference, options, needs_ticks=bool(package))
    else:
        proposal = _of_survey(chips, survey, finished, reference, options)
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


def _of_handout(
    chips: Chips,
    handout: Handout,
    named: set[int],
    reference: str,
    options: ImportOptions,
    needs_ticks: bool,
) -> _Proposal:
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
    return _Proposal(outlines | added, {*new, *added}, handout, unedited)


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


def _of_survey(
    chips: Chips, survey: Survey, finished: Finished | None, reference: str, options: ImportOptions
) -> _Proposal:
    if survey.is_a_map and not (finished or options.complete):
        raise LabelError(
            f"{options.fields} was written by `alearn predict`, so its fields are the model's own "
            "until someone has checked them. Name the chips that were checked with --done."
        )
    year = _year_of(chips, survey, options)
    if year in survey.years:
        survey = survey.of_year(year)
    if options.done and finished:
        finished = finished if year == options.year else Finished.read(chips, options.done, year)
        outlines = cut_out(chips, survey, sorted(finished.chips(chips, survey)))
        if not _belongs_here(chips, survey.fields):
            _require_fields(chips, survey, outlines)
        is_year_named = not finished.covered
    else:
        outlines = _of_waiting_chips(chips, survey, reference, year)
        labels = map(chips.store.labels.counting, outlines)
        is_year_named = all(label and label.reference == reference for label in labels)
    if year is None:
        years = set(map(chips.year, outlines))
        if not is_year_named:
            years = scope.years_on_their_ground(chips, outlines)
        require_one_year(survey, years, "Say which with --year.")
    if not (finished or options.complete or options.presence_only):
        require_complete(chips, survey, outlines, PARTIAL_ADVICE, queue=list(outlines))
    outlines = scope.kept_to_patches(chips, outlines, ticked=bool(finished))
    if not (finished or options.complete):
        _require_held_out_spared(chips, outlines, reference, options.fields)
    return _Proposal(outlines, outlines)


def _year_of(chips: Chips, survey: Survey, options: ImportOptions) -> int | None:
    """Return the year that the user states, or else the file does, if the chips have years."""
    years = set(filter(None, map(chips.year, scope.latest_picks(chips.store))))
    stated = survey.years if years else set()
    if options.year is None and len(stated) > 1 and stated & years:
        raise LabelError(
            f"The column `year` of {options.fields} holds several years. Say with --year whose "
            "fields to take or, if the column means something else, rename it."
        )
    if options.year and options.year not in stated and stated & years:
        raise LabelError(
            f"The column `year` of {options.fields} says {min(stated & years)}, and --year says "
            f"{options.year}. Correct one of them."
        )
    year = options.year or (min(stated) if len(stated) == 1 else None)
    if year and year not in years:
        raise LabelError(
            f"{options.fields} is given as {year}, and none of the chips that were sent is of that "
            "year. Say with --year which year it shows, or give the imagery its year with `alearn "
            "add IMAGERY --year`."
        )
    return year


def _of_waiting_chips(
    chips: Chips, survey: Survey, reference: str, year: int | None
) -> dict[int, Outlines]:
    """A round that the file does not touch at all is left alone."""
    picks = scope.waiting_or_corrected(chips, reference, year)
    outlines = cut_out(chips, survey, [pick.chip_id for pick in picks])
    _require_fields(chips, survey, outlines)
    if survey.presence_only:
        return outlines
    reached = {pick.round for pick in picks if _has_field(chips, outlines, pick.chip_id)}
    spared = {pick.chip_id for pick in picks if pick.round not in reached}
    if spared:
        log.warning(
            "Left %s alone, which the file shows no work on. If they hold no field, tick `done` "
            "for them in selection.gpkg and give it as --done.",
            chip_list(spared),
        )
    return {id: found for id, found in outlines.items() if id not in spared}


def _require_held_out_spared(
    chips: Chips, outlines: dict[int, Outlines], reference: str, path: Path
) -> None:
    """Every figure rests on these labels, so another file replaces them only if it is meant to."""
    replaced = [
        id
        for id, found in outlines.items()
        if chips.split(id) is not Split.TRAIN
        and (label := chips.store.labels.counting(id))
        and label.reference != reference
        and not found.same_on(chips.grid(id), outlines_of(label))
    ]
    if replaced:
        raise LabelError(
            f"No chips are waiting, and {path} would replace the val and test labels of "
            f"{chip_list(replaced)}. If it corrects the whole of the last import, add --complete. "
            "Otherwise name the chips that it corrects with --done."
        )


def _label(chips: Chips, proposal: _Proposal, reference: str, options: ImportOptions) -> Imported:
    store = chips.store
    outlines = proposal.outlines
    handout = proposal.handout
    empty = {id for id in outlines if not _has_field(chips, outlines, id)}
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


def _has_field(chips: Chips, outlines: dict[int, Outlines], id: int) -> bool:
    return outlines[id].has_field_on(chips.grid(id))


def _require_fields(chips: Chips, survey: Survey, outlines: dict[int, Outlines]) -> None:
    if not any(_has_field(chips, outlines, id) for id in outlines):
        raise LabelError(
            f"No polygon of {survey.fields.path} touches a waiting chip. Lay it over the round's "
            "selection.gpkg to check its area and CRS. For chips that truly hold no field, "
            "name them with --done."
        )


def _belongs_here(chips: Chips, layer: Layer) -> bool:
    """Whether a layer that misses the finished chips is still plausibly the right one."""
    is_near = any(layer.near(chips.grid(id)) for id in scope.latest_picks(chips.store))
    return is_near or read_polygons(layer.path, "fields").empty
