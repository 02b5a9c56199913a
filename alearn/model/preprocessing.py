"""Turns chips into a model's input. Every checkpoint stores these settings."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import torch
from pydantic import BaseModel, Field
from torch import Tensor
from torch.nn.functional import interpolate

from alearn.imagery.chip import Chip


class Preprocessing(BaseModel, frozen=True):
    """The input that a model expects. The defaults are FTW's and Trazo's, with window B first."""

    bands: Literal["R,G,B,NIR"] = "R,G,B,NIR"
    window_order: Literal["ab", "ba"] = "ba"
    divisor: float = Field(default=3000.0, gt=0)
    upsample: int = Field(default=1, ge=1)
    boundary_width: float = Field(default=1.0, ge=1)

    def inputs(self, chips: Sequence[Chip]) -> Tensor:
        """Return the network's input for some chips."""
        return self.prepare(torch.from_numpy(np.stack([chip.bands for chip in chips])))

    def prepare(self, stacks: Tensor) -> Tensor:
        """Return the network's input for stacks that have window A first."""
        windows = {"a": stacks[:, :4], "b": stacks[:, 4:]}
        batch = torch.cat([windows[name] for name in self.window_order], dim=1) / self.divisor
        if self.upsample > 1:
            batch = interpolate(batch, scale_factor=self.upsample, mode="bilinear")
        return batch

    def outputs(self, logits: Tensor) -> Tensor:
        """Return the network's output on the chip's grid, by nearest neighbour as `ftw` does."""
        return logits[..., :: self.upsample, :: self.upsample]
