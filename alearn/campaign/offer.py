"""The model's outlines that annotators start from."""

from collections.abc import Iterator, Sequence

from shapely import Polygon

from alearn.campaign.chips import Chips
from alearn.campaign.models import engine_of
from alearn.evaluation.protocol import Protocol
from alearn.labels.tracing import trace_lightly
from alearn.progress import track
from alearn.states import Split
from alearn.store.tables import Pick
from connectors.label_studio.tasks import Region


def pre_annotations(chips: Chips, picks: Sequence[Pick]) -> Iterator[tuple[int, list[Polygon]]]:
    """Each chip's id and predicted fields, in pixels.

    Held-out chips get none, so that the yardstick does not lean toward the model that it measures.
    """
    model = chips.store.models.in_use()
    ids = [pick.chip_id for pick in picks if chips.split(pick.chip_id) is Split.TRAIN]
    if model is None or not ids:
        return
    protocol = Protocol.of(chips.campaign.settings)
    images = (chips.read(id, protocol.masked) for id in track(ids, "Drawing outlines"))
    for prediction in engine_of(chips.campaign, model).predict(images):
        min_pixels = protocol.min_field_area / prediction.chip.grid.pixel_area
        yield prediction.chip.id, trace_lightly(prediction.classes(protocol.masked), min_pixels)


def offered_regions(pick: Pick) -> list[Region]:
    return [Region(**region) for region in pick.offered or ()]
