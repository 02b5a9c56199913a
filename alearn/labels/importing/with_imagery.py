"""Stores the labels that come with imagery: a survey of it, or FTW's masks."""

import logging
from collections import defaultdict
from collections.abc import Sequence

from alearn.errors import LabelError
from alearn.imagery.chip import LABEL_MARGIN
from alearn.imagery.scenes import Scene
from alearn.imagery.workspace_chips import Chips
from alearn.labels.handouts import Entry, Handout, ReadHandout, changes_in
from alearn.labels.importing import recognition, scope, surveying
from alearn.labels.importing.completeness import require_complete
from alearn.labels.importing.only_fields import require_only_fields
from alearn.labels.outlines import Outlines
from alearn.labels.revisions import new_label, store_from_file
from alearn.labels.surveys import Survey
from alearn.states import Origin
from alearn.store import Label, OpenWorkspace, SceneRow, Store
from alearn.words import counted
from connectors.locations import stored_location
from connectors.vectors import Area

log = logging.getLogger(__name__)


def area_around(scenes: Sequence[Scene]) -> Area:
    """Return the area of some scenes, with the margin that labels may reach into."""
    polygons = defaultdict(list)
    for scene in scenes:
        polygons[scene.crs].append(scene.extent.buffer(LABEL_MARGIN * abs(scene.transform.a)))
    return Area(polygons)


def label_from_survey(
    workspace: OpenWorkspace,
    chips: Chips,
    sources: Sequence[SceneRow],
    survey: Survey,
    read_handout: ReadHandout,
    is_complete: bool,
) -> int:
    """Label the scenes' chips from a survey or a `labels.gpkg`, and return how many."""
    store = workspace.store
    reference = stored_location(survey.fields.path, workspace.root)
    ids = [id for source in sources for id in store.chips.of_scene(source.id)]
    handout = read_handout(survey) or recognition.recognise(workspace, chips, survey, ids)
    if handout:
        entries = _entries(store, chips, handout, ids, reference)
        outlines = {id: entry.now for id, entry in entries.items()}
        new = changes_in(store, chips, handout, entries, reference)
    else:
        new = outlines = _of_survey(workspace, chips, survey, ids, reference, is_complete)
    if survey.presence_only:
        total = len(outlines)
        outlines = surveying.drop_empty_chips(store, chips, outlines, reference)
        if empty := total - len(outlines):
            log.info("Skipped %s on which the file has no field.", counted(empty, "chip"))
    key = handout.key if handout else None
    labels = [
        new_label(id, found, origin=Origin.IMPORT, reference=reference, handout=key)
        for id, found in outlines.items()
        if id in new
    ]
    for label in labels:
        if handout and (purpose := entries[label.chip_id].purpose):
            scope.record_purpose(store, label, purpose)
    store_from_file(store, surveying.without_withdrawn(store, chips, labels), one_by_one=False)
    return len(outlines)


def _entries(
    store: Store, chips: Chips, handout: Handout, ids: list[int], reference: str
) -> dict[int, Entry]:
    path = handout.record.path
    if handout.is_package:
        raise LabelError(
            f"{path} is a QGIS package, whose outlines are only predictions until they are "
            "corrected. Import the finished chips with `alearn import`."
        )
    rows = handout.rows_for(chips, ids)
    rows = {id: row for id, row in rows.items() if handout.record.fits_year(row, chips.year(id))}
    if not rows:
        raise LabelError(
            f"{path} holds the labels of chips that this imagery does not have. Add the imagery "
            "that they were made on, with its year, to a workspace with the same --chip-size."
        )
    free = _free_chips(store, list(rows), handout.survey, reference)
    handout.require_ids_where_years_overlap(store, chips, rows, rows)
    return handout.entries(chips, {id: rows[id] for id in free})


def _of_survey(
    workspace: OpenWorkspace,
    chips: Chips,
    survey: Survey,
    ids: list[int],
    reference: str,
    is_complete: bool,
) -> dict[int, Outlines]:
    path = survey.fields.path
    years = set(filter(None, map(chips.year, ids)))
    surveying.require_one_year(survey, years, "Add each year's imagery with its own fields.")
    if survey.is_prediction and not is_complete:
        raise LabelError(
            f"{path} was written by `alearn predict`, so its fields are only predictions. If "
            "they have all been checked, add --complete."
        )
    if years & survey.years:
        survey = survey.of_year(min(years), is_complete)
    elif years and survey.years:
        raise LabelError(
            f"The column `year` of {path} says {max(survey.years)}, and the imagery is of "
            f"{min(years)}. Give that year's fields or, if the column means something else, "
            "rename it."
        )
    require_only_fields(survey, is_complete)
    free = _free_chips(workspace.store, ids, survey, reference)
    outlines = surveying.clip_to_chips(chips, survey, free)
    empty = len(outlines) - len(scope.chips_with_fields(chips, outlines))
    if outlines and empty == len(outlines):
        raise LabelError(f"No polygon of {path} touches this imagery. Check its CRS and its area.")
    if empty and not survey.presence_only:
        if not is_complete:
            advice = "Otherwise give --presence-only, or mark the unsurveyed areas with --unknown."
            require_complete(workspace, chips, survey, outlines, advice)
        log.info("%s has no field on %s, now labelled as empty.", path, counted(empty, "chip"))
    return outlines


def _free_chips(store: Store, ids: list[int], survey: Survey, reference: str) -> list[int]:
    """Leave out the chips that were sent in a round, or that another file labels as fully."""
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
        kept = counted(len(ids) - len(free), "chip")
        log.warning("Skipped %s already sent in a round or labelled from another file.", kept)
    return free


def label_from_masks(store: Store, sources: Sequence[SceneRow]) -> int:
    """Label the scenes' chips from their FTW masks, and return how many labels are new."""
    labels = [
        Label(chip_id=id, origin=Origin.FTW, reference=source.mask["path"], digest="mask")
        for source in sources
        if source.mask
        for id in store.chips.of_scene(source.id)
    ]
    return len(store_from_file(store, labels, one_by_one=False))
