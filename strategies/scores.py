"""Reduces one chip's prediction and land cover to the numbers that strategies rank by."""

import numpy as np
from numpy.typing import NDArray

MEASURES = ("confidence", "agriculture", "discrepancy", "discrepancy_interior")

MIN_LANDCOVER = 0.85
"""A chip with land cover on less of its ground than this has no land-cover score."""

BACKGROUND, INTERIOR = 0, 1


def agriculture_share(agriculture: NDArray[np.float32], valid: NDArray[np.bool_]) -> float | None:
    """The share of agriculture where both imagery and land cover exist.

    `agriculture` holds 1, 0, or NaN where the map has no data.
    """
    known = agriculture[valid & ~np.isnan(agriculture)]
    if known.size == 0 or known.size < MIN_LANDCOVER * valid.sum():
        return None
    return float(known.mean())


def measure_chip(
    probabilities: NDArray[np.float32] | None,
    agriculture: NDArray[np.float32] | None,
    valid: NDArray[np.bool_],
) -> dict[str, float | None]:
    """Every measure that the inputs allow; None for the rest.

    `probabilities` is the softmax of background, interior and boundary, classes first. The two
    shares of a discrepancy are taken over the same ground.
    """
    measures: dict[str, float | None] = dict.fromkeys(MEASURES)
    if probabilities is not None:
        measures["confidence"] = float(probabilities.max(axis=0)[valid].mean())
    if agriculture is None:
        return measures
    share = measures["agriculture"] = agriculture_share(agriculture, valid)
    if probabilities is not None and share is not None:
        classes = probabilities.argmax(axis=0)[valid & ~np.isnan(agriculture)]
        measures["discrepancy"] = abs(share - float(np.mean(classes != BACKGROUND)))
        measures["discrepancy_interior"] = abs(share - float(np.mean(classes == INTERIOR)))
    return measures
