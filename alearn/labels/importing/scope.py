"""Works out which of the chips that were sent for labelling an import applies to."""

import logging
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import shapely

from alearn.errors import LabelError
from alearn.imagery.chip import Grid
from alearn.imagery.workspace_chips import Chips
from alearn.imagery.years import area_of_scenes
from alearn.labels.handouts import Handout
from alearn.labels.outlines import Outlines
from alearn.labels.patches import Patch
from alearn.labels.surveys import MIN_COVERED_SHARE, Layer, Survey
from alearn.states import LabelStatus, Origin
from alearn.store import Pick, Store
from alearn.words import chip_list, counted
from connectors.vectors import words

log = logging.getLogger(__name__)

TICKED = {"1", "1.0", "true", "t", "yes", "y", "x", "done", "sim", "si", "sí"}
UNTICKED = {"", "0", "0.0", "false", "f", "no", "n", "não", "nao"}


@dataclass(frozen=True)
class Proposal:
    """The `outlines` of the chips that a file applies to, and the ids of those that are `new`.

    The `unedited` ones are still the model's prediction, so any annotator's work outranks them.
    """

    outlines: dict[int, Outlines]
    new: Collection[int]
    handout: Handout | None = None
    unedited: Collection[int] = ()


def chips_with_fields(chips: Chips, outlines: dict[int, Outlines]) -> set[int]:
    """Return the ids of the chips whose outlines have a field on the chip itself."""
    return {id for id, found in outlines.items() if found.has_field_on(chips.grid(id))}


def sent_rounds(store: Store) -> dict[int, int]:
    """Return the last round in which each chip was sent, or 0 if another workspace labelled it."""
    brought = dict.fromkeys(store.labels.brought_chips(), 0)
    return brought | {pick.chip_id: pick.round for pick, _ in store.rounds.picks()}


def waiting_or_corrected(
    store: Store, chips: Chips, reference: str, year: int | None
) -> list[Pick]:
    """Return the waiting chips of a year, and those of the latest round that the file corrects.

    A file corrects what it labelled before or, if no chips are waiting, the last import under any
    name. Other labels are left alone, since a file that omits them would erase them.
    """
    picks = [pair for pair in store.rounds.picks() if is_of_year(chips, pair[0].chip_id, year)]
    waiting = [pick for pick in store.rounds.waiting() if is_of_year(chips, pick.chip_id, year)]
    latest = max((pick.round for pick, _ in picks), default=0)
    imported = [
        (pick, label)
        for pick, label in picks
        if pick.round == latest and label and label.origin is Origin.IMPORT and not label.handout
    ]
    labels = [label for _, label in imported]
    if not waiting and labels and all(label.reference != reference for label in labels):
        reference = max(labels, key=lambda label: label.made_at).reference
    corrected = [pick for pick, label in imported if label.reference == reference]
    if not waiting and not corrected:
        raise LabelError("No chips are waiting. To correct labelled chips, name them with --done.")
    if others := len({pick.chip_id for pick, label in picks if label}) - len(corrected):
        log.info(
            "Kept the earlier labels of %s. To correct them, use --done.", counted(others, "chip")
        )
    return sorted(waiting + corrected, key=lambda pick: (pick.round, pick.rank))


def is_of_year(chips: Chips, id: int, year: int | None) -> bool:
    """Return whether a chip is of `year`. Every chip matches None."""
    return year is None or chips.year(id) == year


def overlapping_years(store: Store, chips: Chips, ids: Collection[int]) -> set[int | None]:
    """Return the years of some chips, and of other sent or labelled scenes that cover them."""
    years = set(map(chips.year, ids))
    worked_on = store.labels.chips() | store.rounds.sent_chips()
    scenes = {chips.scene(id) for (id,) in store.chips.columns("scene_id", ids=worked_on)}
    if others := [scene for scene in scenes if scene.year not in years]:
        centres = shapely.multipoints(chips.centres(np.array(list(ids))))
        years |= {scene.year for scene in others if area_of_scenes([scene]).intersects(centres)}
    return years


@dataclass(frozen=True)
class Finished:
    """The chips that a `--done` layer marks, `named` by their id or `covered` by its polygons."""

    named: set[int]
    covered: dict[int, int]  # each chip's last round, by its id
    has_ticks: bool

    @classmethod
    def read(cls, store: Store, chips: Chips, done: Path, year: int | None) -> Self:
        """Read a `--done` layer, and refuse it if it marks no chip of `year`."""
        sent = sent_rounds(store)
        layer = Layer.read(done, "selection", key="id")
        has_ticks = keep_ticked(layer)
        chip_of_row = _rows_naming(chips, layer, sent)
        layer.keep([row not in chip_of_row for row in range(len(layer.table))])
        ids = [id for id in sent if is_of_year(chips, id, year)]
        named = set(chip_of_row.values()).intersection(ids)
        covered = {id: sent[id] for id in ids if _covers(layer, chips.grid(id))}
        if not named and not covered:
            of_year = f" of {year}" if year else ""
            raise LabelError(
                f"{done} marks no selected chip{of_year} as done. Tick `done` for the finished "
                "chips and save the layer, or draw polygons that contain them completely."
            )
        return cls(named, covered, has_ticks)

    def chips(self, store: Store, chips: Chips, survey: Survey) -> set[int]:
        """Return the ids of the finished chips.

        A polygon without a tick may cover labelled chips by accident. So it leaves out those of
        earlier rounds, and annotated ones on which the survey has no field.
        """
        if self.has_ticks or not self.covered:
            return {*self.named, *self.covered}
        newest = max(self.covered.values())
        accidental = set()
        for id, round in self.covered.items():
            label = store.labels.counting(id)
            if label and label.status is LabelStatus.LABELLED:
                grid = chips.grid(id)
                is_imported = label.origin is Origin.IMPORT
                if round != newest or not (is_imported or survey.on(grid).has_field_on(grid)):
                    accidental.add(id)
        if accidental:
            kept = counted(len(accidental), "chip")
            log.info("Kept the labels of %s. To correct one, tick it in selection.gpkg.", kept)
        return self.named | (self.covered.keys() - accidental)


def limit_to_patches(
    store: Store, chips: Chips, outlines: dict[int, Outlines], ticked: bool
) -> dict[int, Outlines]:
    """Limit the outlines to the patch on each chip of which only a patch was sent.

    Once the whole chip is sent, the limit ends if it is `ticked` or has fields beyond the patch.
    """
    patches = {}
    asked_whole = set()
    for pick, _ in store.rounds.picks():
        if pick.patch:
            patches[pick.chip_id] = Patch(*pick.patch)
        elif not pick.released:
            asked_whole.add(pick.chip_id)
    limited = {}
    for id, found in outlines.items():
        grid = chips.grid(id)
        label = store.labels.counting(id)
        patch = Patch.from_column(label.patch if label else None) or patches.get(id)
        if patch and not (id in asked_whole and (ticked or patch.has_field_beyond(found, grid))):
            limited[id] = patch.limit(found, grid)
    if unfinished := asked_whole.intersection(limited):
        log.warning(
            "The file shows no work beyond the patches of %s. If the rest holds no field, name "
            "them with --done.",
            chip_list(unfinished),
        )
    return outlines | limited


def keep_ticked(layer: Layer) -> bool:
    """Drop the rows that are not ticked, and return whether the layer has a column of ticks."""
    if "done" not in layer.table:
        return False
    ticks = words(layer.table, "done")
    if invalid := sorted(set(ticks) - TICKED - UNTICKED):
        raise LabelError(f"The column `done` of {layer.path} holds {invalid[0]!r}. Use yes or no.")
    layer.keep([tick in TICKED for tick in ticks])
    return True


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


def _covers(layer: Layer, grid: Grid) -> bool:
    covered = shapely.union_all(layer.around(grid)) & grid.footprint
    return bool(covered.area >= MIN_COVERED_SHARE * grid.footprint.area)
