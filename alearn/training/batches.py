"""Makes training batches from the new region's chips, and replayed chips of the base's region."""

import math
from collections import abc
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, islice, repeat
from statistics import median

import torch
from numpy.random import Generator
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from alearn.evaluation.packed import Packed
from alearn.labels.patches import Patch
from alearn.model.preprocessing import Preprocessing
from alearn.parallel import bounded_map
from alearn.settings import TrainingSettings
from alearn.training.augment import Squares
from alearn.training.sampling import Sample, is_warped

CPU_BATCH = 4
MAX_GPU_BATCH = 16
MIN_BATCHES_IN_A_PASS = 16
"""A GPU gets larger batches only if that leaves enough steps to learn from."""
GPU_BYTES_PER_PIXEL = 6000
"""The memory that training the largest published encoder is assumed to take."""
BATCHES_AHEAD = 3


def fitted_settings(
    settings: TrainingSettings, patches: Sequence[Patch | None], chip_side: int, gpu_bytes: int
) -> TrainingSettings:
    """Return the settings with a batch size, and with crops if most labels are patches.

    `chip_side` is in pixels after upsampling. `gpu_bytes` is 0 on other devices.
    """
    fitting = gpu_bytes // (GPU_BYTES_PER_PIXEL * chip_side**2)
    most = min(len(patches) // MIN_BATCHES_IN_A_PASS, fitting, MAX_GPU_BATCH)
    size = settings.batch_size or max(most // CPU_BATCH, 1) * CPU_BATCH
    update: dict[str, object] = {"batch_size": size}
    sides = [patch.side for patch in patches if patch]
    if not settings.crop and len(sides) > len(patches) / 2:  # such chips are mostly unknown
        update = {"crop": max(int(median(sides)) // 32, 2) * 32, "batch_size": 2 * size}
    return settings.model_copy(update=update)


@dataclass(frozen=True)
class Batches:
    """A source of batches. The `replay` chips keep the model from forgetting the base's region."""

    region: Sequence[Packed]
    replay: Sequence[Packed]
    preprocessing: Preprocessing
    settings: TrainingSettings

    @property
    def size(self) -> int:
        """The number of samples in a batch."""
        return self.settings.batch_size or CPU_BATCH

    @property
    def replayed(self) -> int:
        """The number of replayed chips in a batch: with replay, at least one and never all."""
        if not self.replay or not self.settings.replay:
            return 0
        return min(max(round(self.size * self.settings.replay), 1), self.size - 1)

    @property
    def side(self) -> int:
        """The width of a sample, in pixels after upsampling."""
        size = self.region[0].grid.size
        return min(self.settings.crop or size, size) * self.preprocessing.upsample

    @cached_property
    def labelled_pixels(self) -> int:
        """The region's pixel count after upsampling. With crops, only labelled parts count."""
        areas = (
            math.prod(map(len, each.spans)) if self.settings.crop else each.grid.size**2
            for each in self.region
        )
        return sum(areas) * self.preprocessing.upsample**2

    @property
    def per_pass(self) -> int:
        """The number of batches that hold as many pixels as the region has."""
        return math.ceil(self.labelled_pixels / ((self.size - self.replayed) * self.side**2))

    def draw(
        self, rng: Generator, device: torch.device
    ) -> abc.Generator[tuple[Tensor, Tensor], None, None]:
        """Yield augmented batches on a device without end, while a thread reads the next ones.

        All random choices are made in order, so the batches depend only on `rng`. Worker processes
        would be no faster, since the thread only reads a file, which releases the GIL.
        """
        loader = DataLoader(
            _Reader(self),
            batch_size=None,
            sampler=self._samples(rng),
            collate_fn=lambda batch: batch,
            pin_memory=device.type == "cuda",
            generator=torch.Generator(),  # or else it would use up the network's random numbers
        )
        with ThreadPoolExecutor(1) as thread:
            for batch in bounded_map(thread, next, repeat(iter(loader)), BATCHES_AHEAD):
                images, truths = zip(*(squares.augmented(device) for squares in batch), strict=True)
                yield (
                    (images[0], truths[0])
                    if len(batch) == 1
                    else (torch.cat(images), torch.cat(truths))
                )

    def source_side(self, example: Packed) -> int:
        """Return how many of a chip's pixels make a sample's side. Replay keeps its own scale."""
        return 2 * round(self.side / (example.upsample or self.preprocessing.upsample) / 2)

    def _samples(self, rng: Generator) -> Iterator[list[Sample]]:
        region = _shuffled_forever(self.region, rng)
        replay = _shuffled_forever(self.replay, rng)
        names = self.settings.augment
        while True:
            examples = [*islice(region, self.size - self.replayed), *islice(replay, self.replayed)]
            yield [Sample.at_random(each, self.source_side(each), names, rng) for each in examples]


class _Reader(Dataset[list[Squares]]):
    def __init__(self, batches: Batches) -> None:
        self._batches = batches

    def __getitem__(self, samples: list[Sample]) -> list[Squares]:
        batches = self._batches
        read = []
        for side, alike in groupby(samples, lambda sample: batches.source_side(sample.example)):
            warped = is_warped(samples[0].example.grid.size, side, batches.settings.augment)
            read.append(
                Squares.read(list(alike), batches.preprocessing, batches.side, side, warped)
            )
        return read


def _shuffled_forever(examples: Sequence[Packed], rng: Generator) -> Iterator[Packed]:
    while examples:
        yield from (examples[int(index)] for index in rng.permutation(len(examples)))
