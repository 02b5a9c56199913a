"""Provides the command `finetune`, which trains on all labels so far and closes the round."""

import logging
import secrets
import time
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from statistics import median

from alearn.digests import digest
from alearn.evaluation.sets import Examples
from alearn.imagery.chip import Grid, area_of_grids
from alearn.imagery.held_out import trained_area
from alearn.imagery.learned import TrainedArea
from alearn.model import catalogue
from alearn.model.checkpoint import Checkpoint
from alearn.model.workspace_models import (
    ancestry,
    checked_path,
    listed_as,
    load_model,
    same_file,
    save_model,
)
from alearn.states import ModelKind, Origin
from alearn.store import Model, OpenWorkspace, Round
from alearn.store.workspace import PROGRESS_FILES
from alearn.training.batches import Batches
from alearn.training.closing import TunedModel, close, mark_unfinished
from alearn.training.loop import LAST_GOOD_FILE, Trainer
from alearn.training.options import NO_MERGE, FinetuneOptions
from alearn.training.plan import FinetunePlan, plan_finetune
from alearn.training.scales import SCALES
from alearn.training.schedule import Schedule
from alearn.training.timing import Timing
from alearn.training.validation import Validator
from alearn.words import counted, rough_duration
from connectors.locations import public_name

log = logging.getLogger(__name__)

REPORT_SECONDS = 12
"""The rough time that it takes to start the program and to write the report."""


def finetune(workspace: OpenWorkspace, options: FinetuneOptions) -> Round:
    """Train, close the round and return it. An identical earlier training is not repeated."""
    started = time.monotonic()
    store = workspace.store
    plan = plan_finetune(workspace, options)
    open_round = store.rounds.open()
    round = open_round or Round(number=store.rounds.next_number(), key=secrets.token_hex(4))
    earlier = plan.same_training
    if earlier is None:
        if open_round is None:
            log.info("No round is open, so this training becomes round %d.", round.number)
        close(workspace, plan, round, _train(workspace, plan, round, started))
        _discard_progress(workspace.round_folder(round.number))
    elif earlier.training and earlier.training["merge"] == plan.merge:
        log.info("Round %d had the same labels and settings, so nothing is done.", earlier.number)
        return earlier
    elif not store.models.of_round(earlier.number)[0].parents:
        log.info("Round %d trained the base itself, so there is nothing to merge.", earlier.number)
        return earlier
    else:
        log.info("Only the merge differs from round %d's, so nothing is trained.", earlier.number)
        close(workspace, plan, round, _reuse(workspace, plan, round, earlier))
    return round


def _train(
    workspace: OpenWorkspace, plan: FinetunePlan, round: Round, started: float
) -> TunedModel:
    """Continue training from the unmerged weights of the plan's start, and save the model."""
    settings = workspace.settings
    if (in_use := workspace.store.models.in_use()) and plan.start is not in_use:
        log.info(
            "The model %s was trained on withdrawn labels, so training starts from %s.",
            in_use.name,
            plan.start_name or "ImageNet weights",
        )
    ancestors = ancestry(workspace.store, plan.start) if plan.start else []
    _require_files(workspace, plan, ancestors)
    if ancestors:
        start = load_model(workspace, ancestors[-1])
    else:
        start = catalogue.imagenet_start(settings.model, settings.seed)
    trainer = _trainer(plan, start, started)
    folder = workspace.round_folder(round.number)
    key = digest(plan.labels, plan.inputs, plan.recipe, start.digest)
    progress = folder / PROGRESS_FILES.replace("*", key)
    _discard_progress(folder, keep=progress)
    trained = trainer.run(plan.validator, settings.seed + round.number, progress)
    area = _trained_area(workspace, plan)
    rounds = [listed_as(workspace.store, model).round for model in ancestors]
    lineage = {
        "alearn": version("alearn"),
        "base": {
            "name": public_name(settings.model.base),
            "digest": ancestors[0].digest if ancestors else None,
        },
        "rounds": [*filter(None, rounds), round.number],
        "followed": plan.start_name,
        "settings": plan.settings.model_dump(),
        "minutes": plan.options.minutes,
        "seed": settings.seed,
        "epoch": trained.best_epoch,
        "labels": {role: _label_records(examples) for role, examples in plan.sets.items()},
        "ground": area.as_json(),
        "pixel_size": median(grid.pixel_area**0.5 for grid in _grids(plan, "train")),
    }
    tuned = replace(trained.checkpoint, lineage=lineage)
    parents = [model.name for model in ancestors[-1:]]
    mark_unfinished(workspace, round)
    model = save_model(workspace, round.number, ModelKind.FINETUNED, tuned, parents)
    history, best_epoch = trained.history, trained.best_epoch
    return TunedModel(model, tuned, ancestors, area, plan.recipe, history, best_epoch)


def _reuse(
    workspace: OpenWorkspace, plan: FinetunePlan, round: Round, earlier: Round
) -> TunedModel:
    """Return an earlier round's unmerged model as this round's, to be merged in another way."""
    store = workspace.store
    assert earlier.training is not None
    *ancestors, original = ancestry(store, store.models.of_round(earlier.number)[0])
    _require_files(workspace, plan, ancestors)
    model = same_file(original, round.number, ModelKind.FINETUNED, original.parents)
    tuned = load_model(workspace, original)
    mark_unfinished(workspace, round)
    area = _trained_area(workspace, plan)
    recipe, best_epoch = earlier.training["recipe"], earlier.training["best_epoch"]
    return TunedModel(model, tuned, ancestors, area, recipe, [], best_epoch)


def _require_files(workspace: OpenWorkspace, plan: FinetunePlan, ancestors: list[Model]) -> None:
    """Refuse now if a checkpoint is missing that will be needed after the training."""
    needed = ancestors if plan.options.merge != NO_MERGE else []
    for model in filter(None, [*needed, plan.start]):
        checked_path(workspace, model)


def _trainer(plan: FinetunePlan, start: Checkpoint, started: float) -> Trainer:
    """Return a trainer whose schedule fits `--minutes`, and log how long it will take."""
    sets = plan.sets
    batches = Batches(sets["train"], sets["retain_train"], start.preprocessing, plan.settings)
    schedule = Schedule.plan(batches, start.is_trained)
    timing = Timing.measure(start, batches, Validator(plan.labelled.protocol, ()), plan.device)
    val = len(sets["val"]) + len(sets["retain_val"]) if plan.validator else 0
    is_merged = plan.start is not None and plan.options.merge != NO_MERGE
    held_out = sum(map(len, plan.labelled.held_out().values()))
    later = val * (len(SCALES) + 4) * is_merged + held_out * (1 + is_merged)
    replayed = sets["retain_train"].labels + sets["retain_val"].labels
    later += sum(label.origin is Origin.BASE for label in replayed)
    if minutes := plan.options.minutes:
        left = minutes * 60 - (time.monotonic() - started) - REPORT_SECONDS
        schedule = timing.fit_schedule(schedule, left, val, later)
        if timing.seconds(schedule, val, later) > left:
            log.warning("Even the shortest run takes longer than --minutes.")
    log.info(
        "Training on %s%s, for up to %s, on %s. With the report, that takes about %s.",
        counted(len(batches.region), "chip"),
        f" and {len(batches.replay)} of the base's region" if batches.replayed else "",
        counted(schedule.steps, "step"),
        plan.device,
        rough_duration(timing.seconds(schedule, val, later) + REPORT_SECONDS),
    )
    if plan.validator is None:
        log.warning("No val chips are labelled, so every epoch runs and the model is not checked.")
    return Trainer(start, batches, schedule, plan.device)


def _label_records(examples: Examples) -> list[dict[str, object]]:
    return [{"chip": x.chip_id, "revision": x.id, "digest": x.digest} for x in examples.all_labels]


def _trained_area(workspace: OpenWorkspace, plan: FinetunePlan) -> TrainedArea:
    """Return the area of this round's labels, together with that of all earlier rounds."""
    train = area_of_grids(_grids(plan, "train", "retain_train"))
    val = area_of_grids(_grids(plan, "val", "retain_val"))
    return trained_area(workspace.store) | TrainedArea(train, val)


def _grids(plan: FinetunePlan, *roles: str) -> list[Grid]:
    labels = (label for role in roles for label in plan.sets[role].labels)
    return [plan.labelled.chips.grid(label.chip_id) for label in labels]


def _discard_progress(folder: Path, keep: Path | None = None) -> None:
    for path in (*folder.glob(PROGRESS_FILES), *folder.glob(LAST_GOOD_FILE)):
        if path != keep:
            path.unlink()
