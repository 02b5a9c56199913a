"""Recognises imagery by its pixels, whatever its file's name, format or compression."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import numpy as np
from rasterio.io import DatasetReader

from alearn.digests import LENGTH
from alearn.imagery import radiometry
from connectors.errors import RasterError
from connectors.rasters import reading

READ_WHOLE = 1536**2
"""A raster of up to this many pixels is read whole. A larger one is only sampled."""
VALUES_PER_BAND = 16
MAX_DIFFERENCE = 0.02
"""Two exports of one image differ by less than this share. Images of other years differ more."""


@dataclass(frozen=True)
class Fingerprint:
    """A digest of each band's pixels, and a few of their `values`."""

    bands: tuple[str, ...]
    values: tuple[float, ...]

    @classmethod
    def of(cls, dataset: DatasetReader, bands: Sequence[int]) -> Self:
        """Compute the fingerprint of some bands of a raster."""
        for sampling in radiometry.SAMPLINGS:
            sample = _normalised(
                radiometry.read_squares(dataset, bands, *sampling, skips_damage=True)
            )
            if sample.any():
                break
        pixels = sample
        if dataset.width * dataset.height <= READ_WHOLE:
            with suppress(RasterError), reading(dataset.name):  # damage affects only its chips
                pixels = _normalised(dataset.read(bands, masked=True).filled(0))
        # If no data was found, only the file's name distinguishes it from another year's.
        name = b"" if pixels.any() else dataset.name.encode()
        digests = (hashlib.sha256(band.tobytes() + name).hexdigest()[:LENGTH] for band in pixels)
        count = len(bands) * VALUES_PER_BAND
        scattered = (np.arange(count) * 2**0.5 % 1 * sample.shape[1]).astype(int)
        values = sample[np.arange(count) % len(bands), scattered]
        return cls(tuple(digests), tuple(float(f"{value:.4g}") for value in values))

    def is_close_to(self, other: "Fingerprint") -> bool:
        """Return whether both are of one image, apart from rounding, compression or some gaps."""
        both = np.array([self.values, other.values])
        ours, theirs = both[:, both.all(axis=0)]
        is_comparable = len(ours) > both.any(axis=0).sum() / 2
        return bool(
            is_comparable and np.abs(ours - theirs).sum() < MAX_DIFFERENCE * np.abs(ours).sum()
        )


def _normalised(pixels: np.ndarray) -> np.ndarray:
    """Return the same numbers for any data type, with zero for no data."""
    return np.nan_to_num(pixels.astype(np.float32), posinf=0, neginf=0)
