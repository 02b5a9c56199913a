"""Maps whole scenes."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import geopandas as gpd
import numpy as np
from affine import Affine
from sqlmodel import col, select

from alearn.chips.chip import BACKGROUND, INTERIOR, Classes
from alearn.chips.scenes import Imagery, Scene
from alearn.errors import ImageryError, ModelError, OutputError
from alearn.files import scratch_beside
from alearn.mapping import blending, outputs
from alearn.mapping.blending import Strip
from alearn.mapping.fields import SHARE, fields_of
from alearn.mapping.mosaic import Mosaic, mosaics
from alearn.model.engine import STRIDE, Engine, Order, engine_for
from alearn.results import Mapped
from alearn.store.chips import Chips
from alearn.store.sources import scene_of
from alearn.store.store import Store
from alearn.store.tables import Source
from connectors.locations import Location
from connectors.rasters import small_cache

log = logging.getLogger(__name__)

CLASSES = {"background": (242, 242, 242), "interior": (86, 180, 233), "boundary": (20, 33, 61)}
TILE, LARGEST_TILE = 256, 2048


@dataclass(frozen=True)
class Options:
    out: Path
    model: str | None
    tile_size: int | None
    overwrite: bool


def predict(store: Store, imagery: Imagery, options: Options) -> Mapped:
    chips = Chips(store)
    parts = mosaics(imagery.scenes() if imagery else _own_scenes(chips))
    outputs.check_output(options.out, options.overwrite, imagery_files(store, parts))
    if outputs.is_raster(options.out) and len(parts) > 1:
        raise OutputError(
            f"The imagery lies in {len(parts)} separate pieces or grids, which make no one raster. "
            "Name one scene, or write the fields of all as .gpkg or .parquet."
        )
    with scratch_beside(options.out, "work") as scratch, small_cache():
        mapper, draft = Mapper(chips, parts, options, scratch), scratch / "classes.tif"
        if outputs.is_raster(options.out):
            mapper.require_data(mapper.classify(parts[0], draft, confidence=False), parts)
            outputs.write_cog(draft, options.out, CLASSES)
            return Mapped(options.out.resolve(), None)
        layers, has_data = [], False
        for mosaic in parts:
            has_data |= mapper.classify(mosaic, draft, confidence=True)
            layers.append(mapper.fields(mosaic, draft))
        mapper.require_data(has_data, parts)
        count = mapper.write(outputs.combine(layers), options.out)
    if not count:
        log.warning("The model finds no field in this imagery, so the layer is empty.")
    return Mapped(options.out.resolve(), count)


def imagery_files(store: Store, parts: Sequence[Mosaic]) -> set[Location]:
    """Those of the mosaics, and the workspace's own."""
    scenes = [scene for mosaic in parts for scene, _ in mosaic.members]
    scenes += [scene_of(source, store.root) for source in store.session.exec(select(Source))]
    return {part.location for scene in scenes for part in scene.parts}


def _own_scenes(chips: Chips) -> list[Scene]:
    query = select(Source.id).where(~col(Source.retain)).order_by("id")
    scenes = [chips.scene(id) for id in chips.store.session.exec(query).all()]
    if not scenes:
        raise ImageryError("The workspace has no imagery. Name some, or `alearn add` it first.")
    return scenes


class Mapper:
    """A model, ready for some mosaics, with the workspace's rules for what is a field."""

    def __init__(
        self, chips: Chips, parts: Sequence[Mosaic], options: Options, scratch: Path
    ) -> None:
        self._chips, self._floor = chips, chips.store.settings.min_field_area
        self._tile = options.tile_size or max(TILE, chips.size)
        if self._tile % STRIDE or not 0 < self._tile <= LARGEST_TILE:
            raise ModelError(
                f"The model cannot take tiles of {self._tile} px. Choose a multiple of {STRIDE} up "
                f"to {LARGEST_TILE}, such as --tile-size {TILE}."
            )
        checkpoint, self._digest = _checkpoint(chips.store, options.model, scratch)
        tiles = sum(blending.count_tiles(mosaic, self._tile) for mosaic in parts)
        device = chips.store.settings.device
        self._engine: Engine = engine_for(
            Order(checkpoint, self._digest, self._tile, tiles, device)
        )

    def strips(self, mosaic: Mosaic, progress: bool = True) -> Iterator[Strip]:
        return blending.strips(mosaic, self._engine, self._tile, progress)

    def classify(self, mosaic: Mosaic, path: Path, confidence: bool) -> bool:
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
        classes: Classes = strip.logits.argmax(axis=0).astype(np.uint8)
        if self._chips.protocol.masked and self._chips.landcover:
            transform = mosaic.transform @ Affine.translation(0, strip.window.row_off)
            farmed = self._chips.landcover.agriculture(mosaic.crs, transform, classes.shape)
            classes[farmed == 0] = BACKGROUND
        classes[~strip.valid] = outputs.NO_DATA
        return classes

    @staticmethod
    def confidence(strip: Strip) -> Classes:
        return np.asarray(np.rint(strip.probabilities[INTERIOR] * SHARE), np.uint8)

    def fields(self, mosaic: Mosaic, draft: Path) -> gpd.GeoDataFrame:
        return fields_of(draft, mosaic.pixel_area, self._floor)

    def write(self, fields: gpd.GeoDataFrame, path: Path) -> int:
        return outputs.write_fields(fields, path, self._floor, self._digest)

    @staticmethod
    def require_data(has_data: bool, parts: Sequence[Mosaic]) -> None:
        if not has_data:
            raise ImageryError(
                f"{parts[0].members[0][0].name} has no data to map: every pixel is missing in one "
                "window or the other. Check the export and its no-data value."
            )


def _checkpoint(store: Store, name: str | None, scratch: Path) -> tuple[Path, str]:
    """The file and the digest of the named model, or else of the current one."""
    if name:
        from alearn.model.catalogue import load_base

        named = load_base(name)
        named.save(scratch / "model.ckpt")  # a published name brings its own preprocessing
        return scratch / "model.ckpt", named.digest
    if model := store.current_model():
        return store.root / model.path, model.digest
    raise ModelError("There is no model yet. Finish a first round, or name one with --model.")
