"""From chip ids to their places and pixels."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from alearn.campaign.campaign import Campaign
from alearn.campaign.landcover import ConfiguredLandCover
from alearn.campaign.sources import scene_of
from alearn.chips import splits
from alearn.chips.chip import Chip, Grid
from alearn.chips.reader import ChipReader
from alearn.chips.scenes import Scene
from alearn.labels import outlines
from alearn.labels.views import MARGIN
from alearn.scoring.blocks import Place
from alearn.states import Aside, Split
from connectors.errors import RasterError
from connectors.vectors import Area
from strategies import Ids

log = logging.getLogger(__name__)


class Chips:
    """Reads a workspace's chips. Its files stay open until the command ends."""

    def __init__(self, campaign: Campaign) -> None:
        self.campaign = campaign
        self.store = campaign.store
        self.size = campaign.settings.model.chip_size
        self.margin = round(self.size * MARGIN)
        self.reader = campaign.resources.enter_context(ChipReader(self.size))
        self.landcover = ConfiguredLandCover(campaign)
        self._scenes: dict[int, Scene] = {}
        self._places: dict[int, Place] = {}
        self._block_widths: dict[int, float] = {}

    def scene(self, source_id: int) -> Scene:
        if source_id not in self._scenes:
            source = self.store.sources.get(source_id)
            self._scenes[source_id] = scene_of(source, self.campaign.root)
        return self._scenes[source_id]

    def place(self, id: int) -> Place:
        if id not in self._places:
            row = self.store.chips.get(id)
            self._places[id] = Place(id, self.scene(row.source_id), row.row, row.col)
        return self._places[id]

    def places(self, ids: Ids) -> list[Place]:
        rows = self.store.chips.columns("id", "source_id", "row", "col", ids=ids)
        return [Place(id, self.scene(source_id), row, col) for id, source_id, row, col in rows]

    def grid(self, id: int, margin: int = 0) -> Grid:
        place = self.place(id)
        return place.scene.grid(place.row - margin, place.col - margin, self.size + 2 * margin)

    def year(self, id: int) -> int | None:
        return self.place(id).scene.year

    def area(self, ids: Iterable[int]) -> Area:
        """The ground of some chips with their margins, for reading no more of a file than that."""
        polygons = defaultdict(list)
        for grid in (self.grid(id, max(self.margin, outlines.MARGIN)) for id in ids):
            polygons[grid.crs].append(grid.footprint)
        return Area(polygons)

    def split(self, id: int) -> Split:
        return self.store.chips.get(id).split

    def block(self, id: int) -> tuple[float, float, float]:
        """Return the cell of the grid of held-out blocks in which a chip lies."""
        row = self.store.chips.get(id)
        if row.source_id not in self._block_widths:
            of_scene = splits.block_width(self.scene(row.source_id), self.size)
            of_grid = self.store.properties.get("blocks", {}).get("width", 0)
            self._block_widths[row.source_id] = max(of_scene, of_grid)
        width = self._block_widths[row.source_id]
        return width, row.x // width, row.y // width

    def available(self, split: Split) -> Ids:
        """The chips of a split that could be sent for labelling."""
        return np.array(self.store.chips.available(split), np.int64)

    def pool(self) -> Ids:
        """The training chips that could be sent whole, also if a patch of them is labelled."""
        ids = self.available(Split.TRAIN)
        unfinished = self.store.chips.unfinished()
        return np.union1d(ids, unfinished) if unfinished else ids

    def columns(self, ids: Ids, *names: str) -> NDArray[np.float64]:
        """Numeric columns of any number of chips, with a row for each id."""
        values = chain.from_iterable(self.store.chips.columns("id", *names))
        table = np.fromiter(values, np.float64).reshape(-1, 1 + len(names))
        return table[np.searchsorted(table[:, 0], ids), 1:]

    def centres(self, ids: Ids) -> NDArray[np.float64]:
        return self.columns(ids, "x", "y")

    def read(self, id: int, landcover: bool = False) -> Chip:
        return self.reader.chip(*self.place(id), self.landcover.map if landcover else None)

    def surroundings(self, id: int) -> Chip:
        """The chip with the margin that annotators see around it."""
        return self.reader.surroundings(*self.place(id), self.margin)

    def usable(self, ids: Iterable[int], landcover: bool = False) -> Iterator[Chip]:
        """Read chips, and set aside those that cannot be read or lack too much imagery."""
        # A file that cannot even be opened is an error, so all are opened outside the `try`.
        landcover = landcover and self.landcover.map is not None
        for id in ids:
            self.reader.open(self.place(id).scene)
            try:
                chip = self.read(id, landcover)
            except RasterError as error:
                log.warning("Chip %d is set aside until the next run: %s", id, error)
                self.store.chips.set_aside_if_unused([id], Aside.UNREADABLE)
                continue
            if chip.usable:
                yield chip
            else:
                self.store.chips.set_aside_if_unused([id], Aside.MISSING_IMAGERY)
