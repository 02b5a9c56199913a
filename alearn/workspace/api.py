"""The public API. Each method is a command, and imports its code only when it is called."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from alearn.annotation.options import (
    AssistOptions,
    PullFirstOption,
    PullOptions,
    QgisOptions,
    ReviewOptions,
    StudioOptions,
)
from alearn.annotation.results import Assisting, Pulled, Pushed, Reviewed, Studio
from alearn.errors import AlearnError, ModelError, RoundError, WorkspaceError, is_out_of_memory
from alearn.evaluation.options import EvaluateOptions, ZonesOption
from alearn.evaluation.results import Evaluation, ModelList
from alearn.imagery.options import FetchOptions, RelinkOptions
from alearn.imagery.results import Added, Fetched
from alearn.labels.options import ChipOption, HistoryOptions, ImportOptions, LabelFilter
from alearn.labels.results import Decided, Imported, LabelHistory
from alearn.maps.options import ChangeOptions, PredictOptions
from alearn.maps.results import Changed, Mapped
from alearn.model.options import UseOptions
from alearn.model.results import Used
from alearn.options import takes_options
from alearn.selection.options import ScoreOptions, SelectOptions
from alearn.selection.results import Scored, Selection
from alearn.simulation.options import SimulateOptions
from alearn.simulation.results import Simulation
from alearn.training.options import NO_MERGE, FinetuneOptions, MergeOptions
from alearn.training.results import Finetuned
from alearn.workspace.options import AddOptions, ExportOptions, InitOptions
from alearn.workspace.results import Exported, Recovered, Status
from connectors.errors import ConnectorError

if TYPE_CHECKING:
    from alearn.store import OpenWorkspace

log = logging.getLogger(__name__)


class Workspace:
    """A folder with `alearn.toml` and `alearn.db`. Its methods are the commands.

    They take the commands' options as arguments, and return the values in `alearn.results`. A
    failure raises `AlearnError`. Notes and warnings go to the `alearn` and `connectors` loggers.

    Args:
        folder: The workspace, or a folder inside it.

    Example:
        workspace = Workspace("mato-grosso")
        workspace.select("confidence", 50, push=False).to_frame().plot()
        workspace.import_("fields.gpkg")
        print(workspace.finetune().report)
    """

    def __init__(self, folder: str | Path = ".") -> None:
        start = Path(folder).resolve()
        if not start.is_dir():
            raise WorkspaceError(f"There is no workspace at {start}. Make one with `alearn init`.")
        for candidate in (start, *start.parents):
            if (candidate / "alearn.toml").is_file():
                self.root = candidate
                return
        raise WorkspaceError(
            f"There is no workspace in {start} or above it. Change to one, name it with "
            "`alearn -C DIR`, or make one with `alearn init`."
        )

    def __repr__(self) -> str:
        return f"Workspace({str(self.root)!r})"

    @classmethod
    @takes_options
    def init(cls, options: InitOptions) -> "Workspace":
        """Make a workspace, and return it."""
        from alearn.workspace.init import init

        with _user_errors():
            init(options)
        return cls(options.folder)

    @takes_options
    def add(self, options: AddOptions) -> Added:
        """Divide imagery into chips. If the paths are workspaces, add their chips and labels."""
        from alearn.workspace.add import add

        with self._open("add") as workspace:
            return add(workspace, options)

    @takes_options
    def fetch(self, options: FetchOptions) -> Fetched:
        """Build both windows of an area from Sentinel-2, and add them."""
        with self._open("fetch") as workspace:
            from alearn.imagery.fetch import fetch
            from alearn.imagery.opening import Reading
            from alearn.workspace.add import add_scenes

            fetched, scenes = fetch(workspace, options)
            if options.dry_run:
                return fetched
            return replace(fetched, added=add_scenes(workspace, scenes, Reading(), AddOptions()))

    @takes_options
    def relink(self, options: RelinkOptions) -> int:
        """Find imagery that has moved or was exported again, and return the number of files."""
        from alearn.imagery.relink import forget_missing, relink

        with self._open("relink") as workspace:
            if options.forget:
                return forget_missing(workspace)
            return relink(workspace, options.places)

    def recover(self) -> Recovered:
        """Repair the database from backups and the rounds' files, and rebuild lost checkpoints."""
        from alearn.workspace.recover import recover

        with _user_errors():
            return recover(self.root)

    @takes_options
    def score(self, options: ScoreOptions) -> Scored:
        """Score the unlabelled chips with the model in use, for all strategies at once."""
        from alearn.selection.score import score

        with self._open("score", imagery=True) as workspace:
            return score(workspace, options)

    @takes_options
    def select(self, options: SelectOptions) -> Selection:
        """Select chips to label, and open a round. By default it selects 50."""
        from alearn.selection.select import select
        from connectors.label_studio.address import find_address

        if options.n is None and options.hours is None and not options.farms:
            options = replace(options, n=50)
        with self._open("select", imagery=True) as workspace:
            server = options.push and not options.dry_run and find_address(workspace.studio_folder)
            selection = select(workspace, options)
        if not server:
            return selection
        try:
            return replace(selection, project_url=self.push().project_url)
        except AlearnError as error:
            raise RoundError(
                f"Round {selection.round} is open, but was not sent to Label Studio. {error} Then "
                "send it with `alearn push`."
            ) from error

    def push(self) -> Pushed:
        """Send the waiting chips to Label Studio. It is safe to repeat."""
        from alearn.annotation.push import push

        with self._open("push", imagery=True) as workspace:
            return push(workspace)

    @takes_options
    def pull(self, options: PullOptions) -> Pulled:
        """Store new, edited and deleted annotations, and flag those that need a review."""
        from alearn.annotation.pull import pull, pull_file
        from alearn.annotation.watch import wait_for_annotators

        if options.wait and options.file is None:
            with self._open(None) as workspace:
                wait_for_annotators(workspace)
        with self._open("pull") as workspace:
            return pull_file(workspace, options.file) if options.file else pull(workspace)

    @takes_options
    def review(self, options: ReviewOptions) -> Reviewed:
        """Send flagged, skipped and doubtful chips back to the annotators."""
        from alearn.annotation.review import review

        with self._open("review", imagery=True, pull=options.pull) as workspace:
            return review(workspace, options)

    @takes_options
    def import_(self, options: ImportOptions) -> Imported:
        """Label chips from a vector file. Of a file that alearn wrote, only the edits are taken."""
        from alearn.labels.importing.import_ import import_
        from alearn.migrations.handouts import read_handout

        with self._open("import") as workspace:
            return import_(workspace, options, read_handout)

    @takes_options
    def qgis(self, options: QgisOptions) -> Path:
        """Write the waiting chips as a QGIS project, and return its folder."""
        from alearn.annotation.qgis import qgis

        with self._open("qgis", imagery=True) as workspace:
            return qgis(workspace, options.folder, options.annotators)

    @takes_options
    def labels(self, options: HistoryOptions) -> LabelHistory:
        """Return every revision of every label, with who made it and whether it counts."""
        from alearn.labels.undo import history

        with self._open(None) as workspace:
            return history(workspace, options.chip)

    @takes_options
    def withdraw_labels(self, options: LabelFilter) -> Decided:
        """Stop using the labels that match. Those that they replaced count again."""
        from alearn.labels.undo import withdraw

        with self._open("labels withdraw") as workspace:
            return withdraw(workspace, options)

    @takes_options
    def restore_labels(self, options: LabelFilter) -> Decided:
        """Undo a withdrawal. If all of a named chip's annotations were deleted, restore those."""
        from alearn.labels.undo import restore

        with self._open("labels restore") as workspace:
            return restore(workspace, options)

    @takes_options
    def confirm_labels(self, options: ChipOption) -> Decided:
        """Accept the flagged labels of some chips as correct."""
        from alearn.labels.undo import confirm

        with self._open("labels confirm") as workspace:
            return confirm(workspace, options.chip)

    @takes_options
    def cancel(self, options: PullFirstOption) -> int:
        """Release the open round's unlabelled chips to the pool, and return their number.

        If no round is open, it releases those that earlier rounds left waiting.
        """
        from alearn.selection.cancel import cancel

        with self._open("cancel", pull=options.pull) as workspace:
            return cancel(workspace)

    @takes_options
    def finetune(self, options: FinetuneOptions) -> Finetuned:
        """Train on all labels so far, merge, close the round and write the report.

        If only `merge` or `scale` differs from the last round, it merges again without training.
        Unless `scale` is given, the unmerged model is used if it is clearly better on val.
        """
        started = time.monotonic()
        from alearn.evaluation.sets import LabelledSets
        from alearn.imagery.workspace_chips import Chips
        from alearn.model.workspace_models import require_model
        from alearn.report.report import report
        from alearn.states import RoundState
        from alearn.training.finetune import finetune
        from alearn.training.scales import check_merge

        check_merge(options.merge, options.scale, also=[NO_MERGE])
        with self._open("finetune", imagery=True, pull=options.pull) as workspace:
            sets = LabelledSets(workspace, Chips(workspace))
            round = finetune(workspace, sets, options, started)
            page, evaluation = report(workspace, sets=sets)
            model = self.root / require_model(workspace).path
            accepted = round.state is RoundState.CLOSED
            choice = round.training["choice"] if round.training else None
            return Finetuned(round.number, accepted, model, evaluation, page, choice)

    def models(self) -> ModelList:
        """Return every model with its parents and its figures, and say which is in use."""
        from alearn.evaluation.model_list import list_models

        with self._open(None, imagery=True) as workspace:
            return list_models(workspace)

    @takes_options
    def use(self, options: UseOptions) -> Used:
        """Choose the model that scores, maps, and starts the next round. Update the report."""
        from alearn.model.use import use

        with self._open("use") as workspace:
            used = use(workspace, options.model)
        if used.name != used.before and (self.root / "report.html").exists():
            try:
                self.report()
            except AlearnError as error:
                log.warning("The report still describes %s. %s", used.before, error)
        return used

    @staticmethod
    @takes_options
    def merge(options: MergeOptions) -> Path:
        """Merge checkpoints, and return the path of the result. It needs no workspace."""
        from alearn.migrations.checkpoints import load_checkpoint
        from alearn.training.merge import merge

        with _user_errors():
            merge(options, load_checkpoint)
        return options.out.resolve()

    @takes_options
    def evaluate(self, options: EvaluateOptions) -> Evaluation:
        """Return every model's figures on the held-out chips, and the changes between them."""
        from alearn.evaluation.evaluate import evaluate
        from alearn.migrations.checkpoints import load_checkpoint

        with self._open("evaluate", imagery=True) as workspace:
            return evaluate(workspace, options, load_checkpoint)

    @takes_options
    def report(self, options: ZonesOption) -> Path:
        """Write `report.html` and `metrics.csv`, and return the path of the page."""
        from alearn.report.report import report

        with self._open("report", imagery=True) as workspace:
            page, _ = report(workspace, options.zones)
            return page

    @takes_options
    def simulate(self, options: SimulateOptions) -> Simulation:
        """Compare strategies by simulating rounds, with labels from a finished survey."""
        from alearn.simulation.simulator import simulate

        with self._open("simulate", imagery=True):
            pass  # Only the check of the imagery takes the lock, so real rounds can go on.
        with self._open(None) as workspace:
            return simulate(workspace, options)

    @takes_options
    def predict(self, options: PredictOptions) -> Mapped:
        """Map the named scenes, or else the workspace's own. An interrupted run is resumed."""
        from alearn.maps.predict import predict
        from alearn.migrations.checkpoints import load_checkpoint

        is_named = options.paths or options.window_a or options.window_b
        with self._open(None, imagery=not is_named) as workspace:
            return predict(workspace, options, load_checkpoint)

    @takes_options
    def change(self, options: ChangeOptions) -> Changed:
        """Write the fields that changed between two years, and a mask of the change beside them."""
        from alearn.maps.change import change
        from alearn.migrations.checkpoints import load_checkpoint

        is_named = options.earlier or options.later or options.window_a or options.window_b
        with self._open(None, imagery=not is_named) as workspace:
            return change(workspace, options, load_checkpoint)

    @takes_options
    def export(self, options: ExportOptions) -> Exported:
        """Write the labelled chips in FTW's layout, with their polygons, the model and its card."""
        from alearn.workspace.export import export

        with self._open("export", imagery=True) as workspace:
            return export(workspace, options.folder)

    def status(self) -> Status:
        """Return the chips and rounds, with the open round's progress if Label Studio answers."""
        from alearn.workspace.status import status

        with self._open(None) as workspace:
            return status(workspace)

    @takes_options
    @contextmanager
    def studio(self, options: StudioOptions) -> Iterator[Studio]:
        """Run the workspace's own Label Studio, with `assist`, inside a `with` block."""
        from alearn.annotation.assist import assist
        from alearn.annotation.studio import studio
        from alearn.migrations.studio import move_server_data

        with self._open(None) as workspace:
            folder = workspace.studio_folder
            language = workspace.settings.annotation.language
            move_server_data(folder)
        with (
            _user_errors(),
            studio(folder, options.host, options.port, language) as (running, address),
            assist(self.root, AssistOptions(port=0), address),
        ):
            yield running

    @takes_options
    @contextmanager
    def assist(self, options: AssistOptions) -> Iterator[Assisting]:
        """Serve click to outline to a team's Label Studio, inside a `with` block."""
        from alearn.annotation.assist import assist

        with self._open(None):
            pass  # Opening upgrades an older workspace.
        with _user_errors(), assist(self.root, options) as assisting:
            yield assisting

    @contextmanager
    def _open(
        self, writer: str | None, imagery: bool = False, pull: bool = False
    ) -> Iterator["OpenWorkspace"]:
        """Open the workspace, and lock it if `writer` names a command that changes it.

        With `imagery`, first check the imagery files. With `pull`, first download annotations.
        """
        from alearn.migrations.opening import open_upgraded

        with (
            _user_errors(),
            open_upgraded(self.root, writer and f"`alearn {writer}`") as workspace,
        ):
            if imagery or writer:
                from connectors.rasters import small_cache

                workspace.resources.enter_context(small_cache())
            if imagery:
                from alearn.imagery.changed_files import check_imagery
                from alearn.migrations.upgrade import finish_upgrade

                check_imagery(workspace)
                if writer:
                    finish_upgrade(workspace)
            if pull:
                from alearn.annotation.pull import pull_first

                pull_first(workspace)
            yield workspace


@contextmanager
def _user_errors() -> Iterator[None]:
    """Raise failures as `AlearnError`, so that callers have one kind of error to catch."""
    try:
        yield
    except ConnectorError as error:
        raise AlearnError(str(error)) from error
    except OSError as error:
        raise AlearnError(
            f"{error.filename or 'A file'} cannot be used: {error.strerror or error}. Check the "
            "path, its permissions and the free space, then run the command again."
        ) from error
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        raise ModelError(
            "The GPU has run out of memory. Close other programs that use it, lower --tile-size or "
            'training.batch_size in alearn.toml, or set device = "cpu". Then run the command '
            "again. No label or finished work is lost."
        ) from error
