"""Counts a prediction's hits and misses on one chip. Metrics are ratios of the summed counts."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from alearn.imagery.chip import BACKGROUND, BOUNDARY, INTERIOR, UNKNOWN, Classes
from alearn.labels.objects import regions

MATCH_IOU = 0.5  # Above this IoU, an object can match only one other.


class Counts(NamedTuple):
    """True positives, false positives and false negatives of interior, boundary and objects."""

    pixel_tp: int
    pixel_fp: int
    pixel_fn: int
    boundary_tp: int
    boundary_fp: int
    boundary_fn: int
    object_tp: float  # a field that crosses the chip's edge may count in part
    object_fp: float
    object_fn: float
    background: int  # pixels that are known not to be field
    unknown: int
    farmland: float = 0  # pixels in true fields
    right_farmland: float = 0  # pixels in the true fields that were matched


@dataclass(frozen=True)
class Matching:
    """The numbered objects of both masks, with the true ones `found` and the predicted `right`."""

    truth: NDArray[np.intp]
    predicted: NDArray[np.intp]
    found: NDArray[np.bool_]
    right: NDArray[np.bool_]

    @classmethod
    def of(cls, truth: Classes, predicted: Classes, min_pixels: float) -> "Matching":
        """Match the objects of two masks, ignoring unknown pixels and small objects in both."""
        interior = (predicted == INTERIOR) & (truth != UNKNOWN)
        return _match(regions(truth == INTERIOR, min_pixels), regions(interior, min_pixels))

    @property
    def counts(self) -> tuple[int, int, int]:
        """The numbers of matched, false and missed objects."""
        return int(self.found.sum()), int(np.sum(~self.right)), int(np.sum(~self.found))


def count(truth: Classes, predicted: Classes, min_pixels: float) -> Counts:
    """Return the counts of a chip by itself, ignoring unknown pixels."""
    known = truth != UNKNOWN
    matching = Matching.of(truth, predicted, min_pixels)
    sizes = np.bincount(matching.truth.ravel())[1:]
    return Counts(
        *_pixels(truth == INTERIOR, (predicted == INTERIOR) & known),
        *_pixels(truth == BOUNDARY, (predicted == BOUNDARY) & known),
        *matching.counts,
        background=int(np.sum(truth == BACKGROUND)),
        unknown=int(np.sum(~known)),
        farmland=int(sizes.sum()),
        right_farmland=int(sizes[matching.found].sum()),
    )


def count_as_ftw(truth: Classes, predicted: Classes) -> Counts:
    """Count as `ftw model test` does: with no minimum area, and unknown areas giving errors."""
    tp, fp, fn = _match(regions(truth == INTERIOR, 0), regions(predicted == INTERIOR, 0)).counts
    # FTW gives a precision for presence-only labels too, and `unknown=0` makes `estimate` do so.
    return count(truth, predicted, 0)._replace(object_tp=tp, object_fp=fp, object_fn=fn, unknown=0)


def _pixels(truth: NDArray[np.bool_], predicted: NDArray[np.bool_]) -> tuple[int, int, int]:
    hits = int(np.sum(truth & predicted))
    return hits, int(predicted.sum()) - hits, int(truth.sum()) - hits


def _match(truth: NDArray[np.intp], predicted: NDArray[np.intp]) -> Matching:
    both = (truth > 0) & (predicted > 0)
    true_sizes = np.bincount(truth.ravel())
    sizes = np.bincount(predicted.ravel())
    overlaps = sparse.coo_array(
        (np.ones(both.sum()), (truth[both], predicted[both])), shape=(len(true_sizes), len(sizes))
    )
    overlaps.sum_duplicates()
    unions = true_sizes[overlaps.row] + sizes[overlaps.col] - overlaps.data
    hits = overlaps.data > MATCH_IOU * unions
    found = np.isin(np.arange(1, len(true_sizes)), overlaps.row[hits])
    right = np.isin(np.arange(1, len(sizes)), overlaps.col[hits])
    return Matching(truth, predicted, found, right)
