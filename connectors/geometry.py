"""Shapes that stay true across the antimeridian, and valid however they were drawn."""

from functools import lru_cache

import numpy as np
import shapely
from affine import Affine
from numpy.typing import NDArray
from pyproj import CRS, Transformer
from rasterio import features
from scipy import ndimage
from shapely import Geometry
from shapely.affinity import translate

EQUAL_AREA = "EPSG:6933"
DEGREES = "EPSG:4326"

EASTERN_EDGE = {DEGREES: 180.0, EQUAL_AREA: 17_367_530.445161}
"""Where each CRS of the whole world ends, and begins again in the west."""

MAX_CROSSINGS = 200
"""A ring that crosses itself more often is a scribble. An exact repair would be quadratic."""

SCRIBBLE_PIXELS = 512


@lru_cache(maxsize=64)
def transformer(source: str, target: str) -> Transformer:
    return Transformer.from_crs(source, target, always_xy=True)


def reproject(shapes: Geometry, source: str, target: str) -> Geometry:
    """A geometry, or an array of them, in another CRS. The antimeridian cuts what it crosses."""
    if source == target:
        return shapes
    placed = shapely.transform(shapes, transformer(source, target).transform, interleaved=False)
    if target not in EASTERN_EDGE:
        return placed
    edge = EASTERN_EDGE[target]
    listed = np.atleast_1d(np.array(placed, object))
    for index in np.flatnonzero((_widths(listed) > edge) & ~(_widths(shapes) > _edge_of(source))):
        listed[index] = _cut_at(edge, listed[index])
    return listed[0] if isinstance(placed, Geometry) else listed


def equal_area_around(crs: str, x: float, y: float) -> str:
    """A CRS in metres whose areas are true, with no seam on a point's side of the Earth."""
    longitude, latitude = transformer(crs, DEGREES).transform(x, y)
    return f"+proj=laea +datum=WGS84 +lon_0={longitude:.2f} +lat_0={latitude:.2f}"


def repaired(shapes: Geometry, keep_collapsed: bool = True) -> Geometry:
    """A geometry, or an array of them, made valid. A scribble becomes all that it encloses."""
    listed = np.atleast_1d(np.array(shapes, object))
    for index in scribbles_among(listed):
        listed[index] = _enclosed_by(listed[index])
    valid = shapely.make_valid(listed, method="structure", keep_collapsed=keep_collapsed)
    return valid[0] if isinstance(shapes, Geometry) else valid


def scribbles_among(shapes: NDArray[np.object_]) -> list[int]:
    """Return the indexes of the shapes that cross themselves hundreds of times."""
    long = np.flatnonzero(shapely.get_num_coordinates(shapes) > MAX_CROSSINGS / 4)
    return [int(n) for n in long if not shapes[n].is_valid and _is_scribble(shapes[n])]


def _widths(shapes: Geometry) -> NDArray[np.float64]:
    west, _, east, _ = np.nan_to_num(shapely.bounds(shapes), posinf=np.nan, neginf=np.nan).T
    return np.asarray(east - west)


@lru_cache(maxsize=64)
def _edge_of(crs: str) -> float:
    """A shape that is wider than this was drawn so, or is cut already."""
    return EASTERN_EDGE.get(crs) or (180 if CRS(crs).is_geographic else np.inf)


def _cut_at(edge: float, shape: Geometry) -> Geometry:
    whole = repaired(shapely.transform(shape, lambda xy: xy + (xy < 0) * (2 * edge, 0)))
    eastern = whole & shapely.box(0, -edge, edge, edge)
    western = translate(whole & shapely.box(edge, -edge, 2 * edge, edge), -2 * edge)
    return eastern | western


def _rings(shape: Geometry) -> list[shapely.LinearRing]:
    return list(shapely.get_rings(shapely.get_parts(shapely.get_parts(shape))))


def _is_scribble(shape: Geometry) -> bool:
    for ring in _rings(shape):
        corners = shapely.get_coordinates(shapely.remove_repeated_points(shapely.LineString(ring)))
        edges = shapely.linestrings(np.stack([corners[:-1], corners[1:]], axis=1))
        tree = shapely.STRtree(edges)
        crossings = 0
        for start in range(0, len(edges), 16):  # so that it can stop long before it has seen all
            crossings += tree.query(edges[start : start + 16], "crosses").shape[1] // 2
            if crossings > MAX_CROSSINGS:
                return True
    return False


def _enclosed_by(scribble: Geometry) -> Geometry:
    west, south, east, north = scribble.bounds
    pixel = max(east - west, north - south) / SCRIBBLE_PIXELS
    place = Affine(pixel, 0, west, 0, -pixel, north)
    lines = [shapely.LineString(ring) for ring in _rings(scribble)]
    drawn = features.rasterize(lines, (SCRIBBLE_PIXELS + 1,) * 2, transform=place, dtype="uint8")
    filled = ndimage.binary_opening(ndimage.binary_fill_holes(drawn))
    traced = features.shapes(filled.astype(np.uint8), filled, transform=place)
    parts = [shapely.geometry.shape(part) for part, _ in traced]
    return shapely.MultiPolygon(parts).simplify(2 * pixel)
