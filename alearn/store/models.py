"""The workspace's checkpoints, opened for use."""

from alearn.model import checkpoint
from alearn.model.checkpoint import Checkpoint
from alearn.model.devices import choose_device
from alearn.model.predictor import Predictor
from alearn.store.store import Store
from alearn.store.tables import Model


def load_model(store: Store, model: Model) -> Checkpoint:
    return checkpoint.load(store.root / model.path)


def predictor_of(store: Store, model: Model) -> Predictor:
    return Predictor.of(load_model(store, model), choose_device(store.settings.device))


def successions(store: Store) -> list[tuple[Model, Model]]:
    """For each trained round, the model that was current before it and the model that it made.

    The round that turned an `imagenet:` start into the base followed no model, and is left out.
    """
    accepted = store.accepted_models()
    results = {model.round: model for model in store.models() if model.round}
    pairs = []
    for number, result in results.items():
        before = [model for model in accepted if model.round < number][-1]
        if number != base_round(store):
            pairs.append((before, result))
    return pairs


def base_round(store: Store) -> int:
    """The round that trained the base; 0 if the workspace began with one."""
    models = store.models()
    return next((m.round for m in models[1:] if m.path == models[0].path), 0)
