"""Measures one model on one labelled set, by each protocol."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

import alearn.evaluation.counts
import alearn.evaluation.protocol
from alearn.digests import code_digest, digest
from alearn.evaluation import surroundings, whole_fields
from alearn.evaluation.counts import Counts, count_as_ftw
from alearn.evaluation.metrics import Estimate
from alearn.evaluation.polygons import PolygonScore, score_polygons, summarise
from alearn.evaluation.sets import Examples
from alearn.evaluation.subjects import ModelSubject, Subject
from alearn.imagery.chip import UNKNOWN, Classes, Example, outline_of
from alearn.labels import masks, objects, tracing
from alearn.labels.revisions import is_survey, outlines_of
from alearn.labels.tracing import trace
from alearn.model import blending, prediction
from alearn.model.blending import TILE
from alearn.progress import track
from alearn.store import Label
from alearn.store.tables import Metric

# Stored counts are computed again when the code of one of these modules changes.
COUNTING = [alearn.evaluation.counts, alearn.evaluation.protocol, masks, objects, prediction]
COUNTING += [blending, surroundings, tracing, whole_fields]


@dataclass(frozen=True)
class Measured:
    """A model's metrics on one set, with any further figures that the protocol gives."""

    metrics: dict[str, Estimate]
    details: dict[str, float | None] = field(default_factory=dict)


@dataclass(frozen=True)
class Tally:
    """A chip's counts, with its matched, false and missed objects by size."""

    counts: Counts
    by_size: list[list[float]]

    def of_size(self, index: int) -> Counts:
        """Return the counts with only the objects of one size class."""
        matched, false, missed = self.by_size[index]
        return self.counts._replace(object_tp=matched, object_fp=false, object_fn=missed)


def counts_of(subject: Subject, examples: Examples) -> list[Counts]:
    """Return a subject's counts on each example, by the default protocol."""
    return [tally.counts for tally in tallies_of(subject, examples)]


def tallies_of(subject: Subject, examples: Examples) -> list[Tally]:
    """Return the tally of each example, reusing stored ones whose inputs have not changed."""
    store = subject.workspace.store
    basis = _bases(examples)
    tallies = {
        metric.chip_id: Tally(Counts._make(metric.counts), metric.by_size)
        for metric in store.metrics.of_model(subject.digest)
        if metric.basis == basis.get(metric.chip_id)
    }
    if stale := [row for row, id in enumerate(basis) if id not in tallies]:
        fresh = dict(_count(subject, examples, stale))
        tallies |= fresh
        is_usual = isinstance(subject, ModelSubject) and not examples.sets.protocol.averaged
        if subject.workspace.is_writer and is_usual:
            store.metrics.put(
                [
                    Metric(
                        model_digest=subject.digest,
                        chip_id=id,
                        basis=basis[id],
                        counts=list(tally.counts),
                        by_size=tally.by_size,
                    )
                    for id, tally in fresh.items()
                ]
            )
            store.commit()
    return [tallies[id] for id in basis]


def _bases(examples: Examples) -> dict[int, str]:
    """Return a digest of everything that each chip's counts depend on, except the model."""
    sets = examples.sets
    protocol = sets.protocol
    landcover = protocol.masked and sets.chips.landcover.digest
    terms = protocol.min_field_area, protocol.averaged, landcover, code_digest(*COUNTING)
    bases = {}
    for label, content in zip(examples.labels, examples.contents, strict=True):
        around: list[object] = []
        if examples.are_mapped:
            mosaic, window = sets.mosaic_of(label.chip_id)
            scenes = mosaic.near(window, 3 * max(window.width, TILE)).scenes
            around = [mosaic.width, mosaic.height, window.flatten(), is_survey(label)]
            around += [(scene.band_digests, scene.gains, scene.offsets) for scene in scenes]
        bases[label.chip_id] = digest(label.digest, content, terms, around)
    return bases


def _count(subject: Subject, examples: Examples, rows: list[int]) -> Iterator[tuple[int, Tally]]:
    """Count whole fields where a map is made. The old region's chips are counted by themselves."""
    protocol = examples.sets.protocol
    if examples.are_mapped:
        for example, part, matches in subject.matches(examples, rows):
            counts = matches.replacing_objects_in(protocol.count(example, part.classes))
            yield example.chip.id, Tally(counts, matches.by_size(example.chip.grid.pixel_area))
        return
    work = (examples[row] for row in track(rows, f"Evaluating {subject.name}"))
    for example, classes in subject.classes(protocol, work):
        yield example.chip.id, Tally(protocol.count(example, classes), [])


def _by_default(subject: Subject, examples: Examples) -> Measured:
    return Measured(examples.metrics(counts_of(subject, examples)))


def _by_chip(subject: Subject, examples: Examples) -> Measured:
    protocol = examples.sets.protocol
    pairs = subject.classes(protocol, track(examples, f"Evaluating {subject.name}"))
    return Measured(examples.metrics([protocol.count(*pair) for pair in pairs]))


def _as_ftw(subject: Subject, examples: Examples) -> Measured:
    unmasked = replace(examples.sets.protocol, masked=False)
    pairs = subject.classes(unmasked, track(examples, f"Evaluating {subject.name}"))
    metrics = examples.metrics([count_as_ftw(example.truth, classes) for example, classes in pairs])
    if not metrics["object_f1"].value:  # FTW's formula divides by zero if nothing matches
        metrics["object_f1"] = replace(metrics["object_f1"], value=np.nan)
    return Measured(metrics)


def _as_polygons(subject: Subject, examples: Examples) -> Measured:
    protocol = examples.sets.protocol
    pairs = subject.classes(protocol, track(examples, f"Evaluating {subject.name}"))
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


PROTOCOLS = {"default": _by_default, "chips": _by_chip, "polygons": _as_polygons, "ftw": _as_ftw}


def _polygon_score(label: Label, example: Example, classes: Classes, floor: float) -> PolygonScore:
    if label.fields is None:
        truth = trace(example.truth, min_pixels=1)
    else:
        truth = [example.chip.grid.to_pixels(field) for field in outlines_of(label).fields]
    unknown = outline_of(example.truth == UNKNOWN)
    return score_polygons(example, classes, truth, trace(classes, min_pixels=1), unknown, floor)
