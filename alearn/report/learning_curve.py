"""Forecasts the gain from a round of the team's usual length, by training and by checking."""

from dataclasses import asdict

import numpy as np

from alearn.evaluation.forecast import LearningCurve, verdict_on
from alearn.evaluation.results import Evaluation, Forecast, Gain
from alearn.evaluation.sets import LabelledSets
from alearn.evaluation.verdicts import direction
from alearn.labels.derived import stored_by_label
from alearn.labels.patches import Patch
from alearn.model.workspace_models import listed_as
from alearn.selection import cost, effort
from alearn.selection.cost import Costs
from alearn.states import RoundState, Split
from alearn.store import Label, OpenWorkspace, Store

FIRST_HOURS = 10
"""The length of a round, until the team has done one."""


def update_forecast(
    workspace: OpenWorkspace, sets: LabelledSets, evaluation: Evaluation
) -> Forecast:
    """Return the forecast, and store it for `status`, which does not measure models."""
    store = workspace.store
    with stored_by_label(workspace, "efforts", cost, effort) as efforts:
        forecast = _forecast(store, sets, evaluation, Costs(workspace, sets.chips, efforts))
    if workspace.is_writer:
        store.properties.set("forecast", asdict(forecast))
        store.commit()
    return forecast


def _forecast(store: Store, sets: LabelledSets, evaluation: Evaluation, costs: Costs) -> Forecast:
    spent = _hours_by_model(store, sets, costs)
    lengths = np.diff([0, *sorted(set(spent.values()) - {0})])
    hours_per_chip, chip_hectares = _average_chip(sets, costs)
    in_pool = hours_per_chip * len(sets.chips.pool())
    if not in_pool:
        return Forecast("no chips left", [])
    usual = np.median(lengths) if len(lengths) else FIRST_HOURS
    hours = min(float(f"{usual:.1g}"), float(f"{in_pool:.2g}"))
    rows = {f"{row.round}:{row.model}": row for row in evaluation.rows if row.set == "test"}
    setback = _last_round_did_harm(store, evaluation)

    def gain_in(metric: str) -> Gain | None:
        values = {name: getattr(row, metric) for name, row in rows.items()}
        # Of rounds with the same labels, the last is used.
        points = {
            at: values[name] for name, at in spent.items() if at and values.get(name) is not None
        }
        current = values.get(evaluation.in_use or "")
        return LearningCurve(list(points), list(points.values()), current, setback).gain(hours)

    gain = gain_in("object_f1")
    by_training = by_checking = None
    if layer := evaluation.layer:
        if right := gain and gain_in("right_farmland"):
            by_training = Gain(
                hours, *((1 - layer.checked) * end for end in (right.low, right.high))
            )
        share = min(hours / hours_per_chip * chip_hectares / max(layer.unchecked_hectares, 1e-6), 1)
        least, most = layer.interval or (layer.right_farmland,) * 2
        by_checking = Gain(hours, share * (1 - most), share * (1 - least))
    return Forecast(verdict_on(gain), [gain] if gain else [], by_training, by_checking)


def _average_chip(sets: LabelledSets, costs: Costs) -> tuple[float, float]:
    """Return the hours that tracing an average chip of the area takes, and its hectares."""
    sample = sets.of(Split.TEST) or sets.of(Split.VAL)
    if not sample:
        return costs.typical_minutes / 60, 0
    minutes = np.average(list(map(costs.label_minutes, sample.labels)), weights=sample.weights)
    grid = sets.chips.grid(sample.labels[0].chip_id)
    return float(minutes) / 60, grid.pixel_area * grid.size**2 / 10_000


def _last_round_did_harm(store: Store, evaluation: Evaluation) -> bool:
    for round in store.rounds.trained()[-1:]:
        changes = [c for c in evaluation.changes if (c.round, c.set) == (round.number, "test")]
        return round.state is RoundState.REJECTED or direction(changes).is_harm
    return False


def _hours_by_model(store: Store, sets: LabelledSets, costs: Costs) -> dict[str, float]:
    """Return the hours of labelling behind the model that each accepted round ended with."""
    labels = sets.of(Split.TRAIN).labels
    picks = [pick for pick, _ in store.rounds.picks()]
    first_sent = {pick.chip_id: pick.round for pick in reversed(picks)}
    labels.sort(key=lambda label: (first_sent.get(label.chip_id, 0), label.id))
    patches = {pick.chip_id: Patch(*pick.patch) for pick in picks if pick.patch}

    def minutes(label: Label, number: int) -> float:
        """Return the time spent up to a round, when perhaps only a patch had been labelled."""
        only_patch = label.chip_id in patches and not label.patch and (label.round or 0) > number
        share = (patches[label.chip_id].side / sets.chips.size) ** 2 if only_patch else 1
        return costs.label_minutes(label) * share

    return {
        listed_as(store, store.models.result_of(round)).name: sum(
            minutes(label, round.number) / 60 for label in labels[: round.training["chips"]]
        )
        for round in store.rounds.trained()
        if round.training and round.state is RoundState.CLOSED
    }
