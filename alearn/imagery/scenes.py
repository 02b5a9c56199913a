"""A scene is both windows of one area in one year, in any number of files."""

from dataclasses import dataclass, field, replace
from itertools import groupby

import numpy as np
import shapely
from affine import Affine
from numpy.typing import NDArray
from rasterio.io import DatasetReader

from alearn.errors import ImageryError
from alearn.imagery.chip import Grid
from alearn.imagery.fingerprint import Fingerprint
from connectors.locations import Location
from connectors.rasters import open_raster


@dataclass(frozen=True)
class Part:
    """Some bands of one file, or of one `member` of a zip file."""

    location: Location
    bands: tuple[int, ...]
    member: str = ""
    fingerprint: Fingerprint | None = field(default=None, compare=False, repr=False)

    def fingerprinted(self) -> "Part":
        """Return the part with a fingerprint of its file's current pixels."""
        with self.open() as dataset:
            return replace(self, fingerprint=Fingerprint.of(dataset, self.bands))

    def open(self) -> DatasetReader:
        """Open the part's file."""
        return open_raster(self.location, self.member)


@dataclass(frozen=True)
class Scene:
    """A scene's files and grid. Its `parts` are R, G, B and NIR of window A, then of window B.

    A band's value x gain + offset is reflectance x 10000, unless `reflectance` is false. Only a
    chip of an FTW folder has a `mask`, a `split` or `retain`. `nodata` is a fill value that no tag
    names, and `year` is the year of the harvest, if it is known.
    """

    parts: tuple[Part, ...]
    crs: str
    transform: Affine
    width: int
    height: int
    gains: tuple[float, ...] = (1.0,) * 8
    offsets: tuple[float, ...] = (0.0,) * 8
    reflectance: bool = True
    mask: Location | None = None
    split: str | None = None
    retain: bool = False
    nodata: float | None = None
    year: int | None = None
    tagged_year: int | None = field(default=None, compare=False, repr=False)
    """The year that its files state, which a user may have overridden."""

    @property
    def name(self) -> str:
        """Return the location of the first file, which names the scene in messages."""
        return str(self.parts[0].location)

    @property
    def band_digests(self) -> list[str]:
        """Return the digests of the eight bands, or fewer if some files have no fingerprint."""
        return [band for part in self.parts if part.fingerprint for band in part.fingerprint.bands]

    def read_as(self, other: "Scene") -> "Scene":
        """Return this scene with the band order and calibration that it was added with."""
        parts = self.parts
        if set(self.band_digests) != set(other.band_digests):
            parts = other.parts
        elif self.band_digests != other.band_digests:
            places = [(part.location, part.member, n) for part in self.parts for n in part.bands]
            place_of = dict(zip(self.band_digests, places, strict=True))
            by_file = groupby(map(place_of.__getitem__, other.band_digests), lambda at: at[:2])
            parts = tuple(
                Part(location, tuple(band for *_, band in bands), member).fingerprinted()
                for (location, member), bands in by_file
            )
        return replace(other, parts=parts, year=self.year, tagged_year=self.tagged_year, mask=None)

    def one_window(self, index: int) -> "Scene":
        """Return a scene that has window A (0) or window B (1) of this one as both its windows."""
        wanted = slice(4 * index, 4 * index + 4)
        places = [(part, band) for part in self.parts for band in part.bands][wanted]
        parts = tuple(
            replace(part, bands=tuple(band for _, band in bands))
            for part, bands in groupby(places, lambda place: place[0])
        )
        gains, offsets = self.gains[wanted] * 2, self.offsets[wanted] * 2
        return replace(self, parts=parts * 2, gains=gains, offsets=offsets)

    @property
    def description(self) -> str:
        """Return in words how the scene is read."""
        bands = [str(band) for part in self.parts for band in part.bands]
        a, b = ", ".join(bands[:4]), ", ".join(bands[4:])
        facts = [
            "a file for each band"
            if len(self.parts) > 2
            else f"window A in bands {a} and window B in bands {b}",
            "R, G, B and NIR" if self.reflectance else "not reflectance, by the bands' names",
        ]
        if set(self.gains) != {1}:
            gains = dict.fromkeys(f"{gain:g}" for gain in self.gains)
            facts.append(f"multiplied by {' and '.join(gains)}")
        if any(self.offsets):
            facts.append(f"{0 - self.offsets[0]:g} taken off A and {0 - self.offsets[4]:g} off B")
        if self.nodata:
            facts.append(f"{self.nodata:g} for no data")
        facts.append(f"{self.grid(0, 0, 1).pixel_area ** 0.5:.2g} m pixels")
        facts.append(f"of {self.year}" if self.year else "of no stated year")
        return "; ".join(facts)

    @property
    def extent(self) -> shapely.Polygon:
        """Return the scene's outline, with enough vertices to keep its shape in another CRS."""
        frame = shapely.box(0, 0, self.width, self.height).segmentize(256)
        return self.grid(0, 0, 1).to_crs(frame)

    def origins(self, size: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Return the top row and left column of every whole chip, row by row."""
        rows, cols = np.mgrid[: self.height // size, : self.width // size] * size
        return rows.ravel(), cols.ravel()

    def grid(self, row: int, col: int, size: int) -> Grid:
        """Return the grid of the square whose top left pixel is at this row and column."""
        return Grid(self.crs, self.transform @ Affine.translation(col, row), size)

    def to_crs(self, pixels: NDArray[np.float64]) -> NDArray[np.float64]:
        """Convert pixel positions, with (column, row) in the last axis, to (x, y)."""
        matrix = np.array(self.transform).reshape(3, 3)
        return np.asarray(pixels @ matrix[:2, :2].T + matrix[:2, 2])


def grid_difference(first: DatasetReader | Scene, second: DatasetReader | Scene) -> str | None:
    """Return in words how the grids of two rasters differ, or None if they are the same."""
    offset = ~first.transform @ second.transform
    corners = [(0, 0), (first.width, 0), (0, first.height)]
    if first.crs != second.crs:
        return "their CRS differs"
    if (first.width, first.height) != (second.width, second.height):
        return f"{first.width} x {first.height} px against {second.width} x {second.height}"
    if not np.allclose([offset @ corner for corner in corners], corners, rtol=0, atol=0.01):
        return "their origin or pixel size differs"
    return None


def check_same_grid(first: DatasetReader, second: DatasetReader) -> None:
    """Refuse two rasters that are on different grids."""
    if difference := grid_difference(first, second):
        raise ImageryError(
            f"{first.name} and {second.name} are on different grids: {difference}. Warp one onto "
            "the other (QGIS: Raster > Align Rasters)."
        )
