"""Looks up the positions and pixels of a workspace's chips by their ids."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from alearn.imagery import splits
from alearn.imagery.chip import LABEL_MARGIN, Chip, Grid
from alearn.imagery.landcover import ConfiguredLandCover
from alearn.imagery.reader import ChipReader, Place
from alearn.imagery.scenes import Scene
from alearn.imagery.stored_scenes import scene_of
from alearn.imagery.views import MARGIN
from alearn.states import Exclusion, Split
from alearn.store import OpenWorkspace, SceneRow
from connectors.errors import RasterError
from connectors.vectors import Area
from strategies import Ids

log = logging.getLogger(__name__)


class Chips:
    """A reader of a workspace's chips. Its files stay open until the command ends."""

    def __init__(self, workspace: OpenWorkspace) -> None:
        self._root = workspace.root
        self._store = workspace.store
        self.size = workspace.settings.model.chip_size
        self.margin = round(self.size * MARGIN)
        self.reader = workspace.resources.enter_context(ChipReader(self.size))
        self.landcover = ConfiguredLandCover(
            workspace.settings.landcover, workspace.root, workspace.resources
        )
        self._scenes: dict[int, Scene] = {}
        self._places: dict[int, Place] = {}
        self._block_widths: dict[int, float] = {}

    def scene(self, scene_id: int) -> Scene:
        """Return the scene with this id."""
        if scene_id not in self._scenes:
            self._scenes[scene_id] = scene_of(self._store.scenes.get(scene_id), self._root)
        return self._scenes[scene_id]

    def scene_row(self, id: int) -> SceneRow:
        """Return the stored scene that a chip is part of."""
        return self._store.scenes.get(self._store.chips.get(id).scene_id)

    def place(self, id: int) -> Place:
        """Return a chip's scene and its position in it."""
        if id not in self._places:
            row = self._store.chips.get(id)
            self._places[id] = Place(id, self.scene(row.scene_id), row.row, row.col)
        return self._places[id]

    def places(self, ids: Ids) -> list[Place]:
        """Return the places of many chips with one query, in order of id."""
        rows = self._store.chips.columns("id", "scene_id", "row", "col", ids=ids)
        return [Place(id, self.scene(scene_id), row, col) for id, scene_id, row, col in rows]

    def grid(self, id: int, margin: int = 0) -> Grid:
        """Return a chip's grid, widened by `margin` pixels on each side."""
        place = self.place(id)
        return place.scene.grid(place.row - margin, place.col - margin, self.size + 2 * margin)

    def year(self, id: int) -> int | None:
        """Return the year of a chip's scene, if it is known."""
        return self.place(id).scene.year

    def area(self, ids: Iterable[int]) -> Area:
        """Return the area of some chips and their margins, to read only that part of a file."""
        polygons = defaultdict(list)
        for grid in (self.grid(id, max(self.margin, LABEL_MARGIN)) for id in ids):
            polygons[grid.crs].append(grid.footprint)
        return Area(polygons)

    def split(self, id: int) -> Split:
        """Return a chip's split."""
        return self._store.chips.get(id).split

    def block(self, id: int) -> tuple[float, float, float]:
        """Return the width, column and row of the block that a chip lies in."""
        row = self._store.chips.get(id)
        if row.scene_id not in self._block_widths:
            of_scene = splits.block_width(self.scene(row.scene_id), self.size)
            of_grid = self._store.properties.get("blocks", {}).get("width", 0)
            self._block_widths[row.scene_id] = max(of_scene, of_grid)
        width = self._block_widths[row.scene_id]
        return width, row.x // width, row.y // width

    def available(self, split: Split) -> Ids:
        """Return the ids of a split's chips that could be sent for labelling."""
        return np.array(self._store.chips.available(split), np.int64)

    def pool(self) -> Ids:
        """Return the training chips that could be sent whole, even if a patch is labelled."""
        ids = self.available(Split.TRAIN)
        unfinished = self._store.chips.unfinished()
        return np.union1d(ids, unfinished) if unfinished else ids

    def columns(self, ids: Ids, *names: str) -> NDArray[np.float64]:
        """Return numeric columns of any number of chips, with a row for each id."""
        values = chain.from_iterable(self._store.chips.columns("id", *names))
        table = np.fromiter(values, np.float64).reshape(-1, 1 + len(names))
        return table[np.searchsorted(table[:, 0], ids), 1:]

    def centres(self, ids: Ids) -> NDArray[np.float64]:
        """Return the centres of some chips, in the equal-area CRS."""
        return self.columns(ids, "x", "y")

    def read(self, id: int, landcover: bool = False) -> Chip:
        """Read a chip's pixels, and its land cover if that is asked for."""
        return self.reader.chip(*self.place(id), self.landcover.map if landcover else None)

    def surroundings(self, id: int) -> Chip:
        """Read a chip with the margin that annotators see around it."""
        return self.reader.surroundings(*self.place(id), self.margin)

    def usable(self, ids: Iterable[int], landcover: bool = False) -> Iterator[Chip]:
        """Yield the usable chips, and exclude those that are unreadable or lack imagery."""
        # A file that cannot even be opened is an error, so all are opened outside the `try`.
        landcover = landcover and self.landcover.map is not None
        for id in ids:
            self.reader.open(self.place(id).scene)
            try:
                chip = self.read(id, landcover)
            except RasterError as error:
                log.warning("Chip %d is excluded until the next run: %s", id, error)
                self._store.chips.exclude_if_unused([id], Exclusion.UNREADABLE)
                continue
            if chip.usable:
                yield chip
            else:
                self._store.chips.exclude_if_unused([id], Exclusion.MISSING_IMAGERY)
