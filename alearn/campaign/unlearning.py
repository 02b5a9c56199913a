"""Finds the model to go on from, when some have learned labels that were taken back since."""

import logging

from alearn.campaign.campaign import Campaign
from alearn.campaign.labelling import rulings
from alearn.campaign.models import ancestry, fault_of, load_model, shown_as
from alearn.states import Standing
from alearn.store.store import Store
from alearn.store.tables import Model

log = logging.getLogger(__name__)

TAKEN_BACK = (Standing.WITHDRAWN, Standing.DELETED)


def clean_start(campaign: Campaign, in_use: Model | None) -> Model | None:
    """Return the model in use, or else its newest ancestor that never learned a withdrawn label.

    None means that training must start from ImageNet weights.
    """
    store = campaign.store
    if in_use is None or not (withdrawn := _withdrawn(store)):
        return in_use
    start = None
    for model in ancestry(store, in_use):
        made_in = shown_as(store, model).round
        if made_in and _has_learned(campaign, model, withdrawn):
            return start
        if (
            not made_in
            and not fault_of(campaign, model)
            and _has_learned(campaign, model, withdrawn)
        ):
            log.warning(
                "The base itself has learned labels that were withdrawn since, and stays fixed. To "
                "be rid of them, run `alearn init NEW --from %s` with an earlier model as --base.",
                campaign.root,
            )
        start = store.models.result_of(store.rounds.get(made_in)) if made_in else model
    return in_use


def _withdrawn(store: Store) -> set[tuple[int, str]]:
    """Return the chip and digest of each label that was taken back, and not said again."""
    ruled = rulings(store, store.labels.chips())
    taken_back = set[tuple[int, str]]()
    standing = set[tuple[int, str]]()
    for label in store.labels.revisions():
        is_void = ruled[label.chip_id].standings[label.id] in TAKEN_BACK
        (taken_back if is_void else standing).add((label.chip_id, label.digest))
    return taken_back - standing


def _has_learned(campaign: Campaign, model: Model, withdrawn: set[tuple[int, str]]) -> bool:
    """A checkpoint lists its labels. One that is lost may have learned any."""
    if fault_of(campaign, model):
        return True
    labels = load_model(campaign, model).lineage.get("labels", {})
    learned = labels.get("train", []) + labels.get("retain_train", [])
    return any((label["chip"], label["digest"]) in withdrawn for label in learned)
