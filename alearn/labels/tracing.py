"""From a model's classes to field polygons. All coordinates here are pixels."""

import numpy as np
import shapely
from affine import Affine
from numpy.typing import NDArray
from rasterio import features
from scipy import ndimage
from shapely import Polygon

from alearn.chips.chip import BOUNDARY, INTERIOR, Classes
from alearn.chips.regions import regions

TOLERANCE = 1.2
"""How far outlines are simplified: corners that enclose less than its square, in pixels, go."""

# Label Studio takes 2 s to open a task of this size, and gets slower from there.
MAX_POLYGONS, MAX_VERTICES = 150, 1500


def trace(classes: Classes, min_pixels: float, tolerance: float = TOLERANCE) -> list[Polygon]:
    """The fields, largest first. Neighbours share their edge, which runs down the boundary band."""
    faces, fields = _faces(_grown(classes, min_pixels))
    return _simplified(faces, fields, min_pixels, tolerance)


def trace_lightly(classes: Classes, min_pixels: float) -> list[Polygon]:
    """As `trace`, within the caps that keep the editor quick. Holes count as polygons there."""
    faces, fields = _faces(_grown(classes, min_pixels))
    for tolerance in TOLERANCE * 1.3 ** np.arange(8):
        polygons = _simplified(faces, fields, min_pixels, tolerance)
        rings = shapely.get_num_interior_rings(polygons) + 1
        vertices = np.cumsum(shapely.get_num_coordinates(polygons) - rings)
        fits = np.cumsum(rings) <= MAX_POLYGONS
        if (vertices[fits] <= MAX_VERTICES).all():
            break
    return polygons[: int(np.sum(fits & (vertices <= MAX_VERTICES)))]


def _grown(classes: Classes, min_pixels: float) -> NDArray[np.int32]:
    """Numbered fields on a grid of half pixels, so that a band one pixel wide has a middle.

    Boundary, and interiors too small to be fields, go to the nearest field or background.
    """
    numbered = regions(classes == INTERIOR, min_pixels)
    undecided = (classes == BOUNDARY) | ((classes == INTERIOR) & (numbered == 0))
    numbered, undecided = (each.repeat(2, 0).repeat(2, 1) for each in (numbered, undecided))
    nearest = ndimage.distance_transform_edt(undecided, return_distances=False, return_indices=True)
    return np.asarray(numbered[tuple(nearest)], dtype=np.int32)


def _faces(numbered: NDArray[np.int32]) -> tuple[NDArray[np.object_], list[int]]:
    """Polygons that tile the chip with a node wherever three meet, and which of them are fields."""
    shapes = features.shapes(numbered, transform=Affine.scale(0.5))
    rings = [shapely.LineString(ring) for shape, _ in shapes for ring in shape["coordinates"]]
    faces = shapely.get_parts(shapely.polygonize([shapely.union_all(rings)]))
    faces = faces[np.argsort(-shapely.area(faces), kind="stable")]
    cols, rows = (shapely.get_coordinates(shapely.point_on_surface(faces)) * 2).astype(int).T
    numbers, largest_face = np.unique(numbered[rows, cols], return_index=True)
    return faces, sorted(largest_face[numbers > 0])


def _simplified(
    faces: NDArray[np.object_], fields: list[int], min_pixels: float, tolerance: float
) -> list[Polygon]:
    """The fields, simplified together with their neighbours, and without specks of holes."""
    simple = shapely.coverage_simplify(faces, tolerance, simplify_boundary=False)[fields]
    return [
        Polygon(field.exterior, [h for h in field.interiors if Polygon(h).area >= min_pixels])
        for field in simple
    ]
