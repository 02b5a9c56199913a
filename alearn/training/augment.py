"""Augments a training image (bands, rows, columns) and its mask, as PRUE does (arXiv 2603.27101).

The augmentations `angle` and `scale` are in `crops.py`, which applies them while it crops.
"""

from collections.abc import Callable, Collection

from numpy.random import Generator
from torch import Tensor

from alearn.settings import AugmentationName

Sample = tuple[Tensor, Tensor]


def flips(image: Tensor, truth: Tensor, rng: Generator) -> Sample:
    """Flip each axis half of the time."""
    axes = [axis for axis in (-1, -2) if rng.random() < 0.5]
    return image.flip(axes), truth.flip(axes)


def turns(image: Tensor, truth: Tensor, rng: Generator) -> Sample:
    """Rotate by a random number of quarter turns."""
    quarters = int(rng.integers(4))
    return image.rot90(quarters, (-2, -1)), truth.rot90(quarters, (-2, -1))


def window_swap(image: Tensor, truth: Tensor, rng: Generator) -> Sample:
    """Swap the windows half of the time, as `ftw` trains with B first but predicts with A first."""
    return (image.roll(len(image) // 2, 0) if rng.random() < 0.5 else image), truth


def brightness(image: Tensor, truth: Tensor, rng: Generator) -> Sample:
    """Half of the time, change the brightness as if the divisor were 1500 to 4500, not 3000."""
    return (image / rng.uniform(0.5, 1.5) if rng.random() < 0.5 else image), truth


AUGMENTATIONS: dict[AugmentationName, Callable[[Tensor, Tensor, Generator], Sample]] = {
    "flips": flips,
    "turns": turns,
    "window-swap": window_swap,
    "brightness": brightness,
}


def augment(
    image: Tensor, truth: Tensor, names: Collection[AugmentationName], rng: Generator
) -> Sample:
    """Apply the named augmentations, in the order of `AUGMENTATIONS`."""
    for name, transform in AUGMENTATIONS.items():
        if name in names:
            image, truth = transform(image, truth, rng)
    return image, truth
