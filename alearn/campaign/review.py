"""Reviews a round's annotations."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from shapely import Polygon

from alearn.campaign.examples import ExampleReader
from alearn.campaign.labelling import outlines_of, rulings
from alearn.campaign.offer import offered_regions
from alearn.chips.chip import UNKNOWN
from alearn.evaluation.counts import Counts
from alearn.evaluation.review import Review, disagreement, doubt
from alearn.labels.corrections import corrections, idle_cuts
from alearn.labels.editing import Handling, handling, relabelled
from alearn.labels.history import Ruling
from alearn.results import Flag
from alearn.scoring.blocks import agriculture_share
from alearn.states import LabelStatus, Standing
from alearn.store.tables import Label, Pick, Round
from connectors.geometry import scribbles_among
from connectors.label_studio.address import project_link
from connectors.label_studio.tasks import Region, parse_annotation


def review_round(sets: ExampleReader, round: Round) -> Review:
    store = sets.chips.store
    picks = store.rounds.picks(round.number)
    ids = [pick.chip_id for pick, _ in picks]
    ruled = rulings(store, ids)
    annotations = defaultdict(list)
    for label in store.labels.revisions(ids):
        if label.round == round.number and label.round_key == round.key:
            annotations[label.chip_id].append(label)
    review = Review(round.number)
    confirmed = store.labels.confirmed()
    for pick, counting in picks:
        ruling = ruled[pick.chip_id]
        made = annotations[pick.chip_id]
        newest = {label.reference: label for label in made}  # a withdrawn one took its time too
        review.annotations += len(newest)
        review.seconds += sum(label.seconds or 0 for label in newest.values())
        if counting and counting.is_review:
            reasons = _examine_answer(sets, counting)
            review.flags += [Flag(round.number, pick.chip_id, why, None) for why in reasons if why]
            continue
        flagged = _flags(sets, review, pick, counting, made, ruling)
        for label, reason in flagged if not (counting and counting.id in confirmed) else ():
            review.flags.append(Flag(round.number, pick.chip_id, reason, _link(round, label)))
    return review


def flagged_among(sets: ExampleReader, labels: Sequence[Label]) -> dict[int, list[str]]:
    """Return by chip the doubts about some counting labels, unless someone has looked at them.

    Someone has if the label answers a review, or has been confirmed.
    """
    store = sets.chips.store
    confirmed = store.labels.confirmed()
    annotated = [
        label for label in labels if label.raw and not label.is_review and label.id not in confirmed
    ]
    ruled = rulings(store, [label.chip_id for label in annotated])
    flagged = {}
    for label in annotated:
        made = [
            m for m in store.labels.revisions([label.chip_id]) if m.round_key == label.round_key
        ]
        pick = store.rounds.pick(label.round, label.chip_id)
        reasons = _flags(sets, Review(0), pick, label, made, ruled[label.chip_id])
        if reasons:
            flagged[label.chip_id] = [reason for _, reason in reasons]
    return flagged


def _flags(
    sets: ExampleReader,
    review: Review,
    pick: Pick | None,
    counting: Label | None,
    made: list[Label],
    ruling: Ruling,
) -> list[tuple[Label, str]]:
    """Return the doubts about the annotations that were `made` on one task, each with its label."""
    flagged = list(_from_history(made, ruling))
    if counting is None or counting not in made:
        return flagged
    offered = offered_regions(pick) if pick else []
    if _drops_own_fields(offered, counting):
        flagged.append((counting, 'marked "unusable", so the fields drawn on it are not used'))
    if counting.status is LabelStatus.LABELLED:
        rivals = [label for label in made if ruling.standings[label.id] is Standing.OUTRANKED]
        reasons = _examine(sets, review, offered, counting, rivals)
        flagged += [(counting, reason) for reason in reasons if reason]
    return flagged


def _from_history(annotations: list[Label], ruling: Ruling) -> Iterator[tuple[Label, str]]:
    objections = {statement.id for statement in ruling.objections}
    unreadable = {statement.id for statement in ruling.unreadable}
    for label in annotations:
        if label.id in objections:
            yield label, "someone calls it unusable, and another's tracing counts"
        if label.id in unreadable:
            yield label, f"an annotation is left out: {label.problem}"


def _drops_own_fields(offered: list[Region], label: Label) -> bool:
    if label.status is not LabelStatus.UNUSABLE:
        return False
    return any(
        region.label == "field" and handling(region, offered) > Handling.UNTOUCHED
        for region in parse_annotation(label.raw or {}).regions
    )


def _examine_answer(sets: ExampleReader, answer: Label) -> list[str | None]:
    """The doubts about what a review made of a chip. It adds to no round's tallies."""
    store = sets.chips.store
    recall = store.recalls.answered_by(answer)
    if recall is None or answer.status is not LabelStatus.LABELLED:
        return []
    doubts = _examine(sets, Review(0), offered_regions(recall), answer, [])
    since = [
        label for label in store.labels.revisions([answer.chip_id]) if label.id > recall.label_id
    ]
    if any(
        label.status is LabelStatus.LABELLED and not (label.is_review or label.is_check)
        for label in since
    ):
        doubts.append("its review replaces a correction that was made after it was sent back")
    return doubts


def _examine(
    sets: ExampleReader, review: Review, offered: list[Region], label: Label, rivals: list[Label]
) -> list[str | None]:
    """Add an annotation that counts to the review's tallies, and return the doubts about it."""
    annotation = parse_annotation(label.raw or {})
    handled = [handling(region, offered) for region in annotation.regions]
    grid = sets.chips.grid(label.chip_id)
    fields = [grid.to_pixels(field) for field in outlines_of(label).fields]
    corrected = corrections(annotation.regions, offered, fields, grid.size)
    review.offered += corrected.offered
    review.kept += corrected.kept
    review.edited += corrected.edited
    unchanged = bool(offered) and handled == [Handling.UNTOUCHED] * len(offered)

    def agriculture() -> float:
        return agriculture_share(sets.chips.read(label.chip_id, landcover=True))

    doubts = [doubt(annotation, unchanged, agriculture)]
    rings = [Polygon(region.points) for region in annotation.regions if len(region.points) > 3]
    if scribbles_among(np.array(rings, object)):
        doubts.append("an outline crosses itself hundreds of times, and stands for all it encloses")
    if corrected.hollowed:
        doubts.append("a field drawn over an outline leaves an L-shaped rest of it as a field")
    if idle_cuts(annotation.regions, fields, grid.size):
        doubts.append("a cut divides nothing, since it crosses no field from side to side")
    labels = {region.label for region in relabelled(annotation.regions, offered)}
    for stray in sorted(labels - {"unsure"}):
        doubts.append(f"an offered field was relabelled {stray}, perhaps by a stray key")
    for region in sorted(annotation.ignored):
        doubts.append(f"a region is left out, for its tool or its label: {region}")
    if annotation.has_prompts:
        doubts.append("a proposed outline was neither accepted nor refused, and is not saved")
    others = [
        rival
        for rival in rivals
        if rival.status is LabelStatus.LABELLED and rival.annotator != label.annotator
    ]
    if others:
        review.agreement.append(agreement(sets, label, others[-1]))
        doubts.append(disagreement(review.agreement[-1]))
    return doubts


def agreement(sets: ExampleReader, one: Label, other: Label) -> Counts:
    """Of two labels of a chip, with `one` as the truth, on the ground that both know."""
    first = sets.example(one)
    second = sets.example(other)
    first.truth[second.truth == UNKNOWN] = UNKNOWN
    return sets.protocol.count(first, second.truth)


def _link(round: Round, label: Label) -> str | None:
    if round.server and round.project_id:
        return project_link(round.server, round.project_id, label.task_id)
    return None
