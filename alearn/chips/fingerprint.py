"""Recognises imagery by its pixels, whatever its file's name, format or compression."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import numpy as np
from rasterio.io import DatasetReader

from alearn.chips import radiometry
from alearn.digests import LENGTH
from connectors.errors import RasterError
from connectors.rasters import reading

READ_WHOLE = 1536**2
"""A raster of up to this many pixels is read whole. A larger one is sampled in patches."""
VALUES_PER_BAND = 16
CLOSE = 0.02
"""Another export of one image differs from it by less than this share. Other years differ more."""


@dataclass(frozen=True)
class Fingerprint:
    """A digest of each band's pixels, and a few of their `values`."""

    bands: tuple[str, ...]
    values: tuple[float, ...]

    @classmethod
    def of(cls, dataset: DatasetReader, bands: Sequence[int]) -> Self:
        for look in radiometry.LOOKS:
            sample = _plain(radiometry.patches(dataset, bands, *look, skips_damage=True))
            if sample.any():
                break
        pixels = sample
        if dataset.width * dataset.height <= READ_WHOLE:
            with suppress(RasterError), reading(dataset.name):  # a bad block costs only its chips
                pixels = _plain(dataset.read(bands, masked=True).filled(0))
        # Where no data was seen, only the file's name tells it from another year's.
        name = b"" if pixels.any() else dataset.name.encode()
        digests = (hashlib.sha256(band.tobytes() + name).hexdigest()[:LENGTH] for band in pixels)
        count = len(bands) * VALUES_PER_BAND
        scattered = (np.arange(count) * 2**0.5 % 1 * sample.shape[1]).astype(int)
        values = sample[np.arange(count) % len(bands), scattered]
        return cls(tuple(digests), tuple(float(f"{value:.4g}") for value in values))

    def is_close_to(self, other: "Fingerprint") -> bool:
        """Whether both are of one image, apart from rounding, compression or some gaps."""
        both = np.array([self.values, other.values])
        ours, theirs = both[:, both.all(axis=0)]
        is_comparable = len(ours) > both.any(axis=0).sum() / 2
        return bool(is_comparable and np.abs(ours - theirs).sum() < CLOSE * np.abs(ours).sum())


def _plain(pixels: np.ndarray) -> np.ndarray:
    """Return the same numbers for any data type, with zero for no data."""
    return np.nan_to_num(pixels.astype(np.float32), posinf=0, neginf=0)
