"""A model that is ready to map, with the workspace's rules for what is a field."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import geopandas as gpd
import numpy as np
import pandas as pd

from alearn.campaign.chips import Chips
from alearn.campaign.models import exact_engine, inference_spec
from alearn.campaign.older_models import ground_of_checkpoint
from alearn.campaign.sets import LabelledSets
from alearn.campaign.sources import files_of, stamp
from alearn.chips.zones import Zones
from alearn.digests import code_digest, digest
from alearn.errors import ImageryError, ModelError
from alearn.evaluation.reliability import Outcomes, Reliability
from alearn.files import atomic
from alearn.mapping import blending, blocks, drafts, rough
from alearn.mapping.blocks import Block, Drafter, Job
from alearn.mapping.drafts import Draft
from alearn.mapping.fields import fields_of
from alearn.mapping.mosaic import Mosaic
from alearn.model.engine import STRIDE, InferenceSpec
from alearn.progress import track
from alearn.results import Agreement
from alearn.states import Split
from connectors.errors import ConnectorError, RasterError
from connectors.geometry import EQUAL_AREA
from connectors.landcover import LandCoverTerms, map_files
from connectors.locations import Location, locate, public_name
from connectors.vectors import in_crs, slices

if TYPE_CHECKING:
    from alearn.model.torch_engine import TorchEngine

log = logging.getLogger(__name__)

TILE = 256
LARGEST_TILE = 2048
REACH = 4000
"""Metres that are mapped beyond an area, so that the fields on its border are whole."""


@dataclass(frozen=True)
class MapOptions:
    out: Path
    model: str | None
    tile_size: int | None
    overwrite: bool
    averaged: bool = False
    fast: bool = False


def input_files(chips: Chips, mosaics: Sequence[Mosaic]) -> set[Location]:
    """Those of the mosaics, and the workspace's own imagery, masks and land cover."""
    campaign = chips.campaign
    scenes = [scene for mosaic in mosaics for scene, _ in mosaic.members]
    files = [file for source in campaign.store.sources.all() for file in files_of(source)]
    landcover = [locate(path, campaign.root) for path in campaign.settings.landcover.path]
    return {
        *(part.location for scene in scenes for part in scene.parts),
        *(locate(file["path"], campaign.root) for file in files),
        *map_files(landcover),
    }


class Mapper:
    """`model` names the model to a reader of the map, and `job` is all that mapping rests on."""

    def __init__(
        self, chips: Chips, mosaics: Sequence[Mosaic], options: MapOptions, scratch: Path
    ) -> None:
        self.sets = LabelledSets(chips, options.averaged)
        self._mosaics = mosaics
        self._scratch = scratch
        tile = options.tile_size or max(TILE, chips.size)
        if tile % STRIDE or not 0 < tile <= LARGEST_TILE:
            raise ModelError(
                f"The model cannot take tiles of {tile} px. Choose a multiple of {STRIDE} up "
                f"to {LARGEST_TILE}, such as --tile-size {TILE}."
            )
        tiles = sum(blending.count_tiles(mosaic, tile) for mosaic in mosaics)
        name, spec = self._model(options.model, tile, tiles)
        self.model = f"{name} ({spec.digest})"
        self._sample = self._sample_for_int8(spec) if options.fast else []
        calibration = tuple(self._sample[: rough.CALIBRATING])
        masked = self.sets.protocol.masked
        self.job = Job(spec, options.averaged, self._landcover(), masked, calibration)

    def drafts(
        self, kept: Path, scheduler: str | None, within: Zones | None, only_classes: bool = False
    ) -> list[Draft]:
        """Map each mosaic that has data. The blocks that lie in `kept` are not mapped again."""
        plans = dict(self._plans(within))
        needed = [block for blocks in plans.values() for block in blocks]
        missing = [block for block in needed if not (kept / block.name).exists()]
        if len(missing) < len(needed):
            log.info(
                "Resuming, with %d of %d blocks done.", len(needed) - len(missing), len(needed)
            )
        for name, content in self._run(missing, scheduler) if missing else ():
            if content:
                with atomic(kept / name) as path:
                    path.write_bytes(content)
        names, dtype = (blocks.BANDS[:1], "uint8") if only_classes else (blocks.BANDS, "uint16")
        made = []
        for draft, planned in plans.items():
            if files := [kept / block.name for block in planned if (kept / block.name).exists()]:
                drafts.assemble(draft, names, files, dtype)
                made.append(draft)
        if not made:
            raise self.no_data()
        return made

    def fields(self, draft: Draft) -> gpd.GeoDataFrame:
        fields = fields_of(draft.path, draft.mosaic.pixel_area, self.sets.protocol.min_field_area)
        return fields.assign(year=pd.array([draft.mosaic.year] * len(fields), "Int32"))

    def described(self, fields: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
        """The fields that are large enough, with their `area` and all that a client is told."""
        area = np.concatenate([in_crs(some, EQUAL_AREA).area for some in slices(fields)])
        fields = fields.assign(area=area)[area >= self.sets.protocol.min_field_area]
        probability = np.full(len(fields), np.nan)
        if self.reliability:
            probability = self.reliability(*fields[["confidence", "area"]].to_numpy().T)
        covers = {name: self._named(fields[name]) for name in drafts.CODES if name in fields}
        if self.job.landcover and "landcover" in covers:
            years = fields["harvest_year" if "harvest_year" in fields else "year"]
            covers["landcover"] += self._other_years(years)
        return fields.assign(
            hectares=(fields["area"] / 10_000).round(3),
            probability=probability,
            model=pd.array([self.model] * len(fields), "string"),
            **covers,
        ).reset_index(drop=True)

    @cached_property
    def reliability(self) -> Reliability | None:
        """None if val has too few fields to calibrate on, or its imagery is not at hand."""
        try:
            outcomes = self.outcomes(Split.VAL)
        except RasterError as error:
            log.warning("The val chips cannot be read, so fields get no probability. %s", error)
            return None
        return Reliability(outcomes) if outcomes.are_enough else None

    def outcomes(self, split: Split) -> Outcomes:
        """Of the fields that the model predicts on a split's completely labelled chips."""
        complete = self.sets.of(split).where(lambda label: not label.presence_only)
        if not complete:
            return Outcomes.of([], self.sets.protocol)
        examples = track(complete, f"Checking fields on {split}")
        return Outcomes.of(self.sets.protocol.outputs(self._exact, examples), self.sets.protocol)

    def agreement(self) -> Agreement | None:
        """Of a map in int8 with the exact one."""
        if not self._sample:
            return None
        tiles = self._sample[rough.CALIBRATING :]
        floor = self.sets.protocol.min_field_area
        return rough.agreement(self._drafter.engine, self._exact, tiles, floor)

    def no_data(self) -> ImageryError:
        return ImageryError(
            f"{self._mosaics[0].members[0][0].name} has no data to map: every pixel is missing in "
            "one window or the other. Check the export and its no-data value."
        )

    @cached_property
    def _drafter(self) -> Drafter:
        return self.job.start()

    @cached_property
    def _exact(self) -> "TorchEngine":
        from alearn.model import checkpoint

        return exact_engine(self.sets.chips.campaign, checkpoint.load(self.job.model.checkpoint))

    def _sample_for_int8(self, spec: InferenceSpec) -> list[Mosaic]:
        from alearn.model.devices import choose_device

        if choose_device(spec.device).type != "cpu":
            why = "a GPU is faster than int8 on the CPU"
        elif not (tiles := rough.sample_tiles(self._mosaics, spec.size)):
            why = "there is too little imagery for it to save time"
        else:
            return tiles
        log.info("Mapping exactly, in spite of --fast: %s.", why)
        return []

    def _named(self, codes: pd.Series) -> pd.Series:
        legend = self.sets.chips.landcover.legend if self.job.landcover else None
        names = {code: legend.describe([code]) for code in set(codes) if code and legend}
        return codes.map(names).astype("string")

    def _other_years(self, years: pd.Series) -> pd.Series:
        """Return the land cover's year in brackets, for each field that is of another."""
        landcover = self.sets.chips.landcover
        others = {year: landcover.year_for(int(year)) for year in years.dropna().unique()}
        notes = {year: f" ({other})" for year, other in others.items() if other not in (None, year)}
        return years.astype(object).map(notes).astype("string").fillna("")

    def _plans(self, within: Zones | None) -> Iterator[tuple[Draft, list[Block]]]:
        """The draft that each mosaic is to have, and its blocks."""
        job = replace(self.job, model=replace(self.job.model, checkpoint=Path(), count=0))
        terms = repr(job), job.landcover and self.sets.chips.landcover.digest
        grounds = (
            {crs: within.ground(crs) for crs in {m.crs for m in self._mosaics}} if within else {}
        )
        for index, mosaic in enumerate(self._mosaics):
            frame = mosaic.window_over(grounds[mosaic.crs], REACH) if within else mosaic.window
            if frame is None:
                continue
            stamps = [stamp(part.location) for scene, _ in mosaic.members for part in scene.parts]
            name = digest(terms, repr(mosaic), stamps, code_digest(blending, blocks, drafts))
            draft = Draft(mosaic.cropped(frame), self._scratch / f"draft-{index}.tif")
            yield draft, list(blocks.blocks_of(mosaic, frame, name, job.model.size))

    def _run(
        self, missing: list[Block], scheduler: str | None
    ) -> Iterator[tuple[str, bytes | None]]:
        if scheduler:
            from alearn.cluster import on_cluster

            return track(on_cluster(scheduler, self.job, missing), "Mapping, block", len(missing))
        if len(missing) == 1:
            return iter([self._drafter(missing[0], progress=True)])
        return map(self._drafter, track(missing, "Mapping, block"))

    def _landcover(self) -> LandCoverTerms | None:
        """Unless it masks the fields, a map can do without it."""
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

    def _model(self, name: str | None, size: int, count: int) -> tuple[str, InferenceSpec]:
        """The named model, or else the one in use."""
        campaign = self.sets.chips.campaign
        if name:
            from alearn.model.catalogue import load_base

            named = load_base(name)
            learned = ground_of_checkpoint(named, Path(name))
            self.sets = LabelledSets(self.sets.chips, self.sets.protocol.averaged, learned)
            path = self._scratch / "model.ckpt"
            named.save(path)  # a published name brings its own preprocessing
            spec = InferenceSpec(path, named.digest, size, count, campaign.settings.device)
            return public_name(name), spec
        if model := campaign.store.models.in_use():
            return model.name, inference_spec(campaign, model, size, count)
        raise ModelError("There is no model yet. Finish a first round, or name one with --model.")
