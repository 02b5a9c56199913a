"""Finds, checks, loads and saves the models of a workspace."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from alearn.digests import file_digest
from alearn.errors import ModelError, RoundError
from alearn.imagery.learned import TrainedArea
from alearn.model.engine import InferenceSpec
from alearn.settings import Settings
from alearn.states import ModelKind
from alearn.store import Model, OpenWorkspace, Store
from alearn.store.outputs import output
from connectors.locations import stored_location

if TYPE_CHECKING:  # torch takes seconds to import, so each function imports what it needs of it
    from alearn.model.checkpoint import Checkpoint
    from alearn.model.torch_engine import TorchEngine


LoadCheckpoint = Callable[[str], "Checkpoint"]
"""A function that loads a model by its path or published name, in any format of alearn."""


def require_model(workspace: OpenWorkspace) -> Model:
    """Return the model in use, or raise an error if none has been trained yet."""
    if model := workspace.store.models.in_use():
        return model
    raise RoundError(
        f"{workspace.settings.model.base} is not trained on fields yet, so it cannot score chips. "
        "Select the first round with `alearn select --hours 10`, or with --strategy random."
    )


def ancestry(store: Store, model: Model) -> list[Model]:
    """Return the base and each fine-tuned model that led to this one, oldest first."""
    model = listed_as(store, model)
    if model.round == store.models.base_round():
        return store.models.of_round(0)
    parents = [store.models.named(name) for name in model.parents]
    if model.kind is ModelKind.MERGED:
        return parents
    return [*ancestry(store, parents[0]), model] if parents else [model]


def listed_as(store: Store, model: Model) -> Model:
    """Return the row under which a model is listed.

    A model that was trained from ImageNet weights is listed as its round's fine-tuned model,
    although it is also stored as that round's merged model and as the base.
    """
    if model.kind is not ModelKind.FINETUNED and len(model.parents) == 1:
        return store.models.named(model.parents[0])
    return model


def distinct_models(store: Store) -> list[Model]:
    """Return every model once, even one that is stored in several rows."""
    return [model for model in store.models.all() if listed_as(store, model) is model]


def trained_area_of(checkpoint: "Checkpoint") -> TrainedArea:
    """Return the area that a checkpoint and its ancestors were trained and validated on."""
    return TrainedArea.from_json(checkpoint.lineage.get("ground"))


def file_problem(workspace: OpenWorkspace, model: Model) -> str | None:
    """Return what is wrong with a model's file, such as "is missing", or None if nothing is."""
    path = workspace.root / model.path
    if not path.is_file():
        return "is missing"
    found = file_digest(path)
    if found == model.file_digest:
        return None
    from alearn.model import checkpoint

    try:
        if checkpoint.load(path).digest != model.digest:
            return "was replaced by another model"
    except ModelError:
        return "is damaged"
    if workspace.is_writer:
        model.file_digest = found  # The same weights were saved again.
    return None


def checked_path(workspace: OpenWorkspace, model: Model) -> Path:
    """Return the path of a model's file, after checking that it holds the recorded weights."""
    path = workspace.root / model.path
    if fault := file_problem(workspace, model):
        raise ModelError(
            f"{path}, the model {model.name}, {fault}. Put the original back, rebuild it with "
            "`alearn recover`, or choose another model with `alearn models` and `alearn use`. Give "
            "a model from elsewhere as --model, or as the --base of `alearn init --from`."
        )
    return path


def load_model(workspace: OpenWorkspace, model: Model) -> "Checkpoint":
    """Check and load a model's checkpoint."""
    from alearn.model import checkpoint

    return checkpoint.load(checked_path(workspace, model))


def save_model(
    workspace: OpenWorkspace,
    number: int,
    kind: ModelKind,
    checkpoint: "Checkpoint",
    parents: list[str],
) -> Model:
    """Write a round's checkpoint, and return a row for it that is not stored yet."""
    path = workspace.round_folder(number) / f"{kind}.ckpt"
    with output(workspace, path) as scratch:
        checkpoint.save(scratch)
    return Model(
        round=number,
        kind=kind,
        path=stored_location(path, workspace.root),
        digest=checkpoint.digest,
        parents=parents,
        file_digest=file_digest(path),
    )


def same_file(model: Model, number: int, kind: ModelKind, parents: list[str]) -> Model:
    """Return a row that uses a model's file for another round or kind."""
    shared = model.model_dump(include={"path", "digest", "file_digest"})
    return Model(round=number, kind=kind, parents=parents, **shared)


def exact_engine(settings: Settings, checkpoint: "Checkpoint") -> "TorchEngine":
    """Return a full-precision engine, for the few chips that are measured or shown."""
    from alearn.model.devices import choose_device
    from alearn.model.torch_engine import TorchEngine

    return TorchEngine.of(checkpoint, choose_device(settings.device))


def engine_of(workspace: OpenWorkspace, model: Model) -> "TorchEngine":
    """Load a model of the workspace into a full-precision engine."""
    return exact_engine(workspace.settings, load_model(workspace, model))


def inference_spec(workspace: OpenWorkspace, model: Model, size: int, count: int) -> InferenceSpec:
    """Return what is needed to run a model on `count` stacks that are `size` pixels wide."""
    path = checked_path(workspace, model)
    return InferenceSpec(path, model.digest, size, count, workspace.settings.device)
