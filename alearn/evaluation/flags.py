"""Adds up a round's annotations, and flags the labels that someone should check."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from alearn.evaluation.annotators import RoundTotals
from alearn.evaluation.counts import Counts
from alearn.evaluation.examples import ExampleReader
from alearn.evaluation.inspection import Inspector
from alearn.evaluation.metrics import estimate
from alearn.evaluation.results import Flag
from alearn.gestures.drawing import read_drawing
from alearn.gestures.editing import EditState, edit_state
from alearn.gestures.messages import Reason
from alearn.gestures.sent import offered_regions
from alearn.imagery.chip import UNKNOWN
from alearn.labels.history import Standings
from alearn.labels.revisions import standings_of
from alearn.states import LabelStatus, Standing
from alearn.store import Label, OpenWorkspace, Pick, Round, Store
from connectors.label_studio.address import project_link

DISAGREEMENT = 0.5  # A chip is flagged if pixel IoU or object F1 between annotators is lower.


def summarise_rounds(
    workspace: OpenWorkspace, sets: ExampleReader, rounds: Iterable[Round]
) -> list[RoundTotals]:
    """Return the totals of each round's annotations, with a flag for each doubt about a label."""
    with Inspector.stored_in(workspace, sets.chips) as inspect:
        return [_summarise(workspace.store, sets, inspect, round) for round in rounds]


def _summarise(store: Store, sets: ExampleReader, inspect: Inspector, round: Round) -> RoundTotals:
    picks = store.rounds.picks(round.number)
    ids = [pick.chip_id for pick, _ in picks]
    standings = standings_of(store, ids)
    annotations = defaultdict(list)
    for label in store.labels.revisions(ids):
        if label.round == round.number and label.round_key == round.key:
            annotations[label.chip_id].append(label)
    review = RoundTotals(round.number)
    confirmed = store.labels.confirmed()
    for pick, counting in picks:
        made = annotations[pick.chip_id]
        newest = {label.reference: label for label in made}  # withdrawn ones took time too
        review.annotations += len(newest)
        review.seconds += sum(label.seconds or 0 for label in newest.values())
        if counting and counting.is_review:
            reasons = _doubts_about_review(store, inspect, counting)
            review.flags += [Flag(round.number, pick.chip_id, why, None) for why in reasons]
            continue
        flagged = _flags(sets, inspect, review, pick, counting, made, standings[pick.chip_id])
        if not (counting and counting.id in confirmed):
            for label, reason in flagged:
                review.flags.append(Flag(round.number, pick.chip_id, reason, _link(round, label)))
    return review


def flagged_among(
    store: Store, sets: ExampleReader, labels: Sequence[Label]
) -> dict[int, list[str]]:
    """Return the doubts about some labels by chip, except for reviewed or confirmed labels."""
    confirmed = store.labels.confirmed()
    annotated = [
        label for label in labels if label.raw and not label.is_review and label.id not in confirmed
    ]
    standings = standings_of(store, [label.chip_id for label in annotated])
    flagged = {}
    for label in annotated:
        revisions = store.labels.revisions([label.chip_id])
        made = [other for other in revisions if other.round_key == label.round_key]
        pick = store.rounds.pick(label.round, label.chip_id)
        if reasons := _flags(
            sets, Inspector(sets.chips), RoundTotals(0), pick, label, made, standings[label.chip_id]
        ):
            flagged[label.chip_id] = [reason for _, reason in reasons]
    return flagged


def _flags(
    sets: ExampleReader,
    inspect: Inspector,
    review: RoundTotals,
    pick: Pick | None,
    counting: Label | None,
    made: list[Label],
    history: Standings,
) -> list[tuple[Label, str]]:
    """Return the doubts about the annotations `made` on one task, each with its label."""
    flagged = list(_from_history(made, history))
    if counting is None or counting not in made:
        return flagged
    if _drops_own_fields(pick, counting):
        flagged.append((counting, Reason.FIELDS_ON_UNUSABLE()))
    if counting.status is LabelStatus.LABELLED:
        rivals = [label for label in made if history.standings[label.id] is Standing.OUTRANKED]
        found = inspect(counting, pick)
        review.offered += found.offered
        review.kept += found.kept
        review.edited += found.edited
        reasons = [*found.doubts, *_compare(sets, review, counting, rivals)]
        flagged += [(counting, reason) for reason in reasons]
    return flagged


def _from_history(annotations: list[Label], history: Standings) -> Iterator[tuple[Label, str]]:
    objections = {revision.id for revision in history.objections}
    unreadable = {revision.id for revision in history.unreadable}
    for label in annotations:
        if label.id in objections:
            yield label, Reason.OBJECTION()
        if label.id in unreadable:
            yield label, Reason.UNREADABLE(label.problem)


def _drops_own_fields(pick: Pick | None, label: Label) -> bool:
    if label.status is not LabelStatus.UNUSABLE:
        return False
    offered = offered_regions(pick) if pick else []
    return any(
        region.label == "field" and edit_state(region, offered) > EditState.UNTOUCHED
        for region in read_drawing(label.annotation()).regions
    )


def _doubts_about_review(store: Store, inspect: Inspector, answer: Label) -> list[str]:
    """Return the doubts about a reviewer's annotation, which counts in no round's totals."""
    request = store.review_requests.answered_by(answer)
    if request is None or answer.status is not LabelStatus.LABELLED:
        return []
    doubts = list(inspect(answer, request).doubts)
    later = [one for one in store.labels.revisions([answer.chip_id]) if one.id > request.label_id]
    labelled = [one for one in later if one.status is LabelStatus.LABELLED]
    if any(not (one.is_review or one.is_check) for one in labelled):
        doubts.append(Reason.REPLACES_CORRECTION())
    return doubts


def _compare(
    sets: ExampleReader, review: RoundTotals, label: Label, rivals: list[Label]
) -> Iterator[str]:
    """Add a label's agreement with another annotator's to `review`, and yield a doubt if low."""
    labelled = [rival for rival in rivals if rival.status is LabelStatus.LABELLED]
    if others := [rival for rival in labelled if rival.annotator != label.annotator]:
        review.agreement.append(agreement(sets, label, others[-1]))
        metrics = estimate(review.agreement[-1:])
        iou, f1 = metrics["pixel_iou"].value, metrics["object_f1"].value
        if iou < DISAGREEMENT or f1 < DISAGREEMENT:
            yield Reason.DISAGREEMENT(f"{iou:.2f}", f"{f1:.2f}")


def agreement(sets: ExampleReader, one: Label, other: Label) -> Counts:
    """Compare two labels of a chip where both are known, taking `one` as the truth."""
    first = sets.example(one)
    second = sets.example(other)
    first.truth[second.truth == UNKNOWN] = UNKNOWN
    return sets.protocol.count(first, second.truth)


def _link(round: Round, label: Label) -> str | None:
    if round.server and round.project_id:
        return project_link(round.server, round.project_id, label.task_id)
    return None
