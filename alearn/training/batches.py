"""Makes training batches from the region's chips and, for replay, the base's own."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from alearn.chips.chip import UNKNOWN, Example
from alearn.model.preprocessing import Preprocessing
from alearn.settings import TrainingSettings
from alearn.training.augment import Sample, augment


@dataclass(frozen=True)
class Batches:
    region: Sequence[Example]
    replay: Sequence[Example]
    preprocessing: Preprocessing
    settings: TrainingSettings

    @property
    def replayed(self) -> int:
        """How many chips of each batch are replayed: at least one, and never all."""
        if not self.replay or not self.settings.replay:
            return 0
        size = self.settings.batch_size
        return min(max(round(size * self.settings.replay), 1), size - 1)

    @property
    def per_pass(self) -> int:
        """The batches that it takes to see every chip of the region once."""
        return math.ceil(len(self.region) / (self.settings.batch_size - self.replayed))

    def draw(self, count: int, rng: Generator) -> Iterator[Sample]:
        """`count` full batches, augmented."""
        region = _endless(self.region, rng)
        replay = _endless(self.replay, rng)
        for _ in range(count):
            examples = [
                *islice(region, self.settings.batch_size - self.replayed),
                *islice(replay, self.replayed),
            ]
            samples = [self._sample(example, rng) for example in examples]
            images, truths = zip(*samples, strict=True)
            yield torch.stack(images), torch.stack(truths)

    def _sample(self, example: Example, rng: Generator) -> Sample:
        upsample = example.upsample or self.preprocessing.upsample
        suited = self.preprocessing.model_copy(update={"upsample": upsample})
        image = suited.inputs([example.chip])[0]
        truth = suited.targets(torch.from_numpy(example.truth).long())
        side = example.chip.grid.size * self.preprocessing.upsample
        return augment(*_fitted(image, truth, side, rng), self.settings.augment, rng)


def _fitted(image: Tensor, truth: Tensor, side: int, rng: Generator) -> Sample:
    """A sample at the size of its batch: repeated if it is smaller, and cropped if larger."""
    if len(truth) == side:
        return image, truth
    times = math.ceil(side / len(truth))
    seams = torch.arange(1, times) * len(truth)
    image = image.tile(times, times)
    truth = truth.tile(times, times)
    for line in (seams - 1, seams):
        truth[line] = UNKNOWN
        truth[:, line] = UNKNOWN
    top, left = rng.integers(len(truth) - side + 1, size=2)
    window = np.s_[..., top : top + side, left : left + side]
    return image[window], truth[window]


def _endless(examples: Sequence[Example], rng: Generator) -> Iterator[Example]:
    while examples:
        yield from (examples[int(index)] for index in rng.permutation(len(examples)))
