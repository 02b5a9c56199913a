"""The values that the rest of alearn passes around: a grid, a chip and a labelled chip."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely
from affine import Affine
from numpy.typing import NDArray
from pyproj import CRS
from rasterio import features
from shapely import Geometry, Polygon
from shapely.affinity import affine_transform

from connectors.geometry import EQUAL_AREA, repaired, reproject

BACKGROUND = 0
INTERIOR = 1
BOUNDARY = 2
UNKNOWN = 3

MAX_MISSING = 0.15
"""A chip with more of its imagery missing than this is excluded."""
LABEL_MARGIN = 4
"""Pixels kept around a chip, so that an outline just outside it still makes boundary inside it."""

Classes = NDArray[np.uint8]
"""A class for each pixel: a truth mask, or a prediction."""


@dataclass(frozen=True)
class Grid:
    """The position of a square of `size` pixels in a CRS."""

    crs: str
    transform: Affine
    size: int

    @property
    def footprint(self) -> Polygon:
        """Return the square's outline in the CRS."""
        return self.to_crs(shapely.box(0, 0, self.size, self.size))

    @cached_property
    def pixel_area(self) -> float:
        """Return the square metres in a pixel: the nominal figure, unless the CRS distorts it."""
        measured = reproject(self.footprint, self.crs, EQUAL_AREA).area / self.size**2
        nominal = abs(self.transform.determinant)
        is_true = CRS(self.crs).is_projected and abs(nominal / measured - 1) < 0.01
        return float(nominal if is_true else measured)

    def to_crs(self, shape: Geometry) -> Geometry:
        """Convert a geometry from pixels, counted from the top left corner, to the CRS."""
        return _transformed(shape, self.transform)

    def centres(self, rows: NDArray[np.intp], cols: NDArray[np.intp]) -> NDArray[np.float64]:
        """Return the centres of some pixels, as rows of x and y in the CRS."""
        matrix = np.array(self.transform).reshape(3, 3)
        return np.asarray((np.column_stack([cols, rows]) + 0.5) @ matrix[:2, :2].T + matrix[:2, 2])

    def to_pixels(self, shape: Geometry) -> Geometry:
        """Convert a geometry from the CRS to pixels."""
        return _transformed(shape, ~self.transform)

    def all_to_pixels(self, shapes: Iterable[Geometry]) -> NDArray[np.object_]:
        """Convert many geometries from the CRS to pixels at once."""
        together = shapely.GeometryCollection(list(shapes))
        moved = shapely.get_parts(affine_transform(together, (~self.transform).to_shapely()))
        is_invalid = ~shapely.is_valid(moved)
        moved[is_invalid] = repaired(moved[is_invalid], keep_collapsed=False)
        return np.asarray(moved)


def area_of_grids(grids: Iterable[Grid]) -> Geometry:
    """Return the area that some chips cover as one geometry, in the equal-area CRS."""
    return shapely.union_all([reproject(grid.footprint, grid.crs, EQUAL_AREA) for grid in grids])


def outline_of(mask: NDArray[np.bool_]) -> Geometry:
    """Return the area of a mask's true pixels, in pixels."""
    found = features.shapes(mask.astype(np.uint8), mask) if mask.any() else ()
    return shapely.union_all([shapely.geometry.shape(shape) for shape, _ in found])


def _transformed(shape: Geometry, transform: Affine) -> Geometry:
    """Transform a geometry, and repair it if rounding made two lines touch, which GEOS rejects."""
    moved = affine_transform(shape, transform.to_shapely())
    return moved if moved.is_valid else repaired(moved, keep_collapsed=False)


@dataclass(frozen=True)
class Chip:
    """The pixels of a chip: R, G, B and NIR of window A, then of window B.

    They are reflectance x 10000, and 0 where not `valid`. `agriculture` is the land cover, if it
    was asked for: 1, 0, or NaN where the map has no data.
    """

    id: int
    grid: Grid
    bands: NDArray[np.float32]
    valid: NDArray[np.bool_]
    agriculture: NDArray[np.float32] | None = None

    @property
    def window_a(self) -> NDArray[np.float32]:
        """Return the four bands of window A."""
        return self.bands[:4]

    @property
    def window_b(self) -> NDArray[np.float32]:
        """Return the four bands of window B."""
        return self.bands[4:]

    @property
    def usable(self) -> bool:
        """Return whether the chip has enough imagery to be used."""
        return bool(np.mean(~self.valid) <= MAX_MISSING)


@dataclass(frozen=True)
class Example:
    """A chip and its truth mask, in which pixels without imagery are `UNKNOWN`.

    Chips of one `block` are alike, so they count as one observation. `upsample` overrides the
    model's own factor. A held-out chip's `weight` is how many of the area's chips it represents.
    """

    chip: Chip
    truth: Classes
    block: Hashable = None
    upsample: int | None = None
    weight: float = 1.0
