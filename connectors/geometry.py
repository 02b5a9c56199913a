"""Reprojects shapes, including across the antimeridian, and repairs invalid ones."""

from functools import lru_cache
from itertools import islice

import numpy as np
import shapely
from affine import Affine
from numpy.typing import ArrayLike, NDArray
from pyproj import CRS, Transformer
from rasterio import features
from scipy import ndimage
from shapely import Geometry, GeometryType
from shapely.affinity import translate

EQUAL_AREA = "EPSG:6933"
DEGREES = "EPSG:4326"

ANTIMERIDIAN_X = {DEGREES: 180.0, EQUAL_AREA: 17_367_530.445161}
MAX_CROSSINGS = 200  # beyond this, a ring is rasterised, because an exact repair is quadratic
RASTERISED_PIXELS = 512


@lru_cache(maxsize=64)
def transformer(source: str, target: str) -> Transformer:
    """Return a cached transformer that takes x (or longitude) first."""
    return Transformer.from_crs(source, target, always_xy=True)


def reproject(shapes: Geometry, source: str, target: str) -> Geometry:
    """Return a geometry, or an array of them, in another CRS, split at the antimeridian."""
    if source == target:
        return shapes
    projected = shapely.transform(shapes, transformer(source, target).transform, interleaved=False)
    if target not in ANTIMERIDIAN_X:
        return projected
    edge = ANTIMERIDIAN_X[target]
    array = np.atleast_1d(np.array(projected, object))
    for index in np.flatnonzero((_widths(array) > edge) & ~(_widths(shapes) > _half_width(source))):
        array[index] = _split_at(edge, array[index])
    return array[0] if isinstance(projected, Geometry) else array


def equal_area_around(crs: str, x: float, y: float) -> str:
    """Return a Lambert azimuthal equal-area CRS, in metres, centred on a point."""
    longitude, latitude = transformer(crs, DEGREES).transform(x, y)
    return f"+proj=laea +datum=WGS84 +lon_0={longitude:.2f} +lat_0={latitude:.2f}"


def repaired(shapes: Geometry, keep_collapsed: bool = True) -> Geometry:
    """Return a geometry, or an array of them, made valid. A badly tangled outline is filled."""
    array = np.atleast_1d(np.array(shapes, object))
    for index in tangled_indexes(array):
        array[index] = _enclosed_by(array[index])
    valid = shapely.make_valid(array, method="structure", keep_collapsed=keep_collapsed)
    return valid[0] if isinstance(shapes, Geometry) else valid


def as_intended(shapes: NDArray[np.object_]) -> NDArray[np.object_]:
    """Turn closed paths into polygons, and drop any hole that only repeats the outline."""
    shapes = shapes.copy()
    kinds = shapely.get_type_id(shapes)
    is_path = np.isin(kinds, (GeometryType.LINESTRING, GeometryType.MULTILINESTRING))
    for row in np.flatnonzero(is_path & shapely.is_closed(shapes)):
        rings = [line.coords for line in shapely.get_parts(shapes[row])]
        if min(map(len, rings)) > 3:
            shapes[row] = _joined([shapely.Polygon(ring) for ring in rings])
    parts, owners = shapely.get_parts(shapes, return_index=True)
    for row in np.unique(owners[shapely.get_num_interior_rings(parts) > 0]):
        if kinds[row] in (GeometryType.POLYGON, GeometryType.MULTIPOLYGON):
            shapes[row] = _joined(list(map(_without_copies, shapely.get_parts(shapes[row]))))
    return shapes


def _joined(polygons: list[shapely.Polygon]) -> Geometry:
    return polygons[0] if len(polygons) == 1 else shapely.MultiPolygon(polygons)


def _without_copies(polygon: shapely.Polygon) -> shapely.Polygon:
    whole = shapely.Polygon(polygon.exterior).area
    holes = [ring for ring in polygon.interiors if shapely.Polygon(ring).area < 0.999 * whole]
    return shapely.Polygon(polygon.exterior, holes)


def rasterize(
    shapes: ArrayLike,
    size: tuple[int, ...],
    transform: Affine | None = None,
    all_touched: bool = False,
) -> NDArray[np.int32]:
    """Return the number of the last polygon or line on each pixel, counted from 1, or else 0.

    rasterio takes coordinates from Shapely one by one, so they are given to it as lists.
    """
    parts, owners = shapely.get_parts(np.asarray(shapes, object), return_index=True)
    parts, rows = shapely.get_parts(parts, return_index=True)
    is_drawn = shapely.length(parts) > 0
    parts, numbers = parts[is_drawn], owners[rows][is_drawn] + 1
    is_polygon = shapely.get_dimensions(parts) == 2
    lines, part_of = shapely.get_parts(
        np.where(is_polygon, shapely.boundary(parts), parts), return_index=True
    )
    # Points are tuples, because so many small lists would keep the garbage collector busy.
    points = zip(*shapely.get_coordinates(lines).T.tolist(), strict=True)
    paths = (list(islice(points, count)) for count in shapely.get_num_coordinates(lines).tolist())
    drawn = []
    for count, has_area, number in zip(np.bincount(part_of), is_polygon, numbers, strict=True):
        kind = "Polygon" if has_area else "MultiLineString"
        drawn.append(({"type": kind, "coordinates": list(islice(paths, count))}, number))
    numbered = np.zeros(size, np.int32)
    if drawn:
        features.rasterize(
            drawn, out=numbered, transform=transform or Affine.identity(), all_touched=all_touched
        )
    return numbered


def tangled_indexes(shapes: NDArray[np.object_]) -> list[int]:
    """Return the indexes of the shapes that cross themselves hundreds of times."""
    long = np.flatnonzero(shapely.get_num_coordinates(shapes) > MAX_CROSSINGS / 4)
    return [int(n) for n in long if not shapes[n].is_valid and _is_tangled(shapes[n])]


def _widths(shapes: Geometry) -> NDArray[np.float64]:
    west, _, east, _ = np.nan_to_num(shapely.bounds(shapes), posinf=np.nan, neginf=np.nan).T
    return np.asarray(east - west)


@lru_cache(maxsize=64)
def _half_width(crs: str) -> float:
    """Return half the width of the world. A wider shape is really that wide, or already split."""
    return ANTIMERIDIAN_X.get(crs) or (180 if CRS(crs).is_geographic else np.inf)


def _split_at(edge: float, shape: Geometry) -> Geometry:
    whole = repaired(shapely.transform(shape, lambda xy: xy + (xy < 0) * (2 * edge, 0)))
    eastern = whole & shapely.box(0, -edge, edge, edge)
    western = translate(whole & shapely.box(edge, -edge, 2 * edge, edge), -2 * edge)
    return eastern | western


def _rings(shape: Geometry) -> list[shapely.LinearRing]:
    return list(shapely.get_rings(shapely.get_parts(shapely.get_parts(shape))))


def _is_tangled(shape: Geometry) -> bool:
    for ring in _rings(shape):
        vertices = shapely.get_coordinates(shapely.remove_repeated_points(shapely.LineString(ring)))
        edges = shapely.linestrings(np.stack([vertices[:-1], vertices[1:]], axis=1))
        tree = shapely.STRtree(edges)
        crossings = 0
        for start in range(0, len(edges), 16):  # in batches, so that it can stop early
            crossings += tree.query(edges[start : start + 16], "crosses").shape[1] // 2
            if crossings > MAX_CROSSINGS:
                return True
    return False


def _enclosed_by(tangled: Geometry) -> Geometry:
    """Return the area that a tangled outline encloses, found by rasterising it."""
    west, south, east, north = tangled.bounds
    pixel = max(east - west, north - south) / RASTERISED_PIXELS
    grid = Affine(pixel, 0, west, 0, -pixel, north)
    lines = [shapely.LineString(ring) for ring in _rings(tangled)]
    drawn = features.rasterize(lines, (RASTERISED_PIXELS + 1,) * 2, transform=grid, dtype="uint8")
    filled = ndimage.binary_opening(ndimage.binary_fill_holes(drawn))
    traced = features.shapes(filled.astype(np.uint8), filled, transform=grid)
    parts = [shapely.geometry.shape(part) for part, _ in traced]
    return shapely.MultiPolygon(parts).simplify(2 * pixel)
