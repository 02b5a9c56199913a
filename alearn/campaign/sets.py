"""Assembles labelled sets. Whatever trains or measures a model gets its examples here."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, overload

import numpy as np

from alearn.campaign.chips import Chips
from alearn.campaign.held_out import HeldOutGround
from alearn.campaign.labelling import outlines_of
from alearn.campaign.models import engine_of
from alearn.campaign.retained import BaseImagery, base_imagery
from alearn.chips import splits
from alearn.chips.chip import UNKNOWN, Chip, Classes, Example
from alearn.digests import digest, file_digest
from alearn.evaluation.metrics import MIN_BLOCKS
from alearn.evaluation.protocol import Protocol
from alearn.labels.masks import to_mask
from alearn.states import Origin, Split
from alearn.store.tables import Label
from alearn.words import counted
from strategies import shuffled

if TYPE_CHECKING:
    from alearn.model.torch_engine import TorchEngine

log = logging.getLogger(__name__)

CACHE_BYTES = 400e6
"""Of pixels kept in memory for each set of examples. A larger set is read as it is used."""

BARE_CHIPS = {Split.TRAIN: 150, Split.VAL: 24, Split.TEST: 36}
"""At most. The base must predict each of them in every round."""


class LabelledSets:
    def __init__(self, chips: Chips, averaged: bool = False) -> None:
        self.chips = chips
        self.protocol = replace(Protocol.of(chips.campaign.settings), averaged=averaged)
        self._ground = HeldOutGround(chips)
        self._block_widths: dict[int, float] = {}
        self._base_classes: dict[int, Classes] = {}

    def of(self, split: Split, retain: bool = False) -> "Examples":
        """A split's traced chips, less any that overlap the ground of a stricter split."""
        labels = self.chips.store.labels.traced(split, retain)
        trespassers = self._ground.trespassers(label.chip_id for label in labels)
        return Examples(self, [label for label in labels if label.chip_id not in trespassers])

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

    def example(self, label: Label, boundary_width: float | None = None) -> Example:
        place = self.chips.place(label.chip_id)
        chip = self.chips.read(label.chip_id, landcover=self.protocol.masked)
        upsample, usual_width = self._preparation(label)
        if label.origin is Origin.BASE:
            truth = self._as_the_base_sees(chip, upsample)
        elif label.origin is Origin.FTW and place.scene.mask:
            truth = self.chips.reader.mask(place.scene.mask, place.row, place.col)
        else:
            truth = to_mask(outlines_of(label), chip.grid, boundary_width or usual_width)
        truth[~chip.valid] = UNKNOWN
        return Example(chip, truth, self.block(label.chip_id), upsample)

    def block(self, chip_id: int) -> tuple[float, float, float]:
        """The cell of the grid of held-out blocks in which a chip lies."""
        row = self.chips.store.chips.get(chip_id)
        if row.source_id not in self._block_widths:
            of_scene = splits.block_width(self.chips.scene(row.source_id), self.chips.size)
            of_grid = self.chips.store.properties.get("blocks", {}).get("width", 0)
            self._block_widths[row.source_id] = max(of_scene, of_grid)
        width = self._block_widths[row.source_id]
        return width, row.x // width, row.y // width

    def warn_of_few_blocks(self, split: Split, ids: Iterable[int], advice: str) -> None:
        """Say so if a split's chips lie in too few blocks for any change to show on them."""
        blocks = set()
        chips = 0
        for id in ids:
            chips += 1
            blocks.add(self.block(id))
            if len(blocks) >= MIN_BLOCKS:
                return
        log.warning(
            "There is too little %s ground: %s in %s, and it takes %d blocks to tell a gain from "
            "noise. %s",
            split,
            counted(chips, "chip"),
            counted(len(blocks), "block"),
            MIN_BLOCKS,
            advice,
        )

    def content(self, label: Label) -> str:
        """A digest of all that an example is made from, besides its label's own shapes."""
        source = self.chips.store.sources.get(self.chips.store.chips.get(label.chip_id).source_id)
        mask = self.chips.scene(source.id).mask if label.origin is Origin.FTW else None
        return digest(
            [file["sample"] for file in source.files],
            file_digest(mask) if isinstance(mask, Path) else mask,
            self._preparation(label),
        )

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

    def _as_the_base_sees(self, chip: Chip, upsample: int | None) -> Classes:
        if chip.id not in self._base_classes:
            unlabelled = Example(chip, np.zeros(chip.valid.shape, np.uint8), upsample=upsample)
            ((_, classes),) = self.protocol.predictions(self._base_engine, [unlabelled])
            self._base_classes[chip.id] = classes
        return self._base_classes[chip.id]

    @cached_property
    def _base_engine(self) -> "TorchEngine":
        (base,) = self.chips.store.models.of_round(0)
        return engine_of(self.chips.campaign, base)

    def _preparation(self, label: Label) -> tuple[int | None, float]:
        """The upsampling, if it is not the model's, and the width of boundaries."""
        model = self.chips.campaign.settings.model
        source = self.chips.store.sources.get(self.chips.store.chips.get(label.chip_id).source_id)
        if not source.retain:
            return None, model.boundary_width
        upsample = self._base_imagery.upsample_for(self.chips.grid(label.chip_id))
        return upsample, self._base_imagery.boundary_width

    @cached_property
    def _base_imagery(self) -> BaseImagery:
        return base_imagery(self.chips.campaign)


class Examples(Sequence[Example]):
    """Labelled chips, read when they are asked for."""

    def __init__(self, sets: LabelledSets, labels: list[Label]) -> None:
        self.labels = labels
        self._sets = sets
        capacity = int(CACHE_BYTES / (8 * 4 * sets.chips.size**2))
        self._read = lru_cache(capacity)(lambda index: sets.example(labels[index]))

    @cached_property
    def blocks(self) -> list[tuple[float, float, float]]:
        return [self._sets.block(label.chip_id) for label in self.labels]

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
