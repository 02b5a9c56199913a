"""Chooses the chips that two people label, and the labels that annotators are checked against."""

import logging
from collections.abc import Sequence

import numpy as np

from alearn.settings import Settings
from alearn.states import Origin, Split
from alearn.store import Label, OpenWorkspace, Pick
from alearn.store.workspace import LABELS_FILE
from alearn.words import counted
from strategies import shuffled

log = logging.getLogger(__name__)


def picks_to_label_twice(settings: Settings, picks: Sequence[Pick]) -> list[Pick]:
    """Return a random share (`double_share`) of the picks, each to be labelled by two people."""
    order = shuffled(np.array([pick.chip_id for pick in picks], np.int64), settings.seed + 1)
    return [picks[index] for index in order[: round(len(picks) * settings.annotation.double_share)]]


def labels_for_checks(workspace: OpenWorkspace, number: int, picks: int) -> list[Label]:
    """Return whole-chip labels that the team's lead imported, to check annotators against.

    `number` is the round's number, and `picks` is how many chips it sends.
    A round's own `labels.gpkg` holds annotators' work, whoever imports it, so it is never used.
    """
    wanted = round(picks * workspace.settings.annotation.check_share)
    if not wanted:
        return []
    picked = {pick.chip_id for pick, _ in workspace.store.rounds.picks(number)}
    trusted = [
        label
        for split in Split
        for label in workspace.store.labels.traced(split, retain=False)
        if label.origin is not Origin.LABEL_STUDIO and label.chip_id not in picked
        if not label.annotator and not (label.presence_only or label.patch or label.for_map)
        if not label.handout and not label.reference.endswith(f"/{LABELS_FILE}")
    ]
    if len(trusted) < wanted:
        log.warning(
            "check_share asks for %s with a trusted label, but found %d. Trusted labels come "
            "from `alearn import` or `alearn add --fields`, on chips outside this round.",
            counted(wanted, "chip"),
            len(trusted),
        )
    ids = np.array([label.chip_id for label in trusted], np.int64)
    return [trusted[index] for index in shuffled(ids, workspace.settings.seed + number)[:wanted]]
