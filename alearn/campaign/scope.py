"""Which of the chips that were sent for labelling an imported file speaks for."""

import logging
from pathlib import Path

import shapely

from alearn.campaign.chips import Chips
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
    picks |= {pick.chip_id: pick for pick, _ in store.rounds.picks()}
    if not picks:
        raise LabelError("No chips are waiting for labels. Open a round with `alearn select`.")
    return picks


def waiting_or_corrected(store: Store, reference: str) -> list[Pick]:
    """The waiting chips, and those of the latest round that this import corrects.

    A file corrects what it labelled before. If nothing waits, it corrects the last import, under
    any name. Other labels are left alone, since a file that omits them would wipe them out.
    """
    picks = store.rounds.picks()
    waiting = store.rounds.waiting()
    latest = max((pick.round for pick, _ in picks), default=0)
    imported = [
        (pick, label)
        for pick, label in picks
        if pick.round == latest and label and label.origin is Origin.IMPORT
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
    return waiting + corrected


def finished(chips: Chips, done: Path, survey: Survey) -> list[Pick]:
    """The chips, of any round, that a layer marks as done: by their id, or else by their ground."""
    picks = latest_picks(chips.store)
    layer = Layer(done, "selection", key="id")
    has_ticks = "done" in layer.table
    if has_ticks:
        _keep_ticked(layer)
    chip_of_row = _rows_naming(chips, layer, picks)
    layer.keep([row not in chip_of_row for row in range(len(layer.table))])
    covered = [pick for id, pick in picks.items() if _covers(chips, layer, id)]
    if not chip_of_row and not covered:
        raise LabelError(
            f"{done} marks no selected chip as done. Tick `done` for the finished chips and save "
            "the layer, or draw polygons that hold them whole."
        )
    if covered and not has_ticks:
        covered = _without_bystanders(chips, covered, survey)
    ids = {*chip_of_row.values(), *(pick.chip_id for pick in covered)}
    return [pick for id, pick in picks.items() if id in ids]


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


def _keep_ticked(layer: Layer) -> None:
    ticks = words(layer.table, "done")
    if strange := sorted(set(ticks) - TICKED - UNTICKED):
        raise LabelError(f"The column `done` of {layer.path} holds {strange[0]!r}. Use yes or no.")
    layer.keep([tick in TICKED for tick in ticks])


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
