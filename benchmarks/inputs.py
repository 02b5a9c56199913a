"""How time grows with the size of the input, and how fast `fetch` is over a slow connection.

python benchmarks/inputs.py scaling DIR
python benchmarks/inputs.py fetch DIR --release FOLDER    FOLDER holds another version's code

The release a73fc42 needs `pip install odc-stac`.
"""

import argparse
import json
import logging
import time
from contextlib import chdir
from pathlib import Path

import geopandas as gpd
import numpy as np
import rasterio
import shapely
from affine import Affine
from harness import against, alearn, sample_data
from rasterio.warp import transform_bounds

from alearn import Workspace
from alearn.gestures.drawing import Region
from alearn.gestures.editing import resolve
from tests import catalogues
from tests.helpers import CRS, NORTH, WEST, grid, noise, pixels_of, shifted, write_raster
from tests.servers import serving_apart

BASE = "imagenet:resnet18"
DAYS = 14


def polygons(folder, count):
    """Of a state's survey, one chip's worth is imported."""
    workspace = Workspace.init(folder, base=BASE)
    workspace.add(write_raster(folder / "s.tif", noise(8, 1536, 1536)))
    workspace.select("random", 30, holdout=0, push=False)
    rows, cols = np.divmod(np.arange(count), 500)
    fields = shapely.buffer(shapely.points(WEST + 500 * cols, NORTH - 500 * rows), 200, quad_segs=6)
    columns = {f"column{index}": "some text" for index in range(10)}
    gpd.GeoDataFrame(columns | {"geometry": fields}, crs=CRS).to_file(folder / "f.gpkg")
    run = alearn(folder, "import", folder / "f.gpkg", "--complete")
    print(f"  {count:,} polygons: {run.gigabytes:.2f} GB")
    return run.seconds


def scenes(folder, count):
    """All on nearly the same ground."""
    workspace = Workspace.init(folder, base=BASE, chip_size=32)
    for index in range(count):
        place = shifted(index % 31, index // 31)
        write_raster(folder / f"in/{index}.tif", noise(8, 256, 256, seed=index), place)
    return _timed(lambda: workspace.add(folder / "in"))


def vertices(_folder, count):
    """One ring through random points."""
    ring = Region("drawn", "field", (np.random.default_rng(0).random((count, 2)) * 100).tolist())
    return _timed(lambda: resolve([ring], [], grid(256), 40))


def _timed(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def scaling(folder):
    logging.disable()
    for measure, count in ((polygons, 50_000), (scenes, 50), (vertices, 1000)):
        few, many = (measure(folder / f"{measure.__name__}-{n}", n) for n in (count, 10 * count))
        print(f"{count:,} {measure.__name__}: {few:.2f} s; ten times as many: {many:.2f} s")
        against("times as long", many / few, 12, most=True)


def fetch(folder, release):
    """Two by two blocks, from 14 days in each window. The release gets no failures."""
    truth = np.tile(pixels_of(sample_data() / "austria/stack.tif"), (1, 6, 4))[
        :, :2048, :2048
    ].clip(1)
    place = Affine(10, 0, 399_960, 0, -10, 5_400_000)
    area = transform_bounds(32633, 4326, 400_560, 5_380_120, 419_840, 5_399_400)
    files = folder / "files"
    items = [
        catalogues.item(files, "URL", f"2023-{month}-{day + 1:02}", bands + 1000, place)
        for month, bands in (("05", truth[:4]), ("08", truth[4:]))
        for day in range(DAYS)
    ]
    seconds = {}
    for name, handler, code in (
        ("release", catalogues.Distant, release),
        ("now", catalogues.Unreliable, Path.cwd()),
    ):
        if name == "now":
            (files / "2023-05-01-green.tif").unlink()
        with serving_apart(handler, files) as url, chdir(code):
            (files / "items.json").write_text(json.dumps(items).replace("URL", url))
            alearn(folder, "init", folder / name, "--base", BASE)
            options = ["--year", 2023, "--stac", url, *["--json"] * (name == "now")]
            run = alearn(folder / name, "fetch", ",".join(map(str, area)), *options)
        seconds[name] = run.seconds
        print(f"{name}: {run.seconds:.0f} s, {run.gigabytes:.2f} GB")
    right = 0
    for block in Path(json.loads(run.output)["folder"]).iterdir():
        with rasterio.open(block) as raster:
            col, row = map(round, ~place @ (raster.bounds.left, raster.bounds.top))
            if min(col, row) >= 0 and max(col, row) < 2048:
                right += np.sum(
                    raster.read() == truth[:, row:, col:][:, : raster.height, : raster.width]
                )
    against("share of the pixels that is right", right / truth.size, 1)
    against("times as fast", seconds["release"] / seconds["now"], 4)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["scaling", "fetch"])
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("--release", type=Path)
    arguments = parser.parse_args()
    if arguments.part == "scaling":
        scaling(arguments.folder)
    else:
        fetch(arguments.folder, arguments.release)
