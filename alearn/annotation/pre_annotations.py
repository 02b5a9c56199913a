"""Prepares the model's outlines that annotators start from."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import shapely
from shapely import Polygon

from alearn.checked.overlay import lay_over
from alearn.checked.stored import checked_by
from alearn.evaluation.protocol import Protocol
from alearn.gestures.sent import may_be_helped
from alearn.imagery.workspace_chips import Chips
from alearn.labels.outlines import polygons_of
from alearn.labels.patches import Patch
from alearn.labels.tracing import fit_for_editor, trace_to_offer
from alearn.model.workspace_models import engine_of
from alearn.progress import track
from alearn.store import OpenWorkspace, Pick


def starting_outlines(
    workspace: OpenWorkspace, chips: Chips, picks: Sequence[Pick]
) -> dict[int, list[Polygon]]:
    """Return each chip's starting fields in pixels: a layer's or the model's, and what is checked.

    Chips that were drawn for val or test get none, because nothing may influence those labels.
    """
    store = workspace.store
    helped = [pick for pick in picks if may_be_helped(store, chips, pick)]
    patches = {pick.chip_id: Patch(*pick.patch) for pick in picks if pick.patch}
    ids = [pick.chip_id for pick in helped if pick.outlines is None]
    predicted = dict(predicted_fields(workspace, chips, ids, patches))
    found: dict[int, list[Polygon]] = {pick.chip_id: [] for pick in picks}
    for pick in helped:
        id, grid = pick.chip_id, chips.grid(pick.chip_id)
        fields = predicted.get(id, [])
        if pick.outlines is not None:
            fields = polygons_of([shapely.from_wkb(pick.outlines)])
        for checked in checked_by(chips, store.labels.stack(id)):
            placed = np.array([grid.to_crs(field) for field in fields], object)
            laid = lay_over(placed, checked, workspace.settings.min_field_area)
            fields = polygons_of(map(grid.to_pixels, laid.outlines & grid.footprint))
        fields = patches[id].clip(fields) if pick.patch else fields
        found[id] = fields if fields is predicted.get(id) else fit_for_editor(fields)
    return found


def predicted_fields(
    workspace: OpenWorkspace, chips: Chips, ids: Sequence[int], patches: Mapping[int, Patch]
) -> Iterator[tuple[int, list[Polygon]]]:
    """Yield each chip's id and predicted fields, in pixels."""
    model = workspace.store.models.in_use()
    if model is None or not ids:
        return
    protocol = Protocol.of(workspace.settings)
    boundary_width = workspace.settings.model.boundary_width
    images = (chips.read(id, protocol.masked) for id in track(ids, "Drawing outlines"))
    for prediction in engine_of(workspace, model).predict(images):
        grid = prediction.chip.grid
        classes = prediction.classes(protocol.masked)
        if patch := patches.get(prediction.chip.id):  # before the number of outlines is capped
            classes = patch.without_other_fields(classes)
        min_pixels = protocol.min_field_area / grid.pixel_area
        yield prediction.chip.id, trace_to_offer(classes, min_pixels, grid, boundary_width)
