"""Provides the command `use`."""

import re

from alearn.errors import ModelError
from alearn.model.results import Used
from alearn.model.workspace_models import checked_path
from alearn.store import Model, OpenWorkspace, Store


def use(workspace: OpenWorkspace, name: str) -> Used:
    """Make the named model the one in use."""
    store = workspace.store
    model = _find(store, name)
    path = checked_path(workspace, model)
    before = store.models.in_use()
    if before is not model:
        store.models.use(model)
    workspace.save()
    return Used(model.name, path, before.name if before else None)


def _find(store: Store, name: str) -> Model:
    """Return the model named ROUND:KIND, or for ROUND alone the one that the round ended with."""
    typed = name.strip().lower()
    if parts := re.fullmatch(r"(\d{1,9})(?::(\w+))?", "0" if typed == "base" else typed):
        number, kind = int(parts[1]), parts[2]
        for model in store.models.of_round(number):
            if kind is None and number:
                return store.models.result_of(store.rounds.get(number))
            if kind in (None, model.kind):
                return model
    if names := [model.name for model in store.models.all()]:
        raise ModelError(f"There is no model {name!r}. Use one of: {', '.join(names)}.")
    raise ModelError("There is no model yet. Finish a first round with `alearn finetune`.")
