"""The public API. Each method is a command, and imports its step only when it is called."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Self

from alearn import results
from alearn.errors import AlearnError, ModelError, RoundError, WorkspaceError, is_out_of_memory
from connectors.errors import ConnectorError
from connectors.locations import locate

if TYPE_CHECKING:
    from alearn.campaign.campaign import Campaign
    from alearn.chips.opening import Imagery, Reading

File = str | Path
Offset = float | tuple[float, float] | None
Scale = float | Sequence[float] | None

EARTH_SEARCH = "earth-search"
COLLECTION = "sentinel-2-l2a"


class Workspace:
    """A folder with `alearn.toml` and `alearn.db`.

    Refusals raise `AlearnError`. Notes and warnings go to the `alearn` and `connectors` loggers.
    Results are the values in `alearn.results`.

    Args:
        folder: The workspace or a folder inside it. It is found upward, as git finds its own.

    Example:
        workspace = Workspace("mato-grosso")
        workspace.select("confidence", 50, push=False)
        workspace.import_("fields.gpkg")
        print(workspace.finetune().report)
    """

    def __init__(self, folder: File = ".") -> None:
        start = Path(folder).resolve()
        if not start.is_dir():
            raise WorkspaceError(f"There is no workspace at {start}. Make one with `alearn init`.")
        for candidate in (start, *start.parents):
            if _is_workspace(candidate):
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
        preset: str | None = None,
        landcover: File | Sequence[File] | None = None,
        year: int | None = None,
        agriculture: Sequence[int] | None = None,
        chip_size: int | None = None,
        min_field_area: float | None = None,
        upsample: int | None = None,
        boundary_width: float | None = None,
        from_: File | None = None,
    ) -> Self:
        """Make a workspace, and return it.

        Args:
            folder: Where. It is made if it is missing.
            base: A checkpoint, a published name such as "trazo3", or "imagenet:ENCODER".
            preset: "soy" (the default), "pasture" or "oil-palm".
            landcover: Rasters of class codes: files, URLs or folders.
            year: Which year of the land cover, if it is a stack of years.
            agriculture: Its farming codes. By default, the preset's.
            chip_size: In pixels, a multiple of 32. By default, 256.
            min_field_area: In square metres. By default, 4000.
            upsample: How many times imagery is enlarged. By default, as the base expects.
            boundary_width: Of masks, in pixels. By default, as the base learned.
            from_: A workspace whose imagery, splits, label history and settings are taken over.

        Example:
            Workspace.init("next", base="trazo3", from_="mato-grosso")
        """
        from alearn.steps.init import Tables, init

        options: Tables = {
            "general": {"min_field_area": min_field_area},
            "model": {
                "chip_size": chip_size,
                "upsample": upsample,
                "boundary_width": boundary_width,
            },
            "landcover": {
                "path": [locate(file) for file in _several(landcover)] or None,
                "year": year,
                "agriculture": agriculture,
            },
        }
        with _refusals():
            init(Path(folder).resolve(), str(base), preset, _path(from_), options)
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
        presence_only: bool = False,
        year: int | None = None,
        reflectance_scale: Scale = None,
        nodata: float | None = None,
        bands: Sequence[int] = (),
        sheet: File | None = None,
        complete: bool = False,
        correct: bool = False,
    ) -> results.Added:
        """Index imagery as chips, or pool other workspaces with this one. Return what is new.

        Args:
            paths: 8-band stacks or their URLs, folders of them, or FTW folders; or else workspaces.
            window_a: The earlier season of one more scene: a file, a Sentinel-2 product, or a
                folder of tiles or with a file to a band.
            window_b: Its later season, on the same grid.
            offset: What to take off the pixels: one number, or one for each window.
            splits: Polygons whose column `split` says val or test. They hold for later scenes too.
            fields: The fields on this imagery, if it is labelled already.
            unknown: Polygons of the ground that `fields` has not surveyed.
            retain: The chips are of the base's own region, and are replayed against forgetting.
                Without labels, the base's own predictions on them are.
            presence_only: `fields` is partial: other ground is unknown, and other chips unlabelled.
            year: Of the harvest. By default, as the files' tags say.
            reflectance_scale: The value of full reflectance: one, or by window, colour or band.
            nodata: A value that stands for no data, and that no tag names.
            bands: The numbers of R, G, B and NIR, from 1: four, or eight for both windows.
            sheet: An HTML file to write, with a quick look at how the scenes are read.
            complete: `fields` holds every field, however many chips that leaves empty.
            correct: Change the year, bands, calibration or pixels of imagery that was added.

        Example:
            workspace.add("2024.tif", fields="survey.gpkg", presence_only=True)
        """
        from alearn.steps.add import AddOptions, add_imagery, add_workspaces

        layers = _path(splits), _path(fields), _path(unknown)
        options = AddOptions(*layers, retain, presence_only, _path(sheet), complete, correct)
        reading = _reading(offset, reflectance_scale, nodata, bands)
        imagery = _imagery(paths, window_a, window_b, replace(reading, year=year))
        others = [Path(path) for path in imagery.paths if _is_workspace(Path(path))]
        has_more = len(others) < len(paths) or window_a or window_b or year or reading.is_stated
        if others and (has_more or options != AddOptions()):
            raise WorkspaceError(
                f"{others[0]} is a workspace, which brings its own splits and labels. Add it "
                "alone, with no imagery or options."
            )
        with self._open("add") as campaign:
            if others:
                return add_workspaces(campaign, others)
            return add_imagery(campaign, imagery, options)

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
        """Build both windows of an area from Sentinel-2, and add them. Return where they lie.

        Args:
            area: A vector file, or (west, south, east, north) in degrees.
            year: The year of the harvest. South of the equator, sowing is in the year before.
            dates_a: Window A's period, as "2023-10-01/2023-12-31". By default, by latitude.
            dates_b: Window B's.
            stac: "earth-search", "planetary-computer", "copernicus", or the URL of a STAC API.
            collection: Its collection of Sentinel-2 L2A.
            dry_run: Only work out the dates and the size.
        """
        with self._open("fetch") as campaign:
            from alearn.steps.add import AddOptions, add
            from alearn.steps.fetch import FetchOptions, fetch

            options = FetchOptions(area, year, (dates_a, dates_b), stac, collection, dry_run)
            fetched, scenes = fetch(campaign, options)
            if dry_run:
                return fetched
            return replace(fetched, added=add(campaign, scenes, _reading(), AddOptions()))

    def relink(self, *places: File, forget: bool = False) -> int:
        """Find moved imagery by its pixels, and accept a new export of it. Count the files.

        Args:
            places: Folders to search, or the files themselves.
            forget: Drop missing or replaced imagery instead, unless work rests on it.
        """
        from alearn.steps.relink import forget_missing, relink

        if forget and places:
            raise WorkspaceError("Either name where to look, or give --forget; not both.")
        with self._open("relink") as campaign:
            return forget_missing(campaign) if forget else relink(campaign, list(map(Path, places)))

    def recover(self) -> results.Recovered:
        """Mend the database from backups and the rounds' files, and rebuild lost checkpoints.

        Return what was mended, and what could not be.
        """
        from alearn.steps.recover import recover

        with _refusals():
            return recover(self.root)

    def score(self, out: File | None = None, *, scheduler: str | None = None) -> results.Scored:
        """Score the pool for all strategies. Return how many chips have scores.

        Args:
            out: Where to write the scores: as CSV, or in any vector format.
            scheduler: The address of a Dask cluster to score on.
        """
        from alearn.steps.score import score

        with self._open("score", imagery=True) as campaign:
            return score(campaign, _path(out), scheduler)

    def select(
        self,
        strategy: str | Sequence[str] = "auto",
        n: int | None = None,
        *,
        hours: float | None = None,
        patch: int | None = None,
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
        """Pick the chips most worth labelling, and open a round. Return the picks, best first.

        Args:
            strategy: One of those in docs/methods.md, or several that share `n`.
            n: How many chips to pick, held-out ones apart. By default 50.
            hours: In place of `n`, the annotators' time to fill, held-out chips included.
            patch: The side in pixels of a square to ask for on each training chip. By default half
                the chip's where `auto` fills `hours`, and otherwise all of it.
            holdout: How many held-out chips to have labelled in all. By default 48.
            seed: For random draws and ties. By default, the workspace's.
            diverse: Avoid chips that look alike, or like labelled ones.
            min_distance: Between the centres of the picks, in km.
            within: Polygons to which the picks are kept, or points and small marks under them.
            fast: Score only the chips that are likely to be picked. It misses a few.
            scheduler: The address of a Dask cluster to score on.
            sheet: An HTML file to write, with a picture of each pick.
            dry_run: Open no round.
            push: Send the round to Label Studio, if one is configured.

        Example:
            workspace.select(["confidence", "random"], 40, min_distance=5)
        """
        from alearn.steps.select import SelectOptions, select
        from connectors.label_studio.address import find_address

        options = SelectOptions(
            _several(strategy),
            50 if n is None and hours is None else n,
            hours=hours,
            patch=patch,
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
        with self._open("select", imagery=True) as campaign:
            push = push and not dry_run and find_address(campaign.studio_folder) is not None
            selection = select(campaign, options)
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
        """Send the waiting chips to Label Studio, and return the project. Safe to repeat."""
        from alearn.steps.push import push

        with self._open("push", imagery=True) as campaign:
            return push(campaign)

    def pull(self, file: File | None = None, *, wait: bool = False) -> results.Pulled:
        """Take new, edited and deleted annotations. Return their number, and what to review.

        Args:
            file: A JSON export from Label Studio, in place of the server.
            wait: First wait until the open round is done.
        """
        from alearn.campaign.watch import wait_for_annotators
        from alearn.steps.pull import pull, pull_file

        if wait and file is None:
            with self._open(None) as campaign:
                wait_for_annotators(campaign)
        with self._open("pull") as campaign:
            return pull(campaign) if file is None else pull_file(campaign, Path(file))

    def review(self, n: int = 10, *, dry_run: bool = False, pull: bool = True) -> results.Reviewed:
        """Send flagged, skipped and disputed chips back to the annotators. Return them and why.

        Args:
            n: How many of the labels that a model which has not seen them disputes most.
            dry_run: Only say which would be sent.
            pull: First take what annotators have finished.
        """
        from alearn.steps.pull import pull_first
        from alearn.steps.review import review

        with self._open("review", imagery=True) as campaign:
            if pull:
                pull_first(campaign)
            return review(campaign, n, dry_run)

    def import_(
        self,
        fields: File,
        *,
        unknown: File | None = None,
        done: File | None = None,
        presence_only: bool = False,
        dry_run: bool = False,
        year: int | None = None,
        complete: bool = False,
    ) -> results.Imported:
        """Label chips from a vector file. Return which were labelled, emptied and replaced.

        Args:
            fields: Field polygons. A survey of the waiting chips, a `labels.gpkg`, or a `qgis`
                package as a folder or a zip. Of the last two, only what someone changed is taken.
            unknown: Polygons of the ground that was not surveyed.
            done: `selection.gpkg` with `done` ticked, or polygons around the finished ground.
            presence_only: `fields` is partial: other ground is unknown, and other chips still wait.
            dry_run: Change nothing.
            year: Label only the chips of this year. It is needed where the ground has several.
            complete: `fields` holds every field, however many chips that leaves empty.

        Example:
            print(workspace.import_("fields.gpkg", dry_run=True).emptied)
        """
        from alearn.campaign.importing.proposal import ImportOptions
        from alearn.steps.import_ import import_

        options = ImportOptions(
            Path(fields), _path(unknown), _path(done), presence_only, dry_run, year, complete
        )
        with self._open("import") as campaign:
            return import_(campaign, options)

    def qgis(self, folder: File | None = None, *, annotators: Sequence[str] = ()) -> Path:
        """Write the waiting chips as a QGIS project, with outlines to correct. Return its folder.

        Args:
            folder: Where. By default, in the round's own.
            annotators: Names. The chips are dealt out, into a package for each in the folder.
        """
        from alearn.steps.qgis import qgis

        with self._open("qgis", imagery=True) as campaign:
            return qgis(campaign, _path(folder), _several(annotators))

    def labels(self, chip: int | None = None) -> results.LabelHistory:
        """Return every revision of every label: who said what, and which counts.

        Args:
            chip: The id of the one chip to show.
        """
        from alearn.steps.labels import history

        with self._open(None) as campaign:
            return history(campaign, chip)

    def withdraw_labels(
        self,
        *,
        chip: int | Sequence[int] = (),
        annotator: str | int | None = None,
        from_: File | None = None,
        since: str | datetime | None = None,
    ) -> results.Decided:
        """Stop counting the labels that meet all the conditions. Return the chips changed.

        What they had displaced counts again, and nothing is deleted.

        Args:
            chip: One chip's id, or several.
            annotator: An email address or a user's id in Label Studio.
            from_: A file or package that was imported, or the workspace where they were made.
            since: Only those made from this time on, which is local unless it says otherwise.

        Example:
            workspace.withdraw_labels(from_="wrong.gpkg")
        """
        from alearn.steps.labels import LabelFilter, withdraw

        with self._open("labels withdraw") as campaign:
            return withdraw(campaign, LabelFilter.of(chip, annotator, _path(from_), since))

    def restore_labels(
        self,
        *,
        chip: int | Sequence[int] = (),
        annotator: str | int | None = None,
        from_: File | None = None,
        since: str | datetime | None = None,
    ) -> results.Decided:
        """Undo `withdraw_labels` for the labels that meet all the conditions. Return as it does.

        Args:
            chip: One chip's id, or several. One with only deleted annotations gets those back.
            annotator: An email address or a user's id in Label Studio.
            from_: A file or package that was imported, or the workspace where they were made.
            since: Only those made from this time on, which is local unless it says otherwise.
        """
        from alearn.steps.labels import LabelFilter, restore

        with self._open("labels restore") as campaign:
            return restore(campaign, LabelFilter.of(chip, annotator, _path(from_), since))

    def confirm_labels(self, *, chip: int | Sequence[int]) -> results.Decided:
        """Say that flagged labels are right as they are. Return as `withdraw_labels` does.

        Args:
            chip: One chip's id, or several. The label that counts on each is confirmed.
        """
        from alearn.steps.labels import confirm

        with self._open("labels confirm") as campaign:
            return confirm(campaign, chip)

    def cancel(self, *, pull: bool = True) -> int:
        """Give the open round's unlabelled chips back to the pool, and return how many.

        With no round open, give back those that earlier rounds left waiting.

        Args:
            pull: First take what annotators have finished.
        """
        from alearn.steps.cancel import cancel
        from alearn.steps.pull import pull_first

        with self._open("cancel") as campaign:
            if pull:
                pull_first(campaign)
            return cancel(campaign)

    def finetune(
        self,
        merge: str = "magmax",
        *,
        scale: float | None = None,
        epochs: int | None = None,
        minutes: float | None = None,
        pull: bool = True,
    ) -> results.Finetuned:
        """Train on all labels so far, merge, close the round and report. Return its figures.

        If only `merge` or `scale` differs from the last round's, it merges again without training.

        Args:
            merge: "magmax" or "none".
            scale: Of the merge, from 0 (the base) to 1. By default it is chosen on val, and the
                unmerged model is put to use if it is clearly better there.
            epochs: By default, by the base and the number of labels.
            minutes: A budget for all but the pull, to which the training is fitted.
            pull: First take what annotators have finished.
        """
        from alearn.campaign.models import require_model
        from alearn.states import RoundState
        from alearn.steps.finetune import FinetuneOptions, finetune
        from alearn.steps.pull import pull_first
        from alearn.steps.report import report

        options = FinetuneOptions(merge, scale, epochs, minutes)
        with self._open("finetune", imagery=True) as campaign:
            if pull:
                pull_first(campaign)
            round = finetune(campaign, options)
            page, evaluation = report(campaign)
            model = self.root / require_model(campaign).path
            accepted = round.state is RoundState.CLOSED
            choice = round.training["choice"] if round.training else None
            return results.Finetuned(round.number, accepted, model, evaluation, page, choice)

    def models(self) -> results.ModelList:
        """Return every model with its parents, labels and figures, and which is in use."""
        from alearn.steps.models import list_models

        with self._open(None, imagery=True) as campaign:
            return list_models(campaign)

    def use(self, model: int | str) -> results.Used:
        """Score, offer outlines and map with another model, and let the next round follow from it.

        Args:
            model: A round, for the model that it ended with; "2:finetuned" or "2:merged"; or 0.

        Example:
            workspace.use(1)  # roll back
        """
        from alearn.steps.use import use

        with self._open("use") as campaign:
            return use(campaign, str(model))

    @staticmethod
    def merge(
        base: File, *tuned: File, out: File, method: str = "magmax", scale: float = 0.75
    ) -> Path:
        """Merge checkpoints, which needs no workspace. Return the path of the result.

        Args:
            base: A checkpoint, or a published name.
            tuned: Its fine-tuned checkpoints, in the order of training.
            out: The checkpoint to write.
            method: "magmax".
            scale: From 0 (the base) to 1.
        """
        from alearn.steps.merge import merge

        with _refusals():
            merge(str(base), [Path(path) for path in tuned], Path(out), method, scale)
        return Path(out).resolve()

    def evaluate(
        self,
        protocol: str = "default",
        *,
        robustness: bool = False,
        model: File | Sequence[File] | None = None,
        average_views: bool = False,
        zones: File | None = None,
    ) -> results.Evaluation:
        """Return every model's figures on the held-out chips, and the changes between them.

        Args:
            protocol: "default", "polygons" or "ftw".
            robustness: Add PRUE's four measures and Sentinel-2's offset, for the base and the model
                in use.
            model: Checkpoints or published names from elsewhere, to score beside ours.
            average_views: Predict as `predict` does with this option.
            zones: Polygons, such as municipalities, to break the figures down by.
        """
        from alearn.steps.evaluate import evaluate

        with self._open("evaluate", imagery=True) as campaign:
            return evaluate(
                campaign, protocol, robustness, _several(model), average_views, _path(zones)
            )

    def report(self, *, zones: File | None = None) -> Path:
        """Write `report.html` with `metrics.csv` beside it, and return the page's path.

        Args:
            zones: Polygons to break the figures down by. By default, those in the settings.
        """
        from alearn.steps.report import report

        with self._open("report", imagery=True) as campaign:
            page, _ = report(campaign, _path(zones))
            return page

    def simulate(
        self,
        fields: File,
        strategy: str | Sequence[str],
        *,
        rounds: int,
        n: int | None = None,
        hours: float | None = None,
        holdout: int | None = None,
        own_first_round: bool = False,
        seeds: Sequence[int] = (1, 2, 3),
        unknown: File | None = None,
        epochs: int | None = None,
    ) -> results.Simulation:
        """Replay the loop with a survey as the annotator. Return each arm's accuracy by round.

        Args:
            fields: Every field on the imagery.
            strategy: The arms to compare. Join the parts of one with +, as "confidence+diverse".
                With "+patch112", a square of 112 px is labelled of each chip.
            rounds: How many, with the shared first one of an `imagenet:` start.
            n: Chips in each round.
            hours: In place of `n`, the hours of training labels in each round.
            holdout: How many held-out chips are labelled. By default, as in `select`.
            own_first_round: From `imagenet:`, an arm that needs no model chooses its first round.
            seeds: Each arm runs once for each.
            unknown: Polygons of the ground that `fields` has not surveyed.
            epochs: Of each round. By default, by the base and the number of labels.
        """
        from alearn.simulation import Experiment, simulate

        arms = _several(strategy)
        with self._open("simulate", imagery=True):
            experiment = Experiment(
                Path(fields),
                _path(unknown),
                arms,
                rounds,
                n,
                seeds,
                epochs,
                hours,
                holdout,
                own_first_round,
            )
        with self._open(None) as campaign:  # real rounds can go on meanwhile
            return simulate(campaign, experiment)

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
        average_views: bool = False,
        year: int | None = None,
        within: File | None = None,
        min_probability: float | None = None,
        zones: File | None = None,
        view: bool = False,
        scheduler: str | None = None,
        reflectance_scale: Scale = None,
        nodata: float | None = None,
        bands: Sequence[int] = (),
        fast: bool = False,
    ) -> results.Mapped:
        """Map scenes, or else the workspace's own. Return the file, its fields and hectares.

        If it is stopped, it resumes.

        Args:
            paths: 8-band stacks or their URLs, folders of them, or FTW folders.
            out: Fields as .gpkg, .parquet, .fgb, .geojson, .shp or .kml; or classes as .tif.
            window_a: The earlier season of one more scene.
            window_b: Its later season, on the same grid.
            offset: What to take off the pixels: one number, or one for each window.
            model: A checkpoint or a published name. By default, the model in use.
            tile_size: In pixels, a multiple of 32. By default, 256.
            overwrite: Replace `out` if it exists.
            average_views: Average four turned and mirrored views, in four times the time.
            year: The one to map, where there are several.
            within: Polygons. Only the fields whose middle lies in one are mapped.
            min_probability: Leave out the fields that are less likely than this to be right.
            zones: Polygons whose names the fields get. By default, those in the settings.
            view: Also write a map page, beside `out`.
            scheduler: The address of a Dask cluster to map on.
            reflectance_scale: The value of full reflectance: one, or by window, colour or band.
            nodata: A value that stands for no data, and that no tag names.
            bands: The numbers of R, G, B and NIR, from 1: four, or eight for both windows.
            fast: Run the model in int8, and check on a sample how far that differs.

        Example:
            print(workspace.predict(out="2024.gpkg", year=2024, view=True).farmland)
        """
        from alearn.steps.predict import PredictOptions, predict

        options = PredictOptions(
            Path(out),
            str(model) if model else None,
            tile_size,
            overwrite,
            average_views,
            fast=fast,
            year=year,
            within=_path(within),
            min_probability=min_probability,
            zones=_path(zones),
            view=view,
            scheduler=scheduler,
        )
        reading = _reading(offset, reflectance_scale, nodata, bands)
        imagery = _imagery(paths, window_a, window_b, reading)
        with self._open(None, imagery=not imagery) as campaign:
            return predict(campaign, imagery, options)

    def change(
        self,
        earlier: File | None = None,
        later: File | None = None,
        *,
        out: File,
        offset: Offset = None,
        model: File | None = None,
        tile_size: int | None = None,
        overwrite: bool = False,
        years: Sequence[int] = (),
        window_a: Sequence[File] = (),
        window_b: Sequence[File] = (),
        reflectance_scale: Scale = None,
        nodata: float | None = None,
        bands: Sequence[int] = (),
    ) -> results.Changed:
        """Write the fields that changed between two years, and a mask. Return their hectares.

        Args:
            earlier: One year's 8-band stack, or a folder of them.
            later: Another year's, on the same grid.
            out: The mask as .tif, or the fields as in `predict`. The other goes beside it.
            offset: What to take off the pixels: one number, or one for each year.
            model: A checkpoint or a published name. By default, the model in use.
            tile_size: In pixels, a multiple of 32. By default, 256.
            overwrite: Replace the outputs if they exist.
            years: Two years of the workspace, in place of imagery; or else the imagery's years.
            window_a: The earlier season of each year, in place of stacks.
            window_b: The later season of each.
            reflectance_scale: The value of full reflectance: one, or by window, colour or band.
            nodata: A value that stands for no data, and that no tag names.
            bands: The numbers of R, G, B and NIR, from 1: four, or eight for both windows.

        Example:
            print(workspace.change(years=(2023, 2024), out="change.gpkg").changes["new"])
        """
        from alearn.campaign.mapper import MapOptions
        from alearn.steps.change import change

        options = MapOptions(Path(out), str(model) if model else None, tile_size, overwrite)
        first, second = (
            _reading(taken, reflectance_scale, nodata, bands) for taken in _pair(offset)
        )
        imagery = [_imagery([stack], None, None, first) for stack in (earlier, later) if stack]
        for a, b in zip_longest(_several(window_a), _several(window_b)):
            imagery.append(_imagery([], a, b, first))
        imagery[1:] = [replace(year, reading=second) for year in imagery[1:]]
        with self._open(None, imagery=not imagery) as campaign:
            return change(campaign, imagery, years, options)

    def export(self, folder: File) -> results.Exported:
        """Write the labelled chips in FTW's layout, their polygons, the model in use and its card.

        Args:
            folder: A new or empty one.
        """
        from alearn.steps.export import export

        with self._open("export", imagery=True) as campaign:
            return export(campaign, Path(folder))

    def status(self) -> results.Status:
        """Return the chips and rounds, with the open round's progress if Label Studio answers."""
        from alearn.steps.status import status

        with self._open(None) as campaign:
            return status(campaign)

    @contextmanager
    def studio(self, host: str = "127.0.0.1", port: int = 8080) -> Iterator[results.Studio]:
        """Run the workspace's own Label Studio, with `assist`, for the length of a `with` block.

        Args:
            host: "0.0.0.0" opens it to the network.
            port: To listen on.
        """
        from alearn.steps.assist import assist
        from alearn.steps.studio import studio

        with self._open(None) as campaign:
            folder = campaign.studio_folder
        with (
            _refusals(),
            studio(folder, host, port) as (running, address),
            assist(self.root, "127.0.0.1", 0, None, address),
        ):
            yield running

    @contextmanager
    def assist(
        self, host: str = "127.0.0.1", port: int = 9090, *, url: str | None = None
    ) -> Iterator[results.Assisting]:
        """Propose outlines to a team's own Label Studio, for the length of a `with` block.

        Args:
            host: "0.0.0.0" lets a server on another machine reach it. Only that server is answered.
            port: To listen on.
            url: How the server reaches it, if not by this machine's name and that port.
        """
        from alearn.steps.assist import assist

        with _refusals(), assist(self.root, host, port, url) as assisting:
            yield assisting

    @contextmanager
    def _open(self, writer: str | None, imagery: bool = False) -> Iterator["Campaign"]:
        """`writer` names a command that writes. One that reads `imagery` has it checked first."""
        from alearn.campaign.opening import open_campaign

        with _refusals(), open_campaign(self.root, writer and f"`alearn {writer}`") as campaign:
            if imagery:
                from alearn.campaign.imagery import check_imagery
                from alearn.campaign.upgrade import complete_records

                check_imagery(campaign)
                if writer:
                    complete_records(campaign)
            yield campaign


def _is_workspace(folder: Path) -> bool:
    return folder.is_dir() and (folder / "alearn.toml").is_file()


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
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        raise ModelError(
            "The GPU has run out of memory. Close what else uses it; or lower batch_size under "
            '[training] in alearn.toml, or --tile-size; or set device = "cpu". Then run the '
            "command again: no label or finished work is lost."
        ) from error


def _path(file: File | None) -> Path | None:
    return None if file is None else Path(file)


def _several(given: File | Sequence[File] | None) -> list[str]:
    return list(map(str, [given] if isinstance(given, File) else given or []))


def _pair(offset: Offset) -> tuple[float | None, float | None]:
    return offset if isinstance(offset, tuple) else (offset, offset)


def _reading(
    offset: Offset = None,
    scale: Scale = None,
    nodata: float | None = None,
    bands: Sequence[int] = (),
) -> "Reading":
    from alearn.chips.opening import Reading

    scales = [scale] if isinstance(scale, int | float) else scale or []
    return Reading(_pair(offset), tuple(scales), nodata, tuple(bands))


def _imagery(
    paths: Sequence[File], a: File | None, b: File | None, reading: "Reading"
) -> "Imagery":
    from alearn.chips.opening import Imagery

    windows = [locate(window) if window else None for window in (a, b)]
    return Imagery([locate(path) for path in paths], windows[0], windows[1], reading)
