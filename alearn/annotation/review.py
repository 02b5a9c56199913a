"""Sends doubtful labels back to the annotators, in a project of their own."""

import logging
import secrets
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, replace

import shapely

from alearn.annotation.delivery import Assignment, Delivery, create_project, own_instructions
from alearn.annotation.options import ReviewOptions
from alearn.annotation.results import Reviewed, SentBack
from alearn.annotation.server import connect
from alearn.errors import RoundError
from alearn.evaluation.flags import summarise_rounds
from alearn.evaluation.metrics import estimate
from alearn.evaluation.sets import LabelledSets
from alearn.gestures.corrections import failed_cuts
from alearn.gestures.drawing import Region, read_drawing
from alearn.gestures.editing import resolve, to_regions
from alearn.gestures.messages import Reason
from alearn.gestures.sent import offered_regions, patch_of, sent_in_project
from alearn.imagery.workspace_chips import Chips
from alearn.labels.annotators import annotator_name
from alearn.labels.outlines import polygons_of
from alearn.labels.patches import Patch
from alearn.labels.revisions import outlines_of
from alearn.labels.surveys import MIN_COVERED_SHARE
from alearn.model.workspace_models import engine_of
from alearn.progress import track
from alearn.states import LabelStatus, Origin, Split
from alearn.store import Label, OpenWorkspace, ReviewRequest, Store
from alearn.words import counted
from connectors.label_studio.address import project_link
from connectors.label_studio.client import Client

log = logging.getLogger(__name__)

MIN_QUALITY = 0.8
"""A label that a model matches at least this well, by the metric `quality`, needs no review."""

TOLERANCE = 0.1
"""A survey is simplified by this many pixels, since the editor cannot hold all its vertices."""


def review(workspace: OpenWorkspace, options: ReviewOptions) -> Reviewed:
    """Send back flagged and skipped chips, and the `n` labels that differ most from a model."""
    if options.n < 0:
        raise RoundError("--n must not be negative. Give 0 to send only flagged and skipped chips.")
    store = workspace.store
    sets = LabelledSets(workspace, Chips(workspace))
    client = None if options.dry_run else workspace.resources.enter_context(connect(workspace))
    found = _reasons(workspace, sets, options.n)
    labels = [label for label, _ in found.values()]
    reasons = {id: reason for id, (_, reason) in found.items()}
    chips = [
        SentBack(label.chip_id, annotator_name(store, label), reasons[label.chip_id])
        for label in labels
    ]
    if client is None:
        return Reviewed(chips, None, dry_run=True)
    key = secrets.token_hex(4)
    for label in labels:
        offered = [asdict(region) for region in _regions_of(store, sets.chips, label)]
        reason = reasons[label.chip_id]
        request = ReviewRequest(
            key=key, chip_id=label.chip_id, label_id=label.id, reason=reason, offered=offered
        )
        store.review_requests.add([request])
    workspace.save()
    links = [
        _deliver(workspace, sets.chips, client, key) for key in store.review_requests.review_keys()
    ]
    return Reviewed(chips, next(filter(None, reversed(links)), None))


def _reasons(workspace: OpenWorkspace, sets: LabelledSets, n: int) -> dict[int, tuple[Label, str]]:
    """Return a label and a reason by chip. None is sent back twice, and a review is final."""
    store = workspace.store
    already_sent = {request.label_id for request in store.review_requests.for_review()}

    def can_be_sent(label: Label) -> bool:
        return label.id not in already_sent and not label.is_review

    answers = {(pick.round, pick.chip_id): label for pick, label in store.rounds.picks() if label}
    found = defaultdict(list)
    for totals in summarise_rounds(workspace, sets, store.rounds.all()):
        for flag in totals.flags:
            if label := answers.get((totals.round, flag.chip)) or store.labels.counting(flag.chip):
                found[label.id].append(flag.reason)
    for split in (Split.VAL, Split.TEST):  # labels from another workspace belong to no round
        for id, flags in sets.flagged(split).items():
            if label := store.labels.counting(id):
                found.setdefault(label.id, flags)
    for label in answers.values():
        if label.status is LabelStatus.SKIPPED:
            found[label.id] = [Reason.SKIPPED()]
    flagged = filter(can_be_sent, map(store.labels.get, found))
    reasons = {label.chip_id: (label, "; ".join(found[label.id])) for label in flagged}
    # No model chooses held-out labels for review, because it must not influence them.
    trained_on = filter(can_be_sent, sets.of(Split.TRAIN).labels if n else [])
    others = {label.chip_id: label for label in trained_on if label.chip_id not in reasons}
    for _, chip_id, reason in sorted(_disagreements(workspace, sets, [*others.values()]))[:n]:
        reasons[chip_id] = others[chip_id], reason
    return reasons


def _disagreements(
    workspace: OpenWorkspace, sets: LabelledSets, labels: list[Label]
) -> Iterator[tuple[float, int, str]]:
    """Yield quality, chip and reason where a label differs from a model not trained on it."""
    store = workspace.store
    first_round = {pick.chip_id: pick.round for pick, _ in reversed(store.rounds.picks())}
    by_model = defaultdict(list)
    for label in labels:
        if label.fields is not None and not label.presence_only and label.chip_id in first_round:
            by_model[_model_before(store, first_round[label.chip_id])].append(label)
    if count := len(by_model.pop("", [])):
        were, them = ("was", "it") if count == 1 else ("were", "them")
        log.info(
            f"{counted(count, 'label')} {were} not checked against a model, because every model "
            f"was trained on {them}."
        )
    for name, unseen in by_model.items():
        engine = engine_of(workspace, store.models.named(name))
        examples = map(sets.example, track(unseen, f"Checking labels against the model {name}"))
        for example, classes in sets.protocol.predictions(engine, examples):
            metrics = estimate([sets.protocol.count(example, classes)])
            if (quality := metrics["quality"].value) < MIN_QUALITY:
                yield quality, example.chip.id, Reason.MODEL_DISAGREES(f"{quality:.0%}")


def _model_before(store: Store, round: int) -> str:
    """Return the name of the newest model that was trained before a round, or else ""."""
    earlier = [m for m in store.models.all() if (m.round or store.models.base_round()) < round]
    return earlier[-1].name if earlier else ""


def _regions_of(store: Store, chips: Chips, label: Label) -> list[Region]:
    """Return what a label's annotator drew, even if "unusable" or "no fields" overrode it.

    A cut that divided nothing is kept, so that it can be finished or deleted. A skipped chip gets
    the outlines that it was first offered with.
    """
    grid = chips.grid(label.chip_id)
    outlines = outlines_of(label)
    drawn = read_drawing(label.raw).regions if label.raw else []
    if label.raw and not outlines.fields:
        sent = sent_in_project(store, label.round_key or "").get(label.chip_id)
        offered = offered_regions(sent) if sent else []
        if label.status is LabelStatus.SKIPPED:
            return offered
        outlines = resolve(drawn, offered, grid, 0, Patch.from_column(label.patch))
    frame = shapely.box(0, 0, grid.size, grid.size)
    tolerance = 0 if label.origin is Origin.LABEL_STUDIO else TOLERANCE
    fields, unknown = (
        polygons_of((grid.to_pixels(shape) & frame).simplify(tolerance) for shape in shapes)
        for shapes in (outlines.fields, outlines.unknown)
    )
    if label.patch:  # drop the unknown area around the patch, which alearn adds itself
        beyond = frame - Patch(*label.patch).square
        unknown = [
            area for area in unknown if (area & beyond).area < MIN_COVERED_SHARE * beyond.area
        ]
    cuts = enumerate(failed_cuts(drawn, fields, grid.size))
    return to_regions(fields, grid.size, unknown) + [replace(cut, id=f"cut{n}") for n, cut in cuts]


def _deliver(workspace: OpenWorkspace, chips: Chips, client: Client, key: str) -> str | None:
    """Send what a review's project lacks. Return its link, unless all of it is answered."""
    store = workspace.store
    waiting = store.review_requests.waiting(key)
    if not waiting:
        return None
    instructions = own_instructions(workspace)
    project = client.find_project(key, None)
    if not project:
        number = store.review_requests.review_keys().index(key) + 1
        project = create_project(workspace.settings, client, f"review {number}", key)
    delivery = Delivery(workspace, chips, client, project, key, round=None)
    assignments = [
        Assignment(
            request.chip_id,
            offered_regions(request),
            reason=request.reason,
            patch=patch_of(store, request),
        )
        for request in waiting
    ]
    delivery.send(assignments, instructions)
    delivery.finish({request.chip_id: 1 for request in waiting})
    link = project_link(client.url, project)
    store.properties.set("review_links", store.properties.get("review_links", {}) | {key: link})
    workspace.save()
    return link
