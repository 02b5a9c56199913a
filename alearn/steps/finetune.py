"""Ends a round: trains on all labels so far, merges, and decides whether to keep the result."""

import logging
import math
import secrets
import time
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from statistics import median
from typing import Any

from alearn.campaign import models
from alearn.campaign.campaign import PROGRESS_FILES, REJECTION_FILE, UNFINISHED_FILE, Campaign
from alearn.campaign.chips import Chips
from alearn.campaign.held_out import learned_ground, record_learned
from alearn.campaign.sets import LabelledSets
from alearn.campaign.unlearning import clean_start
from alearn.chips.chip import ground_under
from alearn.chips.learned import LearnedGround
from alearn.digests import digest
from alearn.errors import RoundError
from alearn.files import write_text
from alearn.labels.patches import Patch
from alearn.model import catalogue
from alearn.model.checkpoint import Checkpoint
from alearn.model.devices import choose_device
from alearn.model.preprocessing import Preprocessing
from alearn.states import ModelKind, Origin, RoundState, Split
from alearn.store.tables import Model, Round, Training
from alearn.training.batches import Batches, suited_to_patches
from alearn.training.choice import ASKED_FOR, Choice, choose_model
from alearn.training.judge import Judge
from alearn.training.loop import LAST_GOOD_FILE, Trained, Trainer
from alearn.training.pace import Pace
from alearn.training.scales import SCALES, Merged, Merger, check_merge
from alearn.training.schedule import Schedule
from alearn.words import counted, roughly
from connectors.locations import public_name

log = logging.getLogger(__name__)

NO_MERGE = "none"
REPORT_SECONDS = 12
"""About what it takes to start, and to draw the report."""


@dataclass(frozen=True)
class FinetuneOptions:
    merge: str
    scale: float | None
    epochs: int | None
    minutes: float | None = None

    def __post_init__(self) -> None:
        check_merge(self.merge, self.scale, also=[NO_MERGE])
        if self.merge == NO_MERGE and self.scale is not None:
            raise RoundError(
                "--scale is the scale of a merge. Leave out either it or --merge none."
            )
        if self.epochs is not None and self.epochs < 1:
            raise RoundError("Train for at least one epoch.")
        if self.minutes is not None and not 0 < self.minutes < math.inf:
            raise RoundError(f"Training cannot take {self.minutes} minutes. Give more than zero.")
        if self.minutes and self.epochs:
            raise RoundError("--minutes and --epochs both set the length. Leave out one of them.")


def finetune(campaign: Campaign, options: FinetuneOptions) -> Round:
    """Close a round and return it. Nothing is trained that is trained already."""
    store = campaign.store
    run = FinetuneRun(campaign, options)
    round = store.rounds.open()
    last = next(reversed(store.rounds.trained()), None)
    if round and last and run.has_labels_of(last) and run.follows is run.in_use:
        raise RoundError(
            f"Round {round.number} has no new labels to learn from. Bring them in with `alearn "
            "pull` or `alearn import`, or give its chips back with `alearn cancel`."
        )
    round = round or Round(number=store.rounds.next_number(), key=secrets.token_hex(4))
    earlier = run.same_training()
    if earlier is None:
        if store.rounds.open() is None:
            log.info("No round is open, so this training becomes round %d.", round.number)
        run.train(round)
    elif run.repeats_merge_of(earlier):
        log.info("No label or setting has changed since round %d; it stands.", earlier.number)
        return earlier
    elif not store.models.of_round(earlier.number)[0].parents:
        log.info("Round %d made the base, so there is nothing to merge; it stands.", earlier.number)
        return earlier
    else:
        log.info("Only the merge differs from round %d's, so nothing is trained.", earlier.number)
        run.merge_again(round, earlier)
    return round


class FinetuneRun:
    """One run of `finetune`, with everything that decides its result."""

    def __init__(self, campaign: Campaign, options: FinetuneOptions) -> None:
        self.campaign = campaign
        self.options = options
        self.minutes = options.minutes
        self.started = time.monotonic()
        self.device = choose_device(campaign.settings.device)
        self.in_use = campaign.store.models.in_use()
        self.follows = clean_start(campaign, self.in_use)
        self.protects = campaign.store.models.given_base() is not None
        self.chips = Chips(campaign)
        labelled = self.labelled = LabelledSets(self.chips)
        self.sets = {
            "train": labelled.of(Split.TRAIN),
            "val": labelled.of(Split.VAL),
            "retain_train": labelled.retained(Split.TRAIN),
            "retain_val": labelled.retained(Split.VAL),
        }
        if not self.sets["train"]:
            raise RoundError(
                "There are no labels to train on. Have the selected chips annotated, then run "
                "`alearn pull` or `alearn import FIELDS`. `alearn select` chooses chips."
            )
        settings = campaign.settings.training
        self.settings = settings.model_copy(update={"epochs": options.epochs or settings.epochs})
        patches = [Patch.stored(label.patch) for label in self.sets["train"].labels]
        self.settings = suited_to_patches(self.settings, patches)
        self.judge = None
        if self.sets["val"]:
            self.judge = Judge(labelled.protocol, self.sets["val"], self.sets["retain_val"])
        labels = [examples.labels for examples in self.sets.values()]
        self.labels = digest([[(label.chip_id, label.digest) for label in of] for of in labels])
        self.inputs = digest([examples.contents for examples in self.sets.values()])

    def has_labels_of(self, round: Round) -> bool:
        training = round.training
        if training is None:
            return False
        return (training["labels"], training.get("inputs", self.inputs)) == (
            self.labels,
            self.inputs,
        )

    def same_training(self) -> Round | None:
        """The round that has trained just this: the one in use, or its rejected sequel."""
        for round in reversed(self.campaign.store.rounds.trained()):
            is_alike = self._is_current(round) and self.has_labels_of(round)
            if is_alike and (self._has_recipe_of(round) or self._takes_length_of(round)):
                return round
        return None

    def _is_current(self, round: Round) -> bool:
        if self.in_use is None or self.follows is not self.in_use:
            return False
        was_rejected = round.state is RoundState.REJECTED and round.followed == self.in_use.name
        return was_rejected or self.in_use.round == round.number

    def _has_recipe_of(self, round: Round) -> bool:
        """Its one digest covers the merge too, so each merge that it may have had is tried."""
        assert round.training is not None
        merges = [(NO_MERGE, None), ("magmax", None), ("magmax", round.training["scale"])]
        return round.training["recipe"] in [self._recipe(*merge) for merge in merges]

    def _takes_length_of(self, round: Round) -> bool:
        """Adopt a round's `--epochs` or `--minutes`, if then only the merge would differ."""
        tuned = self.campaign.store.models.of_round(round.number)[0]
        asks_for_a_merge = self.options.scale is not None or self.options.merge == NO_MERGE
        has_length = self.settings.epochs or self.minutes
        if has_length or not asks_for_a_merge or models.fault_of(self.campaign, tuned):
            return False
        given = self.settings
        lineage = models.load_model(self.campaign, tuned).lineage
        self.settings = given.model_copy(update={"epochs": lineage["settings"]["epochs"]})
        self.minutes = lineage.get("minutes")
        if self._has_recipe_of(round) and not self.repeats_merge_of(round):
            return True
        self.settings = given
        self.minutes = None
        return False

    def repeats_merge_of(self, round: Round) -> bool:
        recipe = self._recipe(self.options.merge, self.options.scale)
        return round.training is not None and round.training["recipe"] == recipe

    def train(self, round: Round) -> None:
        """Go on from the unmerged weights behind the model that the round follows."""
        campaign = self.campaign
        if self.in_use and self.follows is not self.in_use:
            log.info(
                "The model %s has learned labels that were withdrawn since, so training starts "
                "from %s, which never saw them.",
                self.in_use.name,
                self.follows.name if self.follows else "ImageNet weights",
            )
        ancestors = models.ancestry(campaign.store, self.follows) if self.follows else []
        self._require_files(ancestors)
        start = models.load_model(campaign, ancestors[-1]) if ancestors else self._imagenet_start()
        trained = self._fit(round, start)
        tuned = replace(trained.checkpoint, lineage=self._lineage(round, ancestors, trained))
        parents = [model.name for model in ancestors[-1:]]
        self._mark_unfinished(round)
        saved = models.save_model(campaign, round.number, ModelKind.FINETUNED, tuned, parents)
        history = [dict(epoch) for epoch in trained.history]
        self._close(round, ancestors, saved, tuned, history, trained.best_epoch)
        _discard_progress(campaign.round_folder(round.number))

    def merge_again(self, round: Round, last: Round) -> None:
        """Make a round of the last one's unmerged model, merged in another way."""
        assert last.training is not None
        *ancestors, earlier = models.ancestry(
            self.campaign.store, self.campaign.store.models.of_round(last.number)[0]
        )
        self._require_files(ancestors)
        same = models.same_file(earlier, round.number, ModelKind.FINETUNED, earlier.parents)
        tuned = models.load_model(self.campaign, earlier)
        self._mark_unfinished(round)
        self._close(round, ancestors, same, tuned, [], last.training["best_epoch"])

    @property
    def _followed(self) -> str | None:
        return self.follows.name if self.follows else None

    def _mark_unfinished(self, round: Round) -> None:
        """Record, before any checkpoint is written, that `recover` must not take them yet."""
        note = self.campaign.round_folder(round.number) / UNFINISHED_FILE
        write_text(note, "`alearn finetune` has not ended this round.\n")

    def _close(
        self,
        round: Round,
        ancestors: list[Model],
        model: Model,
        tuned: Checkpoint,
        history: list[dict[str, Any]],
        best_epoch: int,
    ) -> None:
        """Merge the finetuned `model`, choose and judge the round's result, and record it all."""
        store = self.campaign.store
        made = {ModelKind.FINETUNED: (model, tuned)}
        merged = None
        choice = None
        if self.options.merge != NO_MERGE:
            blend = tuned
            if ancestors:
                merged = self._merge(ancestors, tuned)
                choice = self._choose(merged, tuned)
                how = {"method": self.options.merge, "scale": merged.scale}
                facts = {"merge": how, "chosen": choice.kind.value, "followed": self._followed}
                blend = replace(merged.checkpoint, lineage={**tuned.lineage, **facts})
            parents = [parent.name for parent in (*ancestors, model)]
            row = models.save_model(self.campaign, round.number, ModelKind.MERGED, blend, parents)
            made[ModelKind.MERGED] = row, blend
        result, checkpoint = made[choice.kind if choice else ModelKind.FINETUNED]
        is_worse = self._is_worse(checkpoint)
        note = self.campaign.round_folder(round.number) / REJECTION_FILE
        note.unlink(missing_ok=True)  # of a run that was stopped
        if is_worse:
            write_text(note, "This round was clearly worse on val, and was not put to use.\n")
        round.training = self._record(history, best_epoch, merged, choice)
        round.state = RoundState.REJECTED if is_worse else RoundState.CLOSED
        round.followed = self._followed
        round.result = result.name
        store.rounds.add(round)
        store.models.add(row for row, _ in made.values())
        record_learned(store, self._ground())
        if not ancestors:
            log.info("This model becomes the base, so there is nothing to merge it with yet.")
            store.models.set_base(model)
        if not is_worse:
            store.models.use(result)
        elif self.follows and self.follows is not self.in_use:
            store.models.use(self.follows)
        self.campaign.save()
        note.with_name(UNFINISHED_FILE).unlink()

    def _require_files(self, ancestors: list[Model]) -> None:
        """Refuse now what would otherwise fail only after the training."""
        needed = ancestors if self.options.merge != NO_MERGE else []
        for model in (*needed, *([self.follows] if self.follows else [])):
            models.checked_path(self.campaign, model)

    def _training_recipe(self) -> dict[str, Any]:
        settings = self.campaign.settings
        others = {"seed": settings.seed, "min_field_area": settings.min_field_area}
        return self.settings.recipe() | others | ({"minutes": self.minutes} if self.minutes else {})

    def _recipe(self, merge: str, scale: float | None) -> str:
        return digest(self._training_recipe(), merge, scale)

    def _imagenet_start(self) -> Checkpoint:
        model = self.campaign.settings.model
        preprocessing = Preprocessing(upsample=model.upsample, boundary_width=model.boundary_width)
        return catalogue.imagenet_start(model.base, preprocessing, self.campaign.settings.seed)

    def _fit(self, round: Round, start: Checkpoint) -> Trained:
        batches = Batches(
            self.sets["train"], self.sets["retain_train"], start.preprocessing, self.settings
        )
        schedule, seconds = self._plan(start, batches)
        log.info(
            "Training on %s%s, for up to %s, on %s. With the report, that takes about %s.",
            counted(len(batches.region), "chip"),
            f" with {len(batches.replay)} replayed" if batches.replayed else "",
            counted(schedule.steps, "step"),
            self.device,
            roughly(seconds),
        )
        if self.judge is None:
            log.warning(
                "No val chips are labelled, so the schedule is fixed and nothing is checked."
            )
        folder = self.campaign.round_folder(round.number)
        key = digest(self.labels, self.inputs, self._training_recipe(), start.digest)
        progress = folder / PROGRESS_FILES.replace("*", key)
        _discard_progress(folder, but=progress)
        trainer = Trainer(start, batches, schedule, self.device)
        return trainer.run(self.judge, self.campaign.settings.seed + round.number, progress)

    def _plan(self, start: Checkpoint, batches: Batches) -> tuple[Schedule, float]:
        """The schedule, and the seconds from now until the round is reported."""
        schedule = Schedule.plan(batches, start.is_trained)
        pace = Pace.measure(start, batches, Judge(self.labelled.protocol, ()), self.device)
        val = len(self.sets["val"]) + len(self.sets["retain_val"]) if self.judge else 0
        is_merged = self.follows is not None and self.options.merge != NO_MERGE
        held_out = sum(map(len, self.labelled.held_out().values()))
        later = val * (len(SCALES) + 4) * is_merged + held_out * (1 + is_merged)
        replayed = self.sets["retain_train"].labels + self.sets["retain_val"].labels
        later += sum(label.origin is Origin.BASE for label in replayed)
        if self.minutes:
            left = self.minutes * 60 - (time.monotonic() - self.started) - REPORT_SECONDS
            schedule = pace.fitted(schedule, left, val, later)
            if pace.seconds(schedule, val, later) > left:
                log.warning("Even the shortest run takes longer than --minutes.")
        return schedule, pace.seconds(schedule, val, later) + REPORT_SECONDS

    def _merge(self, ancestors: list[Model], tuned: Checkpoint) -> Merged:
        base, *earlier = (models.load_model(self.campaign, model) for model in ancestors)
        merger = Merger(base, [*earlier, tuned], self.options.merge, self.device, self.protects)
        merged = merger.best(self.judge, self.options.scale)
        log.info("Merged at scale %g, because %s.", merged.scale, merged.reason)
        if not earlier:
            log.info(
                "With one round, MagMax is plain interpolation; at scale 1 it changes nothing."
            )
        return merged

    def _choose(self, merged: Merged, tuned: Checkpoint) -> Choice:
        if self.options.scale is not None:
            return ASKED_FOR
        unmerged = self.judge(models.exact_engine(self.campaign, tuned)) if self.judge else None
        return choose_model(merged.verdicts.get(merged.scale), unmerged, self.protects)

    def _is_worse(self, result: Checkpoint) -> bool:
        if self.judge is None or self.follows is None:
            return False
        judge = replace(self.judge, retain=())
        new = judge(models.exact_engine(self.campaign, result))
        return new.clearly_worse_than(judge(models.engine_of(self.campaign, self.follows)))

    def _lineage(self, round: Round, ancestors: list[Model], trained: Trained) -> dict[str, Any]:
        settings = self.campaign.settings
        labels = {
            name: [
                {"chip": label.chip_id, "revision": label.id, "digest": label.digest}
                for label in examples.labels
            ]
            for name, examples in self.sets.items()
        }
        rounds = [models.shown_as(self.campaign.store, model).round for model in ancestors]
        grids = (self.chips.grid(label.chip_id) for label in self.sets["train"].labels)
        return {
            "alearn": version("alearn"),
            "base": {
                "name": public_name(settings.model.base),
                "digest": ancestors[0].digest if ancestors else None,
            },
            "rounds": [*filter(None, rounds), round.number],
            "followed": self._followed,
            "settings": self.settings.model_dump(),
            "minutes": self.minutes,
            "seed": settings.seed,
            "epoch": trained.best_epoch,
            "labels": labels,
            "ground": self._ground().as_json(),
            "pixel_size": median(grid.pixel_area**0.5 for grid in grids),
        }

    def _ground(self) -> LearnedGround:
        """Return the ground of this round's labels, and of all that was learned before."""
        train, val = (
            ground_under(
                self.chips.grid(label.chip_id)
                for name in (split, f"retain_{split}")
                for label in self.sets[name].labels
            )
            for split in ("train", "val")
        )
        return learned_ground(self.campaign.store) | LearnedGround(train, val)

    def _record(
        self,
        history: list[dict[str, Any]],
        best_epoch: int,
        merged: Merged | None,
        choice: Choice | None,
    ) -> Training:
        store = self.campaign.store
        trainings = (round.training for round in store.rounds.all() if round.training)
        known = max((training["last_label"] for training in trainings), default=0)
        scales = [
            {
                "scale": scale,
                "region": verdict.region["quality"].value,
                "retain": verdict.retain and verdict.retain["quality"].value,
            }
            for scale, verdict in (merged.verdicts if merged else {}).items()
        ]
        return Training(
            labels=self.labels,
            inputs=self.inputs,
            recipe=self._recipe(self.options.merge, self.options.scale),
            chips=len(self.sets["train"]),
            history=history,
            best_epoch=best_epoch,
            scale=merged.scale if merged else None,
            scale_reason=merged.reason if merged else None,
            scales=scales,
            last_label=store.labels.last_id(),
            new_chips=sum(label.id > known for label in self.sets["train"].labels),
            choice=choice.reason if choice else None,
        )


def _discard_progress(folder: Path, but: Path | None = None) -> None:
    for path in (*folder.glob(PROGRESS_FILES), *folder.glob(LAST_GOOD_FILE)):
        if path != but:
            path.unlink()
