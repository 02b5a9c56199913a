"""How often the interval of test IoU holds the whole landscape's, where farmland is scarce.

python benchmarks/intervals.py DIR [DRAWS]

The landscapes are synthetic, and the model's weights are set by hand. Each draw makes a workspace
with another seed, and goes through `add`, `select`, `import` and `evaluate --protocol chips`.
"""

import logging
import shutil
import sys
from pathlib import Path

import numpy as np
from harness import against
from scipy import ndimage

from alearn import Workspace

sys.path.append(str(Path(__file__).resolve().parents[1]))

from tests.helpers import edit_settings, ground, write_layer, write_raster
from tests.models import by_brightness, painted

CHIPS = 45
SIZE = 32
FARMLAND = 0.15
FALSE_FIELDS = {"everywhere": 1.0, "in a third": 1 / 3, "in a twentieth": 0.05}
"""The share of the chips off farmland that hold something which the model takes for a field."""


def patchy(rng, share):
    """Choose a share of the chips, in clusters a few chips wide."""
    smooth = ndimage.gaussian_filter(rng.normal(size=(CHIPS, CHIPS)), 1.5)
    return smooth >= np.quantile(smooth, 1 - share)


def squares(chips, insets):
    corners = np.argwhere(chips)[:, ::-1] * SIZE
    return [
        ground(x + inset, y + inset, x + SIZE - inset, y + SIZE - inset)
        for (x, y), inset in zip(corners, insets[chips], strict=True)
    ]


def write_landscape(folder, false_share):
    """The model misses a tenth of the fields, and the land cover is wrong on a few chips."""
    rng = np.random.default_rng(0)
    farmed = patchy(rng, FARMLAND)
    insets = rng.integers(2, 11, farmed.shape)
    bright = np.where(farmed, rng.random(farmed.shape) > 0.1, patchy(rng, false_share))
    cover = np.where(farmed ^ (rng.random(farmed.shape) < 0.02), 39, 3).astype("uint8")
    write_raster(folder / "cover.tif", cover.repeat(SIZE, 0).repeat(SIZE, 1)[None])
    write_raster(folder / "scene.tif", painted(squares(bright, insets), CHIPS * SIZE))
    write_layer(folder / "fields.gpkg", squares(farmed, insets))
    everything = ground(0, 0, CHIPS * SIZE, CHIPS * SIZE)
    write_layer(folder / "all.gpkg", [everything], split=["test"])
    by_brightness().save(folder / "base.ckpt")


def new_workspace(folder):
    shutil.rmtree(folder / "workspace", ignore_errors=True)
    options = {"base": folder / "base.ckpt", "landcover": folder / "cover.tif", "chip_size": SIZE}
    return Workspace.init(folder / "workspace", **options)


def on_test(workspace):
    return next(row for row in workspace.evaluate(protocol="chips").rows if row.set == "test")


def whole_landscape(folder):
    workspace = new_workspace(folder)
    labels = {"fields": folder / "fields.gpkg", "complete": True}
    workspace.add(folder / "scene.tif", splits=folder / "all.gpkg", **labels)
    return on_test(workspace).pixel_iou


def one_draw(folder, seed):
    workspace = new_workspace(folder)
    edit_settings(workspace, "seed = 0", f"seed = {seed}")
    workspace.add(folder / "scene.tif")
    workspace.select("random", 1, push=False)
    workspace.import_(folder / "fields.gpkg", complete=True)
    row = on_test(workspace)
    return row.pixel_iou, *(row.intervals["pixel_iou"] or (np.nan, np.nan))


def main(folder, draws):
    logging.disable()
    for name, share in FALSE_FIELDS.items():
        write_landscape(folder, share)
        truth = whole_landscape(folder)
        figures, low, high = np.array([one_draw(folder, seed) for seed in range(draws)]).T
        print(f"False fields {name}: the landscape's IoU is {truth:.3f}.", flush=True)
        print(f"  mean figure {figures.mean():.3f}; median width {np.nanmedian(high - low):.3f}")
        against("share of intervals that hold it", np.mean((low <= truth) & (truth <= high)), 0.9)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), int(sys.argv[2]) if sys.argv[2:] else 200)
