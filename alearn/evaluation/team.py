"""Adds up each annotator's work over all rounds."""

from collections import defaultdict
from itertools import combinations, groupby

from alearn.evaluation.annotators import Work
from alearn.evaluation.flags import agreement
from alearn.evaluation.sets import LabelledSets
from alearn.labels.annotators import unique_annotator_name
from alearn.labels.revisions import outlines_of, standings_of
from alearn.states import LabelStatus, Standing
from alearn.store import Label, Store


def work_by_annotator(store: Store, sets: LabelledSets) -> dict[str, Work]:
    """Return each annotator's work, without reviews and corrections of someone else's."""
    labelled = [
        label
        for label in store.labels.revisions()
        if label.annotator and label.status is LabelStatus.LABELLED
        if not label.is_review
    ]
    by_chip = standings_of(store, {label.chip_id for label in labelled})
    team: dict[str, Work] = defaultdict(Work)
    for chip_id, labels in groupby(labelled, lambda label: label.chip_id):
        standings = by_chip[chip_id].standings
        revisions = list(labels)
        counted = [
            _by_first_author(label, revisions)
            for label in revisions
            if standings[label.id].in_force or standings[label.id] is Standing.CHECK
        ]
        newest = {unique_annotator_name(store, label): label for label in counted}
        for name, label in newest.items():
            team[name].chips += 1
            team[name].fields += len(outlines_of(label).fields)
            if label.seconds:
                team[name].seconds.append(label.seconds)
            if label.is_check and (check := store.review_requests.answered_by(label)):
                team[name].checks.append(agreement(sets, store.labels.get(check.label_id), label))
        independent = [name for name, label in newest.items() if not label.is_check]
        for one, other in combinations(independent, 2):
            if newest[one].patch != newest[other].patch:
                continue  # the later annotator started from the fields drawn in the patch
            counts = agreement(sets, newest[one], newest[other])
            team[one].agreement.append(counts)
            team[other].agreement.append(counts)
    return dict(sorted(team.items()))


def _by_first_author(label: Label, revisions: list[Label]) -> Label:
    """Return an annotation as its author last saved it, before anyone else corrected it."""
    if label.task_id is None:
        return label
    same = [
        r for r in revisions if (r.reference, r.round_key) == (label.reference, label.round_key)
    ]
    same.sort(key=lambda revision: revision.made_at)
    own = [revision for revision in same if revision.annotator == same[0].annotator]
    return label if label in own else own[-1]
