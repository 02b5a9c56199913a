"""Chooses the imagery of one year."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import combinations

import shapely

from alearn.campaign.campaign import Campaign
from alearn.campaign.sources import SceneIndex, scene_of
from alearn.chips.opening import Imagery
from alearn.chips.scenes import Scene
from alearn.chips.seasons import check_year
from alearn.errors import ImageryError
from connectors.geometry import EQUAL_AREA, reproject

SHARED = 0.01
"""Years that share less of their ground than this only touch."""


def region_scenes(campaign: Campaign) -> list[Scene]:
    sources = campaign.store.sources.all()
    scenes = [scene_of(source, campaign.root) for source in sources if not source.retain]
    if not scenes:
        raise ImageryError("The workspace has no imagery. Name some, or `alearn add` it first.")
    return scenes


def dated(campaign: Campaign, imagery: Imagery, year: int | None) -> list[Scene]:
    """Open named imagery. What was added before is read as it was then, and keeps its year.

    Other scenes have their own year, or else `year`.
    """
    if year is not None:
        check_year(year)
    index = SceneIndex(campaign.store.sources.all(), campaign.root)
    scenes = []
    for scene in imagery.knowing(index.as_added).scenes():
        source = index.source_for(scene)
        scenes.append(replace(scene, year=(source.year if source else None) or scene.year or year))
    return scenes


def ground_of(scenes: Iterable[Scene]) -> shapely.Geometry:
    """In the equal-area CRS."""
    return shapely.union_all([reproject(scene.extent, scene.crs, EQUAL_AREA) for scene in scenes])


def of_year(scenes: Sequence[Scene], year: int) -> list[Scene]:
    found = [scene for scene in scenes if scene.year == year]
    if not found:
        raise ImageryError(
            f"There is no imagery of {year}, only of {_listed({scene.year for scene in scenes})}. "
            "Check the year, or give imagery its year with `alearn add IMAGERY --year`."
        )
    return found


def require_ground_once(scenes: Sequence[Scene]) -> None:
    """Refuse to choose between years, or between scenes of no stated year that may be several."""
    extents = defaultdict(list)
    for scene in scenes:
        extents[scene.year].append(reproject(scene.extent, scene.crs, EQUAL_AREA))
    ground = {year: shapely.union_all(shapes) for year, shapes in extents.items()}
    for one, other in combinations(ground.values(), 2):
        if (one & other).area > SHARED * min(one.area, other.area):
            raise ImageryError(
                f"The imagery shows the same ground in {_listed(set(ground))}. Which is to be "
                "mapped? Name it with --year. `alearn add IMAGERY --year` gives a scene its year."
            )
    if None in ground and shapely.area(extents[None]).sum() > 1.5 * ground[None].area:
        raise ImageryError(
            f"Much of the ground lies in several scenes of no stated year, such as {scenes[0].name}"
            ", so they may show different years. Name the ones to map, with their --year; or give "
            "each its year with `alearn add IMAGERY --year`."
        )


def _listed(years: set[int | None]) -> str:
    names = [str(year) for year in sorted(filter(None, years))]
    return " and ".join(names + ["no stated year"] * (None in years))
