"""Makes training batches from the new region's chips, and replayed chips of the base's region."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from statistics import mean, median

import torch
from numpy.random import Generator

from alearn.imagery.chip import Example
from alearn.labels.patches import Patch
from alearn.model.preprocessing import Preprocessing
from alearn.settings import TrainingSettings
from alearn.training.augment import Sample, augment
from alearn.training.crops import crop, known_spans, tile_or_cut

AREA_SAMPLE_SIZE = 64


def crop_to_patches(
    settings: TrainingSettings, patches: Sequence[Patch | None]
) -> TrainingSettings:
    """Return settings with crops if most labels are patches, whose chips are mostly unknown."""
    sides = [patch.side for patch in patches if patch]
    if settings.crop or len(sides) <= len(patches) / 2:
        return settings
    crop = max(int(median(sides)) // 32, 2) * 32
    return settings.model_copy(update={"crop": crop, "batch_size": 2 * settings.batch_size})


@dataclass(frozen=True)
class Batches:
    """A source of batches. The `replay` chips keep the model from forgetting the base's region."""

    region: Sequence[Example]
    replay: Sequence[Example]
    preprocessing: Preprocessing
    settings: TrainingSettings

    @property
    def replayed(self) -> int:
        """The number of replayed chips in a batch: with replay, at least one and never all."""
        if not self.replay or not self.settings.replay:
            return 0
        size = self.settings.batch_size
        return min(max(round(size * self.settings.replay), 1), size - 1)

    @property
    def side(self) -> int:
        """The width of a sample, in pixels after upsampling."""
        side = min(self.settings.crop or self._chip_size, self._chip_size)
        return side * self.preprocessing.upsample

    @cached_property
    def labelled_pixels(self) -> int:
        """The region's pixel count after upsampling. With crops, only labelled parts count."""
        area: float = self._chip_size**2
        if self.settings.crop:
            sample = self.region[:: math.ceil(len(self.region) / AREA_SAMPLE_SIZE)]
            area = mean(math.prod(map(len, known_spans(example.truth))) for example in sample)
        return round(len(self.region) * area * self.preprocessing.upsample**2)

    @property
    def per_pass(self) -> int:
        """The number of batches that hold as many pixels as the region has."""
        per_batch = (self.settings.batch_size - self.replayed) * self.side**2
        return math.ceil(self.labelled_pixels / per_batch)

    @property
    def _chip_size(self) -> int:
        return self.region[0].chip.grid.size

    def draw(self, count: int, rng: Generator) -> Iterator[Sample]:
        """Yield `count` full, augmented batches."""
        region = _shuffled_forever(self.region, rng)
        replay = _shuffled_forever(self.replay, rng)
        for _ in range(count):
            examples = [
                *islice(region, self.settings.batch_size - self.replayed),
                *islice(replay, self.replayed),
            ]
            images, truths = zip(*(self._sample(example, rng) for example in examples), strict=True)
            yield torch.stack(images), torch.stack(truths)

    def _sample(self, example: Example, rng: Generator) -> Sample:
        upsample = example.upsample or self.preprocessing.upsample
        preprocessing = self.preprocessing.model_copy(update={"upsample": upsample})
        image = preprocessing.inputs([example.chip])[0]
        truth = torch.from_numpy(example.truth.repeat(upsample, -1).repeat(upsample, -2)).long()
        image, truth = tile_or_cut(image, truth, self._chip_size * self.preprocessing.upsample, rng)
        names = self.settings.augment
        return augment(*crop(image, truth, self.side, names, rng), names, rng)


def _shuffled_forever(examples: Sequence[Example], rng: Generator) -> Iterator[Example]:
    while examples:
        yield from (examples[int(index)] for index in rng.permutation(len(examples)))
