"""Runs each arm of a simulation with each seed.

Each pair gets its own workspace and goes through the steps of real rounds. So it sees only the
labels of the chips that it selects, and it resumes like any other workspace.
"""

import io
import json
import logging
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from alearn.digests import digest
from alearn.errors import NoChipsLeftError, RoundError
from alearn.evaluation.packed import ExampleFile
from alearn.evaluation.protocol import Protocol
from alearn.evaluation.sets import LabelledSets
from alearn.files import atomic, scratch_beside, write_text
from alearn.imagery.chip import Example
from alearn.imagery.splits import TEST_CHIPS, VAL_CHIPS
from alearn.imagery.stamps import sample
from alearn.imagery.workspace_chips import Chips
from alearn.labels.surveys import Survey
from alearn.model import catalogue
from alearn.model.checkpoint import Checkpoint, weights_of
from alearn.model.devices import choose_device
from alearn.model.workspace_models import load_model, require_model
from alearn.selection import select
from alearn.selection.candidates import require_agriculture
from alearn.selection.cost import Costs
from alearn.selection.options import SelectOptions
from alearn.selection.pool import require_pool
from alearn.simulation.annotator import label_waiting
from alearn.simulation.arms import Arm
from alearn.simulation.comparison import render_comparison
from alearn.simulation.options import SimulateOptions
from alearn.simulation.results import Run, Simulation
from alearn.simulation.runs import runs_of
from alearn.states import ERRORS, Split
from alearn.store import OpenWorkspace, database
from alearn.store.lock import locked
from alearn.store.store import open_store
from alearn.store.tables import File
from alearn.store.workspace import DATABASE_FILE
from alearn.training import finetune
from alearn.training.batches import Batches
from alearn.training.options import FinetuneOptions
from alearn.training.scales import SCALES
from alearn.training.schedule import Schedule
from alearn.training.timing import Timing
from alearn.training.validation import Validator
from alearn.words import counted, rough_duration
from connectors.locations import locate
from strategies import RECIPES, STRATEGIES

log = logging.getLogger(__name__)


def simulate(workspace: OpenWorkspace, options: SimulateOptions) -> Simulation:
    """Run every strategy with every seed, and write `simulation.html`."""
    simulator = Simulator(workspace, options)
    trials = [(arm, seed) for seed in dict.fromkeys(options.seeds) for arm in simulator.arms]
    simulator.log_duration(
        [trial for trial in trials if not simulator.result_file(*trial).exists()]
    )
    runs = [run for trial in trials for run in simulator.runs(*trial)]
    page = workspace.root / "simulation.html"
    write_text(page, render_comparison(workspace.settings, runs))
    return Simulation(runs, page)


class Simulator:
    """The runner of one simulation. Its `folder` is named by a digest of its inputs."""

    def __init__(self, workspace: OpenWorkspace, options: SimulateOptions) -> None:
        self._workspace = workspace
        self.options = options
        self.arms = [Arm.parse(name) for name in dict.fromkeys(options.strategy)]
        self._check()
        self.survey = Survey.read(options.fields, options.unknown)
        self.from_imagenet = workspace.settings.model.base.startswith(catalogue.IMAGENET)
        chips = Chips(workspace)
        settings = workspace.settings.model_dump(
            include={"min_field_area", "landcover", "training"}
        )
        key = digest(
            [_fingerprints(path) for path in (options.fields, options.unknown) if path],
            [options.rounds, options.n, options.epochs, chips.landcover.digest],
            settings,
            [scene.files for scene in workspace.store.scenes.all()],
            [options.hours, options.holdout, options.own_first_round],
            [VAL_CHIPS, TEST_CHIPS, RECIPES, database.REVISION],
        )
        self.folder = workspace.root / "simulations" / key

    def _check(self) -> None:
        options = self.options
        chips = Chips(self._workspace)
        counts = options.rounds, options.epochs or 1, len(self.arms), len(options.seeds)
        if min(counts) < 1 or not all(0 <= seed < 2**32 for seed in options.seeds):
            raise RoundError(
                "Give at least one strategy, round, epoch and seed. Seeds run from 0 to 2^32 - 1."
            )
        settings = self._workspace.settings
        plans = [select.plan_of(settings, self._select_options(arm)) for arm in self.arms]
        ids = np.array(self._workspace.store.chips.of_region(Split.TRAIN), np.int64)
        if not len(ids):
            require_pool(self._workspace.store, chips)
        for name in {name for plan in plans for name in plan.names} - {ERRORS}:
            if STRATEGIES[name].needs_landcover:
                require_agriculture(chips, ids, name)
        if not self._workspace.store.chips.of_region(Split.TEST):
            raise RoundError("There are no test chips. Add more imagery, or add it with --splits.")

    def _select_options(self, arm: Arm) -> SelectOptions:
        given = self.options
        return SelectOptions(
            arm.strategies, given.n, hours=given.hours, holdout=given.holdout, patch=arm.patch
        )

    def result_file(self, arm: Arm, seed: int) -> Path:
        """Return the file that holds the runs of an arm and seed once they are finished."""
        return self.folder / f"seed-{seed}" / f"{arm.name.strip().lower()}.json"

    def log_duration(self, trials: list[tuple[Arm, int]]) -> None:
        """Log how long it will take to train the given arms and seeds."""
        if not trials:
            return
        options = self.options
        typical = Costs(self._workspace, Chips(self._workspace)).typical_minutes
        n = options.n or max(round((options.hours or 0) * 60 / typical), 1)
        sizes = [n] * len({seed for arm, seed in trials if self._shares_first_round(arm)})
        for arm, _ in trials:
            first = 1 + self._shares_first_round(arm)
            sizes += [number * n for number in range(first, options.rounds + 1)]
        log.info(
            "Training %s takes about %s, plus scoring. If this is stopped, run it again to resume.",
            counted(len(sizes), "round"),
            rough_duration(self._seconds_to_train(sizes)),
        )

    def _seconds_to_train(self, sizes: list[int]) -> float:
        """Estimate the time for rounds with these numbers of chips, by timing a blank label."""
        workspace = self._workspace
        settings = workspace.settings
        if self.from_imagenet:
            architecture = catalogue.imagenet_architecture(settings.model.base)
            start = Checkpoint(architecture, weights_of(architecture.build()))
            start = start.with_preprocessing(settings.model.upsample, settings.model.boundary_width)
        else:
            start = load_model(workspace, require_model(workspace))
        chip = Chips(workspace).read(workspace.store.chips.of_region(Split.TEST)[0])
        blank = ExampleFile(io.BytesIO()).add(Example(chip, np.zeros(chip.valid.shape, np.uint8)))
        epochs = self.options.epochs or settings.training.epochs
        training = settings.training.model_copy(update={"epochs": epochs})
        plans = [Batches([blank] * size, (), start.preprocessing, training) for size in sizes]
        validator = Validator(Protocol.of(settings), [blank.example()])
        timing = Timing.measure(start, plans[0], validator, choose_device(settings.device))
        schedules = (Schedule.plan(batches, from_trained=True) for batches in plans)
        return sum(
            timing.seconds(one, VAL_CHIPS) + len(SCALES) * timing.pause(VAL_CHIPS)
            for one in schedules
        )

    def runs(self, arm: Arm, seed: int) -> list[Run]:
        """Return the runs of an arm and seed, after running any rounds that are missing."""
        file = self.result_file(arm, seed)
        folder = file.with_suffix("")
        if not file.exists():
            if not (folder / DATABASE_FILE).exists():
                self._create_workspace(folder, arm, seed)
            with self._open(folder, seed) as workspace:
                self._run_rounds(workspace, arm, self.options.rounds)
                write_text(file, json.dumps([asdict(run) for run in runs_of(workspace, arm.name)]))
        shutil.rmtree(folder, ignore_errors=True)  # its checkpoints are large
        return [Run(**run | {"strategy": arm.name}) for run in json.loads(file.read_bytes())]

    def _shares_first_round(self, arm: Arm) -> bool:
        """Return whether an arm starts from the random round that `imagenet:` arms share."""
        plan = select.plan_of(self._workspace.settings, self._select_options(arm))
        needs_model = ERRORS in plan.names or any(strategy.measure for strategy in plan.strategies)
        return self.from_imagenet and (needs_model or not self.options.own_first_round)

    def _create_workspace(self, folder: Path, arm: Arm, seed: int) -> None:
        if not self._shares_first_round(arm):
            _clone_unlabelled(self._workspace, folder)
            return
        shared = folder.with_name("first round")
        if not (shared / DATABASE_FILE).exists():
            _clone_unlabelled(self._workspace, shared)
        with self._open(shared, seed) as workspace:
            self._run_rounds(workspace, Arm("random", ["random"], None), 1)
        with scratch_beside(folder) as scratch:
            shutil.copytree(shared, scratch / "copy").rename(folder)

    @contextmanager
    def _open(self, folder: Path, seed: int) -> Iterator[OpenWorkspace]:
        settings = self._workspace.settings
        paths = [str(locate(path, self._workspace.root)) for path in settings.landcover.path]
        landcover = settings.landcover.model_copy(update={"path": paths})
        seeded = settings.model_copy(update={"seed": seed, "landcover": landcover})
        with locked(folder, "simulate"), ExitStack() as resources:
            store = resources.enter_context(open_store(folder / DATABASE_FILE))
            yield OpenWorkspace(folder, seeded, store, resources, keeps_backups=False)

    def _run_rounds(self, workspace: OpenWorkspace, arm: Arm, rounds: int) -> None:
        while (done := len(workspace.store.rounds.trained())) < rounds:
            log.info("\nSeed %d, %s, round %d:", workspace.settings.seed, arm.name, done + 1)
            try:
                if workspace.store.rounds.open() is None:
                    select.select(workspace, self._select_options(arm), holdout_is_extra=True)
            except NoChipsLeftError:
                log.warning("%s stops after round %d, because no chips are left.", arm.name, done)
                return
            label_waiting(workspace, self.survey)
            with ExitStack() as resources:  # which deletes the round's file of examples
                opened = replace(workspace, resources=resources)
                sets = LabelledSets(opened, Chips(opened))
                options = FinetuneOptions(epochs=self.options.epochs)
                finetune.finetune(opened, sets, options, time.monotonic())


def _fingerprints(path: Path) -> list[str]:
    """Return a fingerprint of a vector file and of each of its sidecar files."""
    files = sorted(path.parent.iterdir())
    return [sample(file) for file in files if file.stem == path.stem and file.is_file()]


def _clone_unlabelled(workspace: OpenWorkspace, folder: Path) -> None:
    """Copy the database with only its imagery, splits, trained base and old region's labels."""

    def with_full_path(file: File) -> File:
        return {**file, "path": str(locate(file["path"], workspace.root))}

    with atomic(folder / DATABASE_FILE) as path:
        database.copy(workspace.root / DATABASE_FILE, path)
        with open_store(path) as store:
            store.forget_rounds()
            for scene in store.scenes.all():
                scene.files = [with_full_path(file) for file in scene.files]
                scene.mask = with_full_path(scene.mask) if scene.mask else None
            if base := store.models.base():
                base.path = str(workspace.root / base.path)
                store.models.use(base)
            store.commit()
