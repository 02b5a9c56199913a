"""Pools of any size from France's 1,720 pictures, with synthetic land cover, and a U-Net/B3."""

import shutil
from functools import cache

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
import shapely
import sustainbench
from affine import Affine
from france import VAL_CHIPS, make_workspace
from harness import alearn, sample_data
from material import CHIP, CRS, PLACE, TILED
from rasterio.warp import reproject
from rasterio.windows import Window, subdivide
from scipy import ndimage
from trials import RECIPES

CELL = 32
SOY = 39
FOREST = 3


@cache
def pictures():
    table = pd.read_csv(sample_data() / "france/clean_data.csv")
    return list(table.assign(aoi_id=table["indices"].astype(str)).itertuples())


def chip(number, rng):
    """Four bands and the classes. A picture is mirrored out to 256 px.

    Each time that it comes again, it is shifted, turned and lit another way.
    """
    window, _, classes = sustainbench.rasters(pictures()[number % len(pictures())], True).values()
    margin = CHIP - sustainbench.SIZE
    layers = np.pad(np.concatenate([window, classes]), [(0, 0), *[(margin, margin)] * 2], "reflect")
    row, col = rng.integers(margin + 1, size=2)
    layers = layers[:, row : row + CHIP, col : col + CHIP]
    if number < len(pictures()):
        return layers[:4], layers[4]
    layers = np.rot90(layers, rng.integers(4), (1, 2))[..., :: rng.choice([1, -1])]
    gains = rng.uniform(0.85, 1.15) * rng.uniform(0.95, 1.05, 3)[[0, 1, 2, 1], None, None]
    return (layers[:4] * gains).clip(1).astype("uint16"), layers[4]


def scene(folder, rows, cols):
    """Return the imagery, of so many chips, and its land cover."""
    imagery = folder / f"france-{rows}x{cols}.tif"
    landcover = imagery.with_stem(f"{imagery.stem}-landcover")
    if landcover.exists():
        return imagery, landcover
    rng = np.random.default_rng(0)
    cells = CHIP // CELL
    farmed = np.empty((rows, cells, cols, cells))
    grid = cols * CHIP, rows * CHIP, 8, CRS, PLACE, "uint16"
    with rasterio.open(imagery, "w", "GTiff", *grid, **TILED, num_threads=2) as raster:
        for number, window in enumerate(subdivide(Window(0, 0, *grid[:2]), CHIP, CHIP)):
            bands, classes = chip(number, rng)
            raster.write(np.concatenate([bands, bands]), window=window)
            shares = (classes > 0).reshape(cells, CELL, cells, CELL).mean(axis=(1, 3))
            farmed[number // cols, :, number % cols] = shares
    _write_landcover(landcover, farmed.reshape(rows * cells, -1), rng)
    return imagery, landcover


def _write_landcover(path, farmed, rng):
    """The masks in cells of 320 m, with errors a few cells wide; in degrees and at 30 m."""
    errors = ndimage.gaussian_filter(rng.normal(size=farmed.shape), 2)
    codes = np.where(farmed + 0.3 * errors / errors.std() > 0.5, SOY, FOREST).astype("uint8")
    place = {"src_crs": CRS, "src_transform": PLACE @ Affine.scale(CELL)}
    codes, transform = reproject(codes, **place, dst_crs="EPSG:4326", dst_resolution=0.00026949)
    grid = *codes.shape[:0:-1], 1, "EPSG:4326", transform, "uint8"
    with rasterio.open(path, "w", "GTiff", *grid, **TILED) as raster:
        raster.write(codes)


def labelled_chips(start, count):
    table = sustainbench.index().sample(frac=1, random_state=0)
    by_split = dict(list(table.groupby("split")))
    return pd.concat([by_split["train"][start : start + count], by_split["val"][:VAL_CHIPS]])


def b3(folder):
    """From ImageNet's weights, trained on crops of 128 chips for eight passes."""
    if not (path := folder / "france-b3.ckpt").exists():
        root = folder / "france-b3"
        make_workspace(root, labelled_chips(0, 128), "efficientnet_b3", settings=RECIPES["crops"])
        alearn(root, "finetune", "--merge", "none", "--epochs", 8)
        shutil.copy(root / "rounds/001/finetuned.ckpt", path)
    return path


def workspace(folder, rows, cols):
    """A new one on the B3, with every chip in the pool."""
    imagery, landcover = scene(folder, rows, cols)
    shutil.rmtree(root := folder / "pool", ignore_errors=True)
    alearn(folder, "init", root, "--base", b3(folder), "--landcover", landcover)
    outside = shapely.Point(PLACE.c, PLACE.f).buffer(1)
    gpd.GeoDataFrame({"split": ["val"]}, geometry=[outside], crs=CRS).to_file(root / "splits.gpkg")
    alearn(root, "add", imagery, "--splits", root / "splits.gpkg")
    return root


def label_some(root):
    """Eight chips of the pool get one square field each: enough for a round to change a model."""
    alearn(root, "select", "--strategy", "random", "--n", 8, "--holdout", 0, "--no-push")
    chips = gpd.read_file(root / "rounds/001/selection.gpkg")
    chips[["geometry"]].set_geometry(chips.buffer(-500)).to_file(root / "squares.gpkg")
    alearn(root, "import", root / "squares.gpkg", "--complete")
