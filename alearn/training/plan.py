"""Decides what `finetune` has to do, without changing anything."""

import logging
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch

from alearn.digests import digest
from alearn.errors import RoundError
from alearn.evaluation.sets import Examples, LabelledSets
from alearn.labels.patches import Patch
from alearn.labels.revisions import standings_of
from alearn.model.devices import choose_device
from alearn.model.workspace_models import ancestry, file_problem, listed_as, load_model
from alearn.settings import Settings, TrainingSettings
from alearn.states import RoundState, Split, Standing
from alearn.store import Model, OpenWorkspace, Round, Store
from alearn.store.tables import Training
from alearn.training.batches import fitted_settings
from alearn.training.options import NO_MERGE, FinetuneOptions
from alearn.training.validation import Validator

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FinetunePlan:
    """The inputs that decide the result of one run of `finetune`."""

    options: FinetuneOptions
    device: torch.device
    labelled: LabelledSets
    settings: TrainingSettings
    recipe: dict[str, Any]
    """The settings and options that the training depends on, as a round records them."""
    sets: dict[str, Examples]
    """The examples by their role: train, val, retain_train and retain_val."""
    labels: str
    """A digest of the labels in those sets."""
    inputs: str
    """A digest of their imagery, and of how their masks are made."""
    start: Model | None
    """The model that the round continues from, or None for ImageNet weights."""
    same_training: Round | None = None
    """An earlier round that did the same training, so that at most the merge is left to do."""

    @cached_property
    def validator(self) -> Validator | None:
        """The validator for the val chips, or None if none is labelled."""
        val = self.sets["val"]
        return Validator(self.labelled.protocol, val, self.sets["retain_val"]) if val else None

    @property
    def merge(self) -> dict[str, Any]:
        """The merge that is asked for, as a round records it."""
        return {"method": self.options.merge, "scale": self.options.scale}

    @property
    def start_name(self) -> str | None:
        """The name of the model that the round continues from."""
        return self.start.name if self.start else None

    def has_labels_of(self, training: Training) -> bool:
        """Return whether a round had these labels and, if it recorded them, these pixels."""
        return training["labels"] == self.labels and training["inputs"] in (None, self.inputs)


def plan_finetune(
    workspace: OpenWorkspace, labelled: LabelledSets, options: FinetuneOptions
) -> FinetunePlan:
    """Return the plan for these options, or raise an error if there are no new labels."""
    store = workspace.store
    device = choose_device(workspace.settings.device)
    in_use = store.models.in_use()
    start = _starting_model(workspace, in_use)
    sets = {
        "train": labelled.of(Split.TRAIN),
        "val": labelled.of(Split.VAL),
        "retain_train": labelled.retained(Split.TRAIN),
        "retain_val": labelled.retained(Split.VAL),
    }
    if not sets["train"]:
        raise RoundError(
            "There are no labels to train on. Choose chips with `alearn select`, have them "
            "annotated, and then run `alearn pull` or `alearn import FIELDS`."
        )
    settings = workspace.settings.training
    settings = settings.model_copy(update={"epochs": options.epochs or settings.epochs})
    patches = [Patch.from_column(label.patch) for label in sets["train"].labels]
    side = workspace.settings.model.chip_size * workspace.settings.model.upsample
    memory = torch.cuda.get_device_properties(device).total_memory if device.type == "cuda" else 0
    settings = fitted_settings(settings, patches, side, memory)
    recipe = recipe_of(workspace.settings, settings, options.minutes)
    labels = digest(
        [[(one.chip_id, one.digest) for one in each.all_labels] for each in sets.values()]
    )
    inputs = digest([examples.contents for examples in sets.values()])
    plan = FinetunePlan(options, device, labelled, settings, recipe, sets, labels, inputs, start)
    if in_use is None or start is not in_use:
        return plan
    open_round = store.rounds.open()
    trainings = store.rounds.trainings()
    if open_round and trainings and plan.has_labels_of(trainings[-1]):
        raise RoundError(
            f"Round {open_round.number} has no new labels to train on. Add them with `alearn pull` "
            "or `alearn import`, or return its chips to the pool with `alearn cancel`."
        )
    for round in reversed(store.rounds.trained()):
        was_rejected = round.state is RoundState.REJECTED and round.followed == in_use.name
        if (was_rejected or round.number == in_use.round) and _repeats(workspace, plan, round):
            return replace(plan, same_training=round)
    return plan


def recipe_of(
    settings: Settings, training: TrainingSettings, minutes: float | None
) -> dict[str, Any]:
    """Return all the settings and options that a training depends on."""
    others = {"seed": settings.seed, "min_field_area": settings.min_field_area, "minutes": minutes}
    return training.model_dump() | others


def _repeats(workspace: OpenWorkspace, plan: FinetunePlan, round: Round) -> bool:
    """Return whether the plan would repeat a round's training."""
    training = round.training
    if training is None or training["recipe"] is None or not plan.has_labels_of(training):
        return False
    if training["recipe"] == plan.recipe:
        return True
    # A user who asks only for another merge need not repeat that round's --epochs or --minutes.
    asks_for_merge = plan.options.scale is not None or plan.options.merge == NO_MERGE
    tuned = workspace.store.models.of_round(round.number)[0]
    return (
        asks_for_merge
        and training["merge"] != plan.merge
        and training["recipe"] | {"epochs": None, "minutes": None} == plan.recipe
        and not file_problem(workspace, tuned)
    )


def _starting_model(workspace: OpenWorkspace, in_use: Model | None) -> Model | None:
    """Return the model in use, or its newest ancestor not trained on withdrawn labels, or None."""
    store = workspace.store
    if in_use is None or not (withdrawn := _withdrawn_labels(store)):
        return in_use
    start = None
    for model in ancestry(store, in_use):
        is_lost = file_problem(workspace, model)
        used_withdrawn = not is_lost and withdrawn & _training_labels(workspace, model)
        number = listed_as(store, model).round
        if number and (used_withdrawn or is_lost):  # A lost checkpoint may have used any label.
            return start
        if used_withdrawn:
            log.warning(
                "The base was trained on labels that are now withdrawn, and it cannot change. To "
                "drop them, run `alearn init NEW --from %s` with an earlier model as --base.",
                workspace.root,
            )
        start = store.models.result_of(store.rounds.get(number)) if number else model
    return in_use


def _withdrawn_labels(store: Store) -> set[tuple[int, str]]:
    """Return the chip and digest of each label that was withdrawn or deleted, and not redone."""
    chips = standings_of(store, store.labels.chips())
    withdrawn = set[tuple[int, str]]()
    valid = set[tuple[int, str]]()
    for label in store.labels.revisions():
        is_gone = chips[label.chip_id].standings[label.id] in (Standing.WITHDRAWN, Standing.DELETED)
        (withdrawn if is_gone else valid).add((label.chip_id, label.digest))
    return withdrawn - valid


def _training_labels(workspace: OpenWorkspace, model: Model) -> set[tuple[int, str]]:
    labels = load_model(workspace, model).lineage.get("labels", {})
    used = labels.get("train", []) + labels.get("retain_train", [])
    return {(label["chip"], label["digest"]) for label in used}
