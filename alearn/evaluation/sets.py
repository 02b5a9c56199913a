"""Assembles the labelled sets from which every model is trained and measured."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import overload

import numpy as np
from rasterio.windows import Window

from alearn.evaluation.counts import Counts
from alearn.evaluation.examples import ExampleReader
from alearn.evaluation.flags import flagged_among
from alearn.evaluation.metrics import Estimate, estimate
from alearn.evaluation.packed import Packed
from alearn.evaluation.weights import HeldOutChip, Sample, SampledScene
from alearn.imagery.chip import Example
from alearn.imagery.held_out import HeldOutArea, in_trained_area
from alearn.imagery.learned import TrainedArea
from alearn.imagery.mosaic import Mosaic, mosaics
from alearn.imagery.workspace_chips import Chips
from alearn.progress import track
from alearn.states import Origin, Split
from alearn.store import Label, OpenWorkspace
from strategies import shuffled

# The most unlabelled chips of the old region to use, because the base predicts them every round.
MAX_UNLABELLED = {Split.TRAIN: 150, Split.VAL: 24, Split.TEST: 36}


class LabelledSets(ExampleReader):
    """A workspace's labelled chips, by split.

    `unseen_by` is the area that outside models were trained on. Its held-out chips are left out.
    """

    def __init__(
        self,
        workspace: OpenWorkspace,
        chips: Chips,
        averaged: bool = False,
        unseen_by: TrainedArea | None = None,
    ) -> None:
        super().__init__(workspace, chips, averaged)
        self._held_out = HeldOutArea(workspace.store, chips)
        self._unseen_by = unseen_by or TrainedArea()
        self._flagged: dict[Split, dict[int, list[str]]] = {}

    def of(self, split: Split, retain: bool = False) -> "Examples":
        """Return a split's labelled chips, in the new region or with `retain` in the old one.

        It omits training chips that overlap val or test, val chips that overlap test, and held-out
        chips whose label is flagged.
        """
        labels = self._workspace.store.labels.traced(split, retain)
        ids = [label.chip_id for label in labels]
        left_out = self._held_out.overlapping_held_out(ids)
        if split is not Split.TRAIN:
            left_out |= in_trained_area(
                self._workspace.store, self.chips, ids, split, self._unseen_by
            )
            left_out.update(self.flagged(split))
        return Examples(self, [label for label in labels if label.chip_id not in left_out])

    def flagged(self, split: Split) -> dict[int, list[str]]:
        """Return the doubts about a held-out split's labels that nobody has checked, by chip."""
        if split not in self._flagged:
            labels = self._workspace.store.labels.traced(split, retain=False)
            self._flagged[split] = flagged_among(self._workspace.store, self, labels)
        return self._flagged[split]

    def retained(self, split: Split) -> "Examples":
        """Return the old region's labelled chips, or else chips with the base's predictions."""
        return self.of(split, retain=True) or Examples(self, self._labelled_by_base(split))

    def held_out(self) -> dict[str, "Examples"]:
        """Return the sets that `evaluate` measures by name, omitting empty ones."""
        sets = {
            "val": self.of(Split.VAL),
            "test": self.of(Split.TEST),
            "retain": self.of(Split.TEST, retain=True),
            "agreement": Examples(self, self._labelled_by_base(Split.TEST)),
        }
        return {name: examples for name, examples in sets.items() if examples}

    def mosaic_of(self, chip_id: int) -> tuple[Mosaic, Window]:
        """Return the mosaic that `predict` maps a chip in, and the chip's window in it."""
        _, scene, row, col = self.chips.place(chip_id)
        mosaic = self._mosaics[id(scene)]
        # Where scenes overlap, the chip is measured on the pixels that it was labelled on.
        members = sorted(mosaic.members, key=lambda member: member[0] is not scene)
        left, top, *_ = members[0][1].flatten()
        window = Window(left + col, top + row, self.chips.size, self.chips.size)
        return replace(mosaic, members=tuple(members)), window

    @cached_property
    def _mosaics(self) -> dict[int, Mosaic]:
        rows = self._workspace.store.scenes.all()
        found = mosaics([self.chips.scene(row.id) for row in rows if not row.retain])
        return {id(scene): mosaic for mosaic in found for scene in mosaic.scenes}

    def sample(self, labels: Sequence[Label]) -> Sample:
        """Return the weights of some labels, which are all of one held-out split and region."""
        store = self._workspace.store
        first = store.chips.get(labels[0].chip_id)
        retain = store.scenes.get(first.scene_id).retain
        counts = store.chips.counts_by_scene()
        scenes = {
            stored.id: SampledScene(counts.get(stored.id, 0), stored.held_out_by, stored.cohort)
            for stored in store.scenes.all()
            if stored.retain == retain
        }
        names = "id", "scene_id", "drawn", "stratum", "x", "y"
        rows = store.chips.columns(*names, split=first.split, exclusion=None)
        held_out = [HeldOutChip(*row) for row in rows if row[1] in scenes]
        return Sample(scenes, held_out, [label.chip_id for label in labels])

    def _labelled_by_base(self, split: Split) -> list[Label]:
        """Return a seeded sample of the old region's unlabelled chips, for the base to label.

        It is empty if the old region has training labels, or if the base was trained here.
        """
        store = self._workspace.store
        ids = np.array(store.chips.bare_retained(split), np.int64)
        base = store.models.given_base()
        if not len(ids) or base is None or store.labels.traced(Split.TRAIN, retain=True):
            return []
        order = ids[shuffled(ids, self._workspace.settings.seed)].tolist()
        usable = (id for id in order if self.chips.read(id).usable)
        sample = set(islice(usable, MAX_UNLABELLED[split]))
        return [
            Label(chip_id=id, origin=Origin.BASE, reference=base.name, digest=base.digest)
            for id in sorted(sample - self._held_out.overlapping_held_out(sample))
        ]


class Examples(Sequence[Example]):
    """A sequence of labelled chips, each of which is read when it is first needed."""

    def __init__(self, sets: LabelledSets, labels: list[Label]) -> None:
        self.labels = labels
        self.sets = sets

    @cached_property
    def sample(self) -> Sample | None:
        """The sample that the chips form, or None for training chips, which are not weighted."""
        if not self.labels or self.sets.chips.split(self.labels[0].chip_id) is Split.TRAIN:
            return None
        return self.sets.sample(self.labels)

    @property
    def are_mapped(self) -> bool:
        """Whether the chips lie in the region that `predict` maps, and not in the old one."""
        return not any(self.sets.chips.scene_row(one.chip_id).retain for one in self.labels[:1])

    @cached_property
    def all_labels(self) -> list[Label]:
        """Every label that the examples are made from, which may be several for a chip."""
        return [each for label in self.labels for each in self.sets.stack(label)]

    @cached_property
    def weights(self) -> list[float]:
        """The number of the area's chips that each chip represents."""
        return [self.sample.weights[label.chip_id] if self.sample else 1 for label in self.labels]

    def metrics(self, counts: Sequence[Counts]) -> dict[str, Estimate]:
        """Return the figures of the whole area, from a model's counts on each of these chips."""
        return estimate(counts, self.blocks, self.weights)

    def where(self, keep: Callable[[Label], bool]) -> "Examples":
        """Return some of the chips, with new weights so that they represent the others too."""
        return Examples(self.sets, list(filter(keep, self.labels)))

    def packed(self) -> list[Packed]:
        """Return all the examples in a file."""
        return [self.sets.packed(label) for label in track(self.labels, "Preparing chips")]

    def _example(self, index: int) -> Example:
        return replace(self.sets.packed(self.labels[index]).example(), weight=self.weights[index])

    @cached_property
    def blocks(self) -> list[tuple[float, float, float]]:
        """The block that each chip lies in."""
        return [self.sets.chips.block(label.chip_id) for label in self.labels]

    @cached_property
    def contents(self) -> list[str]:
        """A digest for each chip of everything that its example depends on, except its label."""
        return [self.sets.content(label) for label in self.labels]

    def __len__(self) -> int:
        return len(self.labels)

    def __iter__(self) -> Iterator[Example]:
        return map(self._example, range(len(self)))

    @overload
    def __getitem__(self, index: int) -> Example: ...
    @overload
    def __getitem__(self, index: slice) -> list[Example]: ...
    def __getitem__(self, index: int | slice) -> Example | list[Example]:
        chosen = range(len(self))[index]
        return (
            self._example(chosen) if isinstance(chosen, int) else list(map(self._example, chosen))
        )
