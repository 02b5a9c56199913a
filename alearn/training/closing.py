"""Closes a round: merges its model, decides which model to use, and records the result."""

import logging
from dataclasses import dataclass, replace
from typing import Any

from alearn.files import write_text
from alearn.imagery.held_out import record_trained_area
from alearn.imagery.learned import TrainedArea
from alearn.model.checkpoint import Checkpoint
from alearn.model.workspace_models import load_model, save_model
from alearn.states import ModelKind, RoundState
from alearn.store import Model, OpenWorkspace, Round, Store
from alearn.store.tables import Training
from alearn.store.workspace import REJECTION_FILE, UNFINISHED_FILE
from alearn.training.choice import SCALE_GIVEN, ChosenModel, choose_model
from alearn.training.options import NO_MERGE
from alearn.training.plan import FinetunePlan
from alearn.training.scales import Merged, Merger

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TunedModel:
    """A round's fine-tuned model, with the models that it descends from and how it was trained."""

    model: Model
    checkpoint: Checkpoint
    ancestors: list[Model]
    area: TrainedArea
    recipe: dict[str, Any] | None
    history: list[dict[str, Any]]
    best_epoch: int


def mark_unfinished(workspace: OpenWorkspace, round: Round) -> None:
    """Tell `recover` not to use the round's checkpoints yet. Call this before writing any."""
    note = workspace.round_folder(round.number) / UNFINISHED_FILE
    write_text(note, "`alearn finetune` has not finished this round.\n")


def close(workspace: OpenWorkspace, plan: FinetunePlan, round: Round, tuned: TunedModel) -> None:
    """Merge, use the chosen model unless it is clearly worse than before, and save the round."""
    store = workspace.store
    made = {ModelKind.FINETUNED: (tuned.model, tuned.checkpoint)}
    merged = choice = None
    if plan.options.merge != NO_MERGE:
        checkpoint = tuned.checkpoint  # The first model from ImageNet weights is its own merge.
        if tuned.ancestors:
            merged, choice = _merge(workspace, plan, tuned)
            how = {"method": plan.options.merge, "scale": merged.scale}
            facts = {"merge": how, "chosen": choice.kind.value, "followed": plan.start_name}
            checkpoint = replace(merged.checkpoint, lineage={**checkpoint.lineage, **facts})
        parents = [parent.name for parent in (*tuned.ancestors, tuned.model)]
        model = save_model(workspace, round.number, ModelKind.MERGED, checkpoint, parents)
        made[ModelKind.MERGED] = model, checkpoint
    result, checkpoint = made[choice.kind if choice else ModelKind.FINETUNED]
    is_worse = _is_worse(workspace, plan, checkpoint)
    note = workspace.round_folder(round.number) / REJECTION_FILE
    note.unlink(missing_ok=True)  # A run that was stopped may have left one.
    if is_worse:
        write_text(note, "This round's model was clearly worse on val, so it was not used.\n")
    round.training = _record(store, plan, tuned, merged, choice)
    round.state = RoundState.REJECTED if is_worse else RoundState.CLOSED
    round.followed = plan.start_name
    round.result = result.name
    store.rounds.add(round)
    store.models.add(model for model, _ in made.values())
    record_trained_area(store, tuned.area)
    if not tuned.ancestors:
        log.info("This model becomes the base, so there is nothing to merge it with yet.")
        store.models.set_base(tuned.model)
    if not is_worse:
        store.models.use(result)
    elif plan.start and plan.start is not store.models.in_use():
        store.models.use(plan.start)
    workspace.save()
    note.with_name(UNFINISHED_FILE).unlink()


def _merge(
    workspace: OpenWorkspace, plan: FinetunePlan, tuned: TunedModel
) -> tuple[Merged, ChosenModel]:
    has_region = workspace.store.models.given_base() is not None
    base, *earlier = (load_model(workspace, model) for model in tuned.ancestors)
    merger = Merger(base, [*earlier, tuned.checkpoint], plan.options.merge, plan.device, has_region)
    merged = merger.best(plan.validator, plan.options.scale)
    log.info("Merged with the base at scale %g, because %s.", merged.scale, merged.reason)
    if plan.options.scale is not None:
        return merged, SCALE_GIVEN
    validator = plan.validator
    unmerged = validator.of(tuned.checkpoint, plan.device) if validator else None
    return merged, choose_model(merged.val_metrics.get(merged.scale), unmerged, has_region)


def _is_worse(workspace: OpenWorkspace, plan: FinetunePlan, result: Checkpoint) -> bool:
    if plan.validator is None or plan.start is None:
        return False
    before = plan.validator.of(load_model(workspace, plan.start), plan.device)
    return plan.validator.of(result, plan.device).clearly_worse_than(before)


def _record(
    store: Store,
    plan: FinetunePlan,
    tuned: TunedModel,
    merged: Merged | None,
    choice: ChosenModel | None,
) -> Training:
    previous_label = store.rounds.last_label()
    scales = [
        {
            "scale": scale,
            "region": metrics.region["quality"].value,
            "retain": metrics.retain and metrics.retain["quality"].value,
        }
        for scale, metrics in (merged.val_metrics if merged else {}).items()
    ]
    return Training(
        labels=plan.labels,
        inputs=plan.inputs,
        recipe=tuned.recipe,
        merge=plan.merge,
        chips=len(plan.sets["train"]),
        history=tuned.history,
        best_epoch=tuned.best_epoch,
        scale=merged.scale if merged else None,
        scale_reason=merged.reason if merged else None,
        scales=scales,
        last_label=store.labels.last_id(),
        new_chips=sum(label.id > previous_label for label in plan.sets["train"].labels),
        choice=choice.reason if choice else None,
    )
