"""What the speed benchmarks run on. Each piece is made once, in the folder that they share."""

import shutil
import warnings

import geopandas as gpd
import numpy as np
import rasterio
import shapely
import torch
from affine import Affine
from harness import alearn, sample_data
from rasterio import features
from rasterio.windows import Window
from scipy import ndimage
from skimage.filters import sobel
from skimage.segmentation import felzenszwalb

from alearn.model.checkpoint import Checkpoint, weights_of
from alearn.model.network import Architecture

CRS = "EPSG:32721"
PLACE = Affine(10, 0, 500_000, 0, -10, 8_600_000)
CHIP = 256
TILED = {"tiled": True, "compress": "deflate", "predictor": 2, "zlevel": 1, "bigtiff": "if_safer"}


def read(name):
    with rasterio.open(sample_data() / name) as raster:
        return raster.read()


def germany():
    both = np.concatenate([read(f"germany/window_{window}.tif") for window in "ab"])
    return both[:, 24:-24, 24:-24].clip(1).astype("uint16")


def create(path, bands, side, dtype="uint16", crs=CRS, place=PLACE):
    path.parent.mkdir(parents=True, exist_ok=True)
    return rasterio.open(path, "w", "GTiff", side, side, bands, crs, place, dtype, **TILED)


def scene(folder, side):
    """A square of distinct chips: crops of Germany and Austria, each turned and lit its own way."""
    if not (path := folder / f"scene-{side}.tif").exists():
        rng = np.random.default_rng(0)
        sources = [germany(), read("austria/stack.tif")]
        with create(path, 8, side) as raster:
            for window in rasterio.windows.subdivide(Window(0, 0, side, side), CHIP, CHIP):
                source = sources[rng.random() < 0.2]
                row, col = (rng.integers(length - CHIP) for length in source.shape[1:])
                chip = np.rot90(source[:, row:, col:][:, :CHIP, :CHIP], rng.integers(4), (1, 2))
                chip = (chip * rng.uniform(0.85, 1.15)).clip(1).astype("uint16")
                raster.write(chip[:, : window.height, : window.width], window=window)
    return path


def landcover(folder):
    """The middle of MapBiomas' Campinas, repeated under the scenes, in degrees and at 30 m."""
    if not (path := folder / "landcover.tif").exists():
        whole = read("landcover/mapbiomas-brazil-collection-80-campinas-2022.tif")[0]
        row, col = np.array(whole.shape) // 2
        middle = whole[row - 250 : row + 250, col - 250 : col + 250]
        place = Affine(0.00026949, 0, -57.05, 0, -0.00026949, -12.6)
        with create(path, 1, 5000, "uint8", "EPSG:4326", place) as raster:
            raster.write(np.tile(np.where(middle, middle, 15), (10, 10)), 1)
    return path


def b3(folder):
    """A U-Net/B3, briefly trained on Germany. Its labels are the image's own smooth segments."""
    if not (path := folder / "b3.ckpt").exists():
        home = folder / "b3"
        pixels = germany()[:, :960, :960]
        shutil.rmtree(home, ignore_errors=True)
        with create(home / "scene.tif", 8, 960) as raster:
            raster.write(pixels)
        image = np.log(pixels + 500.0)
        with warnings.catch_warnings(action="ignore"):  # at eight bands
            segments = felzenszwalb(np.moveaxis(image, 0, -1), 500, sigma=0.5, min_size=80)
        edges = np.linalg.norm([sobel(band) for band in image], axis=0)
        rough = np.array(ndimage.median(edges, segments, np.arange(segments.max() + 1)))[segments]
        smooth = rough < np.quantile(rough, 0.85)  # the rest is villages, roads and hedges
        shapes = features.shapes(segments.astype("int32"), smooth, transform=PLACE)
        fields = [shapely.geometry.shape(shape).simplify(12) for shape, _ in shapes]
        gpd.GeoDataFrame(geometry=fields, crs=CRS).to_file(home / "fields.gpkg")
        torch.manual_seed(0)
        kind = Architecture("efficientnet-b3")
        Checkpoint(kind, weights_of(kind.build())).save(home / "untrained.ckpt")
        alearn(home, "init", "--base", home / "untrained.ckpt", "--chip-size", 96)
        alearn(home, "add", home / "scene.tif", "--fields", home / "fields.gpkg", "--complete")
        alearn(home, "finetune", "--merge", "none", "--epochs", 25)
        shutil.copy(home / "rounds/001/finetuned.ckpt", path)
    return path


def workspace(folder, name, imagery):
    """A new workspace on the B3 with every chip in the pool, and how its `add` went."""
    shutil.rmtree(root := folder / name, ignore_errors=True)
    alearn(folder, "init", name, "--base", b3(folder), "--landcover", landcover(folder))
    corner = shapely.Point(PLACE.c, PLACE.f).buffer(1)
    gpd.GeoDataFrame({"split": ["val"]}, geometry=[corner], crs=CRS).to_file(root / "splits.gpkg")
    return root, alearn(root, "add", imagery, "--splits", root / "splits.gpkg")
