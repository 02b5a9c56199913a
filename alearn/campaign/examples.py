"""Turns a label into an example: its chip's pixels, with the truth for each."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from alearn.campaign.chips import Chips
from alearn.campaign.labelling import outlines_of
from alearn.campaign.models import engine_of
from alearn.campaign.retained import BaseImagery, base_imagery
from alearn.campaign.sources import content_of
from alearn.chips.chip import UNKNOWN, Chip, Classes, Example
from alearn.digests import digest, file_digest
from alearn.evaluation.protocol import Protocol
from alearn.labels.masks import to_mask
from alearn.states import Origin
from alearn.store.tables import Label

if TYPE_CHECKING:
    from alearn.model.torch_engine import TorchEngine


class ExampleReader:
    def __init__(self, chips: Chips, averaged: bool = False) -> None:
        self.chips = chips
        self.protocol = replace(Protocol.of(chips.campaign.settings), averaged=averaged)
        self._base_classes: dict[int, Classes] = {}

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
        return Example(chip, truth, self.chips.block(label.chip_id), upsample)

    def content(self, label: Label) -> str:
        """A digest of all that an example is made from, besides its label's own shapes."""
        source = self.chips.store.sources.get(self.chips.store.chips.get(label.chip_id).source_id)
        mask = self.chips.scene(source.id).mask if label.origin is Origin.FTW else None
        return digest(
            content_of(source),
            file_digest(mask) if isinstance(mask, Path) else mask,
            self._preparation(label),
        )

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
