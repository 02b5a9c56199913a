"""Defines what the commands of this package return."""

from dataclasses import field
from typing import TYPE_CHECKING

from alearn.base_result import Result, frame_of

if TYPE_CHECKING:
    import geopandas as gpd


class Scored(Result):
    """The number of scored chips in the pool, and how many of those scores are new."""

    chips: int
    new: int


class SelectedChip(Result):
    """A chip of a round. A held-out one has the strategy "holdout", and a random one no score.

    `minutes` is an estimate for one annotator. `patch` has the bounds of the patch, if it has one.
    """

    id: int
    split: str
    strategy: str
    score: float | None
    crs: str
    bounds: tuple[float, float, float, float]
    minutes: float | None = None
    patch: tuple[float, float, float, float] | None = None


class Selection(Result):
    """A round's chips. `project_url` is set if the round was pushed.

    `hours` estimates all its work, including `held_out_hours`, from the team's `timed` tasks or
    else from assumptions. `missed` is the expected share of the best chips that `fast` skipped.
    `outside` names the farms that the imagery does not cover. `unmet` says which features of
    `within` got no chip, and why.
    """

    round: int
    chips: list[SelectedChip]
    project_url: str | None = None
    hours: float | None = None
    held_out_hours: float | None = None
    timed: int = 0
    missed: float = 0
    outside: list[str] = field(default_factory=list)
    unmet: list[str] = field(default_factory=list)

    def to_frame(self) -> "gpd.GeoDataFrame":
        """Return the chips with their footprints, in degrees if they are in several CRSs."""
        import geopandas as gpd
        import shapely

        from connectors.geometry import DEGREES, reproject

        frame = frame_of(SelectedChip, self.chips)
        crs = frame["crs"][0] if frame["crs"].nunique() == 1 else DEGREES
        boxes = [reproject(shapely.box(*chip.bounds), chip.crs, crs) for chip in self.chips]
        return gpd.GeoDataFrame(frame.drop(columns=["crs", "bounds"]), geometry=boxes, crs=crs)
