"""Prepares the model's outlines that annotators start from."""

from collections.abc import Iterator, Mapping, Sequence

from shapely import Polygon

from alearn.evaluation.protocol import Protocol
from alearn.imagery.workspace_chips import Chips
from alearn.labels.patches import Patch
from alearn.labels.revisions import outlines_of
from alearn.labels.tracing import trace_to_offer
from alearn.model.workspace_models import engine_of
from alearn.progress import track
from alearn.states import Split
from alearn.store import OpenWorkspace, Pick


def starting_outlines(
    workspace: OpenWorkspace, chips: Chips, picks: Sequence[Pick]
) -> dict[int, list[Polygon]]:
    """Return each chip's starting fields in pixels, for its patch or around an earlier patch."""
    patches = {pick.chip_id: Patch(*pick.patch) for pick in picks if pick.patch}
    predicted = dict(predicted_fields(workspace, chips, [pick.chip_id for pick in picks], patches))
    found = {}
    for pick in picks:
        fields = predicted.get(pick.chip_id, [])
        label = workspace.store.labels.counting(pick.chip_id)
        if pick.patch:
            fields = patches[pick.chip_id].clip(fields)
        elif label and label.patch:
            traced = map(chips.grid(pick.chip_id).to_pixels, outlines_of(label).fields)
            fields = Patch(*label.patch).complete(traced, fields)
        found[pick.chip_id] = fields
    return found


def predicted_fields(
    workspace: OpenWorkspace, chips: Chips, chip_ids: Sequence[int], patches: Mapping[int, Patch]
) -> Iterator[tuple[int, list[Polygon]]]:
    """Yield each training chip's id and predicted fields, in pixels.

    Held-out chips get none, because a model must not influence the labels that measure it.
    """
    model = workspace.store.models.in_use()
    ids = [id for id in chip_ids if chips.split(id) is Split.TRAIN]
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
