"""How a chip becomes a model's input. Defined here once, and stored in every checkpoint."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import torch
from pydantic import BaseModel, Field
from torch import Tensor
from torch.nn.functional import interpolate

from alearn.chips.chip import Chip


class Preprocessing(BaseModel, frozen=True):
    """The defaults are how FTW's and Trazo's models were trained, window B first included."""

    bands: Literal["R,G,B,NIR"] = "R,G,B,NIR"
    window_order: Literal["ab", "ba"] = "ba"
    divisor: float = Field(default=3000.0, gt=0)
    upsample: int = Field(default=1, ge=1)
    boundary_width: float = Field(default=1.0, ge=1)

    def inputs(self, chips: Sequence[Chip]) -> Tensor:
        return self.prepare(torch.from_numpy(np.stack([chip.bands for chip in chips])))

    def prepare(self, stacks: Tensor) -> Tensor:
        """From stacks with window A first to a batch as the network takes it."""
        windows = {"a": stacks[:, :4], "b": stacks[:, 4:]}
        batch = torch.cat([windows[name] for name in self.window_order], dim=1) / self.divisor
        if self.upsample > 1:
            batch = interpolate(batch, scale_factor=self.upsample, mode="bilinear")
        return batch

    def targets(self, masks: Tensor) -> Tensor:
        """Masks at the size of the network's output."""
        return masks.repeat_interleave(self.upsample, -1).repeat_interleave(self.upsample, -2)

    def outputs(self, logits: Tensor) -> Tensor:
        """The network's output on the chip's own grid, by nearest neighbour as in `ftw`."""
        return logits[..., :: self.upsample, :: self.upsample]
