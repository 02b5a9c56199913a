"""Chooses the imagery of one year."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import combinations

import shapely

from alearn.errors import ImageryError
from alearn.imagery.opening import Imagery
from alearn.imagery.scenes import Scene
from alearn.imagery.seasons import check_year
from alearn.imagery.stored_scenes import SceneIndex, scene_of
from alearn.store import OpenWorkspace, SceneRow
from connectors.geometry import EQUAL_AREA, reproject

SHARED = 0.01
"""Two years that share less of their area than this are not considered to overlap."""


def region_scenes(workspace: OpenWorkspace) -> list[Scene]:
    """Return the workspace's scenes, except the retained ones."""
    all_stored = workspace.store.scenes.all()
    scenes = [scene_of(stored, workspace.root) for stored in all_stored if not stored.retain]
    if not scenes:
        raise ImageryError("The workspace has no imagery. Name some, or `alearn add` it first.")
    return scenes


def stored_scenes_of(workspace: OpenWorkspace, year: int | None) -> list[SceneRow]:
    """Return the stored scenes of a year. Without one, refuse if an area has several years."""
    scenes = region_scenes(workspace)
    if year is None:
        require_one_year_per_area(scenes)
    else:
        of_year(scenes, year)
    rows = (row for row in workspace.store.scenes.all() if not row.retain)
    return [row for row in rows if year in (None, row.year)]


def open_with_years(workspace: OpenWorkspace, imagery: Imagery, year: int | None) -> list[Scene]:
    """Open imagery as it was added. A scene's year is the stored one, its own, or else `year`."""
    if year is not None:
        check_year(year)
    index = SceneIndex(workspace.store.scenes.all(), workspace.root)
    scenes = []
    for scene in imagery.with_lookup(index.as_added).scenes():
        stored = index.row_for(scene)
        scenes.append(replace(scene, year=(stored.year if stored else None) or scene.year or year))
    return scenes


def area_of_scenes(scenes: Iterable[Scene]) -> shapely.Geometry:
    """Return the area that some scenes cover, in the equal-area CRS."""
    return shapely.union_all([reproject(scene.extent, scene.crs, EQUAL_AREA) for scene in scenes])


def of_year(scenes: Sequence[Scene], year: int) -> list[Scene]:
    """Return the scenes of one year, or refuse if there are none."""
    found = [scene for scene in scenes if scene.year == year]
    if not found:
        raise ImageryError(
            f"There is no imagery of {year}, only of {_listed({scene.year for scene in scenes})}. "
            "Check the year, or give imagery its year with `alearn add IMAGERY --year`."
        )
    return found


def require_one_year_per_area(scenes: Sequence[Scene]) -> None:
    """Refuse scenes that cover one area in several years, or may do so because they have none."""
    extents = defaultdict(list)
    for scene in scenes:
        extents[scene.year].append(reproject(scene.extent, scene.crs, EQUAL_AREA))
    areas = {year: shapely.union_all(shapes) for year, shapes in extents.items()}
    for one, other in combinations(areas.values(), 2):
        if (one & other).area > SHARED * min(one.area, other.area):
            raise ImageryError(
                f"The imagery shows the same area in {_listed(set(areas))}. Choose one "
                "with --year. `alearn add IMAGERY --year` gives a scene its year."
            )
    if None in areas and shapely.area(extents[None]).sum() > 1.5 * areas[None].area:
        raise ImageryError(
            f"Much of the area lies in several scenes of no stated year, such as {scenes[0].name}"
            ", so they may show different years. Name the ones to map, with their --year; or give "
            "each its year with `alearn add IMAGERY --year`."
        )


def _listed(years: set[int | None]) -> str:
    names = [str(year) for year in sorted(filter(None, years))]
    return " and ".join(names + ["no stated year"] * (None in years))
