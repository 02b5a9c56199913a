"""A model whose weights are set by hand, so that its output is the same on every machine."""

import numpy as np
import torch
from rasterio.features import rasterize

from alearn.demo.landscape import CROP, FOREST
from alearn.demo.run import SMALL
from alearn.model.checkpoint import Checkpoint, weights_of
from tests.helpers import TRANSFORM

LARGE = 100
"""The weights that matter are this large, so that a short fine-tuning hardly changes the output."""
PATH = [
    ("encoder.model.conv1.0", "encoder.model.conv1.1", None),
    ("encoder.model.conv1.3", "encoder.model.conv1.4", 0),
    ("encoder.model.conv1.6", "encoder.model.bn1", 0),
    ("decoder.blocks.3.conv1.0", "decoder.blocks.3.conv1.1", 64),
    ("decoder.blocks.3.conv2.0", "decoder.blocks.3.conv2.1", 0),
    ("decoder.blocks.4.conv1.0", "decoder.blocks.4.conv1.1", 0),
    ("decoder.blocks.4.conv2.0", "decoder.blocks.4.conv2.1", 0),
]
"""Each convolution that hands the signal on in its first channel, its BatchNorm, and its input."""


def by_brightness(field_from=1850, track_from=2330):
    """Finds the fields of the synthetic `PLAINS` by the mean of green + 0.29 NIR over 2 x 2 px.

    That is about 1400 in its forest, 2125 in any of its fields, and 2900 on its tracks. All other
    weights are random, which gives each chip its own features, and do not reach the output.
    """
    torch.manual_seed(0)
    weights = weights_of(SMALL.build())
    for convolution, norm, channel in PATH:
        kernel = weights[f"{convolution}.weight"][0].zero_()
        if channel is None:
            kernel[[1, 5], 1:, 1:] = (
                3 * LARGE / 8
            )  # the signal is in thousands, not three thousands
            kernel[[3, 7], 1:, 1:] = 3 * LARGE / 8 * 0.29
        else:
            kernel[channel, 1, 1] = LARGE
        weights[f"{norm}.weight"][0] = LARGE
        weights[f"{norm}.running_var"][0] = LARGE**4
    weights["decoder.blocks.4.conv2.1.bias"][1:] = -LARGE
    slope = torch.tensor([0.0, 10, 20])
    weights["segmentation_head.0.weight"].zero_()[:, 0, 1, 1] = slope
    levels = torch.tensor([0, field_from, field_from + track_from])
    weights["segmentation_head.0.bias"][:] = -levels / 100
    return Checkpoint(SMALL, weights)


def painted(fields, size):
    """Eight bands of forest on the test grid, with crops on these fields."""
    inside = rasterize(fields, (size, size), transform=TRANSFORM)
    window = np.array([FOREST, CROP], "uint16").T[:, inside]
    grain = np.random.default_rng(0).integers(0, 40, (8, size, size), "uint16")
    return np.concatenate([window, window]) + grain
