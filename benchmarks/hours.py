"""Object F1 against a scripted annotator's hours on France, by `alearn simulate`. It resumes.

python benchmarks/hours.py DIR --arms random-agriculture,coverage --hours 3.5 --seeds 101,102
python benchmarks/hours.py DIR --arms random-agriculture --n 32 --set test --seeds 1,2,3

Each run is added to results/hours.csv as it ends. Arms train on crops for `--epochs`, steered by 12
val chips. `--set val` judges on 96 other val chips. The land cover is synthetic: the published
masks in cells of 67 m, with a tenth of the cells wrong. Seeds from 101 are for design.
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
from harness import alearn
from rasterio.windows import Window
from sustainbench import CRS, PIXEL, SIZE
from trials import RECIPES, Record, comma_separated, set_settings

from alearn.chips.chip import Grid
from alearn.evaluation.forecast import LearningCurve
from alearn.labels.effort import CLICK_SECONDS
from alearn.labels.tracing import trace

VAL_CHIPS = 12
DESIGN_CHIPS = 96
CELL = 10 * PIXEL
WRONG = 0.1
TASK_SECONDS = (10, 30, 60)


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
            fields += map(place.to_ground, trace(truth, sustainbench.MIN_PIXELS / 4))
            farmed = np.pad(truth[::10, ::10] > 0, (0, 1), "edge")
            farmed ^= rng.random(farmed.shape) < WRONG
            col, row = map(int, ~corner @ (chip.west, chip.north))
            landcover.write((2 - farmed).astype("uint8"), 1, Window(col, row, *farmed.shape))
    gpd.GeoDataFrame(geometry=fields, crs=CRS).to_file(folder / "fields.gpkg")


def workspace(folder, set, base):
    data = folder / set
    root = data / Path(base).stem.replace(":", "-")
    if not (data / "fields.gpkg").exists():
        chips = chips_of(set)
        sustainbench.write_folder(chips, data / "france", labelled=False)
        write_truth(chips, data)
    if not (root / "ready").exists():
        shutil.rmtree(root, ignore_errors=True)
        options = ["--base", base, "--landcover", data / "landcover.tif", "--agriculture", 1]
        alearn(root, "init", *options, "--upsample", 1, *sustainbench.INIT_OPTIONS)
        alearn(root, "add", data / "france")
        set_settings(root, RECIPES["crops"])
        (root / "ready").touch()
    return root


def main(folder, arms, n, hours, rounds, epochs, seeds, set, base):
    root = workspace(folder, set, base)
    record = Record("hours")
    size = ["--n", n] if n else ["--hours", hours]
    options = [
        *size,
        "--rounds",
        rounds,
        "--epochs",
        epochs,
        "--holdout",
        1000,
        "--own-first-round",
    ]
    plan = {"set": set, "base": Path(base).stem, "epochs": epochs, "rounds": rounds}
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
    summarise(record, names[0])


def summarise(record, control):
    runs = record.runs()
    costs = [f"hours_at_{task}_s" for task in TASK_SECONDS]
    for cost, task in zip(costs, TASK_SECONDS, strict=True):
        runs[cost] = (runs["chips"].astype(int) * task + runs["clicks"] * CLICK_SECONDS) / 3600
    last = runs[runs["round"] == runs["rounds"]]
    by = ["set", "base", "epochs", "rounds"]
    record.summarise([control, *last["arm"]], ["object_f1", "pixel_iou", *costs], by, last)
    ranges = []
    for _, run in runs[runs["round"] > 0].groupby([*by, "arm", "seed", "processor"]):
        spent = list(run[costs[1]])
        f1 = list(run["object_f1"])
        for known in range(2, len(run)):
            gain = LearningCurve(spent[:known], f1[:known]).gain(spent[known] - spent[known - 1])
            ranges.append(
                (gain.low <= f1[known] - f1[known - 1] <= gain.high, gain.high - gain.low)
            )
    if ranges:
        held, widths = zip(*ranges, strict=True)
        print(f"{np.mean(held):.0%} of {len(held)} forecasts held; width {np.median(widths):.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("--arms", type=comma_separated, default="random-agriculture")
    parser.add_argument("--n", type=int, help="Chips in a round, in place of --hours.")
    parser.add_argument("--hours", type=float, default=3.5, help="Of training labels in a round.")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--epochs", type=int, default=16)
    parser.add_argument("--seeds", type=comma_separated, default="101,102,103")
    parser.add_argument("--set", choices=["val", "test"], default="val")
    parser.add_argument("--base", default="imagenet:resnet18")
    main(**vars(parser.parse_args()))
