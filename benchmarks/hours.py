"""Object F1 against a scripted annotator's hours on France, by `alearn simulate`. It resumes.

python benchmarks/hours.py DIR --arms random-agriculture,coverage+patch112 --seeds 101,102
python benchmarks/hours.py DIR --arms random-agriculture --n 32 --set test --epochs 12 --seeds 1,2

Each run is added to results/hours.csv as it ends, and hours_summary.py sums them up. Arms train on
small crops for `--epochs`, or with 0 at full length, steered by 12 val chips. `--set val` judges on
96 other val chips. The land cover is synthetic: the published masks in cells of 67 m, with a tenth
of the cells wrong. Seeds from 101 are for design. The recorded runs had OMP_NUM_THREADS=1.
"""

import argparse
import json
import shutil
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
import shapely
import sustainbench
from affine import Affine
from france import make_workspace
from harness import alearn
from rasterio.windows import Window
from sustainbench import CRS, PIXEL, SIZE
from trials import RECIPES, Record, comma_separated, set_settings

from alearn.imagery.chip import Grid
from alearn.labels.tracing import trace

IMAGENET = "imagenet:resnet18"
VAL_CHIPS = 12
DESIGN_CHIPS = 96
CELL = 10 * PIXEL
WRONG = 0.1
SHORT = RECIPES["crops"] | {"crop": 64}
FULL = RECIPES["whole-chips"] | {"crop": 96, "batch_size": 8}
"""As `finetune` trains on patches of 112 px, unless it is told otherwise."""


def chips_of(set):
    """No two overlap, since each brings its own fields to the survey."""
    table = sustainbench.index()
    boxes = shapely.box(
        table.west, table.north - SIZE * PIXEL, table.west + SIZE * PIXEL, table.north
    )
    first, second = shapely.STRtree(boxes).query(boxes, "intersects")
    table = table.drop(index=table.index[np.unique(first[first > second])])
    val = table[table["split"] == "val"]
    judged = table[table["split"] == "test"] if set == "test" else val[VAL_CHIPS:][:DESIGN_CHIPS]
    return pd.concat(
        [table[table["split"] == "train"], val[:VAL_CHIPS], judged.assign(split="test")]
    )


def write_truth(chips, folder):
    """The survey, and the land cover."""
    corner = Affine(CELL, 0, chips.west.min() - CELL, 0, -CELL, chips.north.max() + CELL)
    width, height = (int(np.ptp(axis) / CELL) + 30 for axis in (chips.west, chips.north))
    layout = {"tiled": True, "sparse_ok": True, "compress": "deflate", "nodata": 0}
    grid = width, height, 1, CRS, corner, "uint8"
    rng = np.random.default_rng(0)
    fields = []
    with rasterio.open(folder / "landcover.tif", "w", "GTiff", *grid, **layout) as landcover:
        for chip in chips.itertuples():
            *_, (truth,) = sustainbench.rasters(chip, labelled=True).values()
            place = Grid(CRS, Affine(PIXEL, 0, chip.west, 0, -PIXEL, chip.north), SIZE)
            fields += map(place.to_crs, trace(truth, sustainbench.MIN_PIXELS / 4))
            farmed = np.pad(truth[::10, ::10] > 0, (0, 1), "edge")
            farmed ^= rng.random(farmed.shape) < WRONG
            col, row = map(int, ~corner @ (chip.west, chip.north))
            landcover.write((2 - farmed).astype("uint8"), 1, Window(col, row, *farmed.shape))
    gpd.GeoDataFrame(geometry=fields, crs=CRS).to_file(folder / "fields.gpkg")


def weak_base(folder):
    """A model that has seen two chips, for 100 steps."""
    if not (path := folder / "weak.ckpt").exists():
        table = sustainbench.index()
        chips = table[table["split"] == "train"].sample(2, random_state=0)
        make_workspace(folder / "weak", chips, settings=SHORT)
        alearn(folder / "weak", "finetune", "--merge", "none", "--epochs", 5)
        shutil.copy(folder / "weak/rounds/001/finetuned.ckpt", path)
    return path


def workspace(folder, set, base):
    data = folder / set
    root = data / base.replace(":", "-")
    if not (data / "fields.gpkg").exists():
        chips = chips_of(set)
        sustainbench.write_folder(chips, data / "france", labelled=False)
        write_truth(chips, data)
    if not (root / "ready").exists():
        shutil.rmtree(root, ignore_errors=True)
        start = weak_base(folder) if base == "weak" else base
        options = ["--base", start, "--landcover", data / "landcover.tif", "--agriculture", 1]
        alearn(root, "init", *options, "--upsample", 1, *sustainbench.INIT_OPTIONS)
        alearn(root, "add", data / "france")
        if base == "weak":
            alearn(root, "score")  # once for all arms
        (root / "ready").touch()
    return root


def main(folder, arms, n, hours, rounds, epochs, seeds, set, base):
    root = workspace(folder, set, base)
    set_settings(root, SHORT if epochs else FULL)
    record = Record("hours")
    size = ["--n", n] if n else ["--hours", hours]
    length = ["--epochs", epochs] if epochs else []
    options = [*size, *length, "--rounds", rounds, "--holdout", 1000, "--own-first-round"]
    plan = {"set": set, "base": base, "epochs": epochs, "rounds": rounds}
    names = [f"{arm}, {n} chips" if n else f"{arm}, {hours:g} h" for arm in arms]
    for seed in map(int, seeds):
        for arm, name in zip(arms, names, strict=True):
            if record.has(arm=name, seed=seed, **plan):
                continue
            command = ["simulate", root.parent / "fields.gpkg", "--strategy", arm, "--seeds", seed]
            for run in json.loads(alearn(root, *command, *options, "--json").output)["runs"]:
                figures = {key: run[key] for key in ("round", "chips", "object_f1", "pixel_iou")}
                clicks = run["clicks"] - run["held_out_clicks"]
                record.add(arm=name, seed=seed, **plan, clicks=clicks, **figures)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("--arms", type=comma_separated, default="random-agriculture")
    parser.add_argument("--n", type=int, help="Chips in a round, in place of --hours.")
    parser.add_argument("--hours", type=float, default=2, help="Of training labels in a round.")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--seeds", type=comma_separated, default="101,102,103")
    parser.add_argument("--set", choices=["val", "test"], default="val")
    parser.add_argument("--base", choices=[IMAGENET, "weak"], default=IMAGENET)
    main(**vars(parser.parse_args()))
