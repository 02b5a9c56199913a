"""From a model's classes to field polygons. All coordinates here are pixels."""

from collections.abc import Iterator

import numpy as np
import shapely
from affine import Affine
from numpy.typing import NDArray
from rasterio import features
from scipy import ndimage
from shapely import Polygon

from alearn.chips.chip import BOUNDARY, INTERIOR, Classes, Grid
from alearn.chips.regions import regions
from alearn.labels.masks import to_mask
from alearn.labels.outlines import Outlines

TOLERANCE = 1.2
"""How far outlines are simplified: corners that enclose less than its square, in pixels, go."""

# Label Studio takes 2 s to open a task of this size, and gets slower from there.
MAX_POLYGONS = 150
MAX_VERTICES = 1500

TRIPS = 4
"""From outlines to a mask and back, at most."""


def trace(classes: Classes, min_pixels: float) -> list[Polygon]:
    """The fields, largest first. Neighbours share their edge, which runs down the boundary band."""
    return next(_ever_simpler(classes, min_pixels))


def trace_lightly(classes: Classes, min_pixels: float) -> list[Polygon]:
    """As `trace`, within the caps that keep the editor quick. Holes count as polygons there."""
    for polygons in _ever_simpler(classes, min_pixels):
        rings = shapely.get_num_interior_rings(polygons) + 1
        vertices = np.cumsum(shapely.get_num_coordinates(polygons) - rings)
        fits = np.cumsum(rings) <= MAX_POLYGONS
        if (vertices[fits] <= MAX_VERTICES).all():
            break
    return polygons[: int(np.sum(fits & (vertices <= MAX_VERTICES)))]


def trace_to_offer(
    classes: Classes, min_pixels: float, grid: Grid, boundary_width: float
) -> list[Polygon]:
    """As `trace_lightly`, with as many fields as the mask of these outlines will have.

    A mask's boundary can part a field at a neck, or leave too little of a small one. Outlines that
    it would change so are offered as it changes them, so that what is accepted is what is learned.
    """
    fields = trace_lightly(classes, min_pixels)
    for _ in range(TRIPS):
        mask = to_mask(Outlines(tuple(map(grid.to_ground, fields))), grid, boundary_width)
        if regions(mask == INTERIOR, min_pixels).max() == len(fields):
            break
        fields = trace_lightly(mask, min_pixels)
    return fields


def grow(classes: Classes, numbered: NDArray[np.integer]) -> NDArray[np.int32]:
    """Numbered fields on a grid of half pixels, so that a band one pixel wide has a middle.

    Boundary, and interiors without a number, go to the nearest field or background.
    """
    undecided = (classes == BOUNDARY) | ((classes == INTERIOR) & (numbered == 0))
    numbered = numbered.repeat(2, 0).repeat(2, 1)
    undecided = undecided.repeat(2, 0).repeat(2, 1)
    nearest = ndimage.distance_transform_edt(undecided, return_distances=False, return_indices=True)
    return np.asarray(numbered[tuple(nearest)], dtype=np.int32)


def faces_of(grown: NDArray[np.int32]) -> tuple[NDArray[np.object_], NDArray[np.int32]]:
    """Polygons that tile the ground with a node wherever three meet, and the number of each."""
    shapes = features.shapes(grown, transform=Affine.scale(0.5))
    rings = [shapely.LineString(ring) for shape, _ in shapes for ring in shape["coordinates"]]
    faces = shapely.get_parts(shapely.polygonize([shapely.union_all(rings)]))
    faces = faces[np.argsort(-shapely.area(faces), kind="stable")]
    cols, rows = (shapely.get_coordinates(shapely.point_on_surface(faces)) * 2).astype(int).T
    return faces, grown[rows, cols]


def simplify(faces: NDArray[np.object_], tolerance: float) -> NDArray[np.object_]:
    """Each shared edge once, for both its sides. The frame stays as it is."""
    return np.asarray(shapely.coverage_simplify(faces, tolerance, simplify_boundary=False))


def without_specks(field: Polygon, min_pixels: float) -> Polygon:
    """The field, less the holes that are too small to be fields themselves."""
    return Polygon(field.exterior, [h for h in field.interiors if Polygon(h).area >= min_pixels])


def _ever_simpler(classes: Classes, min_pixels: float) -> Iterator[list[Polygon]]:
    faces, owners = faces_of(grow(classes, regions(classes == INTERIOR, min_pixels)))
    numbers, largest_face = np.unique(owners, return_index=True)
    fields = sorted(largest_face[numbers > 0])
    for tolerance in TOLERANCE * 1.3 ** np.arange(8):
        yield [without_specks(field, min_pixels) for field in simplify(faces, tolerance)[fields]]
