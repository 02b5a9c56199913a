"""Reads touching scenes on one pixel grid as one, so that no field is cut where they meet."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress, product
from typing import TypeVar

import numpy as np
import shapely
from affine import Affine
from rasterio import windows
from rasterio.windows import Window
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from alearn.imagery.chip import Grid
from alearn.imagery.reader import ChipReader, Pixels
from alearn.imagery.scenes import Scene
from connectors.geometry import EQUAL_AREA, reproject

Member = TypeVar("Member")


@dataclass(frozen=True)
class Mosaic:
    """Scenes with their windows in one grid. Where they overlap, the first with data is read."""

    crs: str
    transform: Affine
    height: int
    width: int
    members: tuple[tuple[Scene, Window], ...]

    @property
    def scenes(self) -> list[Scene]:
        """Return the scenes without their windows."""
        return [scene for scene, _ in self.members]

    @property
    def pixel_area(self) -> float:
        """Return the area of the central pixel in square metres."""
        centre = self.transform @ Affine.translation(self.width // 2, self.height // 2)
        return Grid(self.crs, centre, 1).pixel_area

    @property
    def window(self) -> Window:
        """Return the window of the whole mosaic."""
        return Window(0, 0, self.width, self.height)

    @property
    def year(self) -> int | None:
        """Return the year of the scenes, if it is known."""
        return self.members[0][0].year

    @property
    def extent(self) -> shapely.Geometry:
        """Return the outline of the mosaic, with enough vertices to keep its shape in any CRS."""
        frame = shapely.box(0, 0, self.width, self.height).segmentize(256)
        return Grid(self.crs, self.transform, 1).to_crs(frame)

    @property
    def footprint(self) -> shapely.Geometry:
        """Return the outline of the mosaic in the equal-area CRS."""
        return reproject(self.extent, self.crs, EQUAL_AREA)

    def window_over(self, area: shapely.Geometry, buffer_metres: float) -> Window | None:
        """Return the window around an area in the mosaic's CRS, or None if they do not overlap."""
        pixels = Grid(self.crs, self.transform, 1).to_pixels(area)
        overlap = pixels & shapely.box(0, 0, self.width, self.height)
        if not overlap.area:
            return None
        left, top, right, bottom = map(int, overlap.bounds)
        pad = int(buffer_metres / self.pixel_area**0.5) + 1
        wanted = Window(left - pad, top - pad, right - left + 2 * pad, bottom - top + 2 * pad)
        return wanted.intersection(self.window)

    def near(self, window: Window, pixels: int) -> "Mosaic":
        """Return the mosaic with only the scenes that come within `pixels` of a window."""
        (top, bottom), (left, right) = window.toranges()
        members = tuple(
            (scene, place)
            for scene, place in self.members
            if left - pixels - place.width < place.col_off < right + pixels
            if top - pixels - place.height < place.row_off < bottom + pixels
        )
        return replace(self, members=members)

    def cropped(self, window: Window) -> "Mosaic":
        """Return a window as a mosaic of its own."""
        transform = self.transform @ Affine.translation(window.col_off, window.row_off)
        members = tuple((s, _from_corner_of(window, p)) for s, p in self.near(window, 0).members)
        return Mosaic(self.crs, transform, int(window.height), int(window.width), members)

    def read(self, window: Window) -> Pixels:
        """Return the bands of a window, and which of its pixels have data."""
        bands = np.zeros((8, window.height, window.width), np.float32)
        valid = np.zeros(bands.shape[1:], bool)
        with ChipReader(0) as reader:
            for scene, place in self.near(window, 0).members:
                shared = window.intersection(place)
                pixels, present = reader.pixels(scene, _from_corner_of(place, shared))
                rows, cols = _from_corner_of(window, shared).toslices()
                np.copyto(bands[:, rows, cols], pixels, where=~valid[rows, cols])
                valid[rows, cols] |= present
        return bands, valid


def mosaics(scenes: Sequence[Scene]) -> list[Mosaic]:
    """Return the mosaics of the scenes, each of a single year."""
    years = dict.fromkeys(scene.year for scene in scenes)
    return [mosaic for year in years for mosaic in _joined([s for s in scenes if s.year == year])]


def on_shared_grids(
    earlier: Sequence[Scene], later: Sequence[Scene]
) -> list[tuple[Mosaic, Mosaic]]:
    """Return both years' mosaics of each area that they cover on the same grid."""
    is_later = {id(scene) for scene in later}
    pairs = []
    for both in _joined([*earlier, *later]):
        old = tuple(member for member in both.members if id(member[0]) not in is_later)
        new = tuple(member for member in both.members if id(member[0]) in is_later)
        frames = [windows.union(*(place for _, place in year)) for year in (old, new) if year]
        if len(frames) == 2 and windows.intersect(*frames):
            shared = windows.intersection(*frames)
            first, second = (replace(both, members=year).cropped(shared) for year in (old, new))
            if first.members and second.members:
                pairs.append((first, second))
    return pairs


def _joined(scenes: Sequence[Scene]) -> list[Mosaic]:
    """Compare the grids only of scenes that are near each other, as most chips of FTW are not."""
    boxes = [_padded_box(scene) for scene in scenes]
    return [each for group in _touching(scenes, boxes) for each in _joined_by_grid(group)]


def _padded_box(scene: Scene) -> shapely.Polygon:
    corners = product((-1, scene.width + 1), (-1, scene.height + 1))
    return shapely.MultiPoint([scene.transform @ corner for corner in corners]).envelope


def _joined_by_grid(scenes: Sequence[Scene]) -> list[Mosaic]:
    grids: list[list[tuple[Scene, Window]]] = []
    for scene in scenes:
        for members in grids:
            if place := _place(scene, members[0][0]):
                members.append((scene, place))
                break
        else:
            grids.append([(scene, Window(0, 0, scene.width, scene.height))])
    found: list[Mosaic] = []
    for members in grids:
        boxes = [shapely.box(*windows.bounds(place, Affine.identity())) for _, place in members]
        found += map(_mosaic, _touching(members, boxes))
    return found


def _place(scene: Scene, first: Scene) -> Window | None:
    """Return a scene's window in the pixels of another, or None if their grids differ."""
    offset = ~first.transform @ scene.transform
    col = round(offset.c)
    row = round(offset.f)
    corners = np.array([(0, 0), (scene.width, 0), (0, scene.height)])
    drift = np.array([offset @ tuple(corner) for corner in corners]) - corners - (col, row)
    if scene.crs != first.crs or abs(drift).max() > 0.01:
        return None
    return Window(col, row, scene.width, scene.height)


def _touching(members: Sequence[Member], boxes: list[shapely.Polygon]) -> list[list[Member]]:
    if len(members) < 2:
        return [list(members)] * len(members)
    pairs = shapely.STRtree(boxes).query(boxes)
    count, groups = connected_components(coo_array((np.ones(pairs.shape[1]), tuple(pairs))))
    return [list(compress(members, groups == group)) for group in range(count)]


def _mosaic(members: list[tuple[Scene, Window]]) -> Mosaic:
    whole = windows.union(*(place for _, place in members))
    placed = tuple((scene, _from_corner_of(whole, place)) for scene, place in members)
    first, place = placed[0]
    transform = first.transform @ Affine.translation(-place.col_off, -place.row_off)
    return Mosaic(first.crs, transform, int(whole.height), int(whole.width), placed)


def _from_corner_of(outer: Window, inner: Window) -> Window:
    col = inner.col_off - outer.col_off
    row = inner.row_off - outer.row_off
    return Window(*map(int, (col, row, inner.width, inner.height)))
