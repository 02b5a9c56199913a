"""Converts a model's classes to field polygons. All coordinates here are pixels."""

from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np
import shapely
from affine import Affine
from numpy.typing import NDArray
from rasterio import features
from scipy import ndimage
from shapely import Polygon

from alearn.imagery.chip import BOUNDARY, INTERIOR, Classes, Grid
from alearn.labels.masks import to_mask
from alearn.labels.objects import regions
from alearn.labels.outlines import Outlines

TOLERANCE = 1.2
"""Simplification removes the corners that enclose less than the square of this, in pixels."""
MAP_TOLERANCE_METRES = 12.0

# Label Studio takes 2 s to open a task of this size, and gets slower from there.
MAX_POLYGONS = 150
MAX_VERTICES = 1500

MAX_MASK_ROUND_TRIPS = 4


def trace(classes: Classes, min_pixels: float) -> list[Polygon]:
    """Return the fields, largest first. Neighbours share an edge, mid-way in the boundary."""
    return next(_trace_at_rising_tolerances(classes, min_pixels))


def trace_for_editor(classes: Classes, min_pixels: float) -> list[Polygon]:
    """Trace fields within `MAX_POLYGONS` and `MAX_VERTICES`. A hole counts as a polygon."""
    for polygons in _trace_at_rising_tolerances(classes, min_pixels):
        rings = shapely.get_num_interior_rings(polygons) + 1
        vertices = np.cumsum(shapely.get_num_coordinates(polygons) - rings)
        fits = np.cumsum(rings) <= MAX_POLYGONS
        if (vertices[fits] <= MAX_VERTICES).all():
            break
    return polygons[: int(np.sum(fits & (vertices <= MAX_VERTICES)))]


def trace_to_offer(
    classes: Classes, min_pixels: float, grid: Grid, boundary_width: float
) -> list[Polygon]:
    """Trace fields as `trace_for_editor` does, so that their mask has the same number of fields.

    A mask's boundary can split a field at a neck, or leave too little of a small one. Such outlines
    are offered as the mask changes them, so that the model is trained on what was accepted.
    """
    fields = trace_for_editor(classes, min_pixels)
    for _ in range(MAX_MASK_ROUND_TRIPS):
        mask = to_mask(Outlines(tuple(map(grid.to_crs, fields))), grid, boundary_width)
        if regions(mask == INTERIOR, min_pixels).max() == len(fields):
            break
        fields = trace_for_editor(mask, min_pixels)
    return fields


def fit_for_editor(fields: Sequence[Polygon]) -> list[Polygon]:
    """Return any outlines, largest first, simplified and cut short to what the editor can take."""
    largest = sorted(fields, key=lambda field: -field.area)[:MAX_POLYGONS]
    for tolerance in (0, *0.25 * 1.5 ** np.arange(8)):
        simple = shapely.simplify(largest, tolerance) if tolerance else np.array(largest, object)
        vertices = np.cumsum(shapely.get_num_coordinates(simple) - 1)
        if (vertices <= MAX_VERTICES).all():
            break
    return list(simple[vertices <= MAX_VERTICES])


def grow(classes: Classes, numbered: NDArray[np.integer]) -> NDArray[np.int32]:
    """Return the numbered fields at half-pixel size, so that a one-pixel boundary has a middle.

    Boundary pixels, and interiors without a number, go to the nearest field or background.
    """
    undecided = (classes == BOUNDARY) | ((classes == INTERIOR) & (numbered == 0))
    numbered = numbered.repeat(2, 0).repeat(2, 1)
    undecided = undecided.repeat(2, 0).repeat(2, 1)
    nearest = ndimage.distance_transform_edt(undecided, return_distances=False, return_indices=True)
    return np.asarray(numbered[tuple(nearest)], dtype=np.int32)


def faces_of(grown: NDArray[np.int32]) -> tuple[NDArray[np.object_], NDArray[np.int32]]:
    """Return polygons that cover the grid with a node wherever three meet, and their numbers."""
    shapes = features.shapes(grown, transform=Affine.scale(0.5))
    paths = [ring for shape, _ in shapes for ring in shape["coordinates"]]
    points = np.fromiter(chain.from_iterable(chain.from_iterable(paths)), float).reshape(-1, 2)
    rings = shapely.linestrings(points, indices=np.repeat(range(len(paths)), list(map(len, paths))))
    faces = shapely.get_parts(shapely.polygonize([shapely.union_all(rings)]))
    faces = faces[np.argsort(-shapely.area(faces), kind="stable")]
    cols, rows = (shapely.get_coordinates(shapely.point_on_surface(faces)) * 2).astype(int).T
    return faces, grown[rows, cols]


def simplify(faces: NDArray[np.object_], tolerance: float) -> NDArray[np.object_]:
    """Simplify each shared edge once for both sides, and leave the outer edge as it is."""
    return np.asarray(shapely.coverage_simplify(faces, tolerance, simplify_boundary=False))


def map_tolerance(pixel_area: float) -> float:
    """Return the tolerance for a map's fields. Large pixels get more, to remove their steps."""
    return float(max(MAP_TOLERANCE_METRES / pixel_area**0.5, TOLERANCE))


def without_small_holes(field: Polygon, min_pixels: float) -> Polygon:
    """Return the field without the holes that are too small to be fields themselves."""
    return Polygon(field.exterior, [h for h in field.interiors if Polygon(h).area >= min_pixels])


def _trace_at_rising_tolerances(classes: Classes, min_pixels: float) -> Iterator[list[Polygon]]:
    faces, owners = faces_of(grow(classes, regions(classes == INTERIOR, min_pixels)))
    numbers, largest_face = np.unique(owners, return_index=True)
    fields = sorted(largest_face[numbers > 0])
    for tolerance in TOLERANCE * 1.3 ** np.arange(8):
        yield [
            without_small_holes(field, min_pixels) for field in simplify(faces, tolerance)[fields]
        ]
