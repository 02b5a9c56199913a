"""The model's outlines that annotators start from."""

from collections.abc import Iterator, Mapping, Sequence

from shapely import Polygon

from alearn.campaign.chips import Chips
from alearn.campaign.labelling import outlines_of
from alearn.campaign.models import engine_of
from alearn.evaluation.protocol import Protocol
from alearn.labels.patches import Patch
from alearn.labels.tracing import trace_to_offer
from alearn.progress import track
from alearn.states import Split
from alearn.store.store import Store
from alearn.store.tables import Pick, Recall
from connectors.label_studio.tasks import Region


def offers(chips: Chips, picks: Sequence[Pick]) -> dict[int, list[Polygon]]:
    """By chip, the fields to start from, in pixels: on its patch, or around an earlier patch's."""
    patches = {pick.chip_id: Patch(*pick.patch) for pick in picks if pick.patch}
    predicted = dict(pre_annotations(chips, [pick.chip_id for pick in picks], patches))
    found = {}
    for pick in picks:
        fields = predicted.get(pick.chip_id, [])
        label = chips.store.labels.counting(pick.chip_id)
        if pick.patch:
            fields = Patch(*pick.patch).clip(fields)
        elif label and label.patch:
            traced = map(chips.grid(pick.chip_id).to_pixels, outlines_of(label).fields)
            fields = Patch(*label.patch).complete(traced, fields)
        found[pick.chip_id] = fields
    return found


def pre_annotations(
    chips: Chips, chip_ids: Sequence[int], patches: Mapping[int, Patch]
) -> Iterator[tuple[int, list[Polygon]]]:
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
        if patch := patches.get(prediction.chip.id):  # before the number of outlines is capped
            classes = patch.without_other_fields(classes)
        min_pixels = protocol.min_field_area / grid.pixel_area
        yield prediction.chip.id, trace_to_offer(classes, min_pixels, grid, boundary_width)


def offered_regions(sent: Pick | Recall) -> list[Region]:
    return [Region(**region) for region in sent.offered or ()]


def patch_of(store: Store, sent: Pick | Recall) -> Patch | None:
    """The part of its chip that a task asks for, unless that is all of it."""
    asked = sent if isinstance(sent, Pick) else store.labels.get(sent.label_id)
    return Patch.stored(asked.patch)


def offers_under(store: Store, key: str) -> dict[int, Pick | Recall]:
    """What was sent in the project of a round or a review, by chip."""
    sent: dict[int, Pick | Recall] = {recall.chip_id: recall for recall in store.recalls.of(key)}
    for round in store.rounds.all():
        if round.key == key:
            sent |= {pick.chip_id: pick for pick, _ in store.rounds.picks(round.number)}
    return sent
