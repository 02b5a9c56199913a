"""The model's outlines that annotators start from."""

from collections.abc import Iterator, Sequence

from shapely import Polygon

from alearn.campaign.chips import Chips
from alearn.campaign.models import engine_of
from alearn.evaluation.protocol import Protocol
from alearn.labels.tracing import trace_to_offer
from alearn.progress import track
from alearn.states import Split
from alearn.store.store import Store
from alearn.store.tables import Pick, Recall
from connectors.label_studio.tasks import Region


def pre_annotations(chips: Chips, chip_ids: Sequence[int]) -> Iterator[tuple[int, list[Polygon]]]:
    """Each chip's id and predicted fields, in pixels.

    Held-out chips get none, so that the yardstick does not lean toward the model that it measures.
    """
    model = chips.store.models.in_use()
    ids = [id for id in chip_ids if chips.split(id) is Split.TRAIN]
    if model is None or not ids:
        return
    protocol = Protocol.of(chips.campaign.settings)
    boundary_width = chips.campaign.settings.model.boundary_width
    images = (chips.read(id, protocol.masked) for id in track(ids, "Drawing outlines"))
    for prediction in engine_of(chips.campaign, model).predict(images):
        grid = prediction.chip.grid
        classes = prediction.classes(protocol.masked)
        min_pixels = protocol.min_field_area / grid.pixel_area
        yield prediction.chip.id, trace_to_offer(classes, min_pixels, grid, boundary_width)


def offered_regions(sent: Pick | Recall) -> list[Region]:
    return [Region(**region) for region in sent.offered or ()]


def offers_under(store: Store, key: str) -> dict[int, Pick | Recall]:
    """What was sent in the project of a round or a review, by chip."""
    sent: dict[int, Pick | Recall] = {recall.chip_id: recall for recall in store.recalls.of(key)}
    for round in store.rounds.all():
        if round.key == key:
            sent |= {pick.chip_id: pick for pick, _ in store.rounds.picks(round.number)}
    return sent
