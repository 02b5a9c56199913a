"""Scores fields as polygons in an equal-area projection, and says how the lines go wrong."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio.features import rasterize
from scipy import ndimage
from shapely import Geometry
from skimage.filters import sobel

from alearn.chips.chip import BOUNDARY, INTERIOR, Classes, Example
from alearn.evaluation.counts import MATCH_IOU
from connectors.geometry import EQUAL_AREA, reproject

PART = 0.5
"""A polygon is part of another if more than this share of it lies there."""

TOUCH = 0.01
"""A prediction with less than this share of itself on true fields is on none."""

CLEARANCE = 2
"""Pixels next to a true outline are left out of the gradients: a line there is no cut."""

Shapes = NDArray[np.object_]


@dataclass(frozen=True)
class PolygonScore:
    """One chip's result. `best_iou` has an entry for each true field."""

    matched: int
    predicted: int
    best_iou: list[float]
    on_no_field: int
    cut_by_frame: int
    splits: int
    merges: int
    gradient_ratios: list[float]


def score_polygons(
    example: Example,
    classes: Classes,
    truth: Sequence[Geometry],
    predicted: Sequence[Geometry],
    unknown: Geometry,
    min_area: float,
) -> PolygonScore:
    """All shapes are in the chip's pixels. Both sides lose what lies off the known ground."""
    grid = example.chip.grid
    frame = shapely.box(0, 0, grid.size, grid.size)

    def kept(shapes: Sequence[Geometry]) -> tuple[Shapes, Shapes]:
        clipped = shapely.intersection(np.array(shapes, dtype=object), frame - unknown)
        placed = np.array([grid.to_ground(shape) for shape in clipped], dtype=object)
        placed = shapely.make_valid(reproject(placed, grid.crs, EQUAL_AREA))
        large = shapely.area(placed) >= max(min_area, 1e-6)
        return clipped[large], placed[large]

    (true_pixels, fields) = kept(truth)
    (_, guesses) = kept(predicted)
    field, guess = shapely.STRtree(guesses).query(fields, predicate="intersects")
    shared = shapely.area(shapely.intersection(fields[field], guesses[guess]))
    field_areas = shapely.area(fields)
    guess_areas = shapely.area(guesses)
    iou = shared / (field_areas[field] + guess_areas[guess] - shared)
    best = np.zeros(len(fields))
    np.maximum.at(best, field, iou)
    pieces = np.bincount(field[shared > PART * guess_areas[guess]], minlength=len(fields))
    swallowed = np.bincount(guess[shared > PART * field_areas[field]], minlength=len(guesses))
    on_fields = np.bincount(guess, shared, minlength=len(guesses))
    return PolygonScore(
        # True fields may overlap each other, and one prediction still matches only one of them.
        matched=len(set(guess[iou > MATCH_IOU])),
        predicted=len(guesses),
        best_iou=best.tolist(),
        on_no_field=int(np.sum(on_fields < TOUCH * guess_areas)),
        cut_by_frame=int(shapely.dwithin(true_pixels, frame.boundary, 0.02).sum()),
        splits=int(np.sum(pieces > 1)),
        merges=int(np.sum(swallowed > 1)),
        gradient_ratios=_gradient_ratios(example, classes, true_pixels[pieces > 1]),
    )


def summarise(scores: Sequence[PolygonScore], weights: Sequence[float]) -> dict[str, float | None]:
    """The counts are of the labelled chips. The best IoUs are weighted, and of the area."""
    of_field = np.repeat(weights, [len(score.best_iou) for score in scores])
    best = [iou for score in scores for iou in score.best_iou]
    ratios = [ratio for score in scores for ratio in score.gradient_ratios]
    return {
        "true_fields": len(best),
        "predicted_fields": sum(score.predicted for score in scores),
        "best_iou_mean": float(np.average(best, weights=of_field)) if best else None,
        "best_iou_median": _median(best, of_field) if best else None,
        "predictions_on_no_field": sum(score.on_no_field for score in scores),
        "fields_cut_by_frame": sum(score.cut_by_frame for score in scores),
        "splits": sum(score.splits for score in scores),
        "merges": sum(score.merges for score in scores),
        "cut_gradient_ratio": float(np.median(ratios)) if ratios else None,
    }


def _median(values: Sequence[float], weights: NDArray[np.float64]) -> float:
    both = np.quantile(values, [0.5, 0.5 + 1e-9], weights=weights, method="inverted_cdf")
    return float(both.mean())


def _gradient_ratios(example: Example, classes: Classes, split_fields: Shapes) -> list[float]:
    """For each split field, the image's gradient under the cuts over that of the rest of it.

    An invented line scores about 1. More suggests an edge that the truth left out.
    """
    if not len(split_fields):
        return []
    gradient = np.linalg.norm([sobel(band) for band in example.chip.bands], axis=0)
    deep = ndimage.binary_erosion(example.truth == INTERIOR, iterations=CLEARANCE, border_value=1)
    ratios = []
    for field in split_fields:
        inside = deep & rasterize([field], out_shape=deep.shape).astype(bool)
        cut, rest = (gradient[inside & (classes == kind)] for kind in (BOUNDARY, INTERIOR))
        if cut.size and rest.any():
            ratios.append(float(cut.mean() / rest.mean()))
    return ratios
