"""The public API. Each method is a command, and imports its step only when it is called."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

from alearn import results
from alearn.errors import AlearnError, RoundError, WorkspaceError
from connectors.errors import ConnectorError
from connectors.locations import locate

if TYPE_CHECKING:
    from alearn.chips.scenes import Imagery
    from alearn.store.store import Store

File = str | Path
Offset = float | tuple[float, float] | None

EARTH_SEARCH, COLLECTION = "https://earth-search.aws.element84.com/v1", "sentinel-2-l2a"


@contextmanager
def _refusals() -> Iterator[None]:
    """Give callers one kind of error to catch."""
    try:
        yield
    except ConnectorError as error:
        raise AlearnError(str(error)) from error
    except OSError as error:
        raise AlearnError(
            f"{error.filename or 'A file'} cannot be used: {error.strerror or error}. Check the "
            "path, its permissions and the free space, then run the command again."
        ) from error


def _path(file: File | None) -> Path | None:
    return None if file is None else Path(file)


def _several(given: File | Sequence[File] | None) -> list[str]:
    return list(map(str, [given] if isinstance(given, File) else given or []))


def _pair(offset: Offset) -> tuple[float | None, float | None]:
    return offset if isinstance(offset, tuple) else (offset, offset)


def _imagery(paths: Sequence[File], a: File | None, b: File | None, offset: Offset) -> "Imagery":
    from alearn.chips.scenes import Imagery

    windows = [locate(window) if window else None for window in (a, b)]
    return Imagery([locate(path) for path in paths], windows[0], windows[1], _pair(offset))


class Workspace:
    """A folder with `alearn.toml` and `alearn.db`, found upward from `folder` as git finds its own.

    Refusals raise `AlearnError`. Notes and warnings go to the `alearn` and `connectors` loggers.
    """

    def __init__(self, folder: File = ".") -> None:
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
    def init(
        cls,
        folder: File = ".",
        *,
        base: File,
        preset: str = "soy",
        landcover: File | Sequence[File] | None = None,
        year: int | None = None,
        agriculture: Sequence[int] | None = None,
        chip_size: int = 256,
        min_field_area: float = 4000,
        upsample: int | None = None,
        boundary_width: float | None = None,
    ) -> Self:
        """Make a workspace. `base` is a checkpoint, a published name, or `imagenet:ENCODER`."""
        from alearn.steps.init import init

        with _refusals():
            init(
                Path(folder).resolve(),
                str(base),
                preset,
                general={"min_field_area": min_field_area},
                model={
                    "chip_size": chip_size,
                    "upsample": upsample,
                    "boundary_width": boundary_width,
                },
                landcover={
                    "path": [locate(file) for file in _several(landcover)],
                    "year": year,
                    "agriculture": agriculture,
                },
            )
        return cls(folder)

    def add(
        self,
        *paths: File,
        window_a: File | None = None,
        window_b: File | None = None,
        offset: Offset = None,
        splits: File | None = None,
        fields: File | None = None,
        unknown: File | None = None,
        retain: bool = False,
    ) -> results.Added:
        """Index 8-band stacks, folders of them, FTW folders, or a pair of windows, as chips.

        `offset` is taken off the pixels: one number, or one for each window.
        """
        from alearn.steps.add import add

        with self._open("add") as store:
            scenes = _imagery(paths, window_a, window_b, offset).scenes()
            return add(store, scenes, _path(splits), _path(fields), _path(unknown), retain)

    def fetch(
        self,
        area: File | Sequence[float],
        year: int,
        *,
        dates_a: str | None = None,
        dates_b: str | None = None,
        stac: str = EARTH_SEARCH,
        collection: str = COLLECTION,
        dry_run: bool = False,
    ) -> results.Fetched:
        """Build and add both windows of a vector file's area, or of (west, south, east, north)."""
        with self._open("fetch") as store:
            from alearn.steps.fetch import Request, fetch

            return fetch(store, Request(area, year, (dates_a, dates_b), stac, collection, dry_run))

    def relink(self, *places: File, forget: bool = False) -> int:
        """Find moved imagery among files and folders, accept changed imagery, and count both.

        With `forget`, drop missing imagery instead, unless chips of it were sent or labelled.
        """
        from alearn.steps.relink import forget_missing, relink

        if forget and places:
            raise WorkspaceError("Either name where to look, or give --forget; not both.")
        with self._open("relink") as store:
            return forget_missing(store) if forget else relink(store, list(map(Path, places)))

    def score(self, out: File | None = None, *, scheduler: str | None = None) -> results.Scored:
        """Score the pool for all strategies, here or on the Dask cluster at `scheduler`."""
        from alearn.steps.score import score

        with self._open("score", imagery=True) as store:
            return score(store, _path(out), scheduler)

    def select(
        self,
        strategy: str | Sequence[str] = "auto",
        n: int = 50,
        *,
        holdout: int | None = None,
        seed: int | None = None,
        diverse: bool = False,
        min_distance: float = 0,
        within: File | None = None,
        fast: bool = False,
        scheduler: str | None = None,
        sheet: File | None = None,
        dry_run: bool = False,
        push: bool = True,
    ) -> results.Selection:
        """Pick `n` chips, open a round, and push it if Label Studio is configured.

        Held-out chips are added until the workspace has `holdout` of them: by default 60, in the
        first round only. `min_distance` is in km, and `sheet` is a contact sheet to write.
        """
        from alearn.steps.select import Request, select
        from connectors.label_studio.address import find_address

        request = Request(
            _several(strategy),
            n,
            holdout=holdout,
            seed=seed,
            dry_run=dry_run,
            diverse=diverse,
            min_distance=min_distance,
            within=_path(within),
            fast=fast,
            scheduler=scheduler,
            sheet=_path(sheet),
        )
        with self._open("select", imagery=True) as store:
            push = push and not dry_run and find_address(store.studio_folder) is not None
            selection = select(store, request)
        if not push:
            return selection
        try:
            return replace(selection, project_url=self.push().project_url)
        except AlearnError as error:
            raise RoundError(
                f"Round {selection.round} is open, but was not sent. {error} `alearn push` will "
                "finish it."
            ) from error

    def push(self) -> results.Pushed:
        """Send the waiting chips to Label Studio. Safe to repeat."""
        from alearn.steps.push import push

        with self._open("push", imagery=True) as store:
            return push(store)

    def pull(self, file: File | None = None, *, wait: bool = False) -> results.Pulled:
        """Take annotations from an export, or from the server: if `wait`, once all are done."""
        from alearn.steps.pull import pull, pull_file

        if file is not None:
            with self._open("pull") as store:
                return pull_file(store, Path(file))
        if wait:
            from alearn.steps.watch import wait_for_annotators

            with self._open(None) as store:
                wait_for_annotators(store)
        with self._open("pull") as store:
            return pull(store)

    def import_(
        self, fields: File, *, unknown: File | None = None, done: File | None = None
    ) -> results.Imported:
        """Label the waiting chips, or those that `done` marks, from a vector file."""
        from alearn.steps.import_ import import_

        with self._open("import") as store:
            return import_(store, Path(fields), _path(unknown), _path(done))

    def qgis(self, folder: File | None = None) -> Path:
        """Write the waiting chips' imagery and pre-annotations for a GIS, and return the folder."""
        from alearn.steps.qgis import qgis

        with self._open("qgis", imagery=True) as store:
            return qgis(store, _path(folder))

    def cancel(self, *, pull: bool = True) -> int:
        """Give the open round's unlabelled chips back to the pool, and return how many."""
        from alearn.steps.cancel import cancel

        with self._open("cancel") as store:
            return cancel(store, pull)

    def finetune(
        self,
        merge: str = "magmax",
        *,
        scale: float | None = None,
        epochs: int | None = None,
        pull: bool = True,
    ) -> results.Finetuned:
        """Pull, train on all labels so far, merge, evaluate, close the round, write the report."""
        from alearn.report.page import write_report
        from alearn.steps.evaluate import evaluate
        from alearn.steps.finetune import Options, finetune

        with self._open("finetune", imagery=True) as store:
            round = finetune(store, Options(merge, scale, epochs, pull))
            evaluation, model = evaluate(store), self.root / store.accepted_models()[-1].path
            report = write_report(store, evaluation)
            return results.Finetuned(
                round.number, round.state == "closed", model, evaluation, report
            )

    @staticmethod
    def merge(
        base: File, *tuned: File, out: File, method: str = "magmax", scale: float = 0.75
    ) -> Path:
        """Merge checkpoints, given in the order of training. This needs no workspace."""
        from alearn.steps.merge import merge

        with _refusals():
            merge(str(base), [Path(path) for path in tuned], Path(out), method, scale)
        return Path(out).resolve()

    def evaluate(
        self, protocol: str = "default", *, robustness: bool = False
    ) -> results.Evaluation:
        """Score every model on the held-out chips, by the protocol default, polygons or ftw."""
        from alearn.steps.evaluate import evaluate

        with self._open("evaluate", imagery=True) as store:
            return evaluate(store, protocol, robustness)

    def report(self) -> Path:
        """Write `report.html`, and `metrics.csv` beside it."""
        from alearn.report.page import write_report
        from alearn.steps.evaluate import evaluate

        with self._open("report", imagery=True) as store:
            return write_report(store, evaluate(store))

    def simulate(
        self,
        fields: File,
        strategy: str | Sequence[str],
        *,
        rounds: int,
        n: int,
        seeds: Sequence[int] = (1, 2, 3),
        unknown: File | None = None,
        epochs: int | None = None,
    ) -> results.Simulation:
        """Replay the loop with `fields` as the annotator. Each strategy is an arm."""
        from alearn.steps.simulate import Experiment, simulate

        arms = _several(strategy)
        with self._open("simulate", imagery=True):
            experiment = Experiment(Path(fields), _path(unknown), arms, rounds, n, seeds, epochs)
        with self._open(None) as store:  # real rounds can go on meanwhile
            return simulate(store, experiment)

    def predict(
        self,
        *paths: File,
        out: File,
        window_a: File | None = None,
        window_b: File | None = None,
        offset: Offset = None,
        model: File | None = None,
        tile_size: int | None = None,
        overwrite: bool = False,
    ) -> results.Mapped:
        """Map scenes, or else the workspace's own. The suffix of `out` chooses the format."""
        from alearn.steps.predict import Options, predict

        options = Options(Path(out), str(model) if model else None, tile_size, overwrite)
        imagery = _imagery(paths, window_a, window_b, offset)
        with self._open(None if imagery else "predict", imagery=not imagery) as store:
            return predict(store, imagery, options)

    def change(
        self,
        earlier: File,
        later: File,
        *,
        out: File,
        offset: Offset = None,
        model: File | None = None,
        tile_size: int | None = None,
        overwrite: bool = False,
    ) -> results.Changed:
        """Write the mask of change between two years' stacks, and the fields that it touches.

        `offset` is one number for both years, or one for each.
        """
        from alearn.steps.change import change
        from alearn.steps.predict import Options

        options = Options(Path(out), str(model) if model else None, tile_size, overwrite)
        first, second = _pair(offset)
        years = _imagery([earlier], None, None, first), _imagery([later], None, None, second)
        with self._open(None) as store:
            return change(store, *years, options)

    def export(self, folder: File) -> results.Exported:
        """Write the labelled chips in FTW's layout, with their polygons and the current model."""
        from alearn.steps.export import export

        with self._open("export", imagery=True) as store:
            return export(store, Path(folder))

    def status(self) -> results.Status:
        """The chips and rounds, with the open round's progress from Label Studio if it answers."""
        from alearn.steps.status import status

        with self._open(None) as store:
            return status(store)

    @contextmanager
    def studio(self, host: str = "127.0.0.1", port: int = 8080) -> Iterator[results.Studio]:
        """Run the workspace's own Label Studio for the length of a `with` block."""
        from alearn.steps.studio import studio

        with self._open(None) as store:
            folder = store.studio_folder
        with _refusals(), studio(folder, host, port) as running:
            yield running

    @contextmanager
    def _open(self, writer: str | None, imagery: bool = False) -> Iterator["Store"]:
        """`writer` names a command that writes. One that reads `imagery` has it checked first."""
        from alearn.store.store import open_store

        with _refusals(), open_store(self.root, writer and f"`alearn {writer}`") as store:
            if imagery:
                from alearn.steps.relink import check_imagery

                check_imagery(store)
            yield store
