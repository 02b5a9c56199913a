"""Matches a map's whole fields with the true ones on a chip. All coordinates are its pixels.

A field counts by the share of it that lies in the chip's labelled area, so that a sample of chips
counts large and small fields fairly.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely import Geometry, Polygon

from alearn.checked.fields import NEAR, Shapes, is_sliver
from alearn.evaluation.counts import MATCH_IOU, Counts
from alearn.imagery.chip import UNKNOWN, Classes, outline_of

HECTARES = (1, 5, 20, 100)
SIZES = ("under 1 ha", "1 to 5 ha", "5 to 20 ha", "20 to 100 ha", "over 100 ha")
CUT_SHARE = 0.5
"""The share that is assumed for a true field of which only the part on the chip is known."""

Values = NDArray[np.float64]


@dataclass(frozen=True)
class TrueFields:
    """A chip's true `fields`, and the area that its label makes `known`.

    A field `is_cut` if it goes on where nobody has drawn it. It is compared only within `seen`.
    """

    fields: Shapes
    is_cut: NDArray[np.bool_]
    known: Geometry
    seen: Geometry

    @classmethod
    def of(
        cls,
        outlines: Sequence[Polygon],
        are_whole: bool,
        mask: Classes,
        imagery: Polygon,
        presence_only: bool = False,
    ) -> Self:
        """Return the fields of a label, as far as the `imagery` that is mapped goes."""
        fields = np.array(outlines, object)
        frame = shapely.box(0, 0, *mask.shape)
        known = frame - outline_of(mask == UNKNOWN)
        seen = frame if presence_only else known
        if are_whole:
            return cls(fields & imagery, np.zeros(len(fields), bool), known, seen)
        fields &= frame
        is_cut = shapely.dwithin(fields, imagery - frame, NEAR)
        is_cut |= np.array([not is_sliver(rest, 1) for rest in fields - seen], bool)
        return cls(np.where(is_cut, fields & seen, fields), is_cut, known, seen)


@dataclass(frozen=True)
class FieldMatches:
    """The area and share of each true and predicted field, and which are `found` and `right`."""

    fields: Shapes  # the true ones
    true_areas: Values
    true_shares: Values
    true_pixels: Values  # in the known area
    found: NDArray[np.bool_]
    areas: Values
    shares: Values
    right: NDArray[np.bool_]

    @classmethod
    def of(cls, truth: TrueFields, predicted: Sequence[Polygon], min_pixels: float) -> Self:
        """Match fields one to one. True fields under `min_pixels` are left out."""
        is_large = shapely.area(truth.fields) >= max(min_pixels, 1e-6)
        fields, is_cut = truth.fields[is_large], truth.is_cut[is_large]
        outlines = np.array(predicted, object)
        true_areas, areas = shapely.area(fields), shapely.area(outlines)
        field, outline = shapely.STRtree(outlines).query(fields)
        shared = shapely.area(fields[field] & outlines[outline])
        compared = np.where(
            is_cut[field], shapely.area(outlines & truth.seen)[outline], areas[outline]
        )
        hits = shared > MATCH_IOU * (true_areas[field] + compared - shared)
        right, first = np.unique(outline[hits], return_index=True)  # true fields may overlap
        found = np.isin(np.arange(len(fields)), field[hits][first])
        pixels = shapely.area(fields & truth.known)
        return cls(
            fields,
            true_areas,
            np.where(is_cut, CUT_SHARE, pixels / true_areas),
            pixels,
            found,
            areas,
            shapely.area(outlines & truth.known) / areas,
            np.isin(np.arange(len(outlines)), right),
        )

    def replacing_objects_in(self, counts: Counts) -> Counts:
        """Return a chip's counts with these fields as its objects."""
        matched, false, missed = np.sum(self.by_size(1), axis=0).tolist()
        return counts._replace(
            object_tp=matched,
            object_fp=false,
            object_fn=missed,
            farmland=float(self.true_pixels.sum()),
            right_farmland=float(self.true_pixels[self.found].sum()),
        )

    def by_size(self, pixel_area: float) -> list[list[float]]:
        """Count the matched, false and missed fields of each size. A match has the true size."""
        groups = (
            (self.true_areas[self.found], self.true_shares[self.found]),
            (self.areas[~self.right], self.shares[~self.right]),
            (self.true_areas[~self.found], self.true_shares[~self.found]),
        )
        columns = [
            np.bincount(np.digitize(areas * pixel_area / 10_000, HECTARES), shares, len(SIZES))
            for areas, shares in groups
        ]
        return list(np.transpose(columns).astype(float).tolist())
