"""Turns a label into an example, which is the chip's imagery with the true class of each pixel."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING

import numpy as np

from alearn.digests import digest, file_digest
from alearn.evaluation.packed import ExampleFile, Packed
from alearn.evaluation.protocol import Protocol
from alearn.imagery.chip import UNKNOWN, Chip, Classes, Example
from alearn.imagery.stored_scenes import scene_digest
from alearn.imagery.workspace_chips import Chips
from alearn.labels.masks import to_mask
from alearn.labels.revisions import outlines_of
from alearn.model.base_imagery import BaseImagery, base_imagery
from alearn.model.workspace_models import engine_of
from alearn.states import Origin, Split
from alearn.store import Label, OpenWorkspace

if TYPE_CHECKING:
    from alearn.model.torch_engine import TorchEngine


class ExampleReader:
    """Reads the examples of one workspace."""

    def __init__(self, workspace: OpenWorkspace, chips: Chips, averaged: bool = False) -> None:
        self._workspace = workspace
        self.chips = chips
        self.protocol = replace(Protocol.of(workspace.settings), averaged=averaged)
        self._packed: dict[tuple[int, str], Packed] = {}

    def example(self, label: Label, boundary_width: float | None = None) -> Example:
        """Return a label's example. Pixels without imagery are marked as unknown."""
        place = self.chips.place(label.chip_id)
        chip = self.chips.read(label.chip_id, landcover=self.protocol.masked)
        upsample, usual_width = self._preparation(label)
        if label.origin is Origin.BASE:
            truth = self._predicted_by_base(chip, upsample)
        elif label.origin is Origin.FTW and place.scene.mask:
            truth = self.chips.reader.mask(place.scene.mask, place.row, place.col)
        else:
            truth = to_mask(outlines_of(label), chip.grid, boundary_width or usual_width)
        truth[~chip.valid] = UNKNOWN
        return Example(chip, truth, self.chips.block(label.chip_id), upsample)

    def stacked_example(self, label: Label, boundary_width: float | None = None) -> Example:
        """Return the example of a label that counts, with the chip's other work for the map."""
        first, *others = (self.example(each, boundary_width) for each in self.stack(label))
        for other in others:
            np.copyto(first.truth, other.truth, where=other.truth != UNKNOWN)
        return first

    def packed(self, label: Label) -> Packed:
        """Return a chip's `stacked_example` in a file. It is made only the first time."""
        if (key := (label.chip_id, label.digest)) not in self._packed:
            self._packed[key] = self._file.add(self.stacked_example(label))
        return self._packed[key]

    @cached_property
    def _file(self) -> ExampleFile:
        # The system's temporary folder is often in memory, or too small for a large round.
        folder = self._workspace.root if self._workspace.is_writer else None
        return ExampleFile(self._workspace.resources.enter_context(TemporaryFile(dir=folder)))

    def stack(self, label: Label) -> list[Label]:
        """Return the labels that make up a chip's example, bottom first."""
        store = self._workspace.store
        chip = store.chips.get(label.chip_id)
        return store.labels.stack(chip.id) if chip.stack and chip.split is Split.TRAIN else [label]

    def content(self, label: Label) -> str:
        """Return a digest of everything that an example depends on, except the label's shapes."""
        stored = self.chips.scene_row(label.chip_id)
        mask = self.chips.scene(stored.id).mask if label.origin is Origin.FTW else None
        mask_content = file_digest(mask) if isinstance(mask, Path) else mask
        return digest(scene_digest(stored), mask_content, self._preparation(label))

    def _predicted_by_base(self, chip: Chip, upsample: int | None) -> Classes:
        unlabelled = Example(chip, np.zeros(chip.valid.shape, np.uint8), upsample=upsample)
        ((_, classes),) = self.protocol.predictions(self._base_engine, [unlabelled])
        return classes

    @cached_property
    def _base_engine(self) -> "TorchEngine":
        (base,) = self._workspace.store.models.of_round(0)
        return engine_of(self._workspace, base)

    def _preparation(self, label: Label) -> tuple[int | None, float]:
        """Return a chip's upsampling (None for the model's own) and its boundary width."""
        if not self.chips.scene_row(label.chip_id).retain:
            return None, self._workspace.settings.model.boundary_width
        upsample = self._base_imagery.upsample_for(self.chips.grid(label.chip_id))
        return upsample, self._base_imagery.boundary_width

    @cached_property
    def _base_imagery(self) -> BaseImagery:
        return base_imagery(self._workspace)
