"""Labels chips from vector files."""

import logging
from pathlib import Path

import shapely

from alearn.errors import LabelError
from alearn.labels.outlines import Layer, Survey
from alearn.progress import track
from alearn.results import Imported
from alearn.store import layers
from alearn.store.chips import Chips
from alearn.store.labels import current, new_label, record_import
from alearn.store.store import Store
from alearn.store.tables import Pick
from alearn.words import counted
from connectors.locations import portable
from connectors.vectors import words

log = logging.getLogger(__name__)

COVERED = 0.99
TICKED = {"1", "1.0", "true", "t", "yes", "y", "x", "done", "sim", "si", "sí"}
UNTICKED = {"", "0", "0.0", "false", "f", "no", "n", "não", "nao"}


def import_(store: Store, fields: Path, unknown: Path | None, done: Path | None) -> Imported:
    chips, survey = Chips(store), Survey.read(fields, unknown)
    if done:
        picks = _finished(chips, done, survey)
        return _label(chips, picks, survey, may_be_empty=_belongs_here(chips, survey.fields))
    picks = _waiting_or_corrected(store, portable(fields, store.root))
    return _label(chips, picks, survey, may_be_empty=False)


def label_waiting(store: Store, survey: Survey, may_be_empty: bool) -> None:
    if picks := store.waiting():
        _label(Chips(store), picks, survey, may_be_empty)


def _label(chips: Chips, picks: list[Pick], survey: Survey, may_be_empty: bool) -> Imported:
    store, fields = chips.store, survey.fields.path
    outlines = {
        pick.chip_id: survey.on(chips.grid(pick.chip_id))
        for pick in track(picks, "Cutting out fields")
    }
    empty = {id for id, each in outlines.items() if not _touch(chips, id, each.fields)}
    if len(empty) == len(outlines) and not may_be_empty:
        raise LabelError(
            f"No polygon of {fields} touches a waiting chip. Lay it over the round's "
            "selection.gpkg to check its area and CRS. For chips that truly hold no field, "
            "name them with --done."
        )
    about = {"origin": "import", "reference": portable(fields, store.root)}
    before = {pick.chip_id: label for pick, label in store.picks()}
    changed = [
        pick
        for pick in picks
        if record_import(
            store.session,
            new_label(pick.chip_id, outlines[pick.chip_id], round=pick.round, **about),
        )
    ]
    if corrected := sum(before[pick.chip_id] is not None for pick in changed):
        log.info(
            "This replaces the labels of %s. The old revisions are kept.",
            counted(corrected, "chip"),
        )
    for number in {pick.round for pick in picks}:
        layers.write_labels(chips, number)
    store.session.commit()
    return Imported(len(picks), len(empty), len(changed), len(store.waiting()))


def _waiting_or_corrected(store: Store, reference: str) -> list[Pick]:
    """The waiting chips, and those of the latest round that this import corrects.

    A file corrects what it labelled before. If nothing waits, it corrects the last import, under
    any name. Other labels are left alone, since a file that omits them would wipe them out.
    """
    picks, waiting = store.picks(), store.waiting()
    if not picks:
        raise LabelError("No chips are waiting for labels. Open a round with `alearn select`.")
    latest = picks[-1][0].round
    earlier = [(p, label) for p, label in picks if p.round == latest and label is not None]
    imported = [(p, label) for p, label in earlier if label.origin == "import"]
    if not waiting and imported and all(label.reference != reference for _, label in imported):
        reference = max(imported, key=lambda pair: pair[1].id)[1].reference
    corrected = [pick for pick, label in imported if label.reference == reference]
    if not waiting and not corrected:
        raise LabelError("No chips are waiting. To correct labelled chips, name them with --done.")
    if others := len({p.chip_id for p, label in picks if label}) - len(corrected):
        log.info(
            "Kept the earlier labels of %s. To correct them, use --done.", counted(others, "chip")
        )
    return waiting + corrected


def _finished(chips: Chips, done: Path, survey: Survey) -> list[Pick]:
    """The chips, of any round, that the ticked polygons cover."""
    layer = Layer(done, "selection")
    if "done" in layer.table:
        ticks = words(layer.table, "done")
        if strange := sorted(set(ticks) - TICKED - UNTICKED):
            raise LabelError(f"The column `done` of {done} holds {strange[0]!r}. Use yes or no.")
        layer.table = layer.table.loc[[tick in TICKED for tick in ticks]]
    finished = []
    for pick in {pick.chip_id: pick for pick, _ in chips.store.picks()}.values():
        grid = chips.grid(pick.chip_id)
        covered = shapely.union_all(layer.around(grid)) & grid.footprint
        if covered.area >= COVERED * grid.footprint.area:
            finished.append(pick)
    if not finished:
        raise LabelError(
            f"{done} marks no selected chip as done. Tick `done` for the finished chips and save "
            "the layer, or draw polygons that hold them whole."
        )
    return finished if "done" in layer.table else _meant(chips, finished, survey)


def _meant(chips: Chips, covered: list[Pick], survey: Survey) -> list[Pick]:
    """Ground drawn as finished may hold other people's chips by chance. Those stay as they are:
    the ones of earlier rounds, and annotated ones of which the file says nothing.
    """
    newest, meant = max(pick.round for pick in covered), []
    for pick in covered:
        label, grid = current(chips.store.session, pick.chip_id), chips.grid(pick.chip_id)
        if label is None or label.status != "labelled":
            meant.append(pick)
        elif pick.round == newest:
            traced = _touch(chips, pick.chip_id, survey.fields.around(grid))
            meant += [pick] if traced or label.origin == "import" else []
    if kept := len(covered) - len(meant):
        log.info(
            "Kept the labels of %s. To correct one, tick it in selection.gpkg.",
            counted(kept, "chip"),
        )
    return meant


def _touch(chips: Chips, id: int, fields: tuple[shapely.Polygon, ...]) -> bool:
    inside = chips.grid(id).footprint
    return any((field & inside).area > 1e-6 * inside.area for field in fields)


def _belongs_here(chips: Chips, layer: Layer) -> bool:
    """Whether a layer that misses the finished chips is still plausibly the right one."""
    sent = (chips.grid(pick.chip_id) for pick, _ in chips.store.picks())
    return layer.table.empty or any(layer.around(grid) for grid in sent)
