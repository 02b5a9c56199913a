"""Joins the labels of many chips into whole fields."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
import shapely
from scipy.cluster.hierarchy import DisjointSet
from shapely import Geometry

from alearn.checked.fields import NEAR, Checked, CheckedChip, Shapes, is_sliver, merged, polygonal
from alearn.checked.seams import Piece, Seam, is_tip
from alearn.labels.outlines import polygons_of

MIN_OVERLAP = 0.002
"""Two fields keep their vertices if they overlap by less than this share of the smaller one."""

Field = tuple[Geometry, bool, str]
"""An outline, whether it is whole, and the day on which it was checked."""


def join(labels: Sequence[CheckedChip]) -> Checked:
    """Return the fields of labels in one CRS. Where they overlap, the later one counts."""
    joiner = _Joiner(labels)
    outlines, is_whole, days = np.array([*joiner.fields()], object).reshape(-1, 3).T
    outlines = _without_overlaps(outlines, joiner.pixel)
    kept = shapely.area(outlines) > 0
    first = labels[0]
    areas = joiner.areas[shapely.area(joiner.areas) > 0]
    found = outlines[kept], is_whole[kept].astype(bool), days[kept]
    return Checked(first.plane, first.pixel, first.grid.pixel_area, areas, *found)


class _Joiner:
    """The labels' own areas, and the pieces of the fields that reach the edge of one."""

    def __init__(self, labels: Sequence[CheckedChip]) -> None:
        self._labels = labels
        self.pixel = min(label.pixel for label in labels)
        self._hairline = 1e-4 * self.pixel**2
        self.areas = self._own_areas()
        self._tree = shapely.STRtree(self.areas)
        self._union = cache(lambda *rows: shapely.union_all(self.areas[list(rows)]))
        self._pieces: list[Piece] = []
        self._owners: list[int] = []
        self._stops: list[Geometry] = []  # where each piece's outline lies on its chip's edge

    def fields(self) -> Iterator[Field]:
        """Yield every field once."""
        for owner in range(len(self._labels)):
            yield from self._sort_fields(owner)
        copies = defaultdict(list)
        for row, key in enumerate(shapely.to_wkb([piece.outline for piece in self._pieces])):
            copies[key].append(row)
        groups = DisjointSet()
        for rows in copies.values():
            outline = self._pieces[rows[0]].outline
            seen = sum(self._pieces[row].inside.area for row in rows)
            if seen > outline.area - self._hairline and not any(self._stops[row] for row in rows):
                yield outline, True, self._day(rows)
                continue
            for row in rows:
                groups.add(row)
                groups.merge(rows[0], row)
        self._join_across_seams(groups)
        for group in groups.subsets():
            yield from self._assemble(sorted(group))

    def _own_areas(self) -> Shapes:
        known = np.array([label.known for label in self._labels], object)
        earlier, later = shapely.STRtree(known).query(known)
        earlier, later = earlier[earlier < later], later[earlier < later]
        overlap = shapely.area(known[earlier] & known[later]) > self.pixel**2 / 100
        areas = known.copy()
        for one, other in zip(earlier[overlap], later[overlap], strict=True):
            areas[one] -= known[other]
        return polygonal(areas)

    def _sort_fields(self, owner: int) -> Iterator[Field]:
        """Yield a label's fields that lie well inside its area, and keep the rest as pieces."""
        label, area = self._labels[owner], self.areas[owner]
        outlines = np.array(label.fields, object)
        inner = area.buffer(-NEAR * self.pixel)
        shapely.prepare(inner)
        is_inner = shapely.contains(inner, outlines)
        yield from ((outline, True, label.made_on) for outline in outlines[is_inner])
        outlines = outlines[~is_inner]
        insides = polygonal(outlines & area)
        stops: Shapes = np.full(len(outlines), None)
        if not label.is_survey:
            edge = label.frame.boundary & area.buffer(NEAR * self.pixel)
            lines = shapely.boundary(outlines) & edge.buffer(NEAR * self.pixel, quad_segs=1)
            stops = np.where(shapely.length(lines) > 2 * self.pixel, lines, stops)
        for row in np.flatnonzero(shapely.area(insides) > self._hairline):
            self._pieces.append(Piece(label, outlines[row], insides[row]))
            self._owners.append(owner)
            self._stops.append(stops[row])

    def _join_across_seams(self, groups: DisjointSet) -> None:
        """Join pieces, longest seam first, but never two that one label shows as neighbours."""
        rows = np.array(list(groups), int)
        insides = np.array([self._pieces[row].inside for row in rows], object)
        pairs = rows[shapely.STRtree(insides).query(insides, "dwithin", NEAR * self.pixel)]
        neighbours = defaultdict(set)
        seams = []
        for one, other in pairs.T.tolist():
            if self._owners[one] == self._owners[other]:
                neighbours[one].add(other)
            elif one < other and not groups.connected(one, other):
                pieces = self._pieces[one], self._pieces[other]
                if is_tip(*pieces) or is_tip(*pieces[::-1]):
                    seams.append((0.0, one, other))
                elif (seam := Seam.between(*pieces)) and seam.is_one_field(*pieces):
                    seams.append((seam.length, one, other))
        for _, one, other in sorted(seams, reverse=True):
            theirs = groups.subset(other)
            if not any(neighbours[row] & theirs for row in groups.subset(one)):
                groups.merge(one, other)

    def _assemble(self, rows: list[int]) -> Iterator[Field]:
        pieces = [self._pieces[row] for row in rows]
        if any(map(self._runs_out, rows)):
            insides = [piece.inside for piece in pieces]
            yield merged(insides, self.pixel) if rows[1:] else insides[0], False, self._day(rows)
            return
        if all(piece.outline == pieces[0].outline for piece in pieces):
            field = self._outside_others(rows)
        else:
            field = merged([self._outside_others([row]) for row in rows], self.pixel)
        for part in polygons_of([field]):
            if part == pieces[0].outline or not is_sliver(part, self.pixel):
                yield part, True, self._day(rows)

    def _runs_out(self, row: int) -> bool:
        """Return whether a piece goes on into an unchecked area, or stops at the edge of one."""
        piece, stop = self._pieces[row], self._stops[row]
        near = np.sort(self._tree.query(piece.outline, "dwithin", self.pixel))
        if piece.inside.area < piece.outline.area - self._hairline:
            outside = piece.outline - self._union(*near)
            if outside.area > piece.outline.area / 4 or not is_sliver(outside, self.pixel):
                return True
        if not stop:
            return False
        beyond = self._union(*near[near != self._owners[row]])
        return bool((stop - beyond.buffer(2 * NEAR * self.pixel)).length > 1.5 * self.pixel)

    def _outside_others(self, rows: list[int]) -> Geometry:
        """Return an outline without what lies in the areas of labels that do not have it."""
        outline = self._pieces[rows[0]].outline
        near = np.setdiff1d(self._tree.query(outline), [self._owners[row] for row in rows])
        rest = outline - self._union(*near)
        return rest if rest.area < outline.area - self._hairline else outline

    def _day(self, rows: list[int]) -> str:
        return max(self._pieces[row].label.made_on for row in rows)


def _without_overlaps(outlines: Shapes, pixel: float) -> Shapes:
    """Give the area that two fields of a file share to the smaller one."""
    areas = shapely.area(outlines)
    ranks = np.argsort(areas, kind="stable").argsort()
    large, small = shapely.STRtree(outlines).query(outlines)
    large, small = large[ranks[large] > ranks[small]], small[ranks[large] > ranks[small]]
    overlaps = shapely.relate_pattern(outlines[large], outlines[small], "2********")
    large, small = large[overlaps], small[overlaps]
    matters = shapely.area(outlines[large] & outlines[small]) > MIN_OVERLAP * areas[small]
    trimmed = outlines.copy()
    for one, other in zip(large[matters], small[matters], strict=True):
        parts = polygons_of([trimmed[one] - outlines[other]])
        trimmed[one] = shapely.union_all([part for part in parts if not is_sliver(part, pixel)])
    return trimmed
