"""From files to picks and to maps, with a U-Net/B3 trained on France, beside the plain loop.

python benchmarks/scoring.py DIR

Each run's result is kept in DIR, so that it resumes. Remove DIR/runs to measure anew.
"""

import json
import os
import sys
import time
from functools import wraps
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pools
import rasterio
import torch
from harness import against, alearn, ftw_inference
from rasterio.warp import reproject
from rasterio.windows import Window, subdivide

from alearn.model import checkpoint

DISTINCT = 43, 40
LARGE = 142, 142
MAPPED = 20, 20
CHOSEN = 0.02
STRATEGIES = ["discrepancy", "discrepancy-interior", "confidence", "confidence-agriculture"]


def resumable(measure):
    @wraps(measure)
    def kept(folder, *arguments):
        path = folder / "runs" / "-".join(map(str, [measure.__name__, *arguments]))
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            path.write_text(json.dumps(measure(folder, *arguments)))
        return json.loads(path.read_text())

    return kept


@resumable
@torch.inference_mode()
def plain_loop(folder):
    """Read a chip, run eager torch on it, reduce it. Start-up is not counted."""
    network = checkpoint.load(pools.b3(folder)).network()
    imagery, landcover = pools.scene(folder, *DISTINCT)
    rows = []
    started = time.perf_counter()
    with rasterio.open(imagery) as raster, rasterio.open(landcover) as cover:
        for window in subdivide(Window(0, 0, raster.width, raster.height), 256, 256):
            bands = np.roll(raster.read(window=window), 4, axis=0).astype("float32") / 3000
            best, classes = network(torch.from_numpy(bands)[None])[0].softmax(0).max(0)
            place = {"dst_crs": raster.crs, "dst_transform": raster.window_transform(window)}
            codes, _ = reproject(rasterio.band(cover, 1), np.zeros((256, 256), "uint8"), **place)
            discrepancy = abs(np.mean(codes == pools.SOY) - np.mean(classes.numpy() > 0))
            rows.append({"confidence": best.mean().item(), "discrepancy": discrepancy})
    return {"rate": len(rows) / (time.perf_counter() - started), "scores": rows}


def select(root, strategy, chips, *options):
    options = ["--n", round(CHOSEN * chips), "--holdout", 0, "--dry-run", "--json", *options]
    run = alearn(root, "select", "--strategy", strategy, *options)
    selection = json.loads(run.output)
    picks = [chip["id"] for chip in selection["chips"]]
    return {
        "seconds": run.seconds,
        "gb": run.gigabytes,
        "picks": picks,
        "missed": selection["missed"],
    }


def prepare(folder):
    """Have the model converted, which is done once and so is not counted. Return the seconds."""
    return alearn(pools.workspace(folder, 5, 5), "score").seconds


@resumable
def exact(folder, rows, cols):
    prepare(folder)
    root = pools.workspace(folder, rows, cols)
    run = alearn(root, "score", "--out", root / "scores.csv")
    return {
        "seconds": run.seconds,
        "gb": run.gigabytes,
        "scores": pd.read_csv(root / "scores.csv").sort_values("id").to_dict("list"),
        "picks": {name: select(root, name, rows * cols)["picks"] for name in STRATEGIES},
    }


@resumable
def fast(folder, rows, cols, strategy):
    prepare(folder)
    root = pools.workspace(folder, rows, cols)
    found = select(root, strategy, rows * cols, "--fast")
    if (rows, cols, strategy) == (*LARGE, "confidence"):
        found["next"] = next_round(root, strategy, rows * cols)
    return found


def next_round(root, strategy, chips):
    """With a model that has changed a little. Its conversion is counted."""
    pools.label_some(root)
    alearn(root, "finetune", "--merge", "none", "--minutes", 0.5)
    alearn(root, "use", "1:finetuned")
    return select(root, strategy, chips, "--fast")


@resumable
def reading(folder):
    """Chips a second that two threads decode from the file, and do nothing with."""
    imagery, _ = pools.scene(folder, *DISTINCT)
    with rasterio.open(imagery, num_threads=2) as raster:
        started = time.perf_counter()
        for window in subdivide(Window(0, 0, raster.width, raster.height), 256, raster.width):
            raster.read(window=window)
    return np.prod(DISTINCT) / (time.perf_counter() - started)


@resumable
def mapping(folder):
    """Classes are timed, as `ftw inference run` makes no polygons; and fields are matched."""
    root = pools.workspace(folder, *MAPPED)
    found = {}
    for name, options in {"exact": [], "fast": ["--fast"]}.items():
        alearn(root, "predict", "--out", root / f"{name}.parquet", *options)
        found[name] = alearn(root, "predict", "--out", root / f"{name}.tif", *options).seconds
    fields, others = (gpd.read_parquet(root / f"{name}.parquet") for name in ("exact", "fast"))
    ours, theirs = others.sindex.query(fields.geometry, "intersects")
    one = fields.geometry.values[ours]
    other = others.geometry.values[theirs]
    same = one.intersection(other).area / one.union(other).area > 0.5
    peer = ftw_inference(pools.scene(folder, *MAPPED)[0], pools.b3(folder), root / "ftw.tif")
    return found | {"matched": same.sum() / len(fields), "ftw": peer and peer.seconds}


def report_exact(folder, plain):
    expected = pd.DataFrame(plain["scores"])["confidence"]
    found = pd.Series(exact(folder, *DISTINCT)["scores"]["confidence"])
    print(f"Exact pass: confidence within {(found - expected).abs().max():.1g} of torch's")
    tops = [set(scores.nsmallest(100).index) for scores in (found, expected)]
    against("of torch's top 100", len(tops[0] & tops[1]), 100)


def report_pool(folder, shape, plain):
    """Return the peak memory of the exact pass, and of the cascades."""
    count = int(np.prod(shape))
    whole = exact(folder, *shape)
    rate = count / whole["seconds"]
    print(f"{count:,} chips. Exact: {rate:.1f} chips/s, {whole['gb']:.2f} GB")
    against("times the plain loop", rate / plain["rate"], 2.8)
    peak = 0
    for name in STRATEGIES:
        run = fast(folder, *shape, name)
        rate = count / run["seconds"]
        print(f"--fast, {name}: {rate:.1f} chips/s; it expects to miss {run['missed']:.1%}")
        against("times the plain loop", rate / plain["rate"], 10)
        picks = whole["picks"][name]
        against("share of the exact picks", len(set(picks) & set(run["picks"])) / len(picks), 0.95)
        if "next" in run:
            against("seconds in the next round", run["next"]["seconds"], run["seconds"], most=True)
        peak = max(peak, run["gb"])
    return whole["gb"], peak


def report_mapping(folder):
    mapped = mapping(folder)
    print(f"predict: {mapped['exact']:.0f} s, and {mapped['fast']:.0f} s with --fast")
    against("share of the exact fields that are matched", mapped["matched"], 0.97)
    if mapped["ftw"]:
        against(f"times ftw ({mapped['ftw']:.0f} s)", mapped["ftw"] / mapped["fast"], 5)


def main(folder):
    os.environ["XDG_CACHE_HOME"] = str(folder / "cache")
    folder.mkdir(parents=True, exist_ok=True)
    plain = plain_loop(folder)
    print(f"Plain loop: {plain['rate']:.1f} chips/s. Reading alone: {reading(folder):.0f} chips/s")
    report_exact(folder, plain)
    small, large = (report_pool(folder, shape, plain) for shape in (DISTINCT, LARGE))
    for name, few, many in zip(("Exact", "--fast"), small, large, strict=True):
        against(f"{name}: GB", many, 2, most=True)
        against(f"{name}: times the memory of the small pool", many / few, 1.1, most=True)
    report_mapping(folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
