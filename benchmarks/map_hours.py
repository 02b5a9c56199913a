"""The share of farmland in right fields against a scripted annotator's hours, on France.

python benchmarks/map_hours.py DIR --set test --seeds 1,2,3,4,5

Each seed draws an area of chips that models/france.ckpt never saw, and 12 val chips that calibrate
`errors`. All four ways of working correct that same area, and the model is not trained again. The
runs are added to results/map_hours.csv as they end, and then summed up and drawn in DIR/hours.png.
Seeds from 101, on `--set val`, are for design.
"""

import argparse
import logging
import shutil
from pathlib import Path

import geopandas as gpd
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import rasterio
import shapely
import sustainbench
from harness import sample_data
from scipy import stats
from sustainbench import CRS, PIXEL, SIZE
from trials import Record, comma_separated

from alearn import Workspace
from alearn.checked.overlay import lay_over
from alearn.checked.stored import checked_by
from alearn.imagery.workspace_chips import Chips
from alearn.labels.surveys import Survey
from alearn.labels.tracing import trace
from alearn.migrations.opening import open_upgraded
from alearn.selection.effort import Rates, clicks_to_label
from alearn.simulation.annotator import label_waiting

ARMS = ("errors", "confidence", "random", "tracing")
LEVELS = (0.7, 0.8, 0.9)
VAL_CHIPS = 12
MINUTES_A_CHIP = 1
"""A round of `errors` gets this much time for each chip of the area, about a tenth of the work."""


def draw_chips(set, seed, count):
    """No two overlap, since each brings its own fields to the survey."""
    table = sustainbench.index()
    seen = (sample_data() / "models/france-seen.txt").read_text().split()
    table = table[~table["aoi_id"].isin(seen)]
    first, second = shapely.STRtree(boxes_of(table)).query(boxes_of(table).buffer(20), "intersects")
    table = table.drop(index=table.index[np.unique(first[first > second])])
    val = table[table["split"] == "train"].sample(VAL_CHIPS, random_state=seed)
    return table[table["split"] == set].sample(count, random_state=seed), val


def boxes_of(chips):
    side = SIZE * PIXEL
    return gpd.GeoSeries(
        shapely.box(chips.west, chips.north - side, chips.west + side, chips.north), crs=CRS
    )


def prepare(folder, area, val):
    """Return a workspace with labelled val chips, the survey, and the model's map of the area."""
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "imagery").mkdir(parents=True)
    fields = []
    for chip, truth in sustainbench.with_truth(pd.concat([area, val])):
        place = SIZE, SIZE, 8, CRS, chip.grid.transform, "uint16"
        with rasterio.open(folder / f"imagery/{chip.id}.tif", "w", "GTiff", *place) as raster:
            raster.write(chip.bands.astype("uint16"))
            raster.descriptions = ["not reflectance"] * 8
        fields += map(chip.grid.to_crs, trace(truth, sustainbench.MIN_PIXELS))
    survey = gpd.GeoSeries(fields, crs=CRS)
    survey.to_file(folder / "fields.gpkg")
    boxes_of(val).to_frame("geometry").assign(split="val").to_file(folder / "splits.gpkg")
    base = sample_data() / "models/france.ckpt"
    workspace = Workspace.init(folder / "start", base=base, chip_size=SIZE, boundary_width=3)
    scenes = [folder / f"imagery/{id}.tif" for id in area["aoi_id"]]
    val_scenes = [folder / f"imagery/{id}.tif" for id in val["aoi_id"]]
    options = {"splits": folder / "splits.gpkg"}
    workspace.add(*val_scenes, fields=folder / "fields.gpkg", complete=True, **options)
    workspace.add(*scenes, **options)
    mapped = workspace.predict(*scenes, out=folder / "model.gpkg", model_only=True).to_frame()
    truth = survey[survey.intersects(boxes_of(area).union_all())]
    return workspace, scenes, truth.to_numpy(), mapped.geometry.to_numpy()


def right_share(truth, layer):
    field, outline = shapely.STRtree(layer).query(truth)
    shared = shapely.area(truth[field] & layer[outline])
    union = shapely.area(truth[field]) + shapely.area(layer[outline]) - shared
    return shapely.area(truth[field[shared > union / 2]]).sum() / shapely.area(truth).sum()


def do_round(workspace, survey, model, truth):
    """Label the open round, and yield the minutes and the right share after its tasks."""
    with open_upgraded(workspace.root, "a benchmark") as opened:
        label_waiting(opened, survey)
        picks = opened.store.rounds.picks()
    with open_upgraded(workspace.root, None) as opened:
        chips = Chips(opened)
        labels = [label for _, label in picks]
        ends = [len(labels)] if picks[0][0].for_map else range(3, len(labels) + 3, 3)
        for end in ends:
            (checked,) = checked_by(chips, labels[:end])
            minutes = sum(label.seconds for label in labels[:end]) / 60
            yield minutes, right_share(truth, lay_over(model, checked, 4000).outlines)


def curve(arm, start, scenes, truth, model, seed):
    """Yield the minutes and the right share of one way of working."""
    folder = start.root.parent
    if arm == "tracing":
        minutes = 0
        yield 0, 0
        done = np.zeros(len(truth), bool)
        for scene in np.random.default_rng(seed).permutation(scenes):
            with rasterio.open(scene) as raster:
                on_chip = shapely.intersects(shapely.box(*raster.bounds), truth)
            in_pixels = shapely.transform(truth[on_chip], lambda xy: xy / PIXEL)
            minutes += float(Rates().minutes(clicks_to_label(in_pixels)))
            done |= on_chip
            yield minutes, shapely.area(truth[done]).sum() / shapely.area(truth).sum()
        return
    workspace = Workspace(shutil.copytree(start.root, folder / arm))
    survey = Survey.read(folder / "fields.gpkg", None)
    yield 0, (right := right_share(truth, model))
    if arm != "errors":
        workspace.select(arm, len(scenes), holdout=0, seed=seed, push=False)
        yield from do_round(workspace, survey, model, truth)
        return
    while right < LEVELS[-1]:
        workspace.select(arm, hours=MINUTES_A_CHIP * len(scenes) / 60, holdout=0, push=False)
        ((minutes, right),) = do_round(workspace, survey, model, truth)
        yield minutes, right
    written = workspace.predict(*scenes, out=folder / "layer.gpkg").to_frame()
    assert abs(right_share(truth, written.geometry.to_numpy()) - right) < 0.002


def hours_to(run, level):
    return np.interp(level, run["right"].cummax(), run["minutes"]) / 60


def summarise(runs, picture):
    start = runs.query("arm == 'errors' and minutes == 0")["right"]
    print(f"In {len(start)} areas, the model alone has {start.mean():.1%} right.")
    for level in LEVELS:
        hours = runs.groupby(["seed", "arm"]).apply(hours_to, level).unstack()
        print(f"Hours to {level:.0%}:", hours.mean().round(2).to_dict())
        for arm in hours.columns.drop("errors"):
            logs = np.log(hours["errors"] / hours[arm])
            half = stats.t.ppf(0.975, len(logs) - 1) * logs.sem()
            ratio, low, high = np.exp(logs.mean() + np.array([0, -half, half]))
            print(f"  errors takes {ratio:.2f} of the hours of {arm} ({low:.2f} to {high:.2f})")
    figure, axes = plt.subplots(figsize=(6.4, 3.8), layout="constrained")
    for arm, of_arm in runs.groupby("arm", sort=False):
        by_seed = [run for _, run in of_arm.groupby("seed")]
        levels = np.linspace(max(run["right"].min() for run in by_seed), 0.9)
        axes.plot(
            np.mean([hours_to(run, levels) for run in by_seed], axis=0), 100 * levels, label=arm
        )
    axes.set(xlabel="A scripted annotator's hours", ylabel="Farmland in right fields, %", xlim=0)
    axes.legend(frameon=False)
    axes.grid(alpha=0.3)
    figure.savefig(picture, dpi=110)


def main(folder, set, seeds, chips, arms):
    logging.disable(logging.WARNING)
    record = Record("map_hours")
    for seed in map(int, seeds):
        plan = {"set": set, "area": chips, "seed": seed}
        if missing := [arm for arm in arms if not record.has(arm=arm, **plan)]:
            prepared = prepare(folder / str(seed), *draw_chips(set, seed, chips))
        for arm in missing:
            for minutes, right in list(curve(arm, *prepared, seed)):
                record.add(arm=arm, **plan, minutes=minutes, right=right)
    runs = pd.read_csv(record.path).query("set == @set and area == @chips")
    summarise(runs, folder / "hours.png")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("--set", choices=["val", "test"], default="val")
    parser.add_argument("--seeds", type=comma_separated, default="101,102")
    parser.add_argument("--chips", type=int, default=50)
    parser.add_argument("--arms", type=comma_separated, default=",".join(ARMS))
    main(**vars(parser.parse_args()))
