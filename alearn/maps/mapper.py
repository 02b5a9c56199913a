"""Runs a model over mosaics, and applies the workspace's rules for what counts as a field."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
from shapely import Polygon

from alearn.digests import code_digest, digest
from alearn.errors import ImageryError, ModelError
from alearn.evaluation.reliability import Outcomes, Reliability
from alearn.evaluation.sets import LabelledSets
from alearn.evaluation.subjects import ModelSubject
from alearn.evaluation.surroundings import Surroundings
from alearn.files import atomic
from alearn.imagery.mosaic import Mosaic
from alearn.imagery.stamps import stamp
from alearn.imagery.stored_scenes import files_of
from alearn.imagery.workspace_chips import Chips
from alearn.imagery.zones import Zones
from alearn.maps import chunks, class_rasters, int8
from alearn.maps.chunks import Chunk, Job, Predictor
from alearn.maps.class_rasters import ClassRaster
from alearn.maps.columns import CHECKED, with_columns
from alearn.maps.fields import fields_of
from alearn.maps.options import MapOptions
from alearn.maps.pixel_size import require_known_pixel_size
from alearn.maps.results import Agreement
from alearn.model import blending
from alearn.model.blending import TILE
from alearn.model.engine import STRIDE, InferenceSpec
from alearn.model.workspace_models import (
    LoadCheckpoint,
    inference_spec,
    trained_area_of,
)
from alearn.progress import track
from alearn.states import Split
from alearn.store import OpenWorkspace
from connectors.errors import ConnectorError, RasterError
from connectors.geometry import EQUAL_AREA
from connectors.landcover import LandCoverArguments, map_files
from connectors.locations import Location, locate, public_name
from connectors.vectors import in_crs, slices

log = logging.getLogger(__name__)

LARGEST_TILE = 2048
BUFFER = 4000
"""The metres that are mapped around an area, so that the fields on its border are whole."""


def input_files(workspace: OpenWorkspace, mosaics: Sequence[Mosaic]) -> set[Location]:
    """Return the files of the mosaics, and of the workspace's imagery, masks and land cover."""
    mapped = {part.location for each in mosaics for scene in each.scenes for part in scene.parts}
    paths = [file["path"] for scene in workspace.store.scenes.all() for file in files_of(scene)]
    landcover = [locate(path, workspace.root) for path in workspace.settings.landcover.path]
    return {*mapped, *(locate(path, workspace.root) for path in paths), *map_files(landcover)}


class Mapper:
    """A model that is ready to map some mosaics. `model` is its name in the field layer."""

    def __init__(
        self,
        workspace: OpenWorkspace,
        chips: Chips,
        mosaics: Sequence[Mosaic],
        options: MapOptions,
        scratch: Path,
        load: LoadCheckpoint,
        averaged: bool = False,
        fast: bool = False,
    ) -> None:
        self._workspace = workspace
        self.sets = LabelledSets(workspace, chips, averaged)
        self._mosaics = mosaics
        self._scratch = scratch
        tile = options.tile_size or max(TILE, chips.size)
        if tile % STRIDE or not 0 < tile <= LARGEST_TILE:
            raise ModelError(
                f"The model cannot take tiles of {tile} px. Choose a multiple of {STRIDE} up "
                f"to {LARGEST_TILE}, such as --tile-size {TILE}."
            )
        tiles = sum(blending.count_tiles(mosaic, tile) for mosaic in mosaics)
        self._learned_metres: float | None = None
        self.name, spec = self._model(options.model, load, tile, tiles)
        require_known_pixel_size(workspace, chips, mosaics, options.model, self._learned_metres)
        self.model = f"{self.name} ({spec.digest})"
        self._sample = self._sample_for_int8(spec) if fast else []
        calibration = tuple(self._sample[: int8.CALIBRATION_TILES])
        masked = self.sets.protocol.masked
        self.job = Job(spec, averaged, self._landcover(), masked, calibration)

    def predict(
        self, folder: Path, scheduler: str | None, within: Zones | None, only_classes: bool = False
    ) -> list[ClassRaster]:
        """Return a raster for each mosaic that has data, reusing any chunks in `folder`."""
        plans = dict(self._plans(within))
        needed = [chunk for planned in plans.values() for chunk in planned]
        missing = [chunk for chunk in needed if not (folder / chunk.name).exists()]
        if done := len(needed) - len(missing):
            log.info("Resuming, with %d of %d chunks done.", done, len(needed))
        for name, content in self._run(missing, scheduler) if missing else ():
            if content:
                with atomic(folder / name) as path:
                    path.write_bytes(content)
        names, dtype = (chunks.BANDS[:1], "uint8") if only_classes else (chunks.BANDS, "uint16")
        made = []
        for raster, planned in plans.items():
            paths = (folder / chunk.name for chunk in planned)
            if files := [path for path in paths if path.exists()]:
                class_rasters.assemble(raster, names, files, dtype)
                made.append(raster)
        if not made:
            raise self.no_data_error()
        return made

    def fields(self, raster: ClassRaster) -> gpd.GeoDataFrame:
        """Return the fields of a raster, with their `year`."""
        fields = fields_of(raster.path, raster.mosaic.pixel_area, self.sets.protocol.min_field_area)
        return fields.assign(year=pd.array([raster.mosaic.year] * len(fields), "Int32"))

    def fields_on(self, chip_id: int) -> list[Polygon]:
        """Map one chip of the workspace with its surroundings, and return its fields in pixels."""
        return self._surroundings.of(*self.sets.mosaic_of(chip_id)).fields

    def with_columns(self, fields: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
        """Return the fields that are checked or large enough, with their `area` and columns."""
        area = np.concatenate([in_crs(some, EQUAL_AREA).area for some in slices(fields)])
        is_kept = (area >= self.sets.protocol.min_field_area) | (fields["source"] == CHECKED)
        fields = fields.assign(area=area)[is_kept.to_numpy(bool)]
        landcover = self.sets.chips.landcover if self.job.landcover else None
        return with_columns(fields, self.model, self.reliability, landcover)

    @cached_property
    def reliability(self) -> Reliability | None:
        """Return the calibration of probabilities, or None if val is too small or unreadable."""
        try:
            outcomes = self.outcomes(Split.VAL)
        except RasterError as error:
            log.warning("The val chips cannot be read, so fields get no probability. %s", error)
            return None
        return Reliability(outcomes) if outcomes.are_enough else None

    def outcomes(self, split: Split) -> Outcomes:
        """Return which predicted fields are correct, on a split's completely labelled chips."""
        complete = self.sets.of(split).where(lambda label: not label.presence_only)
        if not complete:
            return Outcomes.of([])
        return Outcomes.of(self._exact.matches(complete))

    def agreement(self) -> Agreement | None:
        """Return how closely the int8 model matches the exact one, or None if it was not used."""
        if not self._sample:
            return None
        tiles = self._sample[int8.CALIBRATION_TILES :]
        floor = self.sets.protocol.min_field_area
        return int8.agreement(self._predictor.engine, self._exact.engine, tiles, floor)

    def no_data_error(self) -> ImageryError:
        """Return the error for imagery in which no pixel has data."""
        return ImageryError(
            f"{self._mosaics[0].scenes[0].name} has no data to map: every pixel is missing in "
            "one window or the other. Check the export and its no-data value."
        )

    @cached_property
    def _predictor(self) -> Predictor:
        return self.job.start()

    @cached_property
    def _surroundings(self) -> Surroundings:
        return self._exact.surroundings(self.sets)

    @cached_property
    def _exact(self) -> ModelSubject:
        from alearn.model import checkpoint

        spec = self.job.model
        load = partial(checkpoint.load, spec.checkpoint)
        return ModelSubject(self._workspace, self.name, spec.digest, load)

    def _sample_for_int8(self, spec: InferenceSpec) -> list[Mosaic]:
        from alearn.model.devices import choose_device

        if choose_device(spec.device).type != "cpu":
            why = "a GPU is faster than int8 on the CPU"
        elif not (tiles := int8.sample_tiles(self._mosaics, spec.size)):
            why = "there is too little imagery for it to save time"
        else:
            return tiles
        log.info("--fast is not used, because %s.", why)
        return []

    def _plans(self, within: Zones | None) -> Iterator[tuple[ClassRaster, list[Chunk]]]:
        """Yield the raster to write for each mosaic, and its chunks."""
        job = replace(self.job, model=replace(self.job.model, checkpoint=Path(), count=0))
        code = code_digest(blending, chunks, class_rasters)
        inputs = repr(job), job.landcover and self.sets.chips.landcover.digest, code
        areas = {c: within.union(c) for c in {m.crs for m in self._mosaics}} if within else {}
        for index, mosaic in enumerate(self._mosaics):
            frame = mosaic.window_over(areas[mosaic.crs], BUFFER) if within else mosaic.window
            if frame is None:
                continue
            stamps = [stamp(part.location) for scene in mosaic.scenes for part in scene.parts]
            name = digest(inputs, repr(mosaic), stamps)
            raster = ClassRaster(mosaic.cropped(frame), self._scratch / f"classes-{index}.tif")
            yield raster, list(chunks.chunks_of(mosaic, frame, name, job.model.size))

    def _run(
        self, missing: list[Chunk], scheduler: str | None
    ) -> Iterator[tuple[str, bytes | None]]:
        if scheduler:
            from alearn.model.cluster import on_cluster

            return track(on_cluster(scheduler, self.job, missing), "Mapping chunks", len(missing))
        if len(missing) == 1:
            return iter([self._predictor(missing[0], progress=True)])
        return map(self._predictor, track(missing, "Mapping chunks"))

    def _landcover(self) -> LandCoverArguments | None:
        """Return the land cover, which is optional unless it masks the fields."""
        landcover = self.sets.chips.landcover
        try:
            if self.sets.protocol.masked:
                landcover.require_years(mosaic.year for mosaic in self._mosaics)
            return landcover.terms
        except ConnectorError as error:
            if self.sets.protocol.masked:
                raise
            log.warning("The fields get no land cover. %s", error)
            return None

    def _model(
        self, name: str | None, load: LoadCheckpoint, size: int, count: int
    ) -> tuple[str, InferenceSpec]:
        """Return the name and specification of the named model, or else of the one in use."""
        workspace = self._workspace
        if name:
            named = load(name)
            self._learned_metres = named.lineage.get("pixel_size")
            averaged = self.sets.protocol.averaged
            self.sets = LabelledSets(workspace, self.sets.chips, averaged, trained_area_of(named))
            path = self._scratch / "model.ckpt"
            named.save(path)  # with the preprocessing that belongs to a published model
            spec = InferenceSpec(path, named.digest, size, count, workspace.settings.device)
            return public_name(name), spec
        if model := workspace.store.models.in_use():
            return model.name, inference_spec(workspace, model, size, count)
        raise ModelError("There is no model yet. Finish a first round, or name one with --model.")
