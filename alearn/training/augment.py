"""Turns what was read into a network's input, a whole batch at a time and on its device.

Nothing here asks the device for a value, so a GPU never has to be waited for.
"""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from alearn.imagery.chip import UNKNOWN
from alearn.model.preprocessing import Preprocessing
from alearn.training.sampling import Sample, Symmetry


class Squares(NamedTuple):
    """The squares that were read for some samples of one scale, and what to do with them.

    They are resampled by `matrices`, or else only enlarged, to `side` pixels.
    """

    bands: Tensor  # with the band as the last axis, which is how the network wants it in memory
    truth: Tensor
    gains: Tensor
    matrices: Tensor | None
    symmetries: list[Symmetry]
    side: int

    @classmethod
    def read(
        cls,
        samples: Sequence[Sample],
        preprocessing: Preprocessing,
        side: int,
        source_side: int,
        warped: bool,
    ) -> Self:
        """Read samples that span `source_side` pixels of their chips."""
        samples = sorted(samples, key=lambda sample: sample.symmetry)
        width = samples[0].width
        bands = np.empty((len(samples), width, width, 8), np.float32)
        truth = np.empty(bands.shape[:-1], np.uint8)
        for row, sample in enumerate(samples):
            read, truth[row] = sample.read()
            if sample.is_swapped == (preprocessing.window_order == "ab"):
                # A window's four bands move as one value, which is several times as fast.
                windows = read.view(f"V{4 * read.itemsize}")
                read = np.stack([windows[..., 1], windows[..., 0]], axis=-1).view(read.dtype)
            bands[row] = read
        gains = torch.tensor([sample.gain / preprocessing.divisor for sample in samples])
        matrices = (
            torch.tensor([sample.matrix(source_side) for sample in samples]) if warped else None
        )
        symmetries = [sample.symmetry for sample in samples]
        return cls(
            torch.from_numpy(bands), torch.from_numpy(truth), gains, matrices, symmetries, side
        )

    def augmented(self, device: torch.device) -> tuple[Tensor, Tensor]:
        """Return the images and their truth on a device."""
        is_pinned = device.type == "cuda"  # Other memory could be freed before it is copied.
        bands, truth, gains = (each.to(device, non_blocking=is_pinned) for each in self[:3])
        images = bands.permute(0, 3, 1, 2)
        if self.matrices is not None:
            matrices = self.matrices.to(device, non_blocking=is_pinned)
            images, truth = warp(images, truth, matrices, self.side)
        elif truth.shape[-1] != self.side:
            images = functional.interpolate(images, self.side, mode="bilinear")
            truth = functional.interpolate(truth[:, None], self.side, mode="nearest")[:, 0]
        images = _turned(images.permute(0, 2, 3, 1), self.symmetries).mul_(gains.view(-1, 1, 1, 1))
        return images.permute(0, 3, 1, 2), _turned(truth, self.symmetries).long()


def warp(images: Tensor, truth: Tensor, matrices: Tensor, side: int) -> tuple[Tensor, Tensor]:
    """Resample each image to `side` pixels by an affine map. Pixels from outside it are unknown."""
    grid = functional.affine_grid(matrices, [*images.shape[:2], side, side], align_corners=False)
    images = functional.grid_sample(images, grid, "bilinear", "reflection", False)
    shifted = truth[:, None].float() - UNKNOWN  # the padding is zero, so make zero mean unknown
    return images, functional.grid_sample(shifted, grid, "nearest", "zeros", False)[:, 0] + UNKNOWN


def _turned(batch: Tensor, symmetries: list[Symmetry]) -> Tensor:
    """Flip and transpose the samples. They are sorted by symmetry, so this takes few steps."""
    turned = torch.empty(batch.shape, dtype=batch.dtype, device=batch.device)
    start = 0
    for (flips, is_transposed), run in groupby(symmetries):
        rows = slice(start, start := start + len(list(run)))
        part = batch[rows].flip(flips) if flips else batch[rows]
        turned[rows] = part.transpose(1, 2) if is_transposed else part
    return turned
