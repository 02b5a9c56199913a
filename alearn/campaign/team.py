"""Each annotator's work, over all rounds."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations, groupby
from pathlib import Path

import numpy as np

from alearn.campaign.campaign import LABELS_FILE
from alearn.campaign.labelling import outlines_of, rulings
from alearn.campaign.review import agreement
from alearn.campaign.sets import LabelledSets
from alearn.evaluation.annotators import Work
from alearn.settings import Settings
from alearn.states import LabelStatus, Origin, Split, Standing
from alearn.store.store import Store
from alearn.store.tables import Label, Pick
from strategies import shuffled


def name_of(store: Store, label: Label) -> str | None:
    """Its annotator's email if the server has told it, or else their id there, or their name."""
    emails: dict[str | None, str] = store.properties.get("annotators", {}).get(label.round_key, {})
    return emails.get(label.annotator, label.annotator)


def person_of(store: Store, label: Label) -> str:
    """Return a name for a label's annotator that nobody of another team has."""
    name = name_of(store, label) or ""
    if "@" in name or not label.brought_from:
        return name
    return f"{name} (in {Path(label.brought_from[0]).name})"


def doubled(settings: Settings, picks: Sequence[Pick]) -> list[Pick]:
    """The `double_share` of some picks, which go to two annotators."""
    order = shuffled(np.array([pick.chip_id for pick in picks], np.int64), settings.seed + 1)
    return [picks[index] for index in order[: round(len(picks) * settings.annotation.double_share)]]


def trusted_labels(store: Store) -> list[Label]:
    """The complete tracings that count and that the lead brought, in a file with nobody's name.

    A round's own `labels.gpkg` holds annotators' work, whoever imports it.
    """
    return [
        label
        for split in Split
        for label in store.labels.traced(split, retain=False)
        if label.origin is not Origin.LABEL_STUDIO
        if not label.annotator and not label.presence_only and not label.patch
        if not label.handout and not label.reference.endswith(f"/{LABELS_FILE}")
    ]


def work_by_annotator(sets: LabelledSets) -> dict[str, Work]:
    """A review starts from another's outlines, so it tells of neither pace nor agreement."""
    store = sets.chips.store
    tracings = [
        label
        for label in store.labels.revisions()
        if label.annotator and label.status is LabelStatus.LABELLED
        if not label.is_review
    ]
    ruled = rulings(store, {label.chip_id for label in tracings})
    team: dict[str, Work] = defaultdict(Work)
    for chip_id, labels in groupby(tracings, lambda label: label.chip_id):
        standings = ruled[chip_id].standings
        newest = {
            person_of(store, label): label
            for label in labels
            if standings[label.id].in_force or standings[label.id] is Standing.CHECK
        }
        for name, label in newest.items():
            _add_tracing(sets, team[name], label)
        independent = [name for name, label in newest.items() if not label.is_check]
        for one, other in combinations(independent, 2):
            if newest[one].patch != newest[other].patch:  # the rest was offered the patch's fields
                continue
            counts = agreement(sets, newest[one], newest[other])
            team[one].agreement.append(counts)
            team[other].agreement.append(counts)
    return dict(sorted(team.items()))


def _add_tracing(sets: LabelledSets, work: Work, label: Label) -> None:
    work.chips += 1
    work.fields += len(outlines_of(label).fields)
    if label.seconds:
        work.seconds.append(label.seconds)
    store = sets.chips.store
    if label.is_check and (check := store.recalls.answered_by(label)):
        work.checks.append(agreement(sets, store.labels.get(check.label_id), label))
