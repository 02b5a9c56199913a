"""Replays the loop with a finished survey as the annotator, to compare strategies.

Each arm and seed is a workspace of its own that goes through the steps of a real round. It gets
a chip's label only by selecting the chip, and it resumes as any workspace does.
"""

import json
import logging
import shutil
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass
from datetime import timedelta
from pathlib import Path

from sqlmodel import select as query

from alearn.errors import ExhaustedError, RoundError
from alearn.evaluation.metrics import estimate
from alearn.files import scratch_beside, write_text
from alearn.labels.outlines import Survey, polygons_of
from alearn.model import catalogue
from alearn.model.devices import choose_device
from alearn.report.comparison import write_comparison
from alearn.results import Run, Simulation
from alearn.steps import finetune, select
from alearn.steps.candidates import require_agriculture
from alearn.steps.import_ import label_waiting
from alearn.steps.score import require_pool
from alearn.store.chips import Chips
from alearn.store.clone import clone_unlabelled
from alearn.store.labels import outlines_of
from alearn.store.metrics import counts_of
from alearn.store.models import load_model
from alearn.store.sources import sample
from alearn.store.store import DATABASE_FILE, Store, digest, open_store
from alearn.store.tables import Model, Source
from alearn.training.pace import seconds_to_train
from connectors.locations import locate
from strategies import STRATEGIES

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Experiment:
    """The options of `Workspace.simulate`."""

    fields: Path
    unknown: Path | None
    arms: Sequence[str]
    rounds: int
    n: int
    seeds: Sequence[int]
    epochs: int | None


def simulate(store: Store, experiment: Experiment) -> Simulation:
    simulator = _Simulator(store, experiment)
    trials = [(arm, seed) for seed in dict.fromkeys(experiment.seeds) for arm in simulator.arms]
    simulator.announce([trial for trial in trials if not simulator.result_file(*trial).exists()])
    runs = [run for trial in trials for run in simulator.runs(*trial)]
    return Simulation(runs, write_comparison(store, runs))


class _Simulator:
    def __init__(self, store: Store, experiment: Experiment) -> None:
        self.store, self.experiment = store, experiment
        self.arms = list(dict.fromkeys(experiment.arms))
        self._check()
        self.survey = Survey.read(experiment.fields, experiment.unknown)
        self.from_imagenet = store.settings.model.base.startswith(catalogue.IMAGENET)
        chips = Chips(store)
        key = digest(
            [_content(path) for path in (experiment.fields, experiment.unknown) if path],
            [experiment.rounds, experiment.n, experiment.epochs, chips.landcover_key],
            store.settings.model_dump(include={"min_field_area", "landcover", "training"}),
            list(store.session.exec(query(Source.files))),
        )
        self.folder = store.root / "simulations" / key

    def _check(self) -> None:
        experiment, chips = self.experiment, Chips(self.store)
        counts = experiment.rounds, experiment.epochs or 1, len(self.arms), len(experiment.seeds)
        if min(counts) < 1 or not all(0 <= seed < 2**32 for seed in experiment.seeds):
            raise RoundError(
                "Give at least one strategy, round, epoch and seed, and no seed below 0."
            )
        plans = [select.plan_of(self.store, select.Request([a], experiment.n)) for a in self.arms]
        ids = chips.region()
        if not len(ids):
            require_pool(chips)
        for name in {name for plan in plans for name in plan.names}:
            if STRATEGIES[name].needs_landcover:
                require_agriculture(chips, ids, name)
        if not len(chips.region("test")):
            raise RoundError("The imagery has no test chips. Add more, or add it with --splits.")

    def result_file(self, arm: str, seed: int) -> Path:
        return self.folder / f"seed-{seed}" / f"{arm.strip().lower()}.json"

    def announce(self, trials: list[tuple[str, int]]) -> None:
        if not trials:
            return
        experiment, settings = self.experiment, self.store.settings
        first, sizes = 1 + self.from_imagenet, []
        for number in range(first, experiment.rounds + 1):
            sizes += [number * experiment.n] * len(trials)
        sizes += [experiment.n] * len({seed for _, seed in trials}) * self.from_imagenet
        if self.from_imagenet:
            architecture = catalogue.imagenet_architecture(settings.model.base)
        else:
            architecture = load_model(self.store, self.store.models()[0]).architecture
        device = choose_device(settings.device)
        seconds = seconds_to_train(architecture, settings, device, sizes, experiment.epochs)
        log.info(
            "%d rounds to train, in about %s, scoring apart. If this is stopped, it resumes.",
            len(sizes),
            timedelta(minutes=max(round(seconds / 60), 1)),
        )

    def runs(self, arm: str, seed: int) -> list[Run]:
        file = self.result_file(arm, seed)
        folder = file.with_suffix("")
        if not file.exists():
            if not (folder / DATABASE_FILE).exists():
                self._begin(folder, seed)
            with self._open(folder, seed) as store:
                self._play(store, arm, self.experiment.rounds)
                write_text(file, json.dumps([asdict(run) for run in _measure(store, arm)]))
        shutil.rmtree(folder, ignore_errors=True)  # its checkpoints are large
        return [Run(**run | {"strategy": arm}) for run in json.loads(file.read_bytes())]

    def _begin(self, folder: Path, seed: int) -> None:
        """From an `imagenet:` start, every arm begins with a copy of the same random round."""
        if not self.from_imagenet:
            clone_unlabelled(self.store, folder)
            return
        shared = folder.with_name("first round")
        if not (shared / DATABASE_FILE).exists():
            clone_unlabelled(self.store, shared)
        with self._open(shared, seed) as store:
            self._play(store, "random", 1)
        with scratch_beside(folder) as scratch:
            shutil.copytree(shared, scratch / "copy").rename(folder)

    def _open(self, folder: Path, seed: int) -> AbstractContextManager[Store]:
        settings = self.store.settings
        paths = [str(locate(path, self.store.root)) for path in settings.landcover.path]
        landcover = settings.landcover.model_copy(update={"path": paths})
        own = settings.model_copy(update={"seed": seed, "landcover": landcover})
        return open_store(folder, "simulate", own)

    def _play(self, store: Store, arm: str, rounds: int) -> None:
        while (done := sum(bool(each.training) for each in store.rounds())) < rounds:
            log.info("\nSeed %d, %s, round %d:", store.settings.seed, arm, done + 1)
            try:
                if store.open_round() is None:
                    select.select(store, select.Request([arm], self.experiment.n))
            except ExhaustedError:
                log.warning("%s has no chips left to choose, and ends after round %d.", arm, done)
                return
            label_waiting(store, self.survey, may_be_empty=done > 0)
            finetune.finetune(
                store, finetune.Options("magmax", None, self.experiment.epochs, False)
            )


def _content(path: Path) -> list[str]:
    """Of a vector file, and of its side-cars."""
    return [
        sample(file)
        for file in sorted(path.parent.iterdir())
        if file.stem == path.stem and file.is_file()
    ]


def _measure(store: Store, arm: str) -> list[Run]:
    """The model in use after each round, and what had been paid by then."""
    chips, accepted = Chips(store), store.accepted_models()
    paid = {each.number: each.training["chips"] for each in store.rounds() if each.training}
    if not store.settings.model.base.startswith(catalogue.IMAGENET):
        paid = {0: 0} | paid
    traced = [
        (label.round or 0, len(polygons_of(f & frame for f in outlines_of(label).fields)))
        for label in chips.labelled("train").labels
        for frame in [chips.grid(label.chip_id).footprint]
    ]
    return [
        Run(
            arm,
            store.settings.seed,
            number,
            count,
            sum(fields for round, fields in traced if round <= number),
            *_accuracy(chips, model, "test"),
            *_accuracy(chips, model, "val"),
        )
        for number, count in paid.items()
        for model in [[each for each in accepted if each.round <= number][-1]]
    ]


def _accuracy(chips: Chips, model: Model, split: str) -> tuple[float | None, float | None]:
    metrics = estimate(counts_of(chips, model, chips.labelled(split)))
    return metrics["pixel_iou"].defined, metrics["object_f1"].defined
