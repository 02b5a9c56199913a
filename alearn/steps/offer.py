"""The model's outlines that annotators start from."""

from collections.abc import Iterator, Sequence

from shapely import Polygon

from alearn.labels.tracing import trace_lightly
from alearn.progress import track
from alearn.store.chips import Chips
from alearn.store.models import predictor_of
from alearn.store.tables import Pick


def pre_annotations(chips: Chips, picks: Sequence[Pick]) -> Iterator[tuple[int, list[Polygon]]]:
    """Each chip's id and predicted fields, in pixels.

    Held-out chips get none, so that the yardstick does not lean toward the model that it measures.
    """
    model, protocol = chips.store.current_model(), chips.protocol
    ids = [pick.chip_id for pick in picks if chips.row(pick.chip_id).split == "train"]
    if model is None or not ids:
        return
    images = (chips.read(id, protocol.masked) for id in track(ids, "Drawing outlines"))
    for prediction in predictor_of(chips.store, model).predict(images):
        min_pixels = protocol.min_field_area / prediction.chip.grid.pixel_area
        yield prediction.chip.id, trace_lightly(prediction.classes(protocol.masked), min_pixels)
