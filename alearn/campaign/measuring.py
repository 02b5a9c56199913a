"""Measures one model on one labelled set, by each protocol."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import shapely
from rasterio.features import shapes

import alearn.chips.regions
import alearn.evaluation.counts
import alearn.evaluation.protocol
import alearn.evaluation.sizes
import alearn.labels.masks
import alearn.model.prediction
from alearn.campaign.campaign import Campaign
from alearn.campaign.labelling import outlines_of
from alearn.campaign.models import exact_engine, load_model
from alearn.campaign.sets import Examples, LabelledSets
from alearn.chips.chip import UNKNOWN, Classes, Example
from alearn.digests import code_digest, digest
from alearn.evaluation.counts import Counts, count_as_ftw
from alearn.evaluation.metrics import Estimate
from alearn.evaluation.polygons import PolygonScore, score_polygons, summarise
from alearn.evaluation.sizes import count_by_size
from alearn.labels.tracing import trace
from alearn.progress import track
from alearn.store.tables import Label, Metric, Model

if TYPE_CHECKING:
    from alearn.model.checkpoint import Checkpoint
    from alearn.model.torch_engine import TorchEngine

COUNTING_CODE = (
    alearn.chips.regions,
    alearn.evaluation.counts,
    alearn.evaluation.protocol,
    alearn.evaluation.sizes,
    alearn.labels.masks,
    alearn.model.prediction,
)
"""Stored counts go stale when one of these modules changes."""


@dataclass(frozen=True)
class Subject:
    """A model to measure, which is loaded only if something is not stored yet."""

    campaign: Campaign
    name: str
    digest: str
    load: Callable[[], "Checkpoint"]

    @classmethod
    def of(cls, campaign: Campaign, model: Model) -> "Subject":
        return cls(campaign, model.name, model.digest, lambda: load_model(campaign, model))

    @cached_property
    def engine(self) -> "TorchEngine":
        return exact_engine(self.campaign, self.load())


@dataclass(frozen=True)
class Measured:
    """A set's metrics, and whatever else the protocol has to say."""

    metrics: dict[str, Estimate]
    details: dict[str, float | None] = field(default_factory=dict)


@dataclass(frozen=True)
class Tally:
    """A chip's counts, with its matched, false and missed objects by size."""

    counts: Counts
    by_size: list[list[int]]

    def of_size(self, index: int) -> Counts:
        matched, false, missed = self.by_size[index]
        return self.counts._replace(object_tp=matched, object_fp=false, object_fn=missed)


def counts_of(sets: LabelledSets, subject: Subject, examples: Examples) -> list[Counts]:
    return [tally.counts for tally in tallies_of(sets, subject, examples)]


def tallies_of(sets: LabelledSets, subject: Subject, examples: Examples) -> list[Tally]:
    """Of each example, in order. They are stored, until anything under them changes."""
    store = sets.chips.store
    protocol = sets.protocol
    landcover = protocol.masked and sets.chips.landcover.digest
    terms = protocol.min_field_area, protocol.averaged, landcover, code_digest(*COUNTING_CODE)
    basis = {
        label.chip_id: digest(label.digest, content, terms)
        for label, content in zip(examples.labels, examples.contents, strict=True)
    }
    tallies = {
        metric.chip_id: Tally(Counts(*metric.counts), metric.by_size)
        for metric in store.metrics.of_model(subject.digest)
        if metric.basis == basis.get(metric.chip_id)
    }
    stale = [index for index, id in enumerate(basis) if id not in tallies]
    if not stale:
        return [tallies[id] for id in basis]
    is_stored = sets.chips.campaign.is_writer and not protocol.averaged
    work = (examples[index] for index in track(stale, f"Evaluating {subject.name}"))
    fresh = []
    for example, classes in protocol.predictions(subject.engine, work):
        id = example.chip.id
        counts = protocol.count(example, classes)
        by_size = count_by_size(
            example.truth, classes, protocol.min_field_area, example.chip.grid.pixel_area
        )
        tallies[id] = Tally(counts, by_size)
        fresh.append(
            Metric(
                model_digest=subject.digest,
                chip_id=id,
                basis=basis[id],
                counts=list(counts),
                by_size=by_size,
            )
        )
    if is_stored:
        store.metrics.put(fresh)
        store.commit()
    return [tallies[id] for id in basis]


def _by_default(sets: LabelledSets, subject: Subject, examples: Examples) -> Measured:
    return Measured(examples.metrics(counts_of(sets, subject, examples)))


def _as_ftw(sets: LabelledSets, subject: Subject, examples: Examples) -> Measured:
    unmasked = replace(sets.protocol, masked=False)
    pairs = unmasked.predictions(subject.engine, _tracked(subject, examples))
    counts = [count_as_ftw(example.truth, classes) for example, classes in pairs]
    metrics = examples.metrics(counts)
    if not metrics["object_f1"].value:  # it divides precision times recall by their sum
        metrics["object_f1"] = replace(metrics["object_f1"], value=np.nan)
    return Measured(metrics)


def _as_polygons(sets: LabelledSets, subject: Subject, examples: Examples) -> Measured:
    protocol = sets.protocol
    pairs = protocol.predictions(subject.engine, _tracked(subject, examples))
    counts = []
    scores = []
    for label, (example, classes) in zip(examples.labels, pairs, strict=True):
        score = _polygon_score(label, example, classes, protocol.min_field_area)
        scores.append(score)
        counts.append(
            protocol.count(example, classes)._replace(
                object_tp=score.matched,
                object_fp=score.predicted - score.matched,
                object_fn=len(score.best_iou) - score.matched,
            )
        )
    metrics = examples.metrics(counts)
    details = summarise(scores, examples.weights)
    if metrics["object_precision"].defined is None:
        details["predictions_on_no_field"] = None
    return Measured(metrics, details)


PROTOCOLS: dict[str, Callable[[LabelledSets, Subject, Examples], Measured]] = {
    "default": _by_default,
    "polygons": _as_polygons,
    "ftw": _as_ftw,
}


def _tracked(subject: Subject, examples: Examples) -> Iterator[Example]:
    return track(examples, f"Evaluating {subject.name}")


def _polygon_score(label: Label, example: Example, classes: Classes, floor: float) -> PolygonScore:
    if label.fields is None:
        truth = trace(example.truth, min_pixels=1)
    else:
        truth = [example.chip.grid.to_pixels(field) for field in outlines_of(label).fields]
    gaps = shapes(example.truth, mask=example.truth == UNKNOWN)
    unknown = shapely.union_all([shapely.geometry.shape(gap) for gap, _ in gaps])
    return score_polygons(example, classes, truth, trace(classes, min_pixels=1), unknown, floor)
