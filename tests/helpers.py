"""Small rasters, layers and databases whose answers can be worked out on paper."""

import io
import sqlite3
from contextlib import closing, contextmanager

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
import shapely
from affine import Affine

from alearn.evaluation.packed import ExampleFile
from alearn.evaluation.sets import LabelledSets
from alearn.imagery.chip import Chip, Grid
from alearn.imagery.opening import Reading, open_scenes
from alearn.imagery.workspace_chips import Chips
from alearn.migrations.opening import open_upgraded

CRS = "EPSG:32721"
WEST, NORTH = 500_000, 8_600_000
TRANSFORM = Affine(10, 0, WEST, 0, -10, NORTH)
SIZE = 32


def grid(size=8):
    return Grid(CRS, TRANSFORM, size)


def ground(left, top, right, bottom):
    """A box given in pixels of the test grid, in metres."""
    return grid().to_crs(shapely.box(left, top, right, bottom))


def drawing(text):
    """Classes from a picture: . background, # interior, + boundary, ? unknown."""
    return np.array([[".#+?".index(mark) for mark in row] for row in text.split()], np.uint8)


def chip_of(pixels, id=1):
    pixels = np.asarray(pixels, np.float32)
    return Chip(id, grid(pixels.shape[-1]), pixels, np.ones(pixels.shape[1:], bool))


def noise(bands=8, height=SIZE, width=SIZE, seed=0):
    return np.random.default_rng(seed).integers(100, 4000, (bands, height, width)).astype("uint16")


def write_raster(path, bands, transform=TRANSFORM, crs=CRS, names=None, **profile):
    path.parent.mkdir(parents=True, exist_ok=True)
    count, height, width = bands.shape
    with rasterio.open(
        path, "w", "GTiff", width, height, count, crs, transform, bands.dtype, **profile
    ) as raster:
        raster.write(bands)
        if names:
            raster.descriptions = names
    return path


def open_scene(*paths, **reading):
    (scene,) = open_scenes(*paths, reading=Reading(**reading))
    return scene


def write_layer(path, shapes, crs=CRS, **columns):
    gpd.GeoDataFrame(columns, geometry=list(shapes), crs=crs).to_file(path)
    return path


def query(workspace, sql, *values):
    with closing(sqlite3.connect(workspace.root / "alearn.db")) as database:
        return database.execute(sql, values).fetchall()


def execute(workspace, sql, *values):
    with closing(sqlite3.connect(workspace.root / "alearn.db")) as database, database:
        database.execute(sql, values)


@contextmanager
def sets_of(workspace):
    with open_upgraded(workspace.root, "a test") as opened:
        yield LabelledSets(opened, Chips(opened))


def contents(workspace):
    """All that a workspace holds, to show that a refusal changed nothing."""
    with closing(sqlite3.connect(workspace.root / "alearn.db")) as database:
        return list(database.iterdump()), sorted(workspace.root.rglob("*"))


def edit_settings(workspace, old, new):
    path = workspace.root / "alearn.toml"
    text = path.read_text("utf-8")
    assert old in text
    path.write_text(text.replace(old, new), "utf-8")


def mask_to_a_crop_that_nobody_grows(workspace):
    edit_settings(workspace, "mask_predictions = false", "mask_predictions = true")
    edit_settings(workspace, "agriculture = [", "agriculture = [46]  # coffee, in place of [")


def labels_of(workspace, round=1, layer="fields"):
    return gpd.read_file(workspace.root / f"rounds/{round:03}/labels.gpkg", layer=layer)


def pixels_of(path):
    with rasterio.open(path) as raster:
        return raster.read()


def shifted(cols, rows=0):
    return TRANSFORM @ Affine.translation(cols, rows)


def edit(path, change, layer="fields"):
    """Change one layer of a GeoPackage, as someone would in a GIS."""
    change(gpd.read_file(path, layer=layer)).to_file(path, layer=layer)


def tick(package, ids):
    edit(package / "selection.gpkg", lambda t: t.assign(done=t["id"].isin(ids)), "selection")


def redraw(path, chip_id, *fields, layer="fields"):
    """Replace a chip's outlines in a package or a labels.gpkg. New shapes name no chip."""
    drawn = gpd.GeoDataFrame(geometry=list(fields), crs=CRS)
    edit(path, lambda table: pd.concat([table[table["chip_id"] != chip_id], drawn]), layer)


def counting(workspace):
    """The label that counts on each chip."""
    return {label.chip: label for label in workspace.labels().labels if label.counts}


def pixel_bounds(shapes):
    """The sorted bounds of shapes in metres, in whole pixels of the test grid."""
    return sorted(tuple(round(edge) for edge in grid().to_pixels(s).bounds) for s in shapes)


def layer_of(workspace, **options):
    """The fields that `predict` writes."""
    out = workspace.root.with_name("layer.gpkg")
    return workspace.predict(out=out, overwrite=True, **options).to_frame()


def check(workspace, fields, *areas, name="fields", **options):
    """Import fields as finished inside some areas."""
    folder = workspace.root.parent
    done = write_layer(folder / "done.gpkg", areas)
    return workspace.import_(write_layer(folder / f"{name}.gpkg", fields), done=done, **options)


def packed(examples):
    return list(map(ExampleFile(io.BytesIO()).add, examples))
