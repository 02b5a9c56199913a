"""Lays checked fields over the model's, with no overlap and no seam."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely import Geometry, Polygon

from alearn.checked.fields import NEAR, Checked, Shapes, is_sliver, merged
from alearn.labels.outlines import polygons_of

CRACK = 1e-4
"""Checked areas are widened by this share of a pixel, so that rounding leaves no cracks."""
MIN_REMAINDER_WIDTH = 3
"""What is left of a model's field is dropped where it is narrower than this many pixels."""


class Overlaid(NamedTuple):
    """The fields of both kinds. A row number is -1 where a field has nothing of that kind.

    `checked_shares` has the share of each field that lies in a checked area.
    """

    outlines: Shapes
    model_rows: NDArray[np.intp]
    checked_rows: NDArray[np.intp]
    checked_shares: NDArray[np.float64]


def lay_over(model: Shapes, checked: Checked, min_area: float) -> Overlaid:
    """Return the checked fields, and the model's outside the checked areas.

    A checked field that runs out of those areas is completed by the model's field that continues
    it. `min_area`, in square metres, applies to all but whole checked fields.
    """
    least = min_area / checked.pixel_area * checked.pixel**2
    areas = shapely.buffer(checked.areas, CRACK * checked.pixel, join_style="mitre")
    tree = shapely.STRtree(model)
    dissolved = shapely.get_parts(shapely.union_all(areas))
    shapely.prepare(dissolved)
    is_outside = np.ones(len(model), bool)
    is_outside[tree.query(dissolved, "dwithin", 2 * checked.pixel)[1]] = False
    is_inside = np.zeros(len(model), bool)
    is_inside[tree.query(dissolved, "contains")[1]] = True

    rows = [(model[row], row, -1, 0.0) for row in np.flatnonzero(is_outside).tolist()]
    continued = defaultdict(list)
    for row in np.flatnonzero(~is_outside & ~is_inside).tolist():
        for rest, field in _remainders(model[row], areas, checked):
            if field is not None:
                continued[field].append((rest.area, row, rest))
            elif rest.area >= least or rest is model[row]:
                rows.append((rest, row, -1, 0.0))
    for field, outline in enumerate(checked.fields):
        _, row, _ = max(continued[field], key=lambda found: found[0], default=(0, -1, None))
        rests = [rest for *_, rest in continued[field]]
        if checked.is_whole[field] and isinstance(outline, Polygon):
            rows.append((outline, -1, field, 1.0))
            continue
        for part in polygons_of([merged([outline, *rests], checked.pixel) if rests else outline]):
            if checked.is_whole[field] or (
                part.area >= least and not is_sliver(part, checked.pixel)
            ):
                rows.append((part, row, field, (part & outline).area / part.area if rests else 1.0))
    outlines, model_rows, checked_rows, shares = np.array(rows, object).reshape(-1, 4).T
    return Overlaid(
        outlines, model_rows.astype(int), checked_rows.astype(int), shares.astype(float)
    )


def _remainders(
    outline: Polygon, areas: Shapes, checked: Checked
) -> Iterator[tuple[Polygon, int | None]]:
    """Yield a model's field outside the checked areas, each part with the field it continues."""
    pixel = checked.pixel
    near = checked.field_tree.query(outline, "intersects")
    is_whole = checked.is_whole[near]
    taken = shapely.union_all(
        [*areas[checked.area_tree.query(outline)], *checked.fields[near[is_whole]]]
    )
    rest = outline - taken
    if rest.area > outline.area - NEAR * pixel**2:
        yield outline, None
        return
    unfinished = near[~is_whole]
    # A field that reaches under a pixel into a checked one only borders it.
    overlaps = shapely.area(checked.fields[unfinished] & outline) / pixel
    for part in polygons_of([rest]):
        cut = part.boundary - outline.boundary.buffer(CRACK * pixel / 2, quad_segs=1)
        reach = shapely.buffer(checked.fields[unfinished], NEAR * pixel, quad_segs=1)
        shared = shapely.length(cut & reach)
        fits = (shared > cut.length / 2) & (overlaps > shared / 2)
        if fits.any():
            yield part, int(unfinished[np.argmax(shared * fits)])
        else:
            yield from ((body, None) for body in _without_thin_parts(part, pixel))


def _without_thin_parts(part: Geometry, pixel: float) -> list[Polygon]:
    radius = MIN_REMAINDER_WIDTH / 2 * pixel
    body = part.buffer(-radius, join_style="mitre").buffer(radius * 1.01, join_style="mitre")
    return polygons_of([body & part])
