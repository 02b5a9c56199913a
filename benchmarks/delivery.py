"""How far a delivered map can be trusted. MODEL is one of `france.py`, and DIR a new folder.

python benchmarks/delivery.py area MODEL DIR           intervals for France and zones, in 200 draws
python benchmarks/delivery.py probability MODEL DIR    calibrated on val, and checked on test
python benchmarks/delivery.py change MODEL DIR         French fields pasted into French woods
python benchmarks/delivery.py zones MODEL DIR          Germany in two UTM zones, and as one scene
python benchmarks/delivery.py memory MODEL DIR         four Sentinel-2 tiles of repeated Germany
"""

import argparse
import json
import shutil
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
import sustainbench
from affine import Affine
from harness import against, alearn, sample_data
from rasterio.warp import Resampling, reproject
from scipy import ndimage

from alearn import Workspace
from alearn.imagery import splits
from alearn.imagery.chip import INTERIOR
from alearn.imagery.splits import TEST_CHIPS
from alearn.imagery.workspace_chips import Chips
from alearn.labels.objects import regions
from alearn.labels.tracing import grow
from alearn.maps.area import ErrorMatrix, farmland_share, share_in_zone
from alearn.maps.mapper import Mapper
from alearn.maps.options import MapOptions
from alearn.migrations.checkpoints import load_checkpoint
from alearn.states import Split
from alearn.store.opening import open_workspace
from connectors.geometry import EQUAL_AREA, transformer
from strategies import Pool
from strategies.selection import mostly_farmland
from strategies.table import MIN_AGRICULTURE

DRAWS = 200


def farmland(classes, min_pixels=0):
    return grow(classes, regions(classes == INTERIOR, min_pixels)) > 0


def area(model, folder):
    """Every chip of France is mapped once. Each draw then holds blocks out, as `add` does, and
    draws from them as `select` does; also with a synthetic land cover, which weights the chips."""
    table = sustainbench.index()
    stored = folder / "matrices.npy"
    if not stored.exists():
        matrices = [
            ErrorMatrix.of(farmland(found.argmax(0), sustainbench.MIN_PIXELS), farmland(truth), 1)
            for _, found, truth in sustainbench.predicted(table, model)
        ]
        np.save(stored, matrices)
    matrices = np.load(stored)
    half = sustainbench.SIZE * sustainbench.PIXEL / 2
    centres = np.column_stack(
        transformer(sustainbench.CRS, EQUAL_AREA).transform(table.west + half, table.north - half)
    )
    width = 2 * half * splits.CHIPS_PER_CHUNK
    farmed = (matrices[:, 1] + matrices[:, 3]) / (matrices[:, 0] + matrices[:, 2])
    mapped = matrices[:, 0].sum() / matrices[:, ::2].sum()
    print(f"Of {len(table)} chips, {farmed.mean():.1%} is farmed, and {mapped:.1%} is mapped so.")
    noisy = farmed + np.random.default_rng(0).normal(0, 0.1, len(farmed))
    for name, agriculture in (("no land cover", farmed * np.nan), ("synthetic land cover", noisy)):
        draws = [_draw(centres, width, agriculture, seed) for seed in range(DRAWS)]
        print(f"With {name}:")
        for chips in (len(table), len(table) // 3, len(table) // 10, 20, 3):
            held, widths = np.transpose([_judge(matrices, centres, chips, *draw) for draw in draws])
            print(
                f"  {chips} chips: {held.mean():.1%} covered, median half-width "
                f"{np.median(widths):.1%}"
            )


def _draw(centres, width, agriculture, seed):
    ids = np.flatnonzero(splits.by_blocks(centres, width, seed) == Split.TEST.value)
    ids = ids[splits.spread_over_blocks(centres[ids], width, seed)]
    pool = Pool(ids, {"agriculture": agriculture[ids]})
    drawn = np.array(mostly_farmland(pool, TEST_CHIPS))
    strata = agriculture[drawn] >= MIN_AGRICULTURE
    weights = [np.sum(pool.farmland == stratum) / np.sum(strata == stratum) for stratum in strata]
    return seed, drawn, weights, list(map(tuple, centres[drawn] // width))


def _judge(matrices, centres, chips, seed, drawn, weights, blocks):
    """The zone is the chips nearest to a random one, so that its errors are those of its region."""
    middle = np.random.default_rng(seed).choice(centres)
    zone = np.argsort(np.hypot(*(centres - middle).T))[:chips]
    totals = matrices[zone].sum(axis=0)
    mapped, farmed = totals[0] / totals[::2].sum(), totals[1::2].sum() / totals[::2].sum()
    sample = mapped, matrices[drawn], weights, blocks
    is_inside = np.isin(drawn, zone)
    share = farmland_share(*sample) if is_inside.all() else share_in_zone(*sample, is_inside)
    low, high = share.share_interval
    return low <= farmed <= high, (high - low) / 2 / max(farmed, 1e-9)


def probability(model, folder):
    table = sustainbench.index()
    val = table[table["split"] == "val"][:24]
    chips = pd.concat([val, table[table["split"] == "test"]])
    workspace = Workspace.init(folder, base=model, chip_size=sustainbench.SIZE)
    workspace.add(sustainbench.write_folder(chips, folder / "france"))
    with open_workspace(workspace.root) as opened:
        mapper = Mapper(opened, Chips(opened), [], MapOptions(out=folder), folder, load_checkpoint)
        test = mapper.outcomes(Split.TEST)
        stated = mapper.reliability(test.confidence, test.area)
    for third in np.array_split(np.argsort(stated), 3):
        said, right = stated[third].mean(), test.right[third].mean()
        confidence = test.confidence[third].mean()
        print(
            f"{len(third)} fields: {said:.3f} said, {right:.3f} right, confidence {confidence:.2f}"
        )
        against("difference", abs(said - right), 0.1, most=True)


def change(model, folder):
    """Twelve chips get the fields of the twelve most farmed val chips.

    Even the least farmed chips have fields in their middle, so woods are made of chips' corners.
    """
    table = sustainbench.index()
    woods = _woods(table[table["split"] != "test"])
    rasters = sorted(_read(table[table["split"] == "val"]), key=lambda chip: np.mean(chip[2] > 0))
    Workspace.init(folder, base=model, chip_size=sustainbench.SIZE)
    for name, hosts in (("woods", woods), ("least-farmed", [chip[0] for chip in rasters])):
        earlier, later, pasted = _pasted(hosts[:12], rasters[-12:])
        found = _changes(folder, name, earlier, later)
        print(f"{pasted:.0f} ha pasted into {name}; found {found}")
        against("error of the new hectares", abs(found["new"] / pasted - 1), 0.15, most=True)
    typical = rasters[len(rasters) // 2 :][:12]
    hectares = sum(farmland(chip[2][0]).sum() for chip in typical) * sustainbench.PIXEL**2 / 4e4
    noise = np.random.default_rng(0).normal(0, 20, (12, *typical[0][0].shape))
    alike = [(chip[0] * 1.05 + more).clip(1) for chip, more in zip(typical, noise, strict=True)]
    found = _changes(folder, "alike", [chip[0] for chip in typical], alike)
    print(f"{hectares:.0f} ha, 5% brighter and with noise; found {found}")
    against("share changed", sum(found.values()) / hectares, 0.01, most=True)


def _read(rows):
    return (list(sustainbench.rasters(row, labelled=True).values()) for row in rows.itertuples())


def _woods(rows):
    """Corners with no registered field, the most even first, each mirrored out to a chip."""
    side = 96
    corners = [
        bands[:, :side, :side]
        for bands, _, truth in _read(rows)
        if not truth[:, :side, :side].any()
    ]
    corners.sort(key=lambda corner: corner.std(axis=(1, 2)).sum())
    more = 0, sustainbench.SIZE - side
    return [np.pad(corner, ((0, 0), more, more), "symmetric") for corner in corners]


def _pasted(hosts, donors):
    """The hosts, the same with the fields from the middle of each donor, and those hectares."""
    later = []
    hectares = 0
    for wild, (farmed, _, (truth,)) in zip(hosts, donors, strict=True):
        numbered = grow(truth, regions(truth == INTERIOR, sustainbench.MIN_PIXELS))[::2, ::2]
        inner = np.unique(numbered[64:160, 64:160])
        patch = np.isin(numbered, inner[inner > 0])
        hectares += patch.sum() * sustainbench.PIXEL**2 / 1e4
        later.append(np.where(ndimage.binary_dilation(patch, iterations=2), farmed, wild))
    return hosts, later, hectares


def _changes(folder, name, *years):
    place = Affine(sustainbench.PIXEL, 0, 600_000, 0, -sustainbench.PIXEL, 6_700_000)
    paths = [folder / f"{name}-{index}.tif" for index in range(2)]
    for path, chips in zip(paths, years, strict=True):
        _write(path, np.tile(np.concatenate(chips, axis=2), (2, 1, 1)), sustainbench.CRS, place)
    options = ["--offset", 0, "--out", folder / f"{name}.gpkg", "--json"]
    return json.loads(alearn(folder, "change", *paths, *options).output)["changes"]


def zones(model, folder):
    """The eastern half is warped to the next zone, and the halves overlap by 2.5 km."""
    pixels, crs, place = _germany()
    Workspace.init(folder, base=model)
    whole = _write(folder / "whole.tif", pixels, crs, place)
    west = _write(folder / "west.tif", pixels[..., :640], crs, place)
    source = {"src_crs": crs, "src_transform": place @ Affine.translation(390, 0), "src_nodata": 0}
    other = f"EPSG:{crs.to_epsg() + 1}"
    warped, there = reproject(
        pixels[..., 390:], dst_crs=other, dst_resolution=10, resampling=Resampling.cubic, **source
    )
    east = _write(folder / "east.tif", warped, other, there)
    layers = {}
    for name, paths in (("one", [whole]), ("two", [west, east]), ("east", [east])):
        alearn(folder, "predict", *paths, "--out", folder / f"{name}.gpkg")
        layers[name] = gpd.read_file(folder / f"{name}.gpkg").to_crs(crs)
    one = layers["one"]
    print(f"{len(one)} fields as one scene, and {len(layers['two'])} in two zones.")
    against("share that is the same", _is_matched(one, layers["two"]).mean(), 0.95)
    x = (place @ (640, 0))[0]
    crossing = (one.bounds.minx < x) & (one.bounds.maxx > x)
    same = _is_matched(one, layers["two"])[crossing].mean()
    print(f"  of the {crossing.sum()} that cross the western tile's edge: {same:.3f}")
    same = _is_matched(one, layers["east"])[one.bounds.minx > x].mean()
    print(f"  of those far from any seam, after the warp alone: {same:.3f}")


def _is_matched(layer, others):
    ours, theirs = others.sindex.query(layer.geometry, "intersects")
    one, other = layer.geometry.values[ours], others.geometry.values[theirs]
    return np.isin(
        np.arange(len(layer)), ours[one.intersection(other).area > 0.7 * one.union(other).area]
    )


def memory(model, folder):
    pixels, crs, place = _germany()
    Workspace.init(folder, base=model)
    part = pixels[:, 50:965, 50:965]  # a twelfth of a tile across
    (folder / "tiles").mkdir()
    for index in range(4):
        corner = place @ Affine.translation(*np.array(divmod(index, 2)) * 10_000)
        _write(folder / f"tiles/{index}.tif", np.tile(part, (1, 12, 12)), crs, corner)
    run = alearn(folder, "predict", folder / "tiles", "--out", folder / "f.parquet", "--view")
    print(run.output)
    against("GB", run.gigabytes, 2, most=True)
    shutil.rmtree(folder / "tiles")


def _germany():
    """August, in the three colours and at the brightness that a model of France knows."""
    with rasterio.open(sample_data() / "germany/window_b.tif") as raster:
        return raster.read([1, 2, 3, 2] * 2).clip(0).astype("uint16"), raster.crs, raster.transform


def _write(path, bands, crs, place):
    grid = *bands.shape[:0:-1], len(bands), crs, place, "uint16"
    with rasterio.open(path, "w", "GTiff", *grid, tiled=True) as raster:
        raster.write(bands.astype("uint16", copy=False))
    return path


PARTS = {part.__name__: part for part in (area, probability, change, zones, memory)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=PARTS)
    for name in ("model", "folder"):
        parser.add_argument(name, type=lambda text: Path(text).resolve())
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    PARTS[arguments.part](arguments.model, arguments.folder)
