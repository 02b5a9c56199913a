"""Sends doubtful labels back to the annotators, in a project of their own."""

import logging
import secrets
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict

import shapely

from alearn.campaign.campaign import Campaign
from alearn.campaign.chips import Chips
from alearn.campaign.delivery import Assignment, Delivery, create_project, own_instructions
from alearn.campaign.labelling import outlines_of
from alearn.campaign.models import engine_of
from alearn.campaign.offer import offered_regions, offers_under, patch_of
from alearn.campaign.review import review_round
from alearn.campaign.server import connect
from alearn.campaign.sets import LabelledSets
from alearn.campaign.team import name_of
from alearn.errors import RoundError
from alearn.evaluation.metrics import estimate
from alearn.labels.editing import resolve, to_regions
from alearn.labels.outlines import polygons_of
from alearn.labels.patches import Patch
from alearn.labels.surveys import COVERED
from alearn.progress import track
from alearn.results import Reviewed, SentBack
from alearn.states import LabelStatus, Origin, Split
from alearn.store.store import Store
from alearn.store.tables import Label, Model, Recall
from alearn.words import counted
from connectors.label_studio.address import project_link
from connectors.label_studio.client import Client
from connectors.label_studio.tasks import Region, parse_annotation

log = logging.getLogger(__name__)

DISPUTED = 0.8
"""A label that a model matches better than this, in quality, is not worth a second look."""

TOLERANCE = 0.1
"""In pixels. A survey has more vertices than the editor can hold, and than the imagery shows."""


def review(campaign: Campaign, n: int, dry_run: bool) -> Reviewed:
    """Send every flagged or skipped chip back, and the `n` labels that a model disputes most."""
    if n < 0:
        raise RoundError("Ask for no fewer than zero disputed labels.")
    store = campaign.store
    sets = LabelledSets(Chips(campaign))
    client = None if dry_run else campaign.resources.enter_context(connect(campaign))
    reasons = _reasons(sets, n)
    labels = [label for id in reasons if (label := store.labels.counting(id))]
    chips = [
        SentBack(label.chip_id, name_of(store, label), reasons[label.chip_id]) for label in labels
    ]
    if client is None:
        return Reviewed(chips, None, dry_run)
    key = secrets.token_hex(4)
    for label in labels:
        offered = [asdict(region) for region in _as_it_stands(sets.chips, label)]
        reason = reasons[label.chip_id]
        recall = Recall(
            key=key, chip_id=label.chip_id, label_id=label.id, reason=reason, offered=offered
        )
        store.recalls.add([recall])
    campaign.save()
    links = [_deliver(sets.chips, client, key) for key in store.recalls.review_keys()]
    return Reviewed(chips, next(filter(None, reversed(links)), None), dry_run)


def _reasons(sets: LabelledSets, n: int) -> dict[int, str]:
    """By chip. None is sent back twice for one label, and a review's answer is final."""
    store = sets.chips.store
    settled = {recall.label_id for recall in store.recalls.for_review()}

    def is_open(label: Label | None) -> bool:
        return label is not None and label.id not in settled and not label.is_review

    found = defaultdict(list)
    for round in store.rounds.all():
        for flag in review_round(sets, round).flags:
            found[flag.chip].append(flag.reason)
    for split in (Split.VAL, Split.TEST):  # those from another workspace are of no round here
        found |= {id: doubts for id, doubts in sets.flagged(split).items() if id not in found}
    for pick, label in store.rounds.picks():
        if label and label.status is LabelStatus.SKIPPED:
            found[pick.chip_id] = ["it was skipped"]
    reasons = {id: "; ".join(found[id]) for id in found if is_open(store.labels.counting(id))}
    # No model has a say in held-out labels, which must not lean toward it.
    trained_on = sets.of(Split.TRAIN).labels
    others = [label for label in trained_on if is_open(label) and label.chip_id not in reasons]
    for _, chip_id, reason in sorted(_disputes(sets, others if n else []))[:n]:
        reasons[chip_id] = reason
    return reasons


def _disputes(sets: LabelledSets, labels: list[Label]) -> Iterator[tuple[float, int, str]]:
    """The agreement, chip and reason of each label that a model which never saw it disputes."""
    store = sets.chips.store
    first_round = {pick.chip_id: pick.round for pick, _ in reversed(store.rounds.picks())}
    by_model = defaultdict(list)
    for label in labels:
        if label.fields is not None and not label.presence_only and label.chip_id in first_round:
            model = _model_before(store, first_round[label.chip_id])
            by_model[model.name if model else ""].append(label)
    if unjudged := by_model.pop("", None):
        log.info("No model is older than %s, to dispute them.", counted(len(unjudged), "label"))
    for name, unseen in by_model.items():
        engine = engine_of(sets.chips.campaign, store.models.named(name))
        examples = map(sets.example, track(unseen, f"Asking the model {name}"))
        for example, classes in sets.protocol.predictions(engine, examples):
            metrics = estimate([sets.protocol.count(example, classes)])
            if (quality := metrics["quality"].value) < DISPUTED:
                reason = f"a model that has not seen it agrees with only {quality:.0%} of it"
                yield quality, example.chip.id, reason


def _model_before(store: Store, round: int) -> Model | None:
    """The newest whose training ended before that round's chips were chosen."""
    made_in = {model.name: model.round or store.models.base_round() for model in store.models.all()}
    earlier = [name for name, number in made_in.items() if number < round]
    return store.models.named(earlier[-1]) if earlier else None


def _as_it_stands(chips: Chips, label: Label) -> list[Region]:
    """What its annotator drew, also if "unusable" or "no fields" then set that aside.

    A skipped chip gets the outlines that it was first offered with.
    """
    grid = chips.grid(label.chip_id)
    outlines = outlines_of(label)
    if label.raw and not outlines.fields:
        sent = offers_under(chips.store, label.round_key or "").get(label.chip_id)
        offered = offered_regions(sent) if sent else []
        if label.status is LabelStatus.SKIPPED:
            return offered
        outlines = resolve(parse_annotation(label.raw).regions, offered, grid, min_pixels=0)
    frame = shapely.box(0, 0, grid.size, grid.size)
    tolerance = 0 if label.origin is Origin.LABEL_STUDIO else TOLERANCE
    fields, unknown = (
        polygons_of((grid.to_pixels(shape) & frame).simplify(tolerance) for shape in shapes)
        for shapes in (outlines.fields, outlines.unknown)
    )
    if label.patch:  # less the ground around it, which alearn adds itself
        beyond = frame - Patch(*label.patch).square
        unknown = [area for area in unknown if (area & beyond).area < COVERED * beyond.area]
    return to_regions(fields, grid.size, unknown)


def _deliver(chips: Chips, client: Client, key: str) -> str | None:
    """Send what a review's project lacks. Return its link, unless all of it is answered."""
    store = chips.store
    waiting = [
        recall
        for recall in store.recalls.unanswered(key)
        if store.chips.get(recall.chip_id).label_id == recall.label_id
    ]
    if not waiting:
        return None
    instructions = own_instructions(chips.campaign)
    name = f"review {store.recalls.review_keys().index(key) + 1}"
    project = client.find_project(key, None) or create_project(chips.campaign, client, name, key)
    delivery = Delivery(chips, client, project, key, round=None)
    absent = delivery.absent([recall.chip_id for recall in waiting])
    assignments = [
        Assignment(
            recall.chip_id,
            offered_regions(recall),
            reason=f"Sent back: {recall.reason}.",
            patch=patch_of(store, recall),
        )
        for recall in waiting
        if recall.chip_id in absent
    ]
    delivery.send(assignments, instructions)
    delivery.settle({recall.chip_id: 1 for recall in waiting})
    return project_link(client.url, project)
