"""A model that is ready to map, with the workspace's rules for what is a field."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import geopandas as gpd
import numpy as np
from affine import Affine

from alearn.campaign.campaign import Campaign
from alearn.campaign.landcover import ConfiguredLandCover
from alearn.campaign.models import inference_spec
from alearn.campaign.sources import files_of
from alearn.chips.chip import INTERIOR, UNKNOWN, Classes
from alearn.errors import ImageryError, ModelError
from alearn.evaluation.protocol import Protocol
from alearn.mapping import blending, outputs
from alearn.mapping.blending import Strip
from alearn.mapping.fields import SHARE, fields_of
from alearn.mapping.mosaic import Mosaic
from alearn.model.engine import STRIDE, InferenceSpec
from alearn.model.fastest import fastest_engine
from alearn.model.prediction import classify
from connectors.landcover import map_files
from connectors.locations import Location, locate

TILE = 256
LARGEST_TILE = 2048


@dataclass(frozen=True)
class MapOptions:
    out: Path
    model: str | None
    tile_size: int | None
    overwrite: bool
    averaged: bool = False


def input_rasters(campaign: Campaign, mosaics: Sequence[Mosaic]) -> set[Location]:
    """Those of the mosaics, and the workspace's own imagery, masks and land cover."""
    scenes = [scene for mosaic in mosaics for scene, _ in mosaic.members]
    files = [file for source in campaign.store.sources.all() for file in files_of(source)]
    landcover = [locate(path, campaign.root) for path in campaign.settings.landcover.path]
    return {
        *(part.location for scene in scenes for part in scene.parts),
        *(locate(file["path"], campaign.root) for file in files),
        *map_files(landcover),
    }


class Mapper:
    def __init__(
        self, campaign: Campaign, mosaics: Sequence[Mosaic], options: MapOptions, scratch: Path
    ) -> None:
        self._protocol = Protocol.of(campaign.settings)
        self._landcover = ConfiguredLandCover(campaign).map if self._protocol.masked else None
        self._averaged = options.averaged
        self._tile = options.tile_size or max(TILE, campaign.settings.model.chip_size)
        if self._tile % STRIDE or not 0 < self._tile <= LARGEST_TILE:
            raise ModelError(
                f"The model cannot take tiles of {self._tile} px. Choose a multiple of {STRIDE} up "
                f"to {LARGEST_TILE}, such as --tile-size {TILE}."
            )
        tiles = sum(blending.count_tiles(mosaic, self._tile) for mosaic in mosaics)
        self._spec = _spec(campaign, options.model, scratch, self._tile, tiles)
        self._engine = fastest_engine(self._spec)

    def strips(self, mosaic: Mosaic, progress: bool = True) -> Iterator[Strip]:
        return blending.strips(mosaic, self._engine, self._tile, progress, self._averaged)

    def write_draft(self, mosaic: Mosaic, path: Path, confidence: bool) -> bool:
        """Write a draft of the classes, and say whether there was any data."""
        has_data = False
        with outputs.draft(path, mosaic, ["class", "confidence"][: 1 + confidence]) as draft:
            for strip in self.strips(mosaic):
                has_data |= bool(strip.valid.any())
                draft.write(self.classes(mosaic, strip), 1, window=strip.window)
                if confidence:
                    draft.write(self.confidence(strip), 2, window=strip.window)
        return has_data

    def classes(self, mosaic: Mosaic, strip: Strip) -> Classes:
        agriculture = None
        if self._landcover:
            transform = mosaic.transform @ Affine.translation(0, strip.window.row_off)
            agriculture = self._landcover.agriculture(mosaic.crs, transform, strip.valid.shape)
        classes = classify(strip.logits, strip.valid, agriculture)
        classes[classes == UNKNOWN] = outputs.NO_DATA
        return classes

    @staticmethod
    def confidence(strip: Strip) -> Classes:
        return np.asarray(np.rint(strip.probabilities[INTERIOR] * SHARE), np.uint8)

    def fields(self, mosaic: Mosaic, draft: Path) -> gpd.GeoDataFrame:
        return fields_of(draft, mosaic.pixel_area, self._protocol.min_field_area)

    def write(self, fields: gpd.GeoDataFrame, path: Path) -> int:
        return outputs.write_fields(fields, path, self._protocol.min_field_area, self._spec.digest)

    @staticmethod
    def require_data(has_data: bool, mosaics: Sequence[Mosaic]) -> None:
        if not has_data:
            raise ImageryError(
                f"{mosaics[0].members[0][0].name} has no data to map: every pixel is missing in "
                "one window or the other. Check the export and its no-data value."
            )


def _spec(
    campaign: Campaign, name: str | None, scratch: Path, size: int, count: int
) -> InferenceSpec:
    """Of the named model, or else of the one in use."""
    if name:
        from alearn.model.catalogue import load_base

        named = load_base(name)
        path = scratch / "model.ckpt"
        named.save(path)  # a published name brings its own preprocessing
        return InferenceSpec(path, named.digest, size, count, campaign.settings.device)
    if model := campaign.store.models.in_use():
        return inference_spec(campaign, model, size, count)
    raise ModelError("There is no model yet. Finish a first round, or name one with --model.")
