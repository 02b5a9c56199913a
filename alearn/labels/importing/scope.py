"""Works out which of the chips that were sent for labelling an import applies to."""

import logging
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
import shapely

from alearn.errors import LabelError
from alearn.imagery.workspace_chips import Chips
from alearn.imagery.years import area_of_scenes
from alearn.labels.handouts import Handout, Purpose
from alearn.labels.outlines import Outlines
from alearn.labels.patches import Patch
from alearn.states import Origin
from alearn.store import Label, Pick, Store
from alearn.words import chip_list, counted

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Proposal:
    """The `outlines` of the chips that a file applies to, and the ids of those that are `new`.

    The `unedited` ones are still the model's prediction, so any annotator's work outranks them.
    Those `for_map` are work for the map although no round asked for it.
    """

    outlines: dict[int, Outlines]
    new: Collection[int]
    handout: Handout | None = None
    unedited: Collection[int] = ()
    for_map: Collection[int] = ()
    purposes: dict[int, Purpose] = field(default_factory=dict)  # as a handout records them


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


def record_purpose(store: Store, label: Label, purpose: Purpose) -> None:
    """Make a handout's label belong to the task that it was written for, and not a later one."""
    pick = store.rounds.pick(label.round, label.chip_id)
    if purpose.for_map or (pick and pick.for_map):
        numbers = {round.key: round.number for round in store.rounds.all()}
        label.round = numbers.get(purpose.round_key or "")
    label.for_map = purpose.for_map
    label.part = label.part or purpose.part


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


def picks_for_map(store: Store) -> dict[int, Pick]:
    """Return the pick of each chip on which a file's outlines are work for the map.

    Once that pick is answered, a file corrects any earlier label of the whole chip instead.
    """
    picks = [pick for pick, _ in store.rounds.picks()]
    asked_whole = {pick.chip_id for pick in picks if not (pick.for_map or pick.patch)}
    waiting = {pick.chip_id for pick in store.rounds.waiting() if pick.for_map}
    last = {pick.chip_id: pick for pick in picks}
    return {
        id: pick for id, pick in last.items() if pick.for_map and id not in asked_whole - waiting
    }


def limit_to_patches(
    store: Store,
    chips: Chips,
    outlines: dict[int, Outlines],
    ticked: bool,
    drawn_around: Collection[int] = (),
) -> dict[int, Outlines]:
    """Limit the outlines to the patch on each chip of which only a patch was sent.

    Once the whole chip is sent, the limit ends if it is `ticked` or has fields beyond the patch.
    Work for the map has no limit on chips where a polygon is `drawn_around` the finished area.
    """
    patches = {}
    asked_whole = set()
    for_map = picks_for_map(store)
    for pick, _ in store.rounds.picks():
        if pick.for_map:
            continue
        if pick.patch:
            patches[pick.chip_id] = Patch(*pick.patch)
        elif not pick.released:
            asked_whole.add(pick.chip_id)
    limited = {}
    for id, found in outlines.items():
        grid = chips.grid(id)
        label = store.labels.counting(id)
        patch = Patch.from_column(label.patch if label and not label.for_map else None)
        patch = patch or patches.get(id)
        if id in for_map:
            if (patch := Patch.from_column(for_map[id].patch)) and id not in drawn_around:
                limited[id] = patch.limit(found, grid)
        elif patch and not (id in asked_whole and (ticked or patch.has_field_beyond(found, grid))):
            limited[id] = patch.limit(found, grid)
    if unfinished := asked_whole.intersection(limited).difference(for_map):
        log.warning(
            "The file shows no work beyond the patches of %s. If the rest holds no field, name "
            "them with --done.",
            chip_list(unfinished),
        )
    return outlines | limited
