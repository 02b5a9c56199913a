"""What the checked layer costs, and how well it joins fields across chips.

python benchmarks/checked.py speed DIR --sides 40,56   # predict with and without --model-only
python benchmarks/checked.py seams                      # outlines that stop at a chip's edge

`speed` maps squares of French chips set side by side, with a synthetic survey of 100,000 fields
that crosses their edges. The survey is the same at each size. `--pieces` stores it cut at each
chip's edge, as Label Studio does. `seams` cuts French test chips in four, and shifts each quarter.
"""

import argparse
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import geopandas as gpd
import numpy as np
import rasterio
import shapely
import sustainbench
from affine import Affine
from harness import alearn, processor, sample_data
from rasterio.windows import Window
from sustainbench import CRS, PIXEL, SIZE
from trials import comma_separated

from alearn.checked.fields import CheckedChip
from alearn.checked.joining import join
from alearn.imagery.chip import Grid
from alearn.labels.outlines import polygons_of
from alearn.labels.tracing import trace

CORNER = Affine(PIXEL, 0, 600_000, 0, -PIXEL, 6_700_000)
FIELDS = 100_000
SURVEYED = 36
"""The survey covers a square of this many chips on each side, at 77 fields a chip."""


def write_imagery(path, side):
    chips = [chip.bands for chip, _ in sustainbench.with_truth(sustainbench.index()[:200])]
    place = side * SIZE, side * SIZE, 8, CRS, CORNER, "uint16"
    with rasterio.open(path, "w", "GTiff", *place, tiled=True) as raster:
        raster.descriptions = ["not reflectance"] * 8
        for n in range(side * side):
            window = Window(n % side * SIZE, n // side * SIZE, SIZE, SIZE)
            raster.write(chips[n % len(chips)].astype("uint16"), window=window)


def write_survey(folder):
    area = Grid(CRS, CORNER, SURVEYED * SIZE).footprint
    points = np.random.default_rng(0).uniform(area.bounds[:2], area.bounds[2:], (FIELDS, 2))
    cells = shapely.get_parts(shapely.voronoi_polygons(shapely.multipoints(points)))
    gpd.GeoSeries(cells & area, crs=CRS).to_file(folder / "fields.gpkg")
    gpd.GeoSeries([area], crs=CRS).to_file(folder / "done.gpkg")


def cut_into_pieces(root):
    with closing(sqlite3.connect(root / "alearn.db")) as database, database:
        rows = "select label.id, fields, row, col from label join chip on chip.id = chip_id"
        for id, fields, row, col in database.execute(rows).fetchall():
            frame = Grid(CRS, CORNER @ Affine.translation(col, row), SIZE).footprint
            pieces = polygons_of(shapely.get_parts(shapely.from_wkb(fields)) & frame)
            values = shapely.GeometryCollection(pieces).wkb, id
            database.execute(
                "update label set fields = ?, whole_fields = null where id = ?", values
            )


def speed(folder, sides, pieces):
    print(processor())
    folder.mkdir(parents=True, exist_ok=True)
    write_survey(folder)
    for side in map(int, sides):
        root = folder / str(side)
        shutil.rmtree(root, ignore_errors=True)
        base = sample_data() / "models/france.ckpt"
        alearn(root, "init", "--base", base, *sustainbench.INIT_OPTIONS)
        write_imagery(root / "imagery.tif", side)
        alearn(root, "add", root / "imagery.tif")
        took = alearn(root, "import", folder / "fields.gpkg", "--done", folder / "done.gpkg")
        print(f"{side} x {side} chips. import: {took.seconds:.0f} s")
        predict = "predict", "--out", root / "map.gpkg", "--overwrite"
        marks = gpd.GeoSeries([Grid(CRS, CORNER, SIZE).footprint], crs=CRS)
        marks.to_file(folder / "corner.gpkg")
        alearn(root, *predict, "--within", folder / "corner.gpkg")  # converts the model, once
        plain = alearn(root, *predict, "--model-only")
        print(f"  --model-only: {plain.seconds:.0f} s, {plain.gigabytes:.2f} GB")
        for name in ["survey", "pieces"] if pieces else ["survey"]:
            if name == "pieces":
                cut_into_pieces(root)
            run = alearn(root, *predict)
            source = gpd.read_file(root / "map.gpkg", ignore_geometry=True)["source"]
            print(
                f"  {name}: {run.seconds:.0f} s ({run.seconds / plain.seconds:.2f} times), "
                f"{run.gigabytes:.2f} GB, {(source == 'checked').sum():,} checked fields"
            )


def seams():
    """Each quarter is drawn by another hand, which is off by a pixel, and stops at its edge."""
    table = sustainbench.index()
    rng = np.random.default_rng(0)
    half = SIZE // 2
    crossing = joined = made = wrong = 0
    for chip, truth in sustainbench.with_truth(table[table["split"] == "test"]):
        fields = np.array(
            [chip.grid.to_crs(field) for field in trace(truth, sustainbench.MIN_PIXELS)]
        )
        labels = []
        for corner in [(0, 0), (half, 0), (0, half), (half, half)]:
            grid = Grid(CRS, chip.grid.transform @ Affine.translation(*corner), half)
            shift = rng.normal(0, 0.7 * PIXEL, 2)
            moved = shapely.transform(fields, lambda xy, by=shift: xy + by)
            pieces = polygons_of(moved & grid.footprint)
            labels.append(
                CheckedChip(grid, grid.footprint, pieces, read_with_margin=lambda c=chip: c)
            )
        frames = shapely.STRtree([label.grid.footprint for label in labels])
        result = join(labels).fields
        for field in fields:
            cores = polygons_of(field.buffer(-2.5 * PIXEL) & frames.geometries)
            if len(frames.query(shapely.MultiPolygon(cores).buffer(-0.1), "intersects")) > 1:
                crossing += 1
                joined += shapely.contains(
                    result, shapely.multipoints(shapely.point_on_surface(cores))
                ).any()
        for field in result:
            if len(frames.query(field.buffer(-PIXEL / 2), "intersects")) > 1:
                made += 1
                wrong += (shapely.area(fields & field) > 0.5 * shapely.area(fields)).sum() > 1
    print(f"Of {crossing:,} fields that cross an edge, {joined / crossing:.1%} come out as one.")
    print(f"Of {made:,} joined fields, {wrong / made:.1%} hold two true ones.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["speed", "seams"])
    parser.add_argument("folder", nargs="?", type=lambda text: Path(text).resolve())
    parser.add_argument("--sides", type=comma_separated, default="40")
    parser.add_argument("--pieces", action="store_true")
    given = parser.parse_args()
    seams() if given.part == "seams" else speed(given.folder, given.sides, given.pieces)
