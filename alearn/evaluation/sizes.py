"""Counts hits and misses by the size of the field."""

import numpy as np

from alearn.evaluation.counts import Matching
from alearn.imagery.chip import Classes

HECTARES = (1, 5, 20, 100)
SIZES = ("under 1 ha", "1 to 5 ha", "5 to 20 ha", "20 to 100 ha", "over 100 ha")


def count_by_size(
    truth: Classes, predicted: Classes, min_area: float, pixel_area: float
) -> list[list[int]]:
    """Count the matched, false and missed objects of each size. A match has the true size."""
    matching = Matching.of(truth, predicted, min_area / pixel_area)
    true_sizes, sizes = (
        np.digitize(np.bincount(numbered.ravel())[1:] * pixel_area / 10_000, HECTARES)
        for numbered in (matching.truth, matching.predicted)
    )
    groups = true_sizes[matching.found], sizes[~matching.right], true_sizes[~matching.found]
    columns = [np.bincount(group, minlength=len(SIZES)) for group in groups]
    return [list(map(int, row)) for row in zip(*columns, strict=True)]
