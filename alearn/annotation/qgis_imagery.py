"""Writes the imagery of a QGIS package as sparse GeoTIFFs, which store only the chips."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import rasterio
import shapely
from affine import Affine
from rasterio.warp import reproject as warp
from rasterio.windows import Window

from alearn.imagery.chip import Grid
from alearn.imagery.views import VIEWS, chip_mask, render_with_margin
from alearn.imagery.workspace_chips import Chips
from alearn.labels.patches import Patch
from alearn.progress import track
from connectors.rasters import writing

BANDS = [f"{window} {band}" for window in "AB" for band in ("red", "green", "blue", "NIR")]
SPARSE = {"driver": "GTiff", "tiled": True, "sparse_ok": True, "compress": "deflate"}


def write_imagery(chips: Chips, ids: Sequence[int], path: Path) -> None:
    """Write the unchanged bands of some chips of one scene, on that scene's grid."""
    scene = chips.place(ids[0]).scene
    place = {"crs": scene.crs, "transform": scene.transform}
    shape = {"width": scene.width, "height": scene.height, "count": len(BANDS)}
    with (
        writing(path) as name,
        rasterio.open(name, "w", dtype="float32", nodata=np.nan, **shape, **place, **SPARSE) as out,
    ):
        out.descriptions = BANDS
        for id in ids:
            chip = chips.read(id)
            _, _, row, col = chips.place(id)
            pixels = np.where(chip.valid, chip.bands, np.nan)
            out.write(pixels, window=Window(col, row, chips.size, chips.size))


def mosaic_groups(chips: Chips, ids: Sequence[int]) -> list[list[int]]:
    """Return groups of chips that one raster can show, because they share a CRS and no area."""
    footprints = {id: chips.grid(id).footprint for id in ids}
    groups: list[list[int]] = []
    for id in ids:
        grid = chips.grid(id)
        core = grid.to_crs(shapely.box(1, 1, grid.size - 1, grid.size - 1))
        for group in groups:
            is_free = not shapely.intersects(core, [footprints[other] for other in group]).any()
            if is_free and chips.grid(group[0]).crs == grid.crs:
                group.append(id)
                break
        else:
            groups.append([id])
    return groups


def write_views(
    chips: Chips, ids: Sequence[int], patches: Mapping[int, Patch | None], path: Path
) -> None:
    """Write three bands for each view, as Label Studio shows it, on the grid of the first chip."""
    first = chips.grid(ids[0], chips.margin)
    windows = {id: _window(chips.grid(id, chips.margin), first) for id in ids}
    whole = rasterio.windows.union(*windows.values())
    transform = first.transform @ Affine.translation(whole.col_off, whole.row_off)
    place = {"crs": first.crs, "transform": transform}
    shape = {"width": whole.width, "height": whole.height, "count": 3 * len(VIEWS)}
    with (
        writing(path) as name,
        rasterio.open(name, "w+", dtype="uint8", nodata=0, **shape, **place, **SPARSE) as out,
    ):
        for id, at in track(windows.items(), "Drawing views"):
            col, row = at.col_off - whole.col_off, at.row_off - whole.row_off
            window = Window(col, row, at.width, at.height)
            chip = chips.surroundings(id)
            views = [render_with_margin(chip, view, patches[id]) for view in VIEWS]
            pictures = np.dstack(views).clip(1)
            inside = chip_mask(chip)
            layers = np.moveaxis(np.dstack([pictures, inside]), -1, 0) * (chip.valid | inside)
            placed = np.zeros((len(layers), window.height, window.width), np.uint8)
            source = {"src_crs": chip.grid.crs, "src_transform": chip.grid.transform}
            target = {"dst_crs": first.crs, "dst_transform": out.window_transform(window)}
            warp(layers, placed, **source, **target)  # another scene may have another grid
            existing = out.read(window=window)  # a margin must not dim a neighbouring chip
            out.write(np.where(placed[-1] | (existing == 0), placed[:-1], existing), window=window)


def _window(grid: Grid, on: Grid) -> Window:
    left, top, right, bottom = map(round, on.to_pixels(grid.footprint).bounds)
    return Window(left, top, right - left, bottom - top)
