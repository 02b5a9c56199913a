"""From chip ids to grids, pixels and labelled examples."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import overload

import numpy as np
from affine import Affine
from numpy.typing import NDArray
from sqlmodel import col, select

from alearn.chips.chip import UNKNOWN, Chip, Example, Grid
from alearn.chips.reader import ChipReader
from alearn.chips.scenes import Scene
from alearn.evaluation.protocol import Protocol
from alearn.labels.masks import to_mask
from alearn.store.labels import outlines_of
from alearn.store.store import Store, digest
from alearn.store.tables import ChipRow, Label, Pick, Source
from connectors.landcover import LandCover

CACHE_BYTES = 400e6
"""Of pixels kept in memory for each set of examples. A larger set is read as it is used."""


class Chips:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.size = store.settings.model.chip_size
        self._reader = ChipReader(self.size)
        self._scenes: dict[int, Scene] = {}
        store.resources.callback(self._reader.close)

    @cached_property
    def landcover(self) -> LandCover | None:
        settings = self.store.settings.landcover
        if settings.path is None:
            return None
        opened = LandCover(self.store.root / settings.path, settings.agriculture, settings.year)
        self.store.resources.callback(opened.close)
        return opened

    @property
    def landcover_key(self) -> str:
        """Changes whenever the meaning of agriculture does."""
        if self.landcover is None:
            return ""
        file = self.landcover.path.stat()
        year = self.store.settings.landcover.year
        return digest(file.st_size, file.st_mtime_ns, self.landcover.codes, year)

    @property
    def protocol(self) -> Protocol:
        settings = self.store.settings
        masked = settings.landcover.mask_predictions and settings.landcover.path is not None
        return Protocol(settings.min_field_area, masked)

    def row(self, id: int) -> ChipRow:
        return self.store.session.get_one(ChipRow, id)

    def scene(self, source_id: int) -> Scene:
        if source_id not in self._scenes:
            source, root = self.store.session.get_one(Source, source_id), self.store.root
            self._scenes[source_id] = Scene(
                root / source.window_a,
                root / source.window_b if source.window_b else None,
                source.crs,
                Affine(*source.transform),
                source.width,
                source.height,
                root / source.mask if source.mask else None,
            )
        return self._scenes[source_id]

    def grid(self, id: int) -> Grid:
        row = self.row(id)
        return self.scene(row.source_id).grid(row.row, row.col, self.size)

    def read(self, id: int, landcover: bool = False) -> Chip:
        row = self.row(id)
        chip = self._reader.chip(id, self.scene(row.source_id), row.row, row.col)
        if not landcover or self.landcover is None:
            return chip
        grid = chip.grid
        return replace(
            chip, agriculture=self.landcover.agriculture(grid.crs, grid.transform, grid.size)
        )

    def available(self, split: str) -> NDArray[np.int64]:
        """The chips of a split that could be sent for labelling."""
        sent = select(Pick.chip_id).where(~col(Pick.released))
        query = (
            select(ChipRow.id)
            .join(Source)
            .where(ChipRow.split == split, ~col(Source.retain), col(ChipRow.id).not_in(sent))
            .where(col(ChipRow.aside).is_(None), col(ChipRow.label_id).is_(None))
            .order_by(col(ChipRow.id))
        )
        return np.fromiter(self.store.session.exec(query), np.int64)

    def labelled(self, split: str, retain: bool = False) -> "Examples":
        query = (
            select(Label)
            .join(ChipRow, col(ChipRow.label_id) == Label.id)
            .join(Source)
            .where(ChipRow.split == split, Source.retain == retain, col(ChipRow.aside).is_(None))
            .where(Label.status == "labelled")
            .order_by(col(ChipRow.id))
        )
        return Examples(self, list(self.store.session.exec(query)))

    def held_out(self) -> dict[str, "Examples"]:
        """The sets of `evaluate` that have labels."""
        sets = {
            "val": self.labelled("val"),
            "test": self.labelled("test"),
            "retain": self.labelled("test", retain=True),
        }
        return {name: examples for name, examples in sets.items() if examples}

    def example(self, label: Label) -> Example:
        chip = self.read(label.chip_id, landcover=self.protocol.masked)
        row = self.row(label.chip_id)
        if label.origin == "ftw" and (mask := self.scene(row.source_id).mask):
            truth = self._reader.mask(mask, row.row, row.col)
        else:
            truth = to_mask(outlines_of(label), chip.grid, self.store.settings.model.boundary_width)
        truth[~chip.valid] = UNKNOWN
        return Example(chip, truth)


class Examples(Sequence[Example]):
    """Labelled chips, read when they are asked for."""

    def __init__(self, chips: Chips, labels: list[Label]) -> None:
        self.labels = labels
        capacity = int(CACHE_BYTES / (8 * 4 * chips.size**2))
        self._read = lru_cache(capacity)(lambda index: chips.example(labels[index]))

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
