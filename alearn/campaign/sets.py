"""Assembles labelled sets. Whatever trains or measures a model gets its examples here."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import islice
from typing import overload

import numpy as np

from alearn.campaign.chips import Chips
from alearn.campaign.examples import ExampleReader
from alearn.campaign.held_out import HeldOutGround, on_learned
from alearn.campaign.review import flagged_among
from alearn.chips.chip import Example
from alearn.chips.learned import LearnedGround
from alearn.evaluation.counts import Counts
from alearn.evaluation.metrics import Estimate, estimate
from alearn.evaluation.weights import HeldOutChip, Sample, SampledScene
from alearn.states import Origin, Split
from alearn.store.tables import Label
from strategies import shuffled

CACHE_BYTES = 400e6
"""Of pixels kept in memory for each set of examples. A larger set is read as it is used."""

BARE_CHIPS = {Split.TRAIN: 150, Split.VAL: 24, Split.TEST: 36}
"""At most. The base must predict each of them in every round."""


class LabelledSets(ExampleReader):
    """`unseen_by` is the ground of models from elsewhere, which must not be measured on it."""

    def __init__(
        self, chips: Chips, averaged: bool = False, unseen_by: LearnedGround | None = None
    ) -> None:
        super().__init__(chips, averaged)
        self._ground = HeldOutGround(chips)
        self._unseen_by = unseen_by or LearnedGround()
        self._flagged: dict[Split, dict[int, list[str]]] = {}

    def of(self, split: Split, retain: bool = False) -> "Examples":
        """Return a split's traced chips, less any that overlap the ground of a stricter split.

        A held-out label that is flagged is no truth to measure by, until someone has looked at it.
        """
        labels = self.chips.store.labels.traced(split, retain)
        ids = [label.chip_id for label in labels]
        left_out = self._ground.trespassers(ids)
        if split is not Split.TRAIN:
            left_out |= on_learned(self.chips, ids, split, self._unseen_by)
            left_out.update(self.flagged(split))
        return Examples(self, [label for label in labels if label.chip_id not in left_out])

    def flagged(self, split: Split) -> dict[int, list[str]]:
        """Return by chip the doubts about the labels of a held-out split that wait for a look."""
        if split not in self._flagged:
            labels = self.chips.store.labels.traced(split, retain=False)
            self._flagged[split] = flagged_among(self, labels)
        return self._flagged[split]

    def retained(self, split: Split) -> "Examples":
        """The old region's chips to learn from or choose by: labelled ones, or else bare ones."""
        return self.of(split, retain=True) or Examples(self, self._bare(split))

    def held_out(self) -> dict[str, "Examples"]:
        """The sets of `evaluate` that have labels."""
        sets = {
            "val": self.of(Split.VAL),
            "test": self.of(Split.TEST),
            "retain": self.of(Split.TEST, retain=True),
            "agreement": Examples(self, self._bare(Split.TEST)),
        }
        return {name: examples for name, examples in sets.items() if examples}

    def sample(self, labels: Sequence[Label]) -> Sample:
        """Return the weights of some labels, which are all of one held-out split and region."""
        store = self.chips.store
        first = store.chips.get(labels[0].chip_id)
        retain = store.sources.get(first.source_id).retain
        counts = store.chips.counts_by_source()
        scenes = {
            source.id: SampledScene(counts.get(source.id, 0), source.held_out_by, source.cohort)
            for source in store.sources.all()
            if source.retain == retain
        }
        names = "id", "source_id", "drawn", "stratum", "x", "y"
        rows = store.chips.columns(*names, split=first.split, aside=None)
        held_out = [HeldOutChip(*row) for row in rows if row[1] in scenes]
        return Sample(scenes, held_out, [label.chip_id for label in labels])

    def _bare(self, split: Split) -> list[Label]:
        """A seeded sample of retained chips without labels, with the base's word standing in.

        There is none if the old region has labels to replay, or if the base was made here.
        """
        store = self.chips.store
        ids = np.array(store.chips.bare_retained(split), np.int64)
        base = store.models.given_base()
        if not len(ids) or base is None or store.labels.traced(Split.TRAIN, retain=True):
            return []
        order = ids[shuffled(ids, self.chips.campaign.settings.seed)].tolist()
        usable = (id for id in order if self.chips.read(id).usable)
        sample = set(islice(usable, BARE_CHIPS[split]))
        return [
            Label(chip_id=id, origin=Origin.BASE, reference=base.name, digest=base.digest)
            for id in sorted(sample - self._ground.trespassers(sample))
        ]


class Examples(Sequence[Example]):
    """Labelled chips, read when they are asked for."""

    def __init__(self, sets: LabelledSets, labels: list[Label]) -> None:
        self.labels = labels
        self._sets = sets
        capacity = int(CACHE_BYTES / (8 * 4 * sets.chips.size**2))
        self._read = lru_cache(capacity)(self._example)

    @cached_property
    def sample(self) -> Sample | None:
        """None for training chips, which stand for nothing."""
        if not self.labels or self._sets.chips.split(self.labels[0].chip_id) is Split.TRAIN:
            return None
        return self._sets.sample(self.labels)

    @cached_property
    def weights(self) -> list[float]:
        return [self.sample.weights[label.chip_id] if self.sample else 1 for label in self.labels]

    def metrics(self, counts: Sequence[Counts]) -> dict[str, Estimate]:
        """Return the figures of the whole area, from a model's counts on each of these chips."""
        return estimate(counts, self.blocks, self.weights)

    def where(self, keep: Callable[[Label], bool]) -> "Examples":
        """Return some of the chips, which then stand for the others too."""
        return Examples(self._sets, list(filter(keep, self.labels)))

    def _example(self, index: int) -> Example:
        return replace(self._sets.example(self.labels[index]), weight=self.weights[index])

    @cached_property
    def blocks(self) -> list[tuple[float, float, float]]:
        return [self._sets.chips.block(label.chip_id) for label in self.labels]

    @cached_property
    def contents(self) -> list[str]:
        return [self._sets.content(label) for label in self.labels]

    def __len__(self) -> int:
        return len(self.labels)

    def __iter__(self) -> Iterator[Example]:
        return map(self._read, range(len(self)))

    @overload
    def __getitem__(self, index: int) -> Example: ...
    @overload
    def __getitem__(self, index: slice) -> list[Example]: ...
    def __getitem__(self, index: int | slice) -> Example | list[Example]:
        chosen = range(len(self))[index]
        return self._read(chosen) if isinstance(chosen, int) else list(map(self._read, chosen))
