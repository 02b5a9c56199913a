"""Looks up the outlines and the patch with which a chip was sent to annotators."""

from alearn.gestures.drawing import Region
from alearn.imagery.workspace_chips import Chips
from alearn.labels.patches import Patch
from alearn.states import Split
from alearn.store import Pick, ReviewRequest, Store


def offered_regions(sent: Pick | ReviewRequest) -> list[Region]:
    """Return the regions that a chip was sent with."""
    return [Region(**region) for region in sent.offered or ()]


def patch_of(store: Store, sent: Pick | ReviewRequest) -> Patch | None:
    """Return the patch that a task asks for, or None if it asks for the whole chip."""
    asked = sent if isinstance(sent, Pick) else store.labels.get(sent.label_id)
    return Patch.from_column(asked.patch)


def is_for_map(store: Store, sent: Pick | ReviewRequest) -> bool:
    """Return whether a task is work for the map, or the review of such work."""
    return (sent if isinstance(sent, Pick) else store.labels.get(sent.label_id)).for_map


def may_be_helped(store: Store, chips: Chips, sent: Pick | ReviewRequest) -> bool:
    """Return whether the model may propose outlines. It must not shape a label that tests it."""
    return chips.split(sent.chip_id) is Split.TRAIN or is_for_map(store, sent)


def sent_in_project(store: Store, key: str) -> dict[int, Pick | ReviewRequest]:
    """Return the picks or review requests in the project of a round or a review, by chip."""
    sent: dict[int, Pick | ReviewRequest] = {
        request.chip_id: request for request in store.review_requests.of(key)
    }
    for round in store.rounds.all():
        if round.key == key:
            sent |= {pick.chip_id: pick for pick, _ in store.rounds.picks(round.number)}
    return sent
