"""Ends a round: trains on all labels so far, merges, and decides whether to keep the result."""

import logging
import secrets
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from alearn.errors import RoundError
from alearn.model import catalogue
from alearn.model.checkpoint import Checkpoint
from alearn.model.devices import choose_device
from alearn.model.predictor import Predictor
from alearn.model.preprocessing import Preprocessing
from alearn.steps.merge import check_options
from alearn.steps.pull import pull_first
from alearn.store.chips import Chips, Examples
from alearn.store.models import base_round, load_model, predictor_of
from alearn.store.store import Store, digest
from alearn.store.tables import Model, Round, Training
from alearn.training.batches import Batches
from alearn.training.judge import Judge
from alearn.training.loop import Trained, Trainer
from alearn.training.scales import Merged, Merger
from alearn.training.schedule import Schedule
from alearn.words import counted
from connectors.locations import portable

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Options:
    merge: str
    scale: float | None
    epochs: int | None
    pull: bool


def finetune(store: Store, options: Options) -> Round:
    """Train and close a round, unless the last one was trained on just this; return it."""
    check_options(options.merge, options.scale, also=["none"])
    if options.merge == "none" and options.scale is not None:
        raise RoundError("--scale is the scale of a merge. Leave out either it or --merge none.")
    if options.epochs is not None and options.epochs < 1:
        raise RoundError("Train for at least one epoch.")
    if options.pull:
        pull_first(store)
    job = _Job(store, options)
    last = next((each for each in reversed(store.rounds()) if each.training), None)
    done = (
        last.training if last and last.training and last.training["labels"] == job.labels else None
    )
    round = store.open_round()
    if done and round:
        raise RoundError(
            f"Round {round.number} has no new labels to learn from. Bring them in with `alearn "
            "pull` or `alearn import`, or give its chips back with `alearn cancel`."
        )
    if last and done and done["recipe"] == job.recipe:
        log.info("No label or setting has changed since round %d; it stands.", last.number)
        return last
    if round is None:
        round = Round(number=len(store.rounds()) + 1, key=secrets.token_hex(4))
        log.info("No round is open, so this training becomes round %d.", round.number)
    job.run(round)
    return round


class _Job:
    """One run of `finetune`, with everything that decides its result."""

    def __init__(self, store: Store, options: Options) -> None:
        self.store, self.options, chips = store, options, Chips(store)
        self.device = choose_device(store.settings.device)
        self.sets: dict[str, Examples] = {
            "train": chips.labelled("train"),
            "val": chips.labelled("val"),
            "retain_train": chips.labelled("train", retain=True),
            "retain_val": chips.labelled("val", retain=True),
        }
        if not self.sets["train"]:
            raise RoundError(
                "There are no labels to train on. Have the selected chips annotated, then run "
                "`alearn pull` or `alearn import FIELDS`. `alearn select` chooses chips."
            )
        settings = store.settings.training
        self.settings = settings.model_copy(update={"epochs": options.epochs or settings.epochs})
        self.judge = None
        if self.sets["val"]:
            self.judge = Judge(chips.protocol, self.sets["val"], self.sets["retain_val"])
        self.labels = digest(
            [
                [(label.chip_id, label.digest) for label in each.labels]
                for each in self.sets.values()
            ]
        )
        self.recipe = digest(self._training_recipe(), options.merge, options.scale)

    def run(self, round: Round) -> None:
        store = self.store
        parents = [model for model in store.accepted_models() if model.kind != "merged"]
        start = load_model(store, parents[-1]) if parents else self._imagenet_start()
        trained = self._train(round, start)
        tuned = replace(trained.checkpoint, lineage=self._lineage(round, parents, trained))
        results, merged = {"finetuned": tuned}, None
        if not parents:
            log.info("This model becomes the base, so there is nothing to merge it with yet.")
            results |= {"merged": tuned} if self.options.merge != "none" else {}
        elif self.options.merge != "none":
            merged = self._merge(parents, tuned)
            how = {"method": self.options.merge, "scale": merged.scale}
            results["merged"] = replace(merged.checkpoint, lineage={**tuned.lineage, "merge": how})
        round.state = "rejected" if self._is_worse(results.get("merged", tuned)) else "closed"
        round.training = self._record(trained, merged)
        models = [self._save(round, kind, result) for kind, result in results.items()]
        if not parents:
            models.append(Model(round=0, kind="base", path=models[0].path, digest=models[0].digest))
        store.session.add_all([round, *models])
        store.session.commit()
        _discard_progress(store.round_folder(round.number))

    def _training_recipe(self) -> dict[str, Any]:
        settings = self.store.settings
        others = {"seed": settings.seed, "min_field_area": settings.min_field_area}
        return self.settings.model_dump() | others

    def _imagenet_start(self) -> Checkpoint:
        model = self.store.settings.model
        preprocessing = Preprocessing(upsample=model.upsample, boundary_width=model.boundary_width)
        return catalogue.imagenet_start(model.base, preprocessing, self.store.settings.seed)

    def _train(self, round: Round, start: Checkpoint) -> Trained:
        batches = Batches(
            self.sets["train"], self.sets["retain_train"], start.preprocessing, self.settings
        )
        schedule = Schedule.plan(batches, start.is_trained)
        log.info(
            "Training on %s%s, for up to %s, on %s.",
            counted(len(batches.region), "chip"),
            f" with {len(batches.replay)} replayed" if batches.replayed else "",
            counted(schedule.epochs, "epoch"),
            self.device,
        )
        if self.judge is None:
            log.warning(
                "No val chips are labelled, so the schedule is fixed and nothing is checked."
            )
        folder = self.store.round_folder(round.number)
        progress = folder / f"progress-{digest(self.labels, self._training_recipe())}.pt"
        _discard_progress(folder, but=progress)
        trainer = Trainer(start, batches, schedule, self.device)
        return trainer.run(self.judge, self.store.settings.seed + round.number, progress)

    def _merge(self, parents: list[Model], tuned: Checkpoint) -> Merged:
        base, *earlier = (
            load_model(self.store, model)
            for model in parents
            if model.kind == "base" or model.round != base_round(self.store)
        )
        merger = Merger(base, [*earlier, tuned], self.options.merge, self.device)
        merged = merger.best(self.judge, self.options.scale)
        log.info("Merged at scale %g, because %s.", merged.scale, merged.reason)
        if not earlier:
            log.info(
                "With one round, MagMax is plain interpolation; at scale 1 it changes nothing."
            )
        return merged

    def _is_worse(self, result: Checkpoint) -> bool:
        current = self.store.current_model()
        if self.judge is None or current is None:
            return False
        judge = replace(self.judge, retain=())
        new, old = (
            judge(Predictor.of(result, self.device)),
            judge(predictor_of(self.store, current)),
        )
        return new.clearly_worse_than(old)

    def _lineage(self, round: Round, parents: list[Model], trained: Trained) -> dict[str, Any]:
        labels = {
            name: [
                {"chip": each.chip_id, "revision": each.id, "digest": each.digest}
                for each in examples.labels
            ]
            for name, examples in self.sets.items()
        }
        return {
            "alearn": version("alearn"),
            "base": {
                "name": Path(self.store.settings.model.base).name,
                "digest": parents[0].digest if parents else None,
            },
            "rounds": [*(model.round for model in parents if model.round), round.number],
            "settings": self.settings.model_dump(),
            "seed": self.store.settings.seed,
            "epoch": trained.best_epoch,
            "labels": labels,
        }

    def _record(self, trained: Trained, merged: Merged | None) -> Training:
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
            recipe=self.recipe,
            chips=len(self.sets["train"]),
            history=[dict(epoch) for epoch in trained.history],
            best_epoch=trained.best_epoch,
            scale=merged.scale if merged else None,
            scale_reason=merged.reason if merged else None,
            scales=scales,
        )

    def _save(self, round: Round, kind: str, result: Checkpoint) -> Model:
        path = self.store.round_folder(round.number) / f"{kind}.ckpt"
        result.save(path)
        stored = portable(path, self.store.root)
        return Model(round=round.number, kind=kind, path=stored, digest=result.digest)


def _discard_progress(folder: Path, but: Path | None = None) -> None:
    for path in folder.glob("progress-*.pt"):
        if path != but:
            path.unlink()
