"""Labels chips from vector files."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from alearn.campaign import packages, scope
from alearn.campaign.campaign import LABELS_FILE, SELECTION_FILE, Campaign
from alearn.campaign.chips import Chips
from alearn.campaign.labelling import new_label, store_from_file
from alearn.campaign.layers import update_label_files
from alearn.campaign.surveying import (
    cut_out,
    edits_only,
    named_by,
    require_one_year,
    spoken_of,
    withdraw_empty_labels,
)
from alearn.errors import LabelError
from alearn.labels.outlines import Outlines
from alearn.labels.surveys import Layer, Survey
from alearn.results import Imported
from alearn.states import LabelStatus, Origin
from alearn.store.tables import Pick
from alearn.words import chip_list
from connectors.locations import portable
from connectors.vectors import read_polygons, require_file

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ImportOptions:
    fields: Path
    unknown: Path | None = None
    done: Path | None = None
    presence_only: bool = False
    dry_run: bool = False
    year: int | None = None


def import_(campaign: Campaign, options: ImportOptions) -> Imported:
    """A dry run does all that an import does, and is rolled back."""
    chips = Chips(campaign)
    options = _with_files_of_package(options)
    require_file(options.fields)
    area = chips.area(scope.latest_picks(campaign.store))
    survey = Survey.read(options.fields, options.unknown, options.presence_only, area)
    if options.done:
        outlines = _of_finished_chips(chips, survey, options.done)
    elif survey.is_ours:
        outlines = _of_its_own_chips(chips, survey)
    else:
        outlines = _of_waiting_chips(chips, survey)
    outlines = _of_one_year(chips, survey, outlines, options)
    if not survey.states_its_patches:
        outlines = scope.kept_to_patches(chips, outlines, ticked=bool(options.done))
    imported = _label(chips, survey, outlines, bool(options.done), options.dry_run)
    if not options.dry_run:
        campaign.save()
        inputs = (options.fields, options.unknown, options.done)
        update_label_files(chips, spared={path.resolve() for path in inputs if path})
    return imported


def _with_files_of_package(options: ImportOptions) -> ImportOptions:
    folder = options.fields
    if (folder / packages.FIELDS_FILE).is_file() and (folder / SELECTION_FILE).is_file():
        return replace(
            options,
            fields=folder / packages.FIELDS_FILE,
            unknown=options.unknown or folder / packages.UNKNOWN_FILE,
            done=options.done or folder / SELECTION_FILE,
        )
    if package := next(folder.glob(f"*/{packages.PROJECT_FILE}"), None):
        raise LabelError(f"{folder} holds several packages. Import each, such as {package.parent}.")
    return options


def _of_finished_chips(chips: Chips, survey: Survey, done: Path) -> dict[int, Outlines]:
    picks = _within_package(survey, scope.finished(chips, done, survey))
    sent = scope.latest_picks(chips.store)
    told_apart = packages.packaged_chips(survey, sent.values())
    if survey.is_ours:
        told_apart = named_by(chips, survey.chips or survey.fields)
    outlines = cut_out(chips, survey, [pick.chip_id for pick in picks], told_apart)
    if not _belongs_here(chips, survey.fields, list(sent.values())):
        _require_fields(chips, survey, outlines)
    return outlines


def _of_its_own_chips(chips: Chips, survey: Survey) -> dict[int, Outlines]:
    ids, told_apart = spoken_of(chips, survey, scope.latest_picks(chips.store))
    ids += [id for id in _traced_in_its_round(chips, survey) if id not in ids]
    if not ids:
        raise LabelError(
            f"{survey.fields.path} holds the labels of other chips than were sent here. Take them "
            f"with `alearn add IMAGERY --fields {survey.fields.path}`."
        )
    waiting = {pick.chip_id for pick in chips.store.rounds.waiting()} - set(ids)
    if drawn_on := [id for id in waiting if survey.fields.lying_on(chips.grid(id))]:
        log.warning(
            "The file also has fields on %s that it does not list. If those are finished, name "
            "them with --done.",
            chip_list(drawn_on),
        )
    return cut_out(chips, survey, ids, told_apart)


def _traced_in_its_round(chips: Chips, survey: Survey) -> list[int]:
    """A round's own file from before the layer `chips` is about these, fields or none."""
    path = survey.fields.path.resolve()
    return [
        pick.chip_id
        for pick, label in chips.store.rounds.picks()
        if survey.chips is None and path == chips.campaign.round_folder(pick.round) / LABELS_FILE
        if label and label.status is LabelStatus.LABELLED
    ]


def _of_waiting_chips(chips: Chips, survey: Survey) -> dict[int, Outlines]:
    sent = scope.latest_picks(chips.store)
    reference = portable(survey.fields.path, chips.campaign.root)
    picks = _within_package(survey, scope.waiting_or_corrected(chips.store, reference))
    packaged = packages.packaged_chips(survey, sent.values())
    outlines = cut_out(chips, survey, [pick.chip_id for pick in picks], packaged)
    untouched = packages.untouched(chips, picks, outlines) if packaged else set()
    if packaged.intersection(outlines) and len(untouched) == len(outlines):
        raise LabelError(
            f"{survey.fields.path} is as `alearn qgis` wrote it: its outlines are the model's own. "
            "Correct them and save the layer. For chips that are right as they are, tick `done` in "
            "selection.gpkg and give it as --done."
        )
    _require_fields(chips, survey, outlines)
    reached = {pick.round for pick in picks if _has_field(chips, outlines, pick.chip_id)}
    outlines = {  # the model's own outlines correct nobody's
        id: found
        for id, found in outlines.items()
        if id not in untouched or not _has_other_label(chips, survey, id)
    }
    picks = [pick for pick in picks if pick.chip_id in outlines]
    if survey.presence_only:
        return outlines
    spared = {pick.chip_id for pick in picks if pick.round not in reached}
    if packaged:
        spared |= packages.unworked(chips, survey, outlines, packaged)
    if spared:
        log.warning(
            "Left %s alone, which the file shows no work on. If they hold no field, tick `done` "
            "for them in selection.gpkg and give it as --done.",
            chip_list(spared),
        )
    return {id: found for id, found in outlines.items() if id not in spared}


def _of_one_year(
    chips: Chips, survey: Survey, outlines: dict[int, Outlines], options: ImportOptions
) -> dict[int, Outlines]:
    if options.year is None:
        if not survey.fields.names_chips:
            require_one_year(chips, survey, outlines, "Say which with --year.")
        return outlines
    of_year = {id: found for id, found in outlines.items() if chips.year(id) == options.year}
    if not of_year:
        raise LabelError(
            f"None of the chips that {options.fields} would label is of {options.year}. Check "
            "--year, or give the imagery its year with `alearn add IMAGERY --year`."
        )
    return of_year


def _within_package(survey: Survey, picks: list[Pick]) -> list[Pick]:
    """One person's package says nothing of the others' chips."""
    theirs = [pick for pick in picks if survey.speaks_for(pick.chip_id)]
    if not theirs:
        raise LabelError(
            f"{survey.fields.path} is the package of {survey.annotator}, and none of its chips "
            "waits or is ticked. Tick `done` for them, and import the package's folder."
        )
    return theirs


def _label(
    chips: Chips, survey: Survey, outlines: dict[int, Outlines], ticked: bool, dry_run: bool
) -> Imported:
    store = chips.store
    reference = portable(survey.fields.path, chips.campaign.root)
    empty = {id for id in outlines if not _has_field(chips, outlines, id)}
    if survey.presence_only:
        withdraw_empty_labels(chips, reference, empty)
        outlines = {id: found for id, found in outlines.items() if id not in empty}
        empty = set()
    had_label = {id for id in outlines if store.labels.counting(id)}
    sent = scope.latest_picks(store)
    proposed = edits_only(chips, outlines, reference, ticked) if survey.is_ours else outlines
    about: dict[str, Any] = {"reference": reference, "annotator": survey.annotator}
    labels = [
        new_label(id, found, round=sent[id].round or None, origin=Origin.IMPORT, **about)
        for id, found in proposed.items()
    ]
    is_one_by_one = ticked or survey.is_ours or survey.assigned is not None
    stored = store_from_file(store, labels, one_by_one=is_one_by_one)
    counting = {label.chip_id for label in stored if store.labels.counting(label.chip_id) is label}
    if outranked := {label.chip_id for label in stored} - counting:
        log.info("A fuller tracing still counts on %s.", chip_list(outranked))
    return Imported(
        chips=len(outlines),
        empty=len(empty),
        changed=len(stored),
        waiting=len(store.rounds.waiting()),
        labelled=sorted(counting - empty),
        emptied=sorted(counting & empty),
        replaced=sorted(counting & had_label),
        dry_run=dry_run,
    )


def _has_other_label(chips: Chips, survey: Survey, id: int) -> bool:
    label = chips.store.labels.counting(id)
    return label is not None and label.reference != portable(
        survey.fields.path, chips.campaign.root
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


def _belongs_here(chips: Chips, layer: Layer, sent: Sequence[Pick]) -> bool:
    """Whether a layer that misses the finished chips is still plausibly the right one."""
    is_near = any(layer.near(chips.grid(pick.chip_id)) for pick in sent)
    return is_near or read_polygons(layer.path, "fields").empty
