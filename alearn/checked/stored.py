"""Reads what people have checked from a workspace's labels."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache, partial

import numpy as np
import shapely
from scipy.cluster.hierarchy import DisjointSet
from shapely import Geometry

from alearn.checked.fields import NEAR, Checked, CheckedChip
from alearn.checked.joining import join
from alearn.gestures.drawing import read_drawing
from alearn.gestures.editing import is_offered
from alearn.gestures.snapping import snapped
from alearn.imagery.chip import UNKNOWN, Grid, outline_of
from alearn.imagery.workspace_chips import Chips
from alearn.labels.outlines import polygons_of
from alearn.labels.revisions import is_survey, unknown_of, whole_fields_of
from alearn.labels.tracing import trace
from alearn.states import Origin
from alearn.store import Label, Store
from connectors.geometry import EQUAL_AREA, repaired, reproject

MAX_STOPPED = 2, 1 / 3
"""Annotators draw on into the margin, as instructed, unless more than this number and this share
of the outlines that they drew to a chip's edge stop there."""


def checked_in(
    store: Store, chips: Chips, scene_ids: Iterable[int], area: Geometry | None = None
) -> list[Checked]:
    """Return what is checked in some scenes, for each CRS, or only near an equal-area `area`."""
    labels = store.labels.on_the_map(scene_ids)
    if area is not None and labels:
        ids = np.array([label.chip_id for label in labels])
        widths = {place.scene for place in chips.places(ids)}
        metres = max(scene.grid(0, 0, 1).pixel_area for scene in widths) ** 0.5 * chips.size
        centres = shapely.points(chips.centres(ids))
        # Two more chips on each side show where the fields at the area's edge end.
        _, near = shapely.STRtree(centres).query(shapely.get_parts(area), "dwithin", 3 * metres)
        labels = [labels[row] for row in np.unique(near)]
    return checked_by(chips, labels)


def checked_by(chips: Chips, labels: Sequence[Label]) -> list[Checked]:
    """Return what some labels have checked, for each CRS whose labels touch no other's."""
    drawn = {label.id: _drawn_at_the_edge(label, chips.size) for label in labels}
    habits: dict[object, Counter[bool]] = defaultdict(Counter)
    for label in labels:
        habits[_author(label)].update(runs_on for _, runs_on in drawn[label.id])
    read = lru_cache(16)(chips.surroundings)
    planes = _planes(chips, labels)
    by_crs = defaultdict(list)
    for label in sorted(labels, key=lambda label: (not label.presence_only, label.made_at)):
        grid = chips.grid(label.chip_id)
        fields, known = _fields_and_known_area(chips, label, grid)
        habit = habits[_author(label)]
        by_crs[planes[grid.crs]].append(
            CheckedChip(
                grid,
                known,
                fields,
                made_on=label.made_at[:10],
                is_survey=is_survey(label),
                as_drawn=[grid.to_crs(outline) for outline, _ in drawn[label.id]],
                draws_on=habit[False] <= max(MAX_STOPPED[0], MAX_STOPPED[1] * habit.total()),
                read_with_margin=partial(read, label.chip_id),
            ).in_crs(planes[grid.crs])
        )
    return [join(group) for group in by_crs.values()]


def _planes(chips: Chips, labels: Sequence[Label]) -> dict[str, str]:
    """Return the CRS in which to join each CRS's labels. Those that touch share the commonest."""
    grids = [chips.grid(label.chip_id) for label in labels]
    counts = Counter(grid.crs for grid in grids)
    groups = DisjointSet(counts)
    if len(counts) > 1:
        frames = [reproject(grid.footprint, grid.crs, EQUAL_AREA) for grid in grids]
        for one, other in shapely.STRtree(frames).query(frames, "dwithin", 10).T:
            groups.merge(grids[one].crs, grids[other].crs)
    return {crs: max(sorted(groups.subset(crs)), key=counts.__getitem__) for crs in counts}


def _author(label: Label) -> object:
    return tuple(label.brought_from[:1]), label.annotator


def _fields_and_known_area(
    chips: Chips, label: Label, grid: Grid
) -> tuple[list[shapely.Polygon], Geometry]:
    place = chips.place(label.chip_id)
    if label.fields is None and place.scene.mask:
        mask = chips.reader.mask(place.scene.mask, place.row, place.col)
        fields = polygons_of(map(grid.to_crs, trace(mask, min_pixels=1)))
        return fields, grid.footprint - grid.to_crs(outline_of(mask == UNKNOWN))
    fields = whole_fields_of(label)
    known = grid.footprint - unknown_of(label)
    if label.presence_only:
        known &= shapely.union_all(fields)
    elif not is_survey(label) and not (gaps := outline_of(~chips.read(place.id).valid)).is_empty:
        known -= grid.to_crs(gaps) - shapely.union_all(fields)  # nobody could see what is there
    return fields, known


def _drawn_at_the_edge(label: Label, size: int) -> list[tuple[Geometry, bool]]:
    """Return the outlines that an annotator took to the chip's edge, and whether each runs on."""
    if label.origin is not Origin.LABEL_STUDIO or not (raw := label.annotation()).get("margin"):
        return []
    found = []
    for region in read_drawing(raw).regions:
        if region.label == "field" and len(region.points) > 2:
            ring = np.array(region.points) / 100 * size
            if min(ring.min(), size - ring.max()) < 3:
                ring = snapped(ring, np.ones(len(ring), bool), [], size)
                inset = min(ring.min(), size - ring.max())
                if inset < -NEAR or (inset < NEAR and not is_offered(region)):
                    found.append((repaired(shapely.Polygon(ring)), bool(inset < -NEAR)))
    return found
