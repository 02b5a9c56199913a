"""SustainBench's pictures of France as a folder in FTW's layout, with the published masks."""

import numpy as np
import pandas as pd
import rasterio
import shapely
import torch
from affine import Affine
from harness import sample_data
from PIL import Image
from pyproj import Transformer
from scipy.special import softmax

from alearn.imagery.chip import Chip, Grid
from alearn.model import checkpoint
from alearn.model.torch_engine import TorchEngine

CRS = "EPSG:2154"
PIXEL = 6.7
SIZE = 224
MIN_PIXELS = 89
INIT_OPTIONS = ["--chip-size", SIZE, "--boundary-width", 3]


def index():
    """Every chip's split and place. Training chips that overlap a held-out one are left out."""
    table = pd.read_csv(sample_data() / "france/clean_data.csv")
    to_lambert = Transformer.from_crs(4326, CRS, always_xy=True)
    west, north = to_lambert.transform(table.min_lon, table.max_lat)
    boxes = shapely.box(west, north - SIZE * PIXEL, west + SIZE * PIXEL, north)
    table = table.assign(aoi_id=table["indices"].astype(str), west=west, north=north)
    stricter = table["split"].map({"train": 0, "val": 1, "test": 2}).to_numpy()
    first, second = shapely.STRtree(boxes).query(boxes, "intersects")
    return table.drop(index=np.unique(first[stricter[first] < stricter[second]]))


def write_folder(chips, folder, labelled=True):
    """Return the folder. It holds these rows of `index`."""
    for chip in chips.itertuples():
        place = Affine(PIXEL, 0, chip.west, 0, -PIXEL, chip.north)
        for part, bands in rasters(chip, labelled).items():
            path = folder / part / f"{chip.aoi_id}.tif"
            path.parent.mkdir(parents=True, exist_ok=True)
            profile = SIZE, SIZE, len(bands), CRS, place, bands.dtype
            with rasterio.open(path, "w", "GTiff", *profile) as raster:
                raster.write(bands)
    chips[["aoi_id", "split"]].to_parquet(folder / "chips_france.parquet")
    return folder


def predicted(chips, model):
    """For each of these rows: the chip, a model's probabilities on it, and its true classes."""
    engine = TorchEngine.of(checkpoint.load(model), torch.device("cpu"))
    for chip, truth in with_truth(chips):
        yield chip, softmax(engine.logits(chip.bands[None])[0], axis=0), truth


def with_truth(chips):
    """For each of these rows: the chip, and its true classes."""
    for row in chips.itertuples():
        window_a, window_b, (truth,) = rasters(row, labelled=True).values()
        bands = np.concatenate([window_a, window_b], dtype="float32")
        grid = Grid(CRS, Affine(PIXEL, 0, row.west, 0, -PIXEL, row.north), SIZE)
        yield Chip(row.indices, grid, bands, np.ones((SIZE, SIZE), bool)), truth


def rasters(chip, labelled):
    """One date in three colours stands for both windows, with green in the place of NIR."""

    def picture(kind):
        (path,) = (sample_data() / "france" / kind).glob(f"{chip.aoi_id}.*")
        return np.atleast_3d(Image.open(path))

    window = np.moveaxis(picture("imgs")[..., [0, 1, 2, 1]], -1, 0).astype("uint16") * 12 + 1
    rasters = {"s2_images/window_a": window, "s2_images/window_b": window}
    if labelled:
        interior = picture("masks_filled")[..., 0] > 127
        classes = np.where(picture("masks")[..., 0] > 127, 2, interior)
        rasters["label_masks/semantic_3class"] = classes[None].astype("uint8")
    return rasters
