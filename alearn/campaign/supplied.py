"""Stores the labels that come with imagery: a survey of it, or FTW's masks."""

import logging
from collections import defaultdict
from collections.abc import Sequence

from alearn.campaign import older_files
from alearn.campaign.chips import Chips
from alearn.campaign.completeness import require_complete
from alearn.campaign.handouts import Entry, Handout, changes_in
from alearn.campaign.labelling import new_label, store_from_file
from alearn.campaign.surveying import (
    cut_out,
    require_one_year,
    withdraw_empty_labels,
    without_withdrawn,
)
from alearn.chips.scenes import Scene
from alearn.errors import LabelError
from alearn.labels.outlines import MARGIN, Outlines
from alearn.labels.surveys import Survey
from alearn.states import Origin
from alearn.store.tables import Label, Source
from alearn.words import counted
from connectors.locations import portable
from connectors.vectors import Area

log = logging.getLogger(__name__)


def area_around(scenes: Sequence[Scene]) -> Area:
    polygons = defaultdict(list)
    for scene in scenes:
        polygons[scene.crs].append(scene.extent.buffer(MARGIN * abs(scene.transform.a)))
    return Area(polygons)


def label_from_survey(
    chips: Chips, sources: Sequence[Source], survey: Survey, is_complete: bool
) -> int:
    """Label the scenes' chips from a survey or a `labels.gpkg`, and return how many."""
    store = chips.store
    reference = portable(survey.fields.path, chips.campaign.root)
    ids = [id for source in sources for id in store.chips.of_source(source.id)]
    handout = older_files.recognise(chips, survey, ids)
    if handout:
        entries = _entries(chips, handout, ids, reference)
        outlines = {id: entry.now for id, entry in entries.items()}
        new = changes_in(chips, handout, entries, reference)
    else:
        new = outlines = _of_survey(chips, survey, ids, reference, is_complete)
    if survey.presence_only:
        empty = {id for id, found in outlines.items() if not found.has_field_on(chips.grid(id))}
        withdraw_empty_labels(chips, reference, empty)
        outlines = {id: found for id, found in outlines.items() if id not in empty}
        log.info("%s without a field stay unlabelled.", counted(len(empty), "chip"))
    key = handout.key if handout else None
    labels = [
        new_label(id, found, origin=Origin.IMPORT, reference=reference, handout=key)
        for id, found in outlines.items()
        if id in new
    ]
    store_from_file(store, without_withdrawn(chips, labels), one_by_one=False)
    return len(outlines)


def _entries(chips: Chips, handout: Handout, ids: list[int], reference: str) -> dict[int, Entry]:
    path = handout.record.path
    if handout.is_package:
        raise LabelError(
            f"{path} is a `qgis` package, whose outlines are the model's until someone has worked "
            "on them. Take the finished chips with `alearn import`."
        )
    rows = handout.rows_for(chips, ids)
    rows = {
        id: row
        for id, row in rows.items()
        if chips.year(id) in (None, handout.record.value(row, "year") or chips.year(id))
    }
    if not rows:
        raise LabelError(
            f"{path} holds the labels of chips that this imagery does not have. Add the imagery "
            "that they were made on, with its year, to a workspace with the same --chip-size."
        )
    free = _not_spoken_for(chips, list(rows), handout.survey, reference)
    handout.require_named_on_shared_ground(chips, rows, rows)
    return handout.entries(chips, {id: rows[id] for id in free})


def _of_survey(
    chips: Chips, survey: Survey, ids: list[int], reference: str, is_complete: bool
) -> dict[int, Outlines]:
    path = survey.fields.path
    years = set(filter(None, map(chips.year, ids)))
    require_one_year(survey, years, "Add each year's imagery with its own fields.")
    if survey.is_a_map and not is_complete:
        raise LabelError(
            f"{path} was written by `alearn predict`, so its fields are the model's own. If "
            "someone has checked them all, add --complete."
        )
    if years & survey.years:
        survey = survey.of_year(min(years))
    elif years and len(survey.years) == 1:
        raise LabelError(
            f"The column `year` of {path} says {min(survey.years)}, and the imagery is of "
            f"{min(years)}. Give that year's fields or, if the column means something else, "
            "rename it."
        )
    outlines = cut_out(chips, survey, _not_spoken_for(chips, ids, survey, reference))
    empty = sum(not found.has_field_on(chips.grid(id)) for id, found in outlines.items())
    if outlines and empty == len(outlines):
        raise LabelError(f"No polygon of {path} touches this imagery. Check its CRS and its area.")
    if empty and not survey.presence_only:
        if not is_complete:
            advice = (
                "Otherwise give --presence-only, or mark the ground it leaves out by --unknown."
            )
            require_complete(chips, survey, outlines, advice)
        log.info("%s has no field on %s, labelled as empty.", path, counted(empty, "chip"))
    return outlines


def _not_spoken_for(chips: Chips, ids: list[int], survey: Survey, reference: str) -> list[int]:
    """The chips, less those that were sent in a round, or that another file says as much of."""
    store = chips.store
    counting = {id for (id,) in store.chips.columns("label_id", ids=ids)}
    taken = {
        label.chip_id
        for label in store.labels.revisions(ids)
        if label.id in counting
        and label.reference != reference
        and (survey.presence_only or not label.presence_only)
    }
    taken |= {pick.chip_id for pick, _ in store.rounds.picks() if not pick.released}
    free = [id for id in ids if id not in taken]
    if len(free) < len(ids):
        log.warning(
            "%d chips were sent in a round or labelled from another file, and stay as they are.",
            len(ids) - len(free),
        )
    return free


def label_from_masks(chips: Chips, sources: Sequence[Source]) -> int:
    labels = [
        Label(chip_id=id, origin=Origin.FTW, reference=source.mask["path"], digest="mask")
        for source in sources
        if source.mask
        for id in chips.store.chips.of_source(source.id)
    ]
    return len(store_from_file(chips.store, labels, one_by_one=False))
