"""Writes the waiting chips out for editing in a GIS."""

from collections import defaultdict
from pathlib import Path

import numpy as np
import rasterio
from rasterio.windows import Window

from alearn.errors import RoundError
from alearn.files import atomic
from alearn.progress import track
from alearn.steps.offer import pre_annotations
from alearn.store import layers
from alearn.store.chips import Chips
from alearn.store.store import Store

BANDS = [f"{window} {band}" for window in "AB" for band in ("red", "green", "blue", "NIR")]


def qgis(store: Store, folder: Path | None) -> Path:
    picks, chips = store.waiting(), Chips(store)
    if not picks:
        raise RoundError("No chips are waiting for labels. Open a round with `alearn select`.")
    folder = folder or store.round_folder(picks[-1].round) / "qgis"
    for name in ("fields.gpkg", "unknown.gpkg", "selection.gpkg"):
        if (folder / name).exists():
            raise RoundError(f"{folder / name} exists, and may hold edits. Name another folder.")
    by_source = defaultdict(list)
    for pick in picks:
        by_source[chips.row(pick.chip_id).source_id].append(pick.chip_id)
    fields: list[layers.Feature] = [
        (id, chips.grid(id).to_ground(field), {})
        for id, offered in pre_annotations(chips, picks)
        for field in offered
    ]
    crs = layers.common_crs(chips, (pick.chip_id for pick in picks))
    with atomic(folder / "fields.gpkg") as scratch:  # so that the files appear together
        for source_id, ids in track(by_source.items(), "Writing imagery"):
            _write_imagery(chips, source_id, ids, scratch.with_name(f"imagery-{source_id}.tif"))
        layers.write(scratch, fields=layers.table(chips, fields, crs, "chip_id"))
        layers.write(
            scratch.with_name("unknown.gpkg"), unknown=layers.table(chips, [], crs, "chip_id")
        )
        layers.write_selection(chips, picks, scratch.with_name("selection.gpkg"))
    return folder.resolve()


def _write_imagery(chips: Chips, source_id: int, ids: list[int], path: Path) -> None:
    """One layer for a scene, on its own grid. The ground between the chips takes no space."""
    scene = chips.scene(source_id)
    with rasterio.open(
        path,
        "w",
        driver="GTiff",
        width=scene.width,
        height=scene.height,
        count=len(BANDS),
        dtype="float32",
        nodata=np.nan,
        crs=scene.crs,
        transform=scene.transform,
        tiled=True,
        sparse_ok=True,
        compress="deflate",
    ) as raster:
        raster.descriptions = BANDS
        for id in ids:
            chip, row = chips.read(id), chips.row(id)
            pixels = np.where(chip.valid, chip.bands, np.nan)
            raster.write(pixels, window=Window(row.col, row.row, chips.size, chips.size))
