"""Makes training batches from the region's chips and, for replay, the base's own."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from statistics import mean, median

import torch
from numpy.random import Generator

from alearn.chips.chip import Example
from alearn.labels.patches import Patch
from alearn.model.preprocessing import Preprocessing
from alearn.settings import TrainingSettings
from alearn.training.augment import Sample, augment
from alearn.training.crops import crop, fitted, known_spans

SAMPLED = 64


def suited_to_patches(
    settings: TrainingSettings, patches: Sequence[Patch | None]
) -> TrainingSettings:
    """With crops, if most labels have a patch: whole chips would be mostly unknown ground."""
    sides = [patch.side for patch in patches if patch]
    if settings.crop or len(sides) <= len(patches) / 2:
        return settings
    crop = max(int(median(sides)) // 32, 2) * 32
    return settings.model_copy(update={"crop": crop, "batch_size": 2 * settings.batch_size})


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
    def side(self) -> int:
        """Of a sample, in the model's pixels."""
        side = min(self.settings.crop or self._chip_size, self._chip_size)
        return side * self.preprocessing.upsample

    @cached_property
    def labelled_pixels(self) -> int:
        """Of the region, as the model sees them. Crops keep to the part of a chip that is known."""
        area: float = self._chip_size**2
        if self.settings.crop:
            sample = self.region[:: math.ceil(len(self.region) / SAMPLED)]
            area = mean(math.prod(map(len, known_spans(example.truth))) for example in sample)
        return round(len(self.region) * area * self.preprocessing.upsample**2)

    @property
    def per_pass(self) -> int:
        """The batches that it takes to see as many pixels as the region has."""
        per_batch = (self.settings.batch_size - self.replayed) * self.side**2
        return math.ceil(self.labelled_pixels / per_batch)

    @property
    def _chip_size(self) -> int:
        return self.region[0].chip.grid.size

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
        image, truth = fitted(image, truth, self._chip_size * self.preprocessing.upsample, rng)
        names = self.settings.augment
        return augment(*crop(image, truth, self.side, names, rng), names, rng)


def _endless(examples: Sequence[Example], rng: Generator) -> Iterator[Example]:
    while examples:
        yield from (examples[int(index)] for index in rng.permutation(len(examples)))
