"""Replays the loop with a finished survey as the annotator, to compare strategies.

Each arm and seed is a workspace of its own that goes through the steps of a real round. It gets
a chip's label only by selecting the chip, and it resumes as any workspace does.
"""

import json
import logging
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from alearn.campaign.campaign import DATABASE_FILE, Campaign
from alearn.campaign.candidates import require_agriculture
from alearn.campaign.chips import Chips
from alearn.campaign.labelling import outlines_of
from alearn.campaign.lock import held
from alearn.campaign.measuring import Subject, counts_of
from alearn.campaign.models import load_model, require_model
from alearn.campaign.pool import require_pool
from alearn.campaign.sampling import HOLDOUT, VAL_SHARE
from alearn.campaign.sets import LabelledSets
from alearn.campaign.sources import sample
from alearn.chips.chip import Example
from alearn.digests import digest
from alearn.errors import ExhaustedError, RoundError
from alearn.evaluation.metrics import estimate
from alearn.evaluation.protocol import Protocol
from alearn.files import atomic, scratch_beside, write_text
from alearn.labels.outlines import polygons_of
from alearn.labels.surveys import Survey
from alearn.model import catalogue
from alearn.model.checkpoint import Checkpoint, weights_of
from alearn.model.devices import choose_device
from alearn.report.comparison import render_comparison
from alearn.results import Run, Simulation
from alearn.states import RoundState, Split
from alearn.steps import finetune, select
from alearn.steps.import_ import label_waiting
from alearn.store import database
from alearn.store.store import open_store
from alearn.store.tables import File, Label, Model
from alearn.training.batches import Batches
from alearn.training.judge import Judge
from alearn.training.pace import Pace
from alearn.training.scales import SCALES
from alearn.training.schedule import Schedule
from alearn.words import roughly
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


def simulate(campaign: Campaign, experiment: Experiment) -> Simulation:
    simulator = Simulator(campaign, experiment)
    trials = [(arm, seed) for seed in dict.fromkeys(experiment.seeds) for arm in simulator.arms]
    simulator.announce([trial for trial in trials if not simulator.result_file(*trial).exists()])
    runs = [run for trial in trials for run in simulator.runs(*trial)]
    page = campaign.root / "simulation.html"
    write_text(page, render_comparison(campaign.settings, runs))
    return Simulation(runs, page)


class Simulator:
    def __init__(self, campaign: Campaign, experiment: Experiment) -> None:
        self.campaign = campaign
        self.experiment = experiment
        self.arms = list(dict.fromkeys(experiment.arms))
        self._check()
        self.survey = Survey.read(experiment.fields, experiment.unknown)
        self.from_imagenet = campaign.settings.model.base.startswith(catalogue.IMAGENET)
        chips = Chips(campaign)
        settings = campaign.settings.model_dump(include={"min_field_area", "landcover"})
        settings["training"] = campaign.settings.training.recipe()
        key = digest(
            [_content(path) for path in (experiment.fields, experiment.unknown) if path],
            [experiment.rounds, experiment.n, experiment.epochs, chips.landcover.digest],
            settings,
            [source.files for source in campaign.store.sources.all()],
        )
        self.folder = campaign.root / "simulations" / key

    def _check(self) -> None:
        experiment = self.experiment
        chips = Chips(self.campaign)
        counts = experiment.rounds, experiment.epochs or 1, len(self.arms), len(experiment.seeds)
        if min(counts) < 1 or not all(0 <= seed < 2**32 for seed in experiment.seeds):
            raise RoundError(
                "Give at least one strategy, round, epoch and seed, and no seed below 0."
            )
        plans = [
            select.plan_of(self.campaign, select.SelectOptions([a], experiment.n))
            for a in self.arms
        ]
        ids = np.array(chips.store.chips.of_region(Split.TRAIN), np.int64)
        if not len(ids):
            require_pool(chips)
        for name in {name for plan in plans for name in plan.names}:
            if STRATEGIES[name].needs_landcover:
                require_agriculture(chips, ids, name)
        if not chips.store.chips.of_region(Split.TEST):
            raise RoundError("The imagery has no test chips. Add more, or add it with --splits.")

    def result_file(self, arm: str, seed: int) -> Path:
        return self.folder / f"seed-{seed}" / f"{arm.strip().lower()}.json"

    def announce(self, trials: list[tuple[str, int]]) -> None:
        if not trials:
            return
        experiment = self.experiment
        first = 1 + self.from_imagenet
        sizes = []
        for number in range(first, experiment.rounds + 1):
            sizes += [number * experiment.n] * len(trials)
        sizes += [experiment.n] * len({seed for _, seed in trials}) * self.from_imagenet
        log.info(
            "%d rounds to train, in about %s, scoring apart. If this is stopped, it resumes.",
            len(sizes),
            roughly(self._seconds_to_train(sizes)),
        )

    def _seconds_to_train(self, sizes: list[int]) -> float:
        """For a round on each of these numbers of chips, timed on one chip that has no label."""
        campaign = self.campaign
        settings = campaign.settings
        if self.from_imagenet:
            architecture = catalogue.imagenet_architecture(settings.model.base)
            start = Checkpoint(architecture, weights_of(architecture.build()))
            start = start.fed(settings.model.upsample, settings.model.boundary_width)
        else:
            start = load_model(campaign, require_model(campaign))
        chip = Chips(campaign).read(campaign.store.chips.of_region(Split.TEST)[0])
        blank = Example(chip, np.zeros(chip.valid.shape, np.uint8))
        epochs = self.experiment.epochs or settings.training.epochs
        training = settings.training.model_copy(update={"epochs": epochs})
        plans = [
            Batches([blank] * size, (), start.preprocessing, training) for size in sizes or [1]
        ]
        judge = Judge(Protocol.of(settings), ())
        pace = Pace.measure(start, plans[0], judge, choose_device(settings.device))
        val = round(HOLDOUT * VAL_SHARE)
        schedules = (Schedule.plan(batches, from_trained=True) for batches in plans)
        return sum(pace.seconds(schedule, val, val * len(SCALES)) for schedule in schedules)

    def runs(self, arm: str, seed: int) -> list[Run]:
        file = self.result_file(arm, seed)
        folder = file.with_suffix("")
        if not file.exists():
            if not (folder / DATABASE_FILE).exists():
                self._begin(folder, seed)
            with self._open(folder, seed) as campaign:
                self._play(campaign, arm, self.experiment.rounds)
                write_text(file, json.dumps([asdict(run) for run in _measure(campaign, arm)]))
        shutil.rmtree(folder, ignore_errors=True)  # its checkpoints are large
        return [Run(**run | {"strategy": arm}) for run in json.loads(file.read_bytes())]

    def _begin(self, folder: Path, seed: int) -> None:
        """From an `imagenet:` start, every arm begins with a copy of the same random round."""
        if not self.from_imagenet:
            _clone_unlabelled(self.campaign, folder)
            return
        shared = folder.with_name("first round")
        if not (shared / DATABASE_FILE).exists():
            _clone_unlabelled(self.campaign, shared)
        with self._open(shared, seed) as campaign:
            self._play(campaign, "random", 1)
        with scratch_beside(folder) as scratch:
            shutil.copytree(shared, scratch / "copy").rename(folder)

    @contextmanager
    def _open(self, folder: Path, seed: int) -> Iterator[Campaign]:
        settings = self.campaign.settings
        paths = [str(locate(path, self.campaign.root)) for path in settings.landcover.path]
        landcover = settings.landcover.model_copy(update={"path": paths})
        seeded = settings.model_copy(update={"seed": seed, "landcover": landcover})
        with held(folder, "simulate"), ExitStack() as resources:
            database.migrate(folder / DATABASE_FILE)  # an earlier version may have begun it
            store = resources.enter_context(open_store(folder / DATABASE_FILE))
            yield Campaign(folder, seeded, store, resources, keeps_backups=False)

    def _play(self, campaign: Campaign, arm: str, rounds: int) -> None:
        while (done := len(campaign.store.rounds.trained())) < rounds:
            log.info("\nSeed %d, %s, round %d:", campaign.settings.seed, arm, done + 1)
            try:
                if campaign.store.rounds.open() is None:
                    select.select(campaign, select.SelectOptions([arm], self.experiment.n))
            except ExhaustedError:
                log.warning("%s has no chips left to choose, and ends after round %d.", arm, done)
                return
            label_waiting(campaign, self.survey, may_be_empty=done > 0)
            finetune.finetune(
                campaign, finetune.FinetuneOptions("magmax", None, self.experiment.epochs)
            )


def _content(path: Path) -> list[str]:
    """Of a vector file, and of its side-cars."""
    return [
        sample(file)
        for file in sorted(path.parent.iterdir())
        if file.stem == path.stem and file.is_file()
    ]


def _clone_unlabelled(campaign: Campaign, folder: Path) -> None:
    """Imagery, splits, a trained base and retained chips stay. Every other label and round goes."""

    def anchored(file: File) -> File:
        return {**file, "path": str(locate(file["path"], campaign.root))}

    with atomic(folder / DATABASE_FILE) as path:
        database.copy(campaign.root / DATABASE_FILE, path)
        with open_store(path) as store:
            store.forget_rounds()
            for source in store.sources.all():
                source.files = [anchored(file) for file in source.files]
                source.mask = anchored(source.mask) if source.mask else None
            if base := store.models.base():
                base.path = str(campaign.root / base.path)
                store.models.use(base)
            store.commit()


def _measure(campaign: Campaign, arm: str) -> list[Run]:
    """The model in use after each round, and what had been paid by then."""
    store = campaign.store
    sets = LabelledSets(Chips(campaign))
    traced = sets.of(Split.TRAIN).labels
    stages = [] if store.models.base_round() else [(0, 0, store.models.of_round(0)[0])]
    for round in store.rounds.all():
        if round.training:
            is_kept = round.state is RoundState.CLOSED
            model = store.models.of_round(round.number)[-1] if is_kept else stages[-1][2]
            stages.append((round.number, round.training["chips"], model))
    runs = []
    for number, chips, model in stages:
        paid = [label for label in traced if (label.round or 0) <= number]
        fields = sum(_count_fields(sets.chips, label) for label in paid)
        figures = *_accuracy(sets, model, Split.TEST), *_accuracy(sets, model, Split.VAL)
        runs.append(Run(arm, campaign.settings.seed, number, chips, fields, *figures))
    return runs


def _count_fields(chips: Chips, label: Label) -> int:
    frame = chips.grid(label.chip_id).footprint
    return len(polygons_of(field & frame for field in outlines_of(label).fields))


def _accuracy(sets: LabelledSets, model: Model, split: Split) -> tuple[float | None, float | None]:
    subject = Subject.of(sets.chips.campaign, model)
    metrics = estimate(counts_of(sets, subject, sets.of(split)))
    return metrics["pixel_iou"].defined, metrics["object_f1"].defined
