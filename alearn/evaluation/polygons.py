"""Compares predicted and true fields as polygons, and counts splits and merges."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio.features import rasterize
from scipy import ndimage
from shapely import Geometry
from skimage.filters import sobel

from alearn.evaluation.counts import MATCH_IOU
from alearn.imagery.chip import BOUNDARY, INTERIOR, Classes, Example
from connectors.geometry import EQUAL_AREA, reproject

PART = 0.5  # A polygon is part of another if more than this share of it lies inside.
TOUCH = 0.01  # A prediction counts in `on_no_field` if true fields cover a smaller share of it.
CLEARANCE = 2  # `_gradient_ratios` ignores the image within this many pixels of a true outline.

Shapes = NDArray[np.object_]


@dataclass(frozen=True)
class PolygonScore:
    """The result for one chip. `best_iou` has an entry for each true field."""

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
    """Compare shapes given in chip pixels by their area on the ground, ignoring `unknown`."""
    grid = example.chip.grid
    frame = shapely.box(0, 0, grid.size, grid.size)

    def kept(shapes: Sequence[Geometry]) -> tuple[Shapes, Shapes]:
        clipped = shapely.intersection(np.array(shapes, dtype=object), frame - unknown)
        placed = np.array([grid.to_crs(shape) for shape in clipped], dtype=object)
        placed = shapely.make_valid(reproject(placed, grid.crs, EQUAL_AREA))
        large = shapely.area(placed) >= max(min_area, 1e-6)
        return clipped[large], placed[large]

    true_pixels, fields = kept(truth)
    _, predictions = kept(predicted)
    field, hit = shapely.STRtree(predictions).query(fields, predicate="intersects")
    shared = shapely.area(shapely.intersection(fields[field], predictions[hit]))
    field_areas = shapely.area(fields)
    predicted_areas = shapely.area(predictions)
    iou = shared / (field_areas[field] + predicted_areas[hit] - shared)
    best = np.zeros(len(fields))
    np.maximum.at(best, field, iou)
    pieces = np.bincount(field[shared > PART * predicted_areas[hit]], minlength=len(fields))
    merged = np.bincount(hit[shared > PART * field_areas[field]], minlength=len(predictions))
    on_fields = np.bincount(hit, shared, minlength=len(predictions))
    return PolygonScore(
        # True fields may overlap each other, and one prediction still matches only one of them.
        matched=len(set(hit[iou > MATCH_IOU])),
        predicted=len(predictions),
        best_iou=best.tolist(),
        on_no_field=int(np.sum(on_fields < TOUCH * predicted_areas)),
        cut_by_frame=int(shapely.dwithin(true_pixels, frame.boundary, 0.02).sum()),
        splits=int(np.sum(pieces > 1)),
        merges=int(np.sum(merged > 1)),
        gradient_ratios=_gradient_ratios(example, classes, true_pixels[pieces > 1]),
    )


def summarise(scores: Sequence[PolygonScore], weights: Sequence[float]) -> dict[str, float | None]:
    """Return summary figures for some chips. `weights` apply to the IoUs, but not to counts."""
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
    """Return, for each split field, how sharp the image is on the predicted dividing lines.

    That is the mean image gradient on them, divided by that on the field's predicted interior.
    About 1 means that the model invented the line. More suggests an edge that the label missed.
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
