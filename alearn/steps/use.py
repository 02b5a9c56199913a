"""Puts another model to use."""

import re

from alearn.campaign.campaign import Campaign
from alearn.campaign.models import checked_path
from alearn.errors import ModelError
from alearn.results import Used
from alearn.store.store import Store
from alearn.store.tables import Model


def use(campaign: Campaign, name: str) -> Used:
    store = campaign.store
    model = _find(store, name)
    path = checked_path(campaign, model)
    before = store.models.in_use()
    if before is not model:
        store.models.use(model)
    campaign.save()
    return Used(model.name, path, before.name if before else None)


def _find(store: Store, name: str) -> Model:
    """By ROUND:KIND, or by ROUND alone for the model that it ended with."""
    typed = name.strip().lower()
    if parts := re.fullmatch(r"(\d{1,9})(?::(\w+))?", "0" if typed == "base" else typed):
        of_round = store.models.of_round(int(parts[1]))
        if matches := [model for model in of_round if parts[2] in (None, model.kind)]:
            is_named = parts[2] or not matches[0].round
            return (
                matches[0] if is_named else store.models.result_of(store.rounds.get(int(parts[1])))
            )
    if names := [model.name for model in store.models.all()]:
        raise ModelError(f"There is no model {name!r}. Use one of: {', '.join(names)}.")
    raise ModelError("There is no model yet. Finish a first round with `alearn finetune`.")
