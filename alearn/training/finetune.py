"""Provides the command `finetune`, which trains on all labels so far and closes the round."""

import logging
import secrets
import time
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from statistics import median
from timeit import timeit

from alearn.digests import digest
from alearn.evaluation.delivered import checked_hectares
from alearn.evaluation.measuring import counts_of
from alearn.evaluation.sets import Examples, LabelledSets
from alearn.evaluation.subjects import ModelSubject
from alearn.imagery.chip import Grid, area_of_grids
from alearn.imagery.held_out import trained_area
from alearn.imagery.learned import TrainedArea
from alearn.model import catalogue
from alearn.model.checkpoint import Checkpoint
from alearn.model.workspace_models import (
    ancestry,
    checked_path,
    distinct_models,
    file_problem,
    listed_as,
    load_model,
    same_file,
    save_model,
)
from alearn.states import ModelKind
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

REPORT_SECONDS = 4
"""The rough time that it takes to draw the report, once the models are measured."""
TIMED_CHIPS = 6
"""These are timed in a row, since neighbouring chips share their tiles."""


def finetune(
    workspace: OpenWorkspace, sets: LabelledSets, options: FinetuneOptions, started: float
) -> Round:
    """Train, close the round and return it. An identical earlier training is not repeated.

    `--minutes` counts from `started`, which is a reading of `time.monotonic`.
    """
    store = workspace.store
    plan = plan_finetune(workspace, sets, options)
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
    trainer, pause = _trainer(workspace, plan, start, started)
    folder = workspace.round_folder(round.number)
    key = digest(plan.labels, plan.inputs, plan.recipe, start.digest, plan.device.type)
    progress = folder / PROGRESS_FILES.replace("*", key)
    _discard_progress(folder, keep=progress)
    trained = trainer.run(plan.validator, settings.seed + round.number, progress, pause)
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


def _trainer(
    workspace: OpenWorkspace, plan: FinetunePlan, start: Checkpoint, started: float
) -> tuple[Trainer, float]:
    """Return a trainer that fits `--minutes`, and its pause after an epoch. Log the run's time."""
    sets = plan.sets
    region, replay = sets["train"].packed(), sets["retain_train"].packed()
    batches = Batches(region, replay, start.preprocessing, plan.settings)
    schedule = Schedule.plan(batches, start.is_trained)
    val = len(sets["val"].packed()) + len(sets["retain_val"].packed()) if plan.validator else 0
    validator = plan.validator or Validator(plan.labelled.protocol, ())
    timing = Timing.measure(start, batches, validator, plan.device)
    later = _seconds_after_training(workspace, plan, start, timing, val)
    if minutes := plan.options.minutes:
        left = minutes * 60 - (time.monotonic() - started) - later
        schedule = timing.fit_schedule(schedule, left, val)
        if timing.seconds(schedule, val) > left:
            log.warning("Even the shortest run takes longer than --minutes.")
    log.info(
        "Training on %s%s, for %s%s, on %s. With the report, that takes about %s.",
        counted(len(batches.region), "chip"),
        f" and {len(batches.replay)} of the base's region" if batches.replayed else "",
        "about " if schedule.seconds else "",
        counted(schedule.steps, "step"),
        plan.device,
        rough_duration(timing.seconds(schedule, val) + later),
    )
    if plan.validator is None:
        log.warning("No val chips are labelled, so the model is not checked.")
    return Trainer(start, batches, schedule, plan.device), timing.pause(val)


def _seconds_after_training(
    workspace: OpenWorkspace, plan: FinetunePlan, start: Checkpoint, timing: Timing, val: int
) -> float:
    """Return the expected time to merge, measure and report.

    What the report needs of the earlier models and of the labels is done and stored now, since it
    could not be estimated.
    """
    sets = plan.labelled
    held_out = list(sets.held_out().values())
    for model in distinct_models(workspace.store):
        for examples in held_out if not file_problem(workspace, model) else ():
            counts_of(ModelSubject.of(workspace, model), examples)
    checked_hectares(workspace, sets.chips)
    subject = ModelSubject(workspace, "the start", "", lambda: start)
    measuring = timeit(lambda: subject.engine, number=1)
    for examples in held_out:
        each = timing.chip
        if examples.are_mapped:
            examples.packed()
            rows = range(len(examples))[:TIMED_CHIPS]
            each = timeit(partial(list, subject.matches(examples, rows)), number=1) / len(rows)
        measuring += each * len(examples)
    is_merged = plan.start is not None and plan.options.merge != NO_MERGE
    scales = len(SCALES) if plan.options.scale is None else 0
    validations = (scales + 2) * is_merged + (plan.start is not None)
    validating = validations * (timing.loading + val * timing.chip) if val else 0
    return validating + (1 + is_merged) * (measuring + timing.saving) + REPORT_SECONDS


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
