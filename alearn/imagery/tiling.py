"""Cuts an area into UTM zones, and each zone's part into squares of whole chips."""

import math
from collections.abc import Iterable, Iterator

import numpy as np
import shapely

PIXEL = 10
SQUARE_SIZE = 1024
"""Sentinel-2's files are stored in squares of this many pixels, from their top left corner."""


def zones_of(area: shapely.Geometry) -> dict[str, shapely.Polygon]:
    """Return the CRS and outline of each UTM zone of an area in degrees, largest part first."""
    series = 32600 if area.centroid.y >= 0 else 32700
    strips = {
        f"EPSG:{series + n + 1}": shapely.box(6 * n - 180, -90, 6 * n - 174, 90) for n in range(60)
    }
    sizes = {crs: (area & strip).area for crs, strip in strips.items()}
    return {crs: strips[crs] for crs in sorted(sizes, key=lambda crs: -sizes[crs]) if sizes[crs]}


def squares_of(
    area: shapely.Geometry, tiles: Iterable[tuple[float, ...]], chip_size: int
) -> list[shapely.Polygon]:
    """Cover an area with squares aligned to the files of `tiles`, so nothing is fetched twice."""
    squares: list[shapely.Polygon] = []
    for tile in sorted(set(tiles), key=lambda tile: (-tile[3], tile[0])):
        of_tile = list(_on_grid(area & shapely.box(*tile), tile[0], tile[3], chip_size))
        area -= shapely.union_all(of_tile)
        squares += of_tile
    return squares + list(_on_grid(area, 0, 0, chip_size))


def _on_grid(
    area: shapely.Geometry, left: float, top: float, chip_size: int
) -> Iterator[shapely.Polygon]:
    """Yield the squares of the grid with this corner, cropped to the chips that the area needs."""
    if not area.area:
        return
    chip = chip_size * PIXEL
    side = max(SQUARE_SIZE // chip_size, 1) * chip
    corner = np.array([left, top])
    west, south, east, north = map(math.floor, (np.array(area.bounds) - np.tile(corner, 2)) / side)
    for row in range(north, south - 1, -1):
        for col in range(west, east + 1):
            x, y = corner + np.array([col, row]) * side
            part = shapely.clip_by_rect(area, x, y, x + side, y + side)
            if part.area > PIXEL**2:
                low, high = ((np.reshape(part.bounds, (2, 2)) - corner) / chip).round(6)
                yield shapely.box(*np.floor(low) * chip + corner, *np.ceil(high) * chip + corner)
