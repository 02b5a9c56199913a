"""Chooses the chips and patches that cover the unchecked part of a list of farms."""

import logging
from functools import cached_property
from pathlib import Path

import numpy as np
import shapely
from shapely import Geometry

from alearn.checked.fields import Shapes
from alearn.checked.overlay import lay_over
from alearn.checked.stored import checked_in
from alearn.errors import NoChipsLeftError
from alearn.evaluation.sets import LabelledSets
from alearn.evaluation.subjects import ModelSubject
from alearn.evaluation.surroundings import Surroundings
from alearn.farms import stored
from alearn.farms.lists import Farms, farm_list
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

NO_IMAGERY = (
    "Add imagery of the rest, or import its fields with `alearn import FIELDS --done AREA`."
)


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
        progress = stored.progress_in(workspace.store, chips, self._scenes, self._farms)
        rests = reproject(np.array([rest for _, rest in progress], object), EQUAL_AREA, DEGREES)
        asked, parts = self._unchecked_parts(shapely.get_parts(rests))
        has_gaps = self._warn_of_gaps(rests, parts)
        waiting = {pick.chip_id for pick in workspace.store.rounds.waiting() if not pick.patch}
        if skipped := waiting & parts.keys():
            log.info("An earlier round has %s of the farms waiting.", counted(len(skipped), "chip"))
        self._tasks = []
        for id in sorted(parts.keys() - waiting):
            patch = Patch.around(parts[id], chips.size)
            minutes = costs.minutes_for((patch.side / chips.size) ** 2 if patch else 1)
            farms = shapely.GeometryCollection(asked.get(id, [])).wkb
            self._tasks.append(Task(id, FARMS, None, minutes, patch, farms))
        if not self._tasks:
            step = "Write their plots with `alearn predict --farms`."
            raise NoChipsLeftError(
                f"All that the imagery shows of the farms in {path} is checked or waiting. "
                + (NO_IMAGERY if has_gaps or self.outside else step)
            )

    def __call__(self, minutes: float) -> list[Task]:
        """Return the tasks."""
        return self._tasks

    def names_on(self, chip_id: int) -> list[str]:
        """Return the names of the farms that lie on a chip."""
        grid = self._chips.grid(chip_id)
        is_on = shapely.intersects(self._farms.shapes, reproject(grid.footprint, grid.crs, DEGREES))
        return [self._farms.names[row] for row in np.flatnonzero(is_on)]

    def remember(self) -> None:
        """Store the farms for `status`."""
        stored.remember(self._workspace, self._farms, self._path, self._scenes)

    def _unchecked_parts(
        self, rests: Shapes
    ) -> tuple[dict[int, list[Geometry]], dict[int, Geometry]]:
        """Return, by chip and in its pixels, the farms' own areas and points, and all to check."""
        store, chips = self._workspace.store, self._chips
        area = shapely.union_all(repaired(rests[shapely.area(rests) > 0]))
        parts = chips_under(store, chips, self._scenes, area, with_data=True)
        asked = {id: [part] for id, part in parts.items()}
        around = []
        for point in track(rests[shapely.get_type_id(rests) == 0], "Finding the farms' fields"):
            for id in chips_under(store, chips, self._scenes, point.buffer(1e-5), with_data=True):
                grid = chips.grid(id)
                in_pixels = grid.to_pixels(reproject(point, DEGREES, grid.crs))
                asked.setdefault(id, []).append(in_pixels)
                around.append(
                    reproject(grid.to_crs(self._around(id, in_pixels)), grid.crs, DEGREES)
                )
        if around:
            for _, rest in stored.progress_in(store, chips, self._scenes, Farms.unnamed(around)):
                area |= repaired(reproject(rest, EQUAL_AREA, DEGREES))
            parts = chips_under(store, chips, self._scenes, area, with_data=True)
        return asked, parts

    def _warn_of_gaps(self, rests: Shapes, parts: dict[int, Geometry]) -> bool:
        """Name the farms with unchecked ground where the imagery has no data, if there are any."""
        grids = ((self._chips.grid(id), part.buffer(0.5)) for id, part in parts.items())
        tree = shapely.STRtree(
            [reproject(grid.to_crs(part), grid.crs, DEGREES) for grid, part in grids]
        )
        names = [
            name
            for name, rest in zip(self._farms.names, repaired(rests), strict=True)
            if name not in self.outside
            and rest - shapely.union_all(tree.geometries[tree.query(rest)])
        ]
        if names:
            log.warning("The imagery has no data on part of %s. %s", farm_list(names), NO_IMAGERY)
        return bool(names)

    def _around(self, id: int, point: Geometry) -> Geometry:
        """Return an area that is likely to contain the whole field at a point, in a chip's pixels.

        It has the field as far as it is mapped or checked, with room for its errors, and a square
        in which the larger fields nearby would fit.
        """
        size = self._chips.size
        fields = self._fields_on(id)
        reach = np.percentile(shapely.length(fields) / 4, 75) if len(fields) else size / 2
        held = fields[shapely.intersects(fields, point)]
        areas = shapely.buffer(held, np.sqrt(shapely.area(held)) / 4 + 2)
        return shapely.union_all([point.buffer(min(reach, size), cap_style="square"), *areas])

    def _fields_on(self, id: int) -> Shapes:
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
