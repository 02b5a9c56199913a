"""The workspace's models: their files, their ancestry, and engines to run them."""

from pathlib import Path
from typing import TYPE_CHECKING

from alearn.campaign.campaign import Campaign
from alearn.campaign.outputs import output
from alearn.chips.learned import LearnedGround
from alearn.digests import file_digest
from alearn.errors import ModelError, RoundError
from alearn.model.engine import InferenceSpec
from alearn.states import ModelKind
from alearn.store.store import Store
from alearn.store.tables import Model
from connectors.locations import portable

if TYPE_CHECKING:  # torch takes seconds to import, so each function imports what it needs of it
    from alearn.model.checkpoint import Checkpoint
    from alearn.model.torch_engine import TorchEngine


def require_model(campaign: Campaign) -> Model:
    if model := campaign.store.models.in_use():
        return model
    raise RoundError(
        f"{campaign.settings.model.base} knows nothing of fields yet, so it cannot score chips. "
        "Leave the first round to `alearn select --hours 10`, or to --strategy random."
    )


def ancestry(store: Store, model: Model) -> list[Model]:
    """The base, and each finetuned model that led to this one, oldest first.

    The next round starts from the last of them, and merges with them all.
    """
    model = shown_as(store, model)
    if model.round == store.models.base_round():
        return store.models.of_round(0)
    parents = [store.models.named(name) for name in model.parents]
    if model.kind is ModelKind.MERGED:
        return parents
    return [*ancestry(store, parents[0]), model] if parents else [model]


def shown_as(store: Store, model: Model) -> Model:
    """Return the one row that stands for a model in tables.

    A model that was trained from ImageNet weights is its round's finetuned model, and is stored as
    that round's merged model and as the base too.
    """
    if model.kind is not ModelKind.FINETUNED and len(model.parents) == 1:
        return store.models.named(model.parents[0])
    return model


def distinct_models(store: Store) -> list[Model]:
    return [model for model in store.models.all() if shown_as(store, model) is model]


def ground_learned_by(checkpoint: "Checkpoint") -> LearnedGround:
    return LearnedGround.from_json(checkpoint.lineage.get("ground"))


def fault_of(campaign: Campaign, model: Model) -> str | None:
    """What is wrong with a model's file, if it does not hold the recorded weights."""
    path = campaign.root / model.path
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
    if campaign.is_writer:
        model.file_digest = found  # the same weights, saved anew
    return None


def checked_path(campaign: Campaign, model: Model) -> Path:
    """A model's file, once it is known to hold that model."""
    path = campaign.root / model.path
    if fault := fault_of(campaign, model):
        raise ModelError(
            f"{path}, the model {model.name}, {fault}. Put the original back, or let `alearn "
            "recover` rebuild it; or go on from another, with `alearn models` and `alearn use`. "
            "To work with a model from elsewhere, give it as --model, or as the --base of `alearn "
            "init --from`."
        )
    return path


def load_model(campaign: Campaign, model: Model) -> "Checkpoint":
    from alearn.model import checkpoint

    return checkpoint.load(checked_path(campaign, model))


def save_model(
    campaign: Campaign, number: int, kind: ModelKind, checkpoint: "Checkpoint", parents: list[str]
) -> Model:
    """Write a round's checkpoint, and return the row that is to name it."""
    path = campaign.round_folder(number) / f"{kind}.ckpt"
    with output(campaign, path) as scratch:
        checkpoint.save(scratch)
    return Model(
        round=number,
        kind=kind,
        path=portable(path, campaign.root),
        digest=checkpoint.digest,
        parents=parents,
        file_digest=file_digest(path),
    )


def same_file(model: Model, number: int, kind: ModelKind, parents: list[str]) -> Model:
    """A row for a model's checkpoint in another role."""
    shared = model.model_dump(include={"path", "digest", "file_digest"})
    return Model(round=number, kind=kind, parents=parents, **shared)


def exact_engine(campaign: Campaign, checkpoint: "Checkpoint") -> "TorchEngine":
    """In full precision, for the few chips that are measured or shown."""
    from alearn.model.devices import choose_device
    from alearn.model.torch_engine import TorchEngine

    return TorchEngine.of(checkpoint, choose_device(campaign.settings.device))


def engine_of(campaign: Campaign, model: Model) -> "TorchEngine":
    return exact_engine(campaign, load_model(campaign, model))


def inference_spec(campaign: Campaign, model: Model, size: int, count: int) -> InferenceSpec:
    path = checked_path(campaign, model)
    return InferenceSpec(path, model.digest, size, count, campaign.settings.device)
