"""Scores every model on the held-out chips."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import shapely
from rasterio.features import shapes

from alearn.chips.chip import UNKNOWN, Classes, Example
from alearn.errors import AlearnError
from alearn.evaluation import robustness
from alearn.evaluation.counts import Counts, count_as_ftw
from alearn.evaluation.metrics import METRICS, Estimate, estimate
from alearn.evaluation.polygons import PolygonScore, score_polygons, summarise
from alearn.labels.tracing import trace
from alearn.progress import track
from alearn.results import Change, Evaluation, Robustness, Row
from alearn.store.chips import Chips, Examples
from alearn.store.labels import outlines_of
from alearn.store.metrics import counts_of
from alearn.store.models import predictor_of, successions
from alearn.store.store import Store
from alearn.store.tables import Label, Model

Measured = tuple[dict[str, Estimate], dict[str, float | None]]
"""A set's metrics, and whatever else the protocol has to say."""


def evaluate(store: Store, protocol: str = "default", with_robustness: bool = False) -> Evaluation:
    if protocol not in PROTOCOLS:
        raise AlearnError(f"There is no protocol {protocol!r}. Use one of: {', '.join(PROTOCOLS)}.")
    chips = Chips(store)
    sets = chips.held_out()
    distinct = {model.digest: model for model in store.models()}
    measured = {
        (digest, name): PROTOCOLS[protocol](chips, model, examples)
        for digest, model in distinct.items()
        for name, examples in sets.items()
    }
    rows = [
        _row(model, name, len(examples), *measured[model.digest, name])
        for model in store.models()
        for name, examples in sets.items()
    ]
    changes = [
        Change(after.round, name, metric, change.value, change.interval, change.sign == 0)
        for before, after in successions(store)
        for name in sets
        for metric in METRICS
        for change in [
            measured[after.digest, name][0][metric] - measured[before.digest, name][0][metric]
        ]
        if change.defined is not None
    ]
    return Evaluation(protocol, rows, changes, _robustness(chips, sets) if with_robustness else [])


def _default(chips: Chips, model: Model, examples: Examples) -> Measured:
    return estimate(counts_of(chips, model, examples)), {}


def _as_ftw(chips: Chips, model: Model, examples: Examples) -> Measured:
    unmasked, predictor = replace(chips.protocol, masked=False), predictor_of(chips.store, model)
    pairs = unmasked.predictions(predictor, track(examples, f"Evaluating round {model.round}"))
    metrics = estimate([count_as_ftw(example.truth, classes) for example, classes in pairs])
    if not metrics["object_f1"].value:  # it divides precision times recall by their sum
        metrics["object_f1"] = replace(metrics["object_f1"], value=np.nan)
    return metrics, {}


def _as_polygons(chips: Chips, model: Model, examples: Examples) -> Measured:
    protocol, predictor = chips.protocol, predictor_of(chips.store, model)
    pairs = protocol.predictions(predictor, track(examples, f"Evaluating round {model.round}"))
    counts: list[Counts] = []
    scores = []
    for label, (example, classes) in zip(examples.labels, pairs, strict=True):
        scores.append(score := _polygon_score(label, example, classes, protocol.min_field_area))
        counts.append(
            protocol.count(example, classes)._replace(
                object_tp=score.matched,
                object_fp=score.predicted - score.matched,
                object_fn=len(score.best_iou) - score.matched,
            )
        )
    metrics, details = estimate(counts), summarise(scores)
    if metrics["object_precision"].defined is None:
        details["predictions_on_no_field"] = None
    return metrics, details


PROTOCOLS: dict[str, Callable[[Chips, Model, Examples], Measured]] = {
    "default": _default,
    "polygons": _as_polygons,
    "ftw": _as_ftw,
}


def _polygon_score(label: Label, example: Example, classes: Classes, floor: float) -> PolygonScore:
    if label.origin == "ftw":
        truth = trace(example.truth, min_pixels=1)
    else:
        truth = [example.chip.grid.to_pixels(field) for field in outlines_of(label).fields]
    gaps = shapes(example.truth, mask=example.truth == UNKNOWN)
    unknown = shapely.union_all([shapely.geometry.shape(gap) for gap, _ in gaps])
    return score_polygons(example, classes, truth, trace(classes, min_pixels=1), unknown, floor)


def _row(
    model: Model,
    set: str,
    chips: int,
    metrics: dict[str, Estimate],
    details: dict[str, float | None],
) -> Row:
    values = {name: metrics[name].defined for name in METRICS}
    intervals = {name: metrics[name].interval for name in METRICS}
    return Row(
        model.round, model.kind, set, **values, chips=chips, intervals=intervals, details=details
    )


def _robustness(chips: Chips, sets: dict[str, Examples]) -> list[Robustness]:
    """Of the base and the current model, on the test chips or else on val."""
    name = next((name for name in ("test", "val") if name in sets), None)
    accepted = chips.store.accepted_models()
    if name is None or not accepted:
        return []
    results = []
    models = {model.digest: model for model in (accepted[0], accepted[-1])}
    for model in track(models.values(), "Measuring robustness"):
        predictor = predictor_of(chips.store, model)
        consistency = robustness.translation_consistency(predictor, sets[name])
        changes = robustness.sensitivities(predictor, sets[name], chips.protocol)
        results.append(Robustness(model.round, model.kind, name, consistency, **changes))
    return results
