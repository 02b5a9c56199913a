"""Plays each arm of an experiment with each seed.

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
from alearn.campaign.cost import Costs
from alearn.campaign.lock import held
from alearn.campaign.models import load_model, require_model
from alearn.campaign.pool import require_pool
from alearn.campaign.sampling import TEST_CHIPS, VAL_CHIPS
from alearn.campaign.sources import sample
from alearn.chips.chip import Example
from alearn.digests import digest
from alearn.errors import ExhaustedError, RoundError
from alearn.evaluation.protocol import Protocol
from alearn.files import atomic, scratch_beside, write_text
from alearn.labels.surveys import Survey
from alearn.model import catalogue
from alearn.model.checkpoint import Checkpoint, weights_of
from alearn.model.devices import choose_device
from alearn.report.comparison import render_comparison
from alearn.results import Run, Simulation
from alearn.simulation.annotator import label_waiting
from alearn.simulation.arms import Arm
from alearn.simulation.ledger import runs_of
from alearn.states import Split
from alearn.steps import finetune, select
from alearn.store import database
from alearn.store.store import open_store
from alearn.store.tables import File
from alearn.training.batches import Batches
from alearn.training.judge import Judge
from alearn.training.pace import Pace
from alearn.training.scales import SCALES
from alearn.training.schedule import Schedule
from alearn.words import counted, roughly
from connectors.locations import locate
from strategies import RECIPES, STRATEGIES

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Experiment:
    """The options of `Workspace.simulate`."""

    fields: Path
    unknown: Path | None
    arms: Sequence[str]
    rounds: int
    n: int | None
    seeds: Sequence[int]
    epochs: int | None
    hours: float | None = None
    holdout: int | None = None
    own_first_round: bool = False

    def selecting(self, arm: Arm) -> select.SelectOptions:
        return select.SelectOptions(
            arm.strategies, self.n, self.holdout, hours=self.hours, patch=arm.patch, on_top=True
        )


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
        self.arms = [Arm.of(name) for name in dict.fromkeys(experiment.arms)]
        self._check()
        self.survey = Survey.read(experiment.fields, experiment.unknown)
        self.from_imagenet = campaign.settings.model.base.startswith(catalogue.IMAGENET)
        chips = Chips(campaign)
        settings = campaign.settings.model_dump(include={"min_field_area", "landcover"})
        settings["training"] = campaign.settings.training.recipe()
        options = [experiment.hours, experiment.holdout, experiment.own_first_round]
        key = digest(
            [_content(path) for path in (experiment.fields, experiment.unknown) if path],
            [experiment.rounds, experiment.n, experiment.epochs, chips.landcover.digest],
            settings,
            [source.files for source in campaign.store.sources.all()],
            options,
            [VAL_CHIPS, TEST_CHIPS, RECIPES, database.REVISION],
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
        plans = [select.plan_of(self.campaign, experiment.selecting(arm)) for arm in self.arms]
        ids = np.array(chips.store.chips.of_region(Split.TRAIN), np.int64)
        if not len(ids):
            require_pool(chips)
        for name in {name for plan in plans for name in plan.names}:
            if STRATEGIES[name].needs_landcover:
                require_agriculture(chips, ids, name)
        if not chips.store.chips.of_region(Split.TEST):
            raise RoundError("The imagery has no test chips. Add more, or add it with --splits.")

    def result_file(self, arm: Arm, seed: int) -> Path:
        return self.folder / f"seed-{seed}" / f"{arm.name.strip().lower()}.json"

    def announce(self, trials: list[tuple[Arm, int]]) -> None:
        if not trials:
            return
        experiment = self.experiment
        typical = Costs(Chips(self.campaign)).typical
        n = experiment.n or max(round((experiment.hours or 0) * 60 / typical), 1)
        sizes = [n] * len({seed for arm, seed in trials if self._shares_first_round(arm)})
        for arm, _ in trials:
            first = 1 + self._shares_first_round(arm)
            sizes += [number * n for number in range(first, experiment.rounds + 1)]
        log.info(
            "%s to train, in about %s, scoring apart. If this is stopped, it resumes.",
            counted(len(sizes), "round"),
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
        val = VAL_CHIPS
        schedules = (Schedule.plan(batches, from_trained=True) for batches in plans)
        return sum(pace.seconds(schedule, val, val * len(SCALES)) for schedule in schedules)

    def runs(self, arm: Arm, seed: int) -> list[Run]:
        file = self.result_file(arm, seed)
        folder = file.with_suffix("")
        if not file.exists():
            if not (folder / DATABASE_FILE).exists():
                self._begin(folder, arm, seed)
            with self._open(folder, seed) as campaign:
                self._play(campaign, arm, self.experiment.rounds)
                write_text(file, json.dumps([asdict(run) for run in runs_of(campaign, arm.name)]))
        shutil.rmtree(folder, ignore_errors=True)  # its checkpoints are large
        return [Run(**run | {"strategy": arm.name}) for run in json.loads(file.read_bytes())]

    def _shares_first_round(self, arm: Arm) -> bool:
        """From an `imagenet:` start, arms begin with copies of one random round."""
        plan = select.plan_of(self.campaign, self.experiment.selecting(arm))
        needs_model = any(strategy.measure for strategy in plan.strategies)
        return self.from_imagenet and (needs_model or not self.experiment.own_first_round)

    def _begin(self, folder: Path, arm: Arm, seed: int) -> None:
        if not self._shares_first_round(arm):
            _clone_unlabelled(self.campaign, folder)
            return
        shared = folder.with_name("first round")
        if not (shared / DATABASE_FILE).exists():
            _clone_unlabelled(self.campaign, shared)
        with self._open(shared, seed) as campaign:
            self._play(campaign, Arm("random", ["random"], None), 1)
        with scratch_beside(folder) as scratch:
            shutil.copytree(shared, scratch / "copy").rename(folder)

    @contextmanager
    def _open(self, folder: Path, seed: int) -> Iterator[Campaign]:
        settings = self.campaign.settings
        paths = [str(locate(path, self.campaign.root)) for path in settings.landcover.path]
        landcover = settings.landcover.model_copy(update={"path": paths})
        seeded = settings.model_copy(update={"seed": seed, "landcover": landcover})
        with held(folder, "simulate"), ExitStack() as resources:
            store = resources.enter_context(open_store(folder / DATABASE_FILE))
            yield Campaign(folder, seeded, store, resources, keeps_backups=False)

    def _play(self, campaign: Campaign, arm: Arm, rounds: int) -> None:
        while (done := len(campaign.store.rounds.trained())) < rounds:
            log.info("\nSeed %d, %s, round %d:", campaign.settings.seed, arm.name, done + 1)
            try:
                if campaign.store.rounds.open() is None:
                    select.select(campaign, self.experiment.selecting(arm))
            except ExhaustedError:
                log.warning(
                    "%s has no chips left to choose, and ends after round %d.", arm.name, done
                )
                return
            label_waiting(campaign, self.survey)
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
