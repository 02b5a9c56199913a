"""Scenes that touch on one pixel grid, read as one, so that no field is cut where they meet."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from affine import Affine
from rasterio import windows
from rasterio.windows import Window
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from alearn.chips.chip import Grid
from alearn.chips.reader import ChipReader, Pixels
from alearn.chips.scenes import Scene


@dataclass(frozen=True)
class Mosaic:
    """Each scene with its place. Where they overlap, the first that has data is read."""

    crs: str
    transform: Affine
    height: int
    width: int
    members: tuple[tuple[Scene, Window], ...]

    @property
    def pixel_area(self) -> float:
        """At the centre."""
        centre = self.transform @ Affine.translation(self.width // 2, self.height // 2)
        return Grid(self.crs, centre, 1).pixel_area

    def read(self, window: Window) -> Pixels:
        bands = np.zeros((8, window.height, window.width), np.float32)
        valid = np.zeros(bands.shape[1:], bool)
        with ChipReader(0) as reader:
            for scene, place in self.members:
                if not windows.intersect(window, place):
                    continue
                shared = window.intersection(place)
                pixels, present = reader.pixels(scene, _from_corner_of(place, shared))
                rows, cols = _from_corner_of(window, shared).toslices()
                np.copyto(bands[:, rows, cols], pixels, where=~valid[rows, cols])
                valid[rows, cols] |= present
        return bands, valid


def mosaics(scenes: Sequence[Scene]) -> list[Mosaic]:
    grids: list[list[tuple[Scene, Window]]] = []
    for scene in scenes:
        for members in grids:
            if place := _place(scene, members[0][0]):
                members.append((scene, place))
                break
        else:
            grids.append([(scene, Window(0, 0, scene.width, scene.height))])
    return [_mosaic(group) for members in grids for group in _touching(members)]


def _place(scene: Scene, lead: Scene) -> Window | None:
    """Where a scene lies in the pixels of another, if they share their grid."""
    offset = ~lead.transform @ scene.transform
    col = round(offset.c)
    row = round(offset.f)
    corners = np.array([(0, 0), (scene.width, 0), (0, scene.height)])
    drift = np.array([offset @ tuple(corner) for corner in corners]) - corners - (col, row)
    if scene.crs != lead.crs or abs(drift).max() > 0.01:
        return None
    return Window(col, row, scene.width, scene.height)


def _touching(members: list[tuple[Scene, Window]]) -> list[list[tuple[Scene, Window]]]:
    boxes = [shapely.box(*windows.bounds(place, Affine.identity())) for _, place in members]
    pairs = shapely.STRtree(boxes).query(boxes)
    count, groups = connected_components(coo_array((np.ones(pairs.shape[1]), tuple(pairs))))
    return [[members[index] for index in np.flatnonzero(groups == group)] for group in range(count)]


def _mosaic(members: list[tuple[Scene, Window]]) -> Mosaic:
    whole = windows.union(*(place for _, place in members))
    placed = tuple((scene, _from_corner_of(whole, place)) for scene, place in members)
    lead, place = placed[0]
    transform = lead.transform @ Affine.translation(-place.col_off, -place.row_off)
    return Mosaic(lead.crs, transform, int(whole.height), int(whole.width), placed)


def _from_corner_of(outer: Window, inner: Window) -> Window:
    col = inner.col_off - outer.col_off
    row = inner.row_off - outer.row_off
    return Window(*map(int, (col, row, inner.width, inner.height)))
