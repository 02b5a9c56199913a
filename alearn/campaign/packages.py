"""Knows a `qgis` package again. Its outlines are the model's until someone has worked on them."""

from collections.abc import Collection, Sequence
from pathlib import Path

from alearn.campaign.chips import Chips
from alearn.campaign.surveying import cut_out, outlines_digest
from alearn.labels.outlines import Outlines
from alearn.labels.surveys import Survey
from alearn.states import Split
from alearn.store.tables import Pick

FIELDS_FILE = "fields.gpkg"
UNKNOWN_FILE = "unknown.gpkg"
IMAGERY_FILES = "imagery-{}.tif"


def note_package(chips: Chips, picks: Sequence[Pick], fields: Path) -> None:
    """Record what a new package says of each chip, just as an import would read it."""
    ids = {pick.chip_id for pick in picks}
    outlines = cut_out(chips, Survey.read(fields, None), ids, named=ids)
    for pick in picks:
        pick.packaged = [*(pick.packaged or []), outlines_digest(outlines[pick.chip_id])]


def packaged_chips(survey: Survey, picks: Collection[Pick]) -> set[int]:
    """The chips of `picks` that a survey's package may hold; none if it is no package."""
    if survey.is_ours or not survey.fields.names_chips:
        return set()
    recorded = {pick.chip_id for pick in picks if pick.packaged}
    has_imagery = any(survey.fields.path.parent.glob(IMAGERY_FILES.format("*")))
    return recorded or {pick.chip_id for pick in picks if has_imagery}


def is_untouched(survey: Survey, picks: Collection[Pick], outlines: dict[int, Outlines]) -> bool:
    """Whether a package still says of every chip what the model did."""
    if not any(pick.packaged for pick in picks):  # it is from before they were recorded
        unknown = survey.fields.path.with_name(UNKNOWN_FILE)  # which was written just after it
        is_older = (
            unknown.exists() and survey.fields.path.stat().st_mtime <= unknown.stat().st_mtime
        )
        return is_older and not any(found.unknown for found in outlines.values())
    return all(
        outlines_digest(outlines[pick.chip_id]) in pick.packaged
        if pick.packaged
        else not outlines[pick.chip_id].fields
        for pick in picks
    )


def unworked(chips: Chips, survey: Survey, ids: Collection[int], packaged: set[int]) -> set[int]:
    """The chips that were offered no outlines and have none: that is no sign of being empty."""
    has_model = chips.store.models.in_use() is not None
    offered = {id for id in packaged if has_model and chips.split(id) is Split.TRAIN}
    return {id for id in ids if id not in offered and not survey.fields.lying_on(chips.grid(id))}
