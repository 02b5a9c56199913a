"""Measures one model on one labelled set, by each protocol."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import shapely
from rasterio.features import shapes

import alearn.evaluation.counts
import alearn.evaluation.protocol
from alearn.digests import code_digest, digest
from alearn.evaluation import sizes
from alearn.evaluation.counts import Counts, count_as_ftw
from alearn.evaluation.metrics import Estimate
from alearn.evaluation.polygons import PolygonScore, score_polygons, summarise
from alearn.evaluation.sets import Examples
from alearn.imagery.chip import UNKNOWN, Classes, Example
from alearn.labels import masks, objects
from alearn.labels.revisions import outlines_of
from alearn.labels.tracing import trace
from alearn.model import prediction
from alearn.model.workspace_models import exact_engine, load_model
from alearn.progress import track
from alearn.store import Label, Model, OpenWorkspace
from alearn.store.tables import Metric

if TYPE_CHECKING:
    from alearn.model.checkpoint import Checkpoint
    from alearn.model.torch_engine import TorchEngine

# Stored counts are computed again when the code of one of these modules changes.
COUNTING = alearn.evaluation.counts, alearn.evaluation.protocol, sizes, masks, objects, prediction


@dataclass(frozen=True)
class Measured:
    """A model's metrics on one set, with any further figures that the protocol gives."""

    metrics: dict[str, Estimate]
    details: dict[str, float | None] = field(default_factory=dict)


@dataclass(frozen=True)
class Tally:
    """A chip's counts, with its matched, false and missed objects by size."""

    counts: Counts
    by_size: list[list[int]]

    def of_size(self, index: int) -> Counts:
        """Return the counts with only the objects of one size class."""
        matched, false, missed = self.by_size[index]
        return self.counts._replace(object_tp=matched, object_fp=false, object_fn=missed)


@dataclass(frozen=True)
class Subject:
    """A model to measure. It is loaded only if the stored counts are not enough."""

    workspace: OpenWorkspace
    name: str
    digest: str
    load: Callable[[], "Checkpoint"]

    @classmethod
    def of(cls, workspace: OpenWorkspace, model: Model) -> "Subject":
        """Return the subject for one of the workspace's own models."""
        return cls(workspace, model.name, model.digest, lambda: load_model(workspace, model))

    @classmethod
    def of_checkpoint(cls, workspace: OpenWorkspace, name: str, loaded: "Checkpoint") -> "Subject":
        """Return the subject for a model from outside the workspace."""
        return cls(workspace, name, loaded.digest, lambda: loaded)

    @cached_property
    def engine(self) -> "TorchEngine":
        """The loaded model, ready to predict."""
        return exact_engine(self.workspace.settings, self.load())

    def counts(self, examples: Examples) -> list[Counts]:
        """Return the model's counts on each example, by the default protocol."""
        return [tally.counts for tally in self.tallies(examples)]

    def tallies(self, examples: Examples) -> list[Tally]:
        """Return the tally of each example, reusing stored ones whose inputs have not changed."""
        store = self.workspace.store
        protocol = examples.sets.protocol
        landcover = protocol.masked and examples.sets.chips.landcover.digest
        terms = protocol.min_field_area, protocol.averaged, landcover, code_digest(*COUNTING)
        basis = {
            label.chip_id: digest(label.digest, content, terms)
            for label, content in zip(examples.labels, examples.contents, strict=True)
        }
        tallies = {
            metric.chip_id: Tally(Counts(*metric.counts), metric.by_size)
            for metric in store.metrics.of_model(self.digest)
            if metric.basis == basis.get(metric.chip_id)
        }
        stale = [index for index, id in enumerate(basis) if id not in tallies]
        if not stale:
            return [tallies[id] for id in basis]
        work = (examples[index] for index in track(stale, f"Evaluating {self.name}"))
        fresh = []
        for example, classes in protocol.predictions(self.engine, work):
            id, pixel_area = example.chip.id, example.chip.grid.pixel_area
            counts = protocol.count(example, classes)
            sized = sizes.count_by_size(example.truth, classes, protocol.min_field_area, pixel_area)
            tallies[id] = Tally(counts, sized)
            fresh.append(
                Metric(
                    model_digest=self.digest,
                    chip_id=id,
                    basis=basis[id],
                    counts=list(counts),
                    by_size=sized,
                )
            )
        if self.workspace.is_writer and not protocol.averaged:
            store.metrics.put(fresh)
            store.commit()
        return [tallies[id] for id in basis]


def _by_default(subject: Subject, examples: Examples) -> Measured:
    return Measured(examples.metrics(subject.counts(examples)))


def _as_ftw(subject: Subject, examples: Examples) -> Measured:
    unmasked = replace(examples.sets.protocol, masked=False)
    pairs = unmasked.predictions(subject.engine, track(examples, f"Evaluating {subject.name}"))
    metrics = examples.metrics([count_as_ftw(example.truth, classes) for example, classes in pairs])
    if not metrics["object_f1"].value:  # FTW's formula divides by zero if nothing matches
        metrics["object_f1"] = replace(metrics["object_f1"], value=np.nan)
    return Measured(metrics)


def _as_polygons(subject: Subject, examples: Examples) -> Measured:
    protocol = examples.sets.protocol
    pairs = protocol.predictions(subject.engine, track(examples, f"Evaluating {subject.name}"))
    counts = []
    scores = []
    for label, (example, classes) in zip(examples.labels, pairs, strict=True):
        score = _polygon_score(label, example, classes, protocol.min_field_area)
        scores.append(score)
        false, missed = score.predicted - score.matched, len(score.best_iou) - score.matched
        pixels = protocol.count(example, classes)
        counts.append(pixels._replace(object_tp=score.matched, object_fp=false, object_fn=missed))
    metrics = examples.metrics(counts)
    details = summarise(scores, examples.weights)
    if metrics["object_precision"].defined is None:
        details["predictions_on_no_field"] = None
    return Measured(metrics, details)


PROTOCOLS = {"default": _by_default, "polygons": _as_polygons, "ftw": _as_ftw}


def _polygon_score(label: Label, example: Example, classes: Classes, floor: float) -> PolygonScore:
    if label.fields is None:
        truth = trace(example.truth, min_pixels=1)
    else:
        truth = [example.chip.grid.to_pixels(field) for field in outlines_of(label).fields]
    gaps = shapes(example.truth, mask=example.truth == UNKNOWN)
    unknown = shapely.union_all([shapely.geometry.shape(gap) for gap, _ in gaps])
    return score_polygons(example, classes, truth, trace(classes, min_pixels=1), unknown, floor)
