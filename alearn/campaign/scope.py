"""Which of the chips that were sent for labelling a survey is about."""

import logging
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import shapely

from alearn.campaign.chips import Chips
from alearn.campaign.years import ground_of
from alearn.errors import LabelError
from alearn.labels.outlines import Outlines
from alearn.labels.patches import Patch
from alearn.labels.surveys import COVERED, Layer, Survey
from alearn.states import LabelStatus, Origin
from alearn.store.store import Store
from alearn.store.tables import Pick
from alearn.words import chip_list, counted
from connectors.vectors import words

log = logging.getLogger(__name__)

TICKED = {"1", "1.0", "true", "t", "yes", "y", "x", "done", "sim", "si", "sí"}
UNTICKED = {"", "0", "0.0", "false", "f", "no", "n", "não", "nao"}


def latest_picks(store: Store) -> dict[int, Pick]:
    """Every chip that was ever sent, with the last pick that sent it.

    Chips whose labels came from another workspace count as sent in a round 0.
    """
    picks = {
        id: Pick(round=0, chip_id=id, rank=0, strategy="", score=None)
        for id in store.labels.brought_chips()
    }
    return picks | {pick.chip_id: pick for pick, _ in store.rounds.picks()}


def waiting_or_corrected(chips: Chips, reference: str, year: int | None) -> list[Pick]:
    """The waiting chips, and those of the latest round that this import corrects; of one year.

    A file corrects what it labelled before. If nothing waits, it corrects the last import, under
    any name. Other labels are left alone, since a file that omits them would wipe them out.
    """
    store = chips.store
    picks = [pair for pair in store.rounds.picks() if is_of(chips, pair[0].chip_id, year)]
    waiting = [pick for pick in store.rounds.waiting() if is_of(chips, pick.chip_id, year)]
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


def is_of(chips: Chips, id: int, year: int | None) -> bool:
    return year is None or chips.year(id) == year


def years_on_their_ground(chips: Chips, ids: Collection[int]) -> set[int | None]:
    """Return the years of some chips, and of other sent or labelled imagery of their ground."""
    store = chips.store
    years = set(map(chips.year, ids))
    worked_on = store.labels.chips() | store.rounds.sent_chips()
    scenes = {chips.scene(id) for (id,) in store.chips.columns("source_id", ids=worked_on)}
    if others := [scene for scene in scenes if scene.year not in years]:
        centres = shapely.multipoints(chips.centres(np.array(list(ids))))
        years |= {scene.year for scene in others if ground_of([scene]).intersects(centres)}
    return years


@dataclass(frozen=True)
class Finished:
    """The chips that a `--done` layer marks: `named` by their id, or `covered` by its polygons."""

    named: list[Pick]
    covered: list[Pick]
    has_ticks: bool

    @classmethod
    def read(cls, chips: Chips, done: Path, year: int | None) -> Self:
        sent = latest_picks(chips.store)
        layer = Layer.read(done, "selection", key="id")
        has_ticks = keep_ticked(layer)
        chip_of_row = _rows_naming(chips, layer, sent)
        layer.keep([row not in chip_of_row for row in range(len(layer.table))])
        picks = [pick for id, pick in sent.items() if is_of(chips, id, year)]
        named = set(chip_of_row.values())
        finished = cls(
            [pick for pick in picks if pick.chip_id in named],
            [pick for pick in picks if _covers(chips, layer, pick.chip_id)],
            has_ticks,
        )
        if not finished.named and not finished.covered:
            of_year = f" of {year}" if year else ""
            raise LabelError(
                f"{done} marks no selected chip{of_year} as done. Tick `done` for the finished "
                "chips and save the layer, or draw polygons that hold them whole."
            )
        return finished

    def chips(self, chips: Chips, survey: Survey) -> set[int]:
        covered = self.covered
        if covered and not self.has_ticks:
            covered = _without_bystanders(chips, covered, survey)
        return {pick.chip_id for pick in (*self.named, *covered)}


def kept_to_patches(
    chips: Chips, outlines: dict[int, Outlines], ticked: bool
) -> dict[int, Outlines]:
    """What a file from elsewhere says of chips of which only a patch may have been looked at.

    It speaks of such a chip whole once that is asked for, if it is `ticked` or shows work there.
    """
    patches = {}
    asked_whole = set()
    for pick, _ in chips.store.rounds.picks():
        if pick.patch:
            patches[pick.chip_id] = Patch(*pick.patch)
        elif not pick.released:
            asked_whole.add(pick.chip_id)
    kept = {}
    for id, found in outlines.items():
        grid = chips.grid(id)
        label = chips.store.labels.counting(id)
        patch = Patch.stored(label.patch if label else None) or patches.get(id)
        if patch and not (id in asked_whole and (ticked or patch.has_field_beyond(found, grid))):
            kept[id] = patch.label(found, grid)
    if unfinished := asked_whole.intersection(kept):
        log.warning(
            "The file shows no work beyond the patches of %s. If the rest holds no field, name "
            "them with --done.",
            chip_list(unfinished),
        )
    return outlines | kept


def keep_ticked(layer: Layer) -> bool:
    """Drop the rows that are not ticked, and return whether the layer has a column of ticks."""
    if "done" not in layer.table:
        return False
    ticks = words(layer.table, "done")
    if strange := sorted(set(ticks) - TICKED - UNTICKED):
        raise LabelError(f"The column `done` of {layer.path} holds {strange[0]!r}. Use yes or no.")
    layer.keep([tick in TICKED for tick in ticks])
    return True


def _rows_naming(chips: Chips, layer: Layer, picks: dict[int, Pick]) -> dict[int, int]:
    """The chip of each row that has both its id and its outline. Any layer may have an `id`."""
    named = {}
    for row, id in enumerate(layer.chip_ids().tolist()):
        if id in picks:
            grid = chips.grid(int(id))
            shape = layer.near(grid).get(row, shapely.Polygon())
            if (shape & grid.footprint).area >= COVERED * (shape | grid.footprint).area:
                named[row] = int(id)
    return named


def _covers(chips: Chips, layer: Layer, id: int) -> bool:
    grid = chips.grid(id)
    covered = shapely.union_all(layer.around(grid)) & grid.footprint
    return bool(covered.area >= COVERED * grid.footprint.area)


def _without_bystanders(chips: Chips, covered: list[Pick], survey: Survey) -> list[Pick]:
    """The covered chips, less those that drawn ground may hold by chance.

    Those are the traced chips of earlier rounds, and annotated ones of which the file says nothing.
    """
    newest = max(pick.round for pick in covered)
    meant = []
    for pick in covered:
        label = chips.store.labels.counting(pick.chip_id)
        grid = chips.grid(pick.chip_id)
        if (
            label is None
            or label.status is not LabelStatus.LABELLED
            or (
                pick.round == newest
                and (label.origin is Origin.IMPORT or survey.on(grid).has_field_on(grid))
            )
        ):
            meant.append(pick)
    if kept := len(covered) - len(meant):
        log.info(
            "Kept the labels of %s. To correct one, tick it in selection.gpkg.",
            counted(kept, "chip"),
        )
    return meant
