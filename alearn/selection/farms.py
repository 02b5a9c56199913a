"""Chooses the chips and patches that cover the unchecked part of a list of farms."""

import logging
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
import shapely
from shapely import Geometry

from alearn.checked.overlay import lay_over
from alearn.checked.stored import checked_in
from alearn.errors import NoChipsLeftError
from alearn.evaluation.sets import LabelledSets
from alearn.evaluation.subjects import ModelSubject
from alearn.evaluation.surroundings import Surroundings
from alearn.farms import stored
from alearn.farms.lists import Farms
from alearn.imagery import years
from alearn.imagery.covering import chips_under
from alearn.imagery.workspace_chips import Chips
from alearn.labels.patches import Patch
from alearn.progress import track
from alearn.selection.cost import Costs
from alearn.selection.tasks import Task
from alearn.states import FARMS
from alearn.store import OpenWorkspace
from alearn.words import counted
from connectors.geometry import DEGREES, EQUAL_AREA, repaired, reproject

log = logging.getLogger(__name__)


class FarmTasks:
    """A `Chooser` that asks for all that is unchecked. It names the farms `outside` the imagery."""

    def __init__(
        self, workspace: OpenWorkspace, chips: Chips, costs: Costs, path: Path, year: int | None
    ) -> None:
        self._workspace = workspace
        self._chips = chips
        self._path = path
        self._scenes = years.stored_scenes_of(workspace, year)
        imagery = years.area_of_scenes(chips.scene(row.id) for row in self._scenes)
        self._farms = Farms.read(path, imagery)
        self.outside = self._farms.outside(imagery, path)
        parts = self._unchecked_parts()
        waiting = {pick.chip_id for pick in workspace.store.rounds.waiting() if not pick.patch}
        if skipped := waiting & parts.keys():
            log.info(
                "An earlier round still has the farms' %s waiting.", counted(len(skipped), "chip")
            )
        self._tasks = []
        for id in sorted(parts.keys() - waiting):
            patch = Patch.around(parts[id], chips.size)
            minutes = costs.minutes_for((patch.side / chips.size) ** 2 if patch else 1)
            self._tasks.append(Task(id, FARMS, None, minutes, patch))
        if not self._tasks:
            raise NoChipsLeftError(
                f"All that the imagery shows of the farms in {path} is checked or waiting. Write "
                "their plots with `alearn predict --farms`."
            )

    def __call__(self, minutes: float) -> list[Task]:
        """Return the tasks."""
        return self._tasks

    def remember(self) -> None:
        """Store the farms for `status`."""
        stored.remember(self._workspace, self._farms, self._path, self._scenes)

    def _unchecked_parts(self) -> dict[int, Geometry]:
        """Return the area to check on each chip, in its pixels."""
        store = self._workspace.store
        rests = [
            rest for _, rest in stored.progress_in(store, self._chips, self._scenes, self._farms)
        ]
        rests = shapely.get_parts(reproject(np.array(rests, object), EQUAL_AREA, DEGREES))
        areas = [*repaired(rests[shapely.area(rests) > 0])]
        if len(points := rests[shapely.get_type_id(rests) == 0]):
            fields = [*self._around(points)]
            unchecked = stored.progress_in(store, self._chips, self._scenes, Farms.unnamed(fields))
            areas += [repaired(reproject(rest, EQUAL_AREA, DEGREES)) for _, rest in unchecked]
        return chips_under(store, self._chips, self._scenes, shapely.union_all(areas), True)

    def _around(self, points: np.ndarray) -> Iterator[Geometry]:
        """Yield, in degrees, areas that are likely to contain the whole field at each point.

        One is the field as far as it is mapped or checked, with room for its errors. The other is a
        square in which the larger fields nearby would fit.
        """
        workspace, chips = self._workspace, self._chips
        dots = shapely.union_all(shapely.buffer(points, 1e-4))
        under = chips_under(workspace.store, chips, self._scenes, dots)
        for id, dot in track(under.items(), "Finding the farms' fields"):
            grid = chips.grid(id)
            fields = self._fields_on(id)
            reach = np.percentile(shapely.length(fields) / 4, 75) if len(fields) else chips.size / 2
            for point in shapely.point_on_surface(shapely.get_parts(dot)):
                held = fields[shapely.intersects(fields, point)]
                areas = [point.buffer(min(reach, chips.size), cap_style="square")]
                areas += list(shapely.buffer(held, np.sqrt(shapely.area(held)) / 4 + 2))
                yield reproject(grid.to_crs(shapely.union_all(areas)), grid.crs, DEGREES)

    def _fields_on(self, id: int) -> np.ndarray:
        """Return the whole fields on a chip as the map has them now, in its pixels."""
        grid = self._chips.grid(id)
        part = self._map and self._map.of(*self._sets.mosaic_of(id))
        fields = np.array([grid.to_crs(field) for field in part.fields] if part else [], object)
        scene_ids = [row.id for row in self._scenes]
        frame = reproject(grid.footprint, grid.crs, EQUAL_AREA)
        for checked in checked_in(self._workspace.store, self._chips, scene_ids, frame):
            near = checked.near(self._chips.grid(id, grid.size).footprint, grid.crs)
            fields = lay_over(fields, near, self._sets.protocol.min_field_area).outlines
        return np.array([grid.to_pixels(field) for field in fields], object)

    @cached_property
    def _sets(self) -> LabelledSets:
        return LabelledSets(self._workspace, self._chips)

    @cached_property
    def _map(self) -> Surroundings | None:
        model = self._workspace.store.models.in_use()
        return ModelSubject.of(self._workspace, model).surroundings(self._sets) if model else None
