"""Generates synthetic farmland: imagery of two windows, its fields, and a coarse land cover map."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
import shapely
from affine import Affine
from numpy.random import Generator
from numpy.typing import NDArray
from rasterio.features import rasterize
from scipy import ndimage
from shapely.affinity import rotate, scale, translate

CRS = "EPSG:32721"
PIXEL = 10
FOREST_CODE = 3
SOY_CODE = 39

# Reflectance x 10000 in red, green, blue and NIR.
SOIL = np.array([1900, 1400, 1000, 2500])
CROP = np.array([450, 850, 400, 4400])
FOREST = np.array([300, 520, 260, 3000])
TRACK = np.array([2500, 2100, 1700, 2900])
HEDGE = np.array([250, 450, 250, 1900])


@dataclass(frozen=True)
class Style:
    """The appearance and position of a landscape."""

    field_size: int  # in pixels
    angle: float  # in degrees
    edge: NDArray[np.int64]  # the colour of the lines between fields
    wild: NDArray[np.int64]  # the colour of unfarmed land
    origin: tuple[int, int]


# The plains have large fields, bright tracks and forest; the valley small fields, hedges and scrub.
PLAINS = Style(30, angle=0, edge=TRACK, wild=FOREST, origin=(500_000, 8_600_000))
VALLEY = Style(20, angle=25, edge=HEDGE, wild=(FOREST + SOIL) // 2, origin=(700_000, 8_300_000))


@dataclass(frozen=True)
class Landscape:
    """The files of a generated landscape."""

    imagery: Path
    fields: Path
    landcover: Path


def generate(folder: Path, style: Style, size: int, seed: int) -> Landscape:
    """Write a square landscape that is `size` pixels wide into `folder`."""
    rng = np.random.default_rng(seed)
    fields = _fields(style, size, rng)
    numbered = rasterize(((field, n) for n, field in enumerate(fields, 1)), (size, size))
    edges = rasterize([field.boundary.buffer(0.8) for field in fields], (size, size)).astype(bool)
    windows = [_window(numbered, edges, style, rng) for _ in "ab"]
    classes = np.where(numbered[1::3, 1::3] > 0, SOY_CODE, FOREST_CODE).astype(np.uint8)

    folder.mkdir(parents=True, exist_ok=True)
    made = Landscape(folder / "imagery.tif", folder / "fields.gpkg", folder / "landcover.tif")
    transform = Affine(PIXEL, 0, style.origin[0], 0, -PIXEL, style.origin[1])
    _write(made.imagery, np.concatenate(windows), transform)
    _write(made.landcover, classes[None], transform @ Affine.scale(3))
    placed = [translate(scale(f, PIXEL, -PIXEL, origin=(0, 0)), *style.origin) for f in fields]
    gpd.GeoDataFrame(geometry=placed, crs=CRS).to_file(made.fields)
    return made


def add_gap_and_cloud(landscape: Landscape) -> None:
    """Take a corner out of window B, as the edge of a swath does, and put a cloud in another."""
    with rasterio.open(landscape.imagery, "r+") as raster:
        bands = raster.read()
        rows, cols = np.indices(raster.shape) / raster.width
        cloud = np.clip(3 - np.hypot(rows - 0.05, cols - 0.93) / 0.02, 0, 1)
        bands[4:] = (bands[4:] * (1 - cloud) + 5000 * cloud) * (cols + 1 - rows > 0.15)
        raster.write(bands)


def write_zones(landscape: Landscape) -> Path:
    """Write three districts that divide the landscape from west to east."""
    with rasterio.open(landscape.imagery) as raster:
        west, south, east, north = raster.bounds
    edges = pairwise(np.linspace(west, east, 4))
    districts = [shapely.box(left, south, right, north) for left, right in edges]
    path = landscape.fields.with_name("districts.gpkg")
    names = {"name": ["West valley", "Middle valley", "East valley"]}
    gpd.GeoDataFrame(names, geometry=districts, crs=CRS).to_file(path)
    return path


def write_farms(landscape: Landscape, count: int) -> Path:
    """Write a spreadsheet of farms. Every third is a point, and the rest are polygons."""
    fields = gpd.read_file(landscape.fields).geometry
    with rasterio.open(landscape.imagery) as raster:
        inland = shapely.box(*raster.bounds).buffer(-80 * PIXEL)
    fields = fields[fields.within(inland)]
    shapes = []
    for number in range(count):
        home = fields.sample(random_state=number).iloc[0]
        nearest = fields[fields.distance(home.centroid).nsmallest(3).index]
        fields = fields.drop(nearest.index)
        shapes.append(
            nearest.buffer(1, join_style="mitre").union_all() if number % 3 else home.centroid
        )
    places = gpd.GeoSeries(shapes, crs=CRS).to_crs(4326).to_wkt(rounding_precision=7)
    names = [f"Synthetic farm {number}" for number in range(1, count + 1)]
    path = landscape.fields.with_name("farms.csv")
    pd.DataFrame({"name": names, "country": "BR", "WKT": places}).to_csv(path, index=False)
    return path


def _fields(style: Style, size: int, rng: Generator) -> list[shapely.Polygon]:
    """Return strips of uneven width and length, wherever a smooth random surface is high."""

    def cuts() -> NDArray[np.float64]:
        steps = rng.uniform(0.6, 1.5, 2 * size // style.field_size + 4) * style.field_size
        return np.cumsum(steps) - size / 2

    farmable = ndimage.gaussian_filter(rng.normal(size=(size, size)), 20)
    threshold = np.quantile(farmable, 0.35)
    frame = shapely.box(0, 0, size, size)
    fields = []
    for left, right in pairwise(cuts()):
        for top, bottom in pairwise(cuts()):
            field = rotate(shapely.box(left, top, right, bottom), style.angle, (size / 2, size / 2))
            col, row = np.clip(field.centroid.coords[0], 0, size - 1).astype(int)
            if field.intersects(frame) and farmable[row, col] > threshold:
                fields.append(field)
    return fields


def _window(
    numbered: NDArray[np.int64], edges: NDArray[np.bool_], style: Style, rng: Generator
) -> NDArray[np.uint16]:
    """Return four bands in which each field has a random colour between soil and crop."""
    greenness = rng.random((numbered.max() + 1, 1))
    colours = SOIL + greenness * (CROP - SOIL)
    colours[0] = style.wild
    image = colours[numbered]
    image[edges] = style.edge
    texture = ndimage.gaussian_filter(rng.normal(size=numbered.shape), 1.2)
    image *= (1 + texture * np.where(numbered, 0.12, 0.6))[..., None]
    image = ndimage.gaussian_filter(image, (0.6, 0.6, 0)) + rng.normal(0, 40, image.shape)
    return np.asarray(np.moveaxis(image, -1, 0).clip(1), dtype=np.uint16)


def _write(path: Path, bands: NDArray[np.integer], transform: Affine) -> None:
    count, height, width = bands.shape
    with rasterio.open(
        path, "w", "GTiff", width, height, count, CRS, transform, bands.dtype, tiled=True
    ) as raster:
        raster.write(bands)
