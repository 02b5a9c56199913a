"""Maps Bahia twice to see what a shift changes, then a full Sentinel-2 tile.

    python benchmarks/mapping.py BAHIA DIR

BAHIA is a workspace that `bahia.py` has trained.
"""

import sys
from pathlib import Path

import geopandas as gpd
import material
import rasterio
from harness import against, alearn, ftw_inference, sample_data
from rasterio.windows import Window


def bahia(workspace, folder):
    cropped = []
    for name in "ab":
        with rasterio.open(sample_data() / f"bahia/window_{name}.tif") as whole:
            window = Window(32, 32, whole.width - 32, whole.height - 32)
            grid = {"width": window.width, "height": window.height}
            profile = whole.profile | grid | {"transform": whole.window_transform(window)}
            with rasterio.open(folder / f"{name}.tif", "w", **profile) as crop:
                crop.write(whole.read(window=window))
                crop.descriptions = whole.descriptions
        cropped += [f"--window-{name}", folder / f"{name}.tif"]
    layers = []
    for name, imagery in (("bahia", []), ("cropped", cropped)):
        out = folder / f"{name}.parquet"
        options = "--out", out, "--tile-size", 256, "--overwrite", "--model-only"
        alearn(workspace, "predict", *imagery, *options)
        layers.append(gpd.read_parquet(out))
    fields, others = layers
    ours, theirs = others.sindex.query(fields.geometry, "intersects")
    one = fields.geometry.values[ours]
    other = others.geometry.values[theirs]
    same = (one.intersection(other).area / one.union(other).area > 0.7).sum()
    print(f"Bahia: {len(fields)} fields, and {len(others)} when cropped")
    against("valid fields", fields.is_valid.sum(), 100)
    against("overlap, %", 100 * (1 - fields.union_all().area / fields.area.sum()), 0.5, most=True)
    against("share of all fields that stay the same", same / len(fields), 0.8)


def speed(folder):
    small = material.scene(folder, 14 * 256)
    root, _ = material.workspace(folder, "mapping", small)
    first, ours = (alearn(root, "predict", "--out", root / f"{n}.tif") for n in "12")
    print(f"3,584 px to classes: {ours.seconds:.1f} s; the first time, {first.seconds:.1f} s")
    if peer := ftw_inference(small, material.b3(folder), folder / "ftw.tif"):
        against(
            f"times ftw ({peer.seconds:.0f} s, {peer.gigabytes:.1f} GB)",
            peer.seconds / ours.seconds,
            3,
        )
    run = alearn(root, "predict", material.scene(folder, 10_980), "--out", root / "tile.parquet")
    print(f"10,980 px to polygons: {run.seconds:.0f} s. {run.output.partition(' to ')[0]}")
    against("GB", run.gigabytes, 2, most=True)


if __name__ == "__main__":
    trained, shared = (Path(argument).resolve() for argument in sys.argv[1:])
    shared.mkdir(parents=True, exist_ok=True)
    bahia(trained, shared)
    speed(shared)
