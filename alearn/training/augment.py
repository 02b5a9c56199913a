"""Augmentations by name, with the ranges of PRUE (arXiv 2603.27101).

Each takes one model input (bands, rows, columns) and its truth, and returns both. The two that
`crops.py` applies as it cuts, `angle` and `scale`, are not among them.
"""

import math
from collections.abc import Callable, Collection

import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from alearn.chips.chip import UNKNOWN
from alearn.settings import AugmentationName

Sample = tuple[Tensor, Tensor]


def flips(image: Tensor, truth: Tensor, rng: Generator) -> Sample:
    axes = [axis for axis in (-1, -2) if rng.random() < 0.5]
    return image.flip(axes), truth.flip(axes)


def turns(image: Tensor, truth: Tensor, rng: Generator) -> Sample:
    quarters = int(rng.integers(4))
    return image.rot90(quarters, (-2, -1)), truth.rot90(quarters, (-2, -1))


def window_swap(image: Tensor, truth: Tensor, rng: Generator) -> Sample:
    """`ftw` trains with window B first and predicts with A first; a model should suit both."""
    return (image.roll(len(image) // 2, 0) if rng.random() < 0.5 else image), truth


def brightness(image: Tensor, truth: Tensor, rng: Generator) -> Sample:
    """Half to one and a half times the divisor: 1500 to 4500 in place of 3000."""
    return (image / rng.uniform(0.5, 1.5) if rng.random() < 0.5 else image), truth


def rotation(image: Tensor, truth: Tensor, rng: Generator) -> Sample:
    if rng.random() < 0.5:
        return image, truth
    angle = rng.uniform(-math.pi / 2, math.pi / 2)
    cos = math.cos(angle)
    sin = math.sin(angle)
    return warp(image, truth, [[cos, -sin, 0], [sin, cos, 0]])


def resize(image: Tensor, truth: Tensor, rng: Generator) -> Sample:
    """A crop of 30% to 90% of the area, enlarged to the full size."""
    if rng.random() < 0.5:
        return image, truth
    area = rng.uniform(0.3, 0.9)
    aspect = math.exp(rng.uniform(math.log(3 / 4), math.log(4 / 3)))
    width = min(math.sqrt(area * aspect), 1)
    height = min(math.sqrt(area / aspect), 1)
    x = rng.uniform(width - 1, 1 - width)
    y = rng.uniform(height - 1, 1 - height)
    return warp(image, truth, [[width, 0, x], [0, height, y]])


AUGMENTATIONS: dict[AugmentationName, Callable[[Tensor, Tensor, Generator], Sample]] = {
    "flips": flips,
    "turns": turns,
    "window-swap": window_swap,
    "brightness": brightness,
    "resize": resize,
    "rotation": rotation,
}


def augment(
    image: Tensor, truth: Tensor, names: Collection[AugmentationName], rng: Generator
) -> Sample:
    for name, transform in AUGMENTATIONS.items():
        if name in names:
            image, truth = transform(image, truth, rng)
    return image, truth


def warp(
    image: Tensor, truth: Tensor, matrix: list[list[float]], side: int | None = None
) -> Sample:
    """Resample both through an affine map, to `side` pixels. Ground from outside is unknown."""
    theta = torch.tensor([matrix], dtype=image.dtype)
    side = side or len(truth)
    grid = functional.affine_grid(theta, [1, len(image), side, side], align_corners=False)
    image = functional.grid_sample(image[None], grid, "bilinear", "reflection", False)[0]
    shifted = (truth - UNKNOWN).to(image.dtype)  # the padding is zero, so make zero mean unknown
    shifted = functional.grid_sample(shifted[None, None], grid, "nearest", "zeros", False)[0, 0]
    return image, shifted.long() + UNKNOWN
