"""From chip ids to grids, pixels and labelled examples."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import chain
from typing import overload

import numpy as np
from numpy.typing import NDArray
from sqlmodel import col, select, update

from alearn.chips.chip import UNKNOWN, Chip, Example, Grid
from alearn.chips.reader import ChipReader
from alearn.chips.scenes import Scene
from alearn.evaluation.protocol import Protocol
from alearn.labels.masks import to_mask
from alearn.scoring.blocks import LandCoverTerms, Place
from alearn.store.labels import outlines_of
from alearn.store.sources import sample, scene_of
from alearn.store.store import Store, digest
from alearn.store.tables import MISSING_IMAGERY, UNREADABLE, ChipRow, Label, Pick, Source
from connectors.errors import RasterError
from connectors.landcover import LandCover, map_files, meant_codes
from connectors.locations import locate
from strategies import Ids

log = logging.getLogger(__name__)

CACHE_BYTES = 400e6
"""Of pixels kept in memory for each set of examples. A larger set is read as it is used."""


class Chips:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.size = store.settings.model.chip_size
        self.reader = store.resources.enter_context(ChipReader(self.size))
        self._scenes: dict[int, Scene] = {}

    @cached_property
    def landcover_terms(self) -> LandCoverTerms | None:
        settings = self.store.settings.landcover
        files = tuple(locate(path, self.store.root) for path in settings.path)
        if not files:
            return None
        return files, tuple(meant_codes(files, settings.agriculture, settings.year)), settings.year

    @cached_property
    def landcover(self) -> LandCover | None:
        terms = self.landcover_terms
        return self.store.resources.enter_context(LandCover(*terms)) if terms else None

    @cached_property
    def landcover_key(self) -> str:
        """Changes whenever the meaning of agriculture does."""
        if not (self.landcover_terms and self.landcover):
            return ""
        files, _, year = self.landcover_terms
        return digest([sample(file) for file in map_files(files)], self.landcover.codes, year)

    @property
    def protocol(self) -> Protocol:
        settings = self.store.settings
        masked = settings.landcover.mask_predictions and bool(settings.landcover.path)
        return Protocol(settings.min_field_area, masked)

    def row(self, id: int) -> ChipRow:
        return self.store.session.get_one(ChipRow, id)

    def scene(self, source_id: int) -> Scene:
        if source_id not in self._scenes:
            source = self.store.session.get_one(Source, source_id)
            self._scenes[source_id] = scene_of(source, self.store.root)
        return self._scenes[source_id]

    def grid(self, id: int) -> Grid:
        row = self.row(id)
        return self.scene(row.source_id).grid(row.row, row.col, self.size)

    def places(self, ids: Ids) -> list[Place]:
        query = select(ChipRow.id, ChipRow.source_id, ChipRow.row, ChipRow.col)
        rows = self.store.session.exec(query.where(col(ChipRow.id).in_(ids.tolist()))).all()
        return [Place(id, self.scene(source), row, column) for id, source, row, column in rows]

    def columns(self, ids: Ids, *names: str) -> NDArray[np.float64]:
        """Numeric columns of any number of chips, with a row for each id."""
        query = select(*(getattr(ChipRow, name) for name in ("id", *names))).order_by("id")
        values = chain.from_iterable(self.store.session.connection().execute(query))
        table = np.fromiter(values, np.float64).reshape(-1, 1 + len(names))
        return table[np.searchsorted(table[:, 0], ids), 1:]

    def centres(self, ids: Ids) -> NDArray[np.float64]:
        return self.columns(ids, "x", "y")

    def read(self, id: int, landcover: bool = False) -> Chip:
        row, cover = self.row(id), self.landcover if landcover else None
        return self.reader.chip(id, self.scene(row.source_id), row.row, row.col, cover)

    def usable(self, ids: Iterable[int], landcover: bool = False) -> Iterator[Chip]:
        """Read chips, and set aside those that cannot be read or lack too much imagery."""
        landcover = landcover and self.landcover is not None  # a map that is missing is an error
        for id in ids:
            for part in self.scene(self.row(id).source_id).parts:
                self.reader.dataset(part.location)
            try:
                chip = self.read(id, landcover)
            except RasterError as error:
                log.warning("Chip %d is set aside until the next run: %s", id, error)
                self.set_aside([id], UNREADABLE)
                continue
            if chip.usable:
                yield chip
            else:
                self.set_aside([id], MISSING_IMAGERY)

    def set_aside(self, ids: Sequence[int], reason: str) -> None:
        """Gaps rule a chip out only until it has a label; after that they are unknown ground."""
        if reason in (MISSING_IMAGERY, UNREADABLE):
            ids = [id for id in ids if self.row(id).label_id is None]
        if ids:
            rows = [{"id": id, "aside": reason} for id in ids]
            self.store.session.exec(update(ChipRow), params=rows)

    def restore(self, reason: str) -> None:
        self.store.session.exec(update(ChipRow).filter_by(aside=reason).values(aside=None))

    def ids_of(self, source_id: int) -> Ids:
        query = select(ChipRow.id).where(ChipRow.source_id == source_id).order_by("id")
        return np.fromiter(self.store.session.exec(query), np.int64)

    def is_retained(self, row: ChipRow) -> bool:
        return self.store.session.get_one(Source, row.source_id).retain

    def region(self, split: str = "train") -> Ids:
        """The new region's chips of a split, labelled or not."""
        query = select(ChipRow.id).join(Source).where(ChipRow.split == split, ~col(Source.retain))
        return np.fromiter(self.store.session.exec(query), np.int64)

    def available(self, split: str) -> Ids:
        """The chips of a split that could be sent for labelling."""
        sent = select(Pick.chip_id).where(~col(Pick.released))
        query = (
            select(ChipRow.id)
            .join(Source)
            .where(ChipRow.split == split, ~col(Source.retain), col(ChipRow.id).not_in(sent))
            .where(col(ChipRow.aside).is_(None), col(ChipRow.label_id).is_(None))
            .order_by(col(ChipRow.id))
        )
        self.store.session.flush()
        return np.fromiter(self.store.session.connection().scalars(query), np.int64)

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

    def example(self, label: Label, boundary_width: float | None = None) -> Example:
        chip = self.read(label.chip_id, landcover=self.protocol.masked)
        row = self.row(label.chip_id)
        if label.origin == "ftw" and (mask := self.scene(row.source_id).mask):
            truth = self.reader.mask(mask, row.row, row.col)
        else:
            width = boundary_width or self.store.settings.model.boundary_width
            truth = to_mask(outlines_of(label), chip.grid, width)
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
