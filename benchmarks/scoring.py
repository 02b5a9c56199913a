"""Scoring with a U-Net/B3, from files to stored scores, beside the plain loop; then `million.py`.

python benchmarks/scoring.py DIR
"""

import json
import os
import shutil
import sys
import time
from pathlib import Path
from timeit import repeat

import material
import million
import numpy as np
import pandas as pd
import rasterio
import torch
from harness import against, alearn, ftw_inference
from rasterio.warp import reproject
from rasterio.windows import Window, subdivide
from torch.utils.flop_counter import FlopCounterMode

import configs
from alearn.model import checkpoint
from alearn.model.deployed import Deployed
from alearn.model.folding import fold_decoder

ACROSS = 45
TOP = 100


@torch.inference_mode()
def plain_loop(folder, scene):
    """Read a chip, run eager torch on it, reduce it. Start-up is not counted."""
    network = checkpoint.load(material.b3(folder)).network()
    crops = configs.preset("soy")["landcover"]["agriculture"]
    rows = []
    started = time.perf_counter()
    with rasterio.open(scene) as raster, rasterio.open(material.landcover(folder)) as cover:
        for window in subdivide(Window(0, 0, *raster.shape), 256, 256):
            bands = np.roll(raster.read(window=window), 4, axis=0).astype("float32") / 3000
            best, classes = network(torch.from_numpy(bands)[None])[0].softmax(0).max(0)
            place = {"dst_crs": raster.crs, "dst_transform": raster.window_transform(window)}
            codes, _ = reproject(rasterio.band(cover, 1), np.zeros((256, 256), "uint8"), **place)
            farmed = np.isin(codes, crops).mean()
            classes = classes.numpy()
            shares = np.mean(classes > 0), np.mean(classes == 1)
            rows.append([best.mean().item(), farmed, *(abs(farmed - share) for share in shares)])
    columns = ["confidence", "agriculture", "discrepancy", "discrepancy_interior"]
    return pd.DataFrame(rows, np.arange(len(rows)) + 1, columns), time.perf_counter() - started


@torch.inference_mode()
def matrix_rate():
    """GFLOP/s of the fastest of some large fp32 products. BLAS alone may not suit the CPU."""
    image = torch.rand(1, 1024, 128, 128)
    kernel = torch.rand(1024, 1024, 1, 1)
    image = image.contiguous(memory_format=torch.channels_last)
    left = torch.rand(128**2, 1024)
    products = [lambda: torch.conv2d(image, kernel), lambda: left @ kernel[..., 0, 0]]
    return 2 * 128**2 * 1024**2 / min(min(repeat(each, number=1)) for each in products) / 1e9


def gflop(folder):
    """Of one chip, with the decoder folded."""
    model = checkpoint.load(material.b3(folder))
    network = model.network()
    fold_decoder(network)
    deployed = Deployed(network, model.preprocessing)
    with FlopCounterMode(display=False) as counter:
        deployed(torch.zeros(1, 8, 256, 256))
    return counter.get_total_flops() / 1e9


def main(folder):
    os.environ["XDG_CACHE_HOME"] = str(folder / "cache")
    shutil.rmtree(folder / "cache", ignore_errors=True)
    scene, small = (material.scene(folder, 256 * across) for across in (ACROSS, 14))
    count = ACROSS**2

    def first_and_again(*command):
        return [alearn(material.workspace(folder, "small", small)[0], *command) for _ in "12"]

    cold, tenth = first_and_again("score")
    rough = first_and_again("select", "--strategy", "confidence", "--n", 5, "--fast", "--dry-run")
    preparation = cold.seconds - tenth.seconds, rough[0].seconds - rough[1].seconds
    print("Preparation, once: fp32 {:.0f} s, int8 {:.0f} s".format(*preparation))
    expected, plain = plain_loop(folder, scene)
    print(f"Plain loop: {count / plain:.1f} chips/s on {count} chips")
    root, _ = material.workspace(folder, "pool", scene)
    shutil.copy(root / "alearn.db", folder / "unscored.db")
    run = alearn(root, "score", "--out", root / "scores.csv")
    found = pd.read_csv(root / "scores.csv", index_col="id")
    rate = count / run.seconds
    print(
        f"Default: {rate:.1f} chips/s; 196 chips: {tenth.seconds:.1f} s, {tenth.gigabytes:.2f} GB"
    )
    against("times the plain loop", plain / run.seconds, 2.6)
    against("largest difference, in 1e-3", (found - expected).abs().max().max() * 1e3, 1, most=True)
    against("GB", run.gigabytes, 1.5, most=True)
    peak = matrix_rate()
    work = gflop(folder)
    print(f"  {rate * work / peak:.0%} of the cores' {peak:.0f} GFLOP/s, at {work:.1f} a chip")
    best = {
        "discrepancy": expected.nlargest(TOP, "discrepancy"),
        "discrepancy-interior": expected.nlargest(TOP, "discrepancy_interior"),
        "confidence": expected.nsmallest(TOP, "confidence"),
        "confidence-agriculture": expected.query("agriculture >= 0.2").nsmallest(TOP, "confidence"),
    }
    for name, top in best.items():
        for newer in ("backups", "rounds/001"):
            shutil.rmtree(root / newer, ignore_errors=True)
        shutil.copy(folder / "unscored.db", root / "alearn.db")
        run = alearn(
            root, "select", "--strategy", name, "--n", TOP, "--fast", "--holdout", 0, "--json"
        )
        print(f"--fast, {name}: {count / run.seconds:.1f} chips/s, {run.gigabytes:.2f} GB")
        against("times the plain loop", plain / run.seconds, 4)
        picked = {chip["id"] for chip in json.loads(run.output)["chips"]}
        against("of the exact top 100", len(picked & set(top.index)), 99)
    if peer := ftw_inference(small, material.b3(folder), folder / "ftw.tif"):
        print(
            f"ftw inference run: {196 / peer.seconds:.1f} chips/s on 196, {peer.gigabytes:.1f} GB"
        )
    million.main(folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
