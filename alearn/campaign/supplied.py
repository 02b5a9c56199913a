"""Stores the labels that come with imagery: a survey of it, or FTW's masks."""

import logging
from collections import defaultdict
from collections.abc import Sequence

from alearn.campaign.chips import Chips
from alearn.campaign.labelling import new_label, store_from_file
from alearn.campaign.surveying import (
    cut_out,
    edits_only,
    require_one_year,
    spoken_of,
    withdraw_empty_labels,
)
from alearn.chips.scenes import Scene
from alearn.errors import LabelError
from alearn.labels.outlines import MARGIN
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


def label_from_survey(chips: Chips, sources: Sequence[Source], survey: Survey) -> int:
    store = chips.store
    path = survey.fields.path
    reference = portable(path, chips.campaign.root)
    ids = [id for source in sources for id in store.chips.of_source(source.id)]
    told_apart: set[int] = set()
    if survey.is_ours:
        ids, told_apart = spoken_of(chips, survey, ids)
        if not ids:
            raise LabelError(
                f"{path} holds the labels of chips that this imagery does not have. Add the "
                "imagery that they were made on, to a workspace with the same --chip-size."
            )
    else:
        require_one_year(chips, survey, ids, "Add each year's imagery with its own fields.")
    outlines = cut_out(chips, survey, _not_spoken_for(chips, ids, survey, reference), told_apart)
    empty = {id for id, found in outlines.items() if not found.has_field_on(chips.grid(id))}
    if outlines and len(empty) == len(outlines) and not survey.is_ours:
        raise LabelError(f"No polygon of {path} touches this imagery. Check its CRS and its area.")
    if survey.presence_only:
        withdraw_empty_labels(chips, reference, empty)
        outlines = {id: found for id, found in outlines.items() if id not in empty}
        log.info("%s without a field of %s stay unlabelled.", counted(len(empty), "chip"), path)
    elif empty and not survey.is_ours:
        log.info(
            "%s has no field on %d of the chips, which are labelled as empty. If it is only a "
            "partial survey, run this again with --presence-only.",
            path,
            len(empty),
        )
    proposed = edits_only(chips, outlines, reference) if survey.is_ours else outlines
    labels = [
        new_label(id, found, origin=Origin.IMPORT, reference=reference)
        for id, found in proposed.items()
    ]
    store_from_file(store, labels, one_by_one=False)
    return len(outlines)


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
