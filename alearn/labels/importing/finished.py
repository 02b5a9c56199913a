"""Reads a `--done` layer, which says where a file's fields are finished."""

import logging
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import shapely
from shapely import Geometry

from alearn.errors import LabelError
from alearn.imagery.chip import LABEL_MARGIN
from alearn.imagery.covering import chips_under, is_hairline
from alearn.imagery.workspace_chips import Chips
from alearn.labels.importing.scope import is_of_year, picks_for_map, sent_rounds
from alearn.labels.outlines import Outlines
from alearn.labels.patches import Patch
from alearn.labels.surveys import MIN_COVERED_SHARE, Layer, Survey
from alearn.states import LabelStatus, Origin
from alearn.store import Store
from alearn.words import counted
from connectors.geometry import DEGREES
from connectors.vectors import in_crs, words

log = logging.getLogger(__name__)

TICKED = {"1", "1.0", "true", "t", "yes", "y", "x", "done", "sim", "si", "sí"}
UNTICKED = {"", "0", "0.0", "false", "f", "no", "n", "não", "nao"}


@dataclass(frozen=True)
class Finished:
    """The chips that are finished, `named` by their id or with the part that is `drawn` around.

    A part is in the chip's pixels. Those `for_map` are no answer to an ordinary task.
    """

    named: set[int]
    drawn: dict[int, Geometry] = field(default_factory=dict)
    for_map: set[int] = field(default_factory=set)

    @property
    def ids(self) -> set[int]:
        """The ids of all the chips."""
        return self.named | self.drawn.keys()

    def limit(self, chips: Chips, outlines: dict[int, Outlines]) -> dict[int, Outlines]:
        """Make everything outside the drawn polygons unknown."""
        limited = dict(outlines)
        for id in self.drawn.keys() & outlines.keys():
            found, grid = outlines[id], chips.grid(id)
            asked = Patch.from_column(found.patch) or Patch(0, 0, chips.size)
            if not (asked.square - self.drawn[id]).buffer(-0.5).is_empty:
                inside = found.only_in(grid.to_crs(self.drawn[id]), grid)
                limited[id] = inside if id in self.for_map else replace(inside, part=None)
        return limited


@dataclass(frozen=True)
class DoneLayer:
    """A `--done` layer: the sent chips that it `names` by their id, and its other `polygons`."""

    names: set[int]
    polygons: Layer
    has_ticks: bool

    @classmethod
    def read(cls, store: Store, chips: Chips, path: Path) -> Self:
        """Read the layer, without the rows that are not ticked."""
        layer = Layer.read(path, "selection", key="id")
        has_ticks = keep_ticked(layer)
        chip_of_row = _rows_naming(chips, layer, sent_rounds(store))
        layer.keep([row not in chip_of_row for row in range(len(layer.table))])
        return cls(set(chip_of_row.values()), layer, has_ticks)

    def finished(
        self, store: Store, chips: Chips, survey: Survey, year: int | None, is_complete: bool
    ) -> Finished:
        """Return what the layer marks in a year, and refuse it if that is nothing.

        Polygons around whole selected chips may be drawn loosely, so they mark no other chips. Any
        other polygons, such as farms, mark all that they contain. So do those of a complete survey
        or of a corrected map.
        """
        sent = {
            id: round for id, round in sent_rounds(store).items() if is_of_year(chips, id, year)
        }
        asked = {pick.chip_id: Patch.from_column(pick.patch) for pick, _ in store.rounds.picks()}
        drawn = {id: part for id in sent if not is_hairline(part := self._part_on(chips, id))}
        ordinary = drawn.keys() - picks_for_map(store).keys()
        whole = {id for id in ordinary if _covers(drawn[id], Patch(0, 0, chips.size))}
        answers = whole | {id for id in ordinary if _covers(drawn[id], asked.get(id))}
        named = self.names & sent.keys()
        if whole:
            for id in ordinary - answers:  # a loose polygon reaches a little onto its neighbours
                if drawn[id].buffer(-LABEL_MARGIN / 2).is_empty:
                    del drawn[id]
            accidental = set() if self.has_ticks else _accidental(store, chips, survey, drawn, sent)
            answers -= accidental
            if accidental and not survey.is_prediction:
                drawn = {id: part for id, part in drawn.items() if id not in accidental}
                kept = counted(len(accidental), "chip")
                log.info("Kept the labels of %s. To correct one, tick it in selection.gpkg.", kept)
        if not whole or is_complete or survey.is_prediction:
            drawn = self._on_any_chips(store, chips, year, sent) | drawn
        elif self._has_fields_beyond(chips, survey, sent):
            log.info(
                "The fields on chips that were not selected are left out. To take all that lies "
                "inside the polygons of --done, add --complete."
            )
        if not named and not drawn:
            of_year = f" of {year}" if year else ""
            raise LabelError(
                f"{self.polygons.path} marks no chip{of_year} as done. Tick `done` for the "
                "finished chips and save the layer, or draw polygons around the finished areas."
            )
        drawn = {id: part for id, part in drawn.items() if id not in named}
        return Finished(named, drawn, drawn.keys() - answers)

    def _part_on(self, chips: Chips, id: int) -> Geometry:
        grid = chips.grid(id)
        inside = grid.to_pixels(shapely.union_all(self.polygons.around(grid)))
        return inside & shapely.box(0, 0, grid.size, grid.size)

    def _on_any_chips(
        self, store: Store, chips: Chips, year: int | None, sent: Collection[int]
    ) -> dict[int, Geometry]:
        """Return the parts on the chips that were never sent, in each year that could be meant."""
        area = shapely.union_all(shapely.make_valid(in_crs(self.polygons.table, DEGREES).geometry))
        scenes = [row for row in store.scenes.all() if not row.retain and year in (None, row.year)]
        ids = set[int]()
        for each in {row.year for row in scenes}:
            ids.update(chips_under(store, chips, (row for row in scenes if row.year == each), area))
        return {id: self._part_on(chips, id) for id in ids.difference(sent)}

    def _has_fields_beyond(self, chips: Chips, survey: Survey, sent: Collection[int]) -> bool:
        fields = survey.fields.table
        middles = fields.set_geometry(fields.representative_point())
        polygons = self.polygons.table.to_crs(fields.crs)
        inside = middles.iloc[middles.sindex.query(polygons.geometry, "intersects")[1]]
        return not inside.intersects(chips.area(sent).to(fields.crs)).all()


def keep_ticked(layer: Layer) -> bool:
    """Drop the rows that are not ticked, and return whether the layer has a column of ticks."""
    if "done" not in layer.table:
        return False
    ticks = words(layer.table, "done")
    if invalid := sorted(set(ticks) - TICKED - UNTICKED):
        raise LabelError(f"The column `done` of {layer.path} holds {invalid[0]!r}. Use yes or no.")
    layer.keep([tick in TICKED for tick in ticks])
    return True


def _accidental(
    store: Store, chips: Chips, survey: Survey, ids: Collection[int], sent: dict[int, int]
) -> set[int]:
    """Return the labelled chips that a polygon around others may cover by accident.

    They are those of earlier rounds, and annotated ones on which the survey has no field.
    """
    newest = max(sent[id] for id in ids)
    accidental = set()
    for id in set(ids).difference(pick.chip_id for pick in store.rounds.waiting() if pick.for_map):
        label = store.labels.counting(id)
        if label and label.status is LabelStatus.LABELLED:
            grid = chips.grid(id)
            is_imported = label.origin is Origin.IMPORT
            if sent[id] != newest or not (is_imported or survey.on(grid).has_field_on(grid)):
                accidental.add(id)
    return accidental


def _rows_naming(chips: Chips, layer: Layer, sent: Collection[int]) -> dict[int, int]:
    """Return the chip of each row that has its id and footprint, since any layer may have ids."""
    named = {}
    for row, id in enumerate(layer.chip_ids().tolist()):
        if id in sent:
            grid = chips.grid(int(id))
            shape = layer.near(grid).get(row, shapely.Polygon())
            if (shape & grid.footprint).area >= MIN_COVERED_SHARE * (shape | grid.footprint).area:
                named[row] = int(id)
    return named


def _covers(part: Geometry, patch: Patch | None) -> bool:
    return bool(patch and (part & patch.square).area >= MIN_COVERED_SHARE * patch.square.area)
