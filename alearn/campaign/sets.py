"""Assembles labelled sets. Whatever trains or measures a model gets its examples here."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import overload

from alearn.campaign.chips import Chips
from alearn.campaign.held_out import HeldOutGround
from alearn.campaign.labelling import outlines_of
from alearn.campaign.retained import BaseImagery, base_imagery
from alearn.chips import splits
from alearn.chips.chip import UNKNOWN, Example
from alearn.digests import digest, file_digest
from alearn.evaluation.metrics import MIN_BLOCKS
from alearn.evaluation.protocol import Protocol
from alearn.labels.masks import to_mask
from alearn.states import Origin, Split
from alearn.store.tables import Label
from alearn.words import counted

log = logging.getLogger(__name__)

CACHE_BYTES = 400e6
"""Of pixels kept in memory for each set of examples. A larger set is read as it is used."""


class LabelledSets:
    def __init__(self, chips: Chips) -> None:
        self.chips = chips
        self.protocol = Protocol.of(chips.campaign.settings)
        self._ground = HeldOutGround(chips)
        self._block_widths: dict[int, float] = {}

    def of(self, split: Split, retain: bool = False) -> "Examples":
        """A split's traced chips, less any that overlap the ground of a stricter split."""
        labels = self.chips.store.labels.traced(split, retain)
        trespassers = self._ground.trespassers(label.chip_id for label in labels)
        return Examples(self, [label for label in labels if label.chip_id not in trespassers])

    def held_out(self) -> dict[str, "Examples"]:
        """The sets of `evaluate` that have labels."""
        sets = {
            "val": self.of(Split.VAL),
            "test": self.of(Split.TEST),
            "retain": self.of(Split.TEST, retain=True),
        }
        return {name: examples for name, examples in sets.items() if examples}

    def example(self, label: Label, boundary_width: float | None = None) -> Example:
        place = self.chips.place(label.chip_id)
        chip = self.chips.read(label.chip_id, landcover=self.protocol.masked)
        upsample, usual_width = self._preparation(label)
        if label.origin is Origin.FTW and place.scene.mask:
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
