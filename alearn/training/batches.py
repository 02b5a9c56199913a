"""Makes training batches from the region's chips and, for replay, the base's own."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from numpy.random import Generator

from alearn.chips.chip import Example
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
        region, replay = _endless(self.region, rng), _endless(self.replay, rng)
        for _ in range(count):
            examples = [
                *islice(region, self.settings.batch_size - self.replayed),
                *islice(replay, self.replayed),
            ]
            images = self.preprocessing.inputs([example.chip for example in examples])
            masks = torch.from_numpy(np.stack([example.truth for example in examples])).long()
            samples = [
                augment(image, truth, self.settings.augment, rng)
                for image, truth in zip(images, self.preprocessing.targets(masks), strict=True)
            ]
            yield torch.stack([s[0] for s in samples]), torch.stack([s[1] for s in samples])


def _endless(examples: Sequence[Example], rng: Generator) -> Iterator[Example]:
    while examples:
        yield from (examples[int(index)] for index in rng.permutation(len(examples)))
