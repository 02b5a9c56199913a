"""Forecasts the gain from more labels, using each round's accuracy and hours of labelling."""

from dataclasses import asdict

from alearn.evaluation.forecast import LearningCurve
from alearn.evaluation.results import Evaluation, Forecast
from alearn.evaluation.sets import LabelledSets
from alearn.labels.derived import stored_by_label
from alearn.labels.patches import Patch
from alearn.model.workspace_models import listed_as
from alearn.selection import cost, effort
from alearn.selection.cost import Costs
from alearn.states import RoundState, Split
from alearn.store import Label, OpenWorkspace, Store


def update_forecast(
    workspace: OpenWorkspace, sets: LabelledSets, evaluation: Evaluation
) -> Forecast:
    """Return the forecast, and store it for `status`, which does not measure models."""
    store = workspace.store
    with stored_by_label(workspace, "efforts", cost, effort) as efforts:
        forecast = _curve(store, sets, evaluation, Costs(workspace, sets.chips, efforts)).forecast()
    if workspace.is_writer:
        store.properties.set("forecast", asdict(forecast))
        store.commit()
    return forecast


def _curve(store: Store, sets: LabelledSets, evaluation: Evaluation, costs: Costs) -> LearningCurve:
    """Return object F1 on test by hours. Of rounds with the same labels, the last is used."""
    accepted = [round for round in store.rounds.trained() if round.state is RoundState.CLOSED]
    labels = sets.of(Split.TRAIN).labels
    f1 = {f"{row.round}:{row.model}": row.object_f1 for row in evaluation.rows if row.set == "test"}
    if len(accepted) < 2 or not labels:
        return LearningCurve([], [])
    picks = [pick for pick, _ in store.rounds.picks()]
    first_sent = {pick.chip_id: pick.round for pick in reversed(picks)}
    labels.sort(key=lambda label: (first_sent.get(label.chip_id, 0), label.id))
    patches = {pick.chip_id: Patch(*pick.patch) for pick in picks if pick.patch}

    def minutes(label: Label, number: int) -> float:
        """Return the time spent up to a round, when perhaps only a patch had been labelled."""
        only_patch = label.chip_id in patches and not label.patch and (label.round or 0) > number
        share = (patches[label.chip_id].side / sets.chips.size) ** 2 if only_patch else 1
        return costs.label_minutes(label) * share

    points = {}
    for round in accepted:
        score = f1.get(listed_as(store, store.models.result_of(round)).name)
        if round.training and score is not None:
            trained_on = labels[: round.training["chips"]]
            points[sum(minutes(label, round.number) for label in trained_on) / 60] = score
    return LearningCurve(list(points), list(points.values()))
