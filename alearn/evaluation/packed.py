"""Keeps examples in a temporary file, so that each is made once and none stays in memory."""

import threading
from collections.abc import Hashable
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from alearn.imagery.chip import UNKNOWN, Chip, Example, Grid

TRUTH, VALID, AGRICULTURE = 0b11, 0b100, 0b11000
"""The bits of a pixel's flags. Agriculture is 0, 1, or 2 where the land cover has no data."""


class ExampleFile:
    """A file of examples, which several threads may use. The caller opens and closes it."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._lock = threading.Lock()

    def add(self, example: Example) -> "Packed":
        """Write an example row by row, in 16 bits a value if that loses nothing."""
        chip = example.chip
        bands = np.moveaxis(chip.bands, 0, -1)
        with np.errstate(invalid="ignore"):
            whole = bands.astype(np.int16)
        dtype = whole.dtype if np.array_equal(whole, bands) else bands.dtype
        flags = example.truth | chip.valid * np.uint8(VALID)
        if chip.agriculture is not None:
            flags |= np.nan_to_num(chip.agriculture, nan=2).astype(np.uint8) << 3
        rows = np.empty(flags.shape[0], _row_type(flags.shape[1], dtype))
        rows["bands"], rows["flags"] = bands, flags
        with self._lock:
            offset = self._file.seek(0, 2)
            self._file.write(rows.tobytes())
        return Packed(
            self,
            offset,
            rows.dtype,
            chip.id,
            chip.grid,
            chip.agriculture is not None,
            known_spans(example.truth),
            example.block,
            example.upsample,
        )

    def read(self, offset: int, into: NDArray[Any]) -> None:
        """Fill an array with the bytes at an offset."""
        with self._lock:
            self._file.seek(offset)
            self._file.readinto(into.view(np.uint8))  # type: ignore[attr-defined]


@dataclass(frozen=True)
class Packed:
    """An example in a file. `spans` are the ranges of its columns and rows that have labels."""

    _file: ExampleFile
    _offset: int
    _row: np.dtype[np.void]
    chip_id: int
    grid: Grid
    has_landcover: bool
    spans: list[range]
    block: Hashable
    upsample: int | None

    def rows(self, top: int, count: int) -> tuple[NDArray[Any], NDArray[np.uint8]]:
        """Return some rows' bands, with the band as the last axis, and their truth."""
        rows = self._read(top, count)
        return rows["bands"], rows["flags"] & TRUTH

    def example(self) -> Example:
        """Return the example as it was added, except for its weight."""
        rows = self._read(0, self.grid.size)
        flags = rows["flags"]
        bands = np.ascontiguousarray(np.moveaxis(rows["bands"], -1, 0), np.float32)
        cover = None
        if self.has_landcover:
            cover = np.array([0, 1, np.nan], np.float32)[(flags & AGRICULTURE) >> 3]
        chip = Chip(self.chip_id, self.grid, bands, flags & VALID > 0, cover)
        return Example(chip, flags & TRUTH, self.block, self.upsample)

    def _read(self, top: int, count: int) -> NDArray[np.void]:
        rows = np.empty(count, self._row)
        self._file.read(self._offset + top * self._row.itemsize, rows)
        return rows


def known_spans(truth: NDArray[np.integer]) -> list[range]:
    """Return the ranges of columns and rows that have labelled pixels, or all if none has."""
    known = (np.flatnonzero((truth != UNKNOWN).any(axis=axis)) for axis in (0, 1))
    return [range(at[0], at[-1] + 1) if len(at) else range(len(truth)) for at in known]


def _row_type(width: int, values: np.dtype[Any]) -> np.dtype[np.void]:
    return np.dtype([("bands", values, (width, 8)), ("flags", np.uint8, width)])
