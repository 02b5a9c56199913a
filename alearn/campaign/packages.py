"""Knows a `qgis` package again. Its outlines are the model's until someone has worked on them."""

from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import shapely
from numpy.typing import NDArray

from alearn.campaign.chips import Chips
from alearn.campaign.surveying import cut_out
from alearn.chips.chip import Grid
from alearn.digests import digest
from alearn.labels.outlines import Outlines
from alearn.labels.surveys import Survey
from alearn.states import Split
from alearn.store.tables import Pick

FIELDS_FILE = "fields.gpkg"
UNKNOWN_FILE = "unknown.gpkg"
IMAGERY_FILES = "imagery-{}.tif"
VIEWS_FILES = "views-{}.tif"
PROJECT_FILE = "project.qgs"


def note_package(chips: Chips, picks: Sequence[Pick], fields: Path) -> None:
    """Record what a new package says of each chip, just as an import would read it."""
    ids = {pick.chip_id for pick in picks}
    outlines = cut_out(chips, Survey.read(fields, None), ids, told_apart=ids)
    for pick in picks:
        vertices = _vertices(outlines[pick.chip_id], chips.grid(pick.chip_id))
        pick.packaged = [*(pick.packaged or []), digest(vertices.tolist())]


def packaged_chips(survey: Survey, picks: Collection[Pick]) -> set[int]:
    """The chips of `picks` that a survey's package may hold; none if it is no package."""
    if survey.is_ours or not survey.fields.names_chips:
        return set()
    recorded = {pick.chip_id for pick in picks if pick.packaged}
    has_imagery = any(survey.fields.path.parent.glob(IMAGERY_FILES.format("*")))
    return recorded or {pick.chip_id for pick in picks if has_imagery}


def untouched(chips: Chips, picks: Collection[Pick], outlines: dict[int, Outlines]) -> set[int]:
    """The chips of which a package still says what the model did.

    One from before packages were recorded is known by its vertices: the model's lie on half pixels.
    """
    found = set()
    for pick in picks:
        vertices = _vertices(outlines[pick.chip_id], chips.grid(pick.chip_id))
        if pick.packaged:
            is_untouched = digest(vertices.tolist()) in pick.packaged
        else:
            is_untouched = not (vertices % 50).any() and not outlines[pick.chip_id].unknown
        if is_untouched:
            found.add(pick.chip_id)
    return found


def unworked(chips: Chips, survey: Survey, ids: Collection[int], packaged: set[int]) -> set[int]:
    """The chips that were offered no outlines and have none: that is no sign of being empty."""
    has_model = chips.store.models.in_use() is not None
    offered = {id for id in packaged if has_model and chips.split(id) is Split.TRAIN}
    return {id for id in ids if id not in offered and not survey.fields.lying_on(chips.grid(id))}


def _vertices(outlines: Outlines, grid: Grid) -> NDArray[np.int64]:
    """Of the shapes on a chip, in hundredths of a pixel, which a change of CRS leaves alone."""
    shapes = [*outlines.fields, *outlines.unknown]
    on_chip = [grid.to_pixels(shape) for shape in shapes if Outlines((shape,)).has_field_on(grid)]
    return np.unique(np.rint(shapely.get_coordinates(on_chip) * 100).astype(np.int64), axis=0)
