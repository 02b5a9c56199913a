"""Runs the click model, a very small U-Net that finds the field on which an annotator clicks.

It comes trained, by `benchmarks/train_clicks.py`, on SustainBench's fields of France (Aung et al.
2020; Yeh et al. 2021; CC BY-SA 4.0). It is never trained on a workspace. It adapts to an area only
through the field model's probabilities, which are among its inputs.
"""

from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import interpolate

WEIGHTS = Path(__file__).with_name("click_model.pt")
LAYERS = 9  # the input rasters from `Canvas.layers`, not layers of the network
WIDTHS = (16, 24, 32, 48)  # the number of channels at each level of the U-Net


class ClickNetwork(nn.Module):
    """The U-Net, whose input is the result of `Canvas.layers`."""

    def __init__(self) -> None:
        super().__init__()
        steps = list(pairwise(WIDTHS))
        self.down = nn.ModuleList([_block(LAYERS, WIDTHS[0], stride=2)])
        for narrow, wide in steps:
            self.down.append(nn.Sequential(_block(narrow, wide, stride=2), _block(wide, wide)))
        self.up = nn.ModuleList(_block(narrow + wide, narrow) for narrow, wide in reversed(steps))
        self.head = nn.Conv2d(WIDTHS[0], 1, 1)

    def forward(self, features: Tensor) -> Tensor:
        """Return each pixel's log odds (logit) of being in the field. Above 0 means inside."""
        skips = []
        for block in self.down:
            features = block(features)
            skips.append(features)
        for block, skip in zip(self.up, reversed(skips[:-1]), strict=True):
            features = block(torch.cat([interpolate(features, scale_factor=2), skip], dim=1))
        logits: Tensor = interpolate(self.head(features), scale_factor=2, mode="bilinear")
        return logits[:, 0]


@torch.no_grad()
def segment(layers: NDArray[np.float32]) -> NDArray[np.bool_]:
    """Return the mask of the field that the click model finds."""
    return np.asarray(_trained()(torch.from_numpy(layers)[None])[0] > 0)


@cache
def _trained() -> ClickNetwork:
    network = ClickNetwork()
    network.load_state_dict(torch.load(WEIGHTS, weights_only=True))
    return network.eval()


def _block(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())
