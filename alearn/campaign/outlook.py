"""Sets each round's accuracy against the hours of its labels, to forecast the next."""

from dataclasses import asdict

from alearn.campaign.cost import Costs
from alearn.campaign.models import shown_as
from alearn.campaign.sets import LabelledSets
from alearn.evaluation.forecast import LearningCurve
from alearn.labels.patches import Patch
from alearn.results import Evaluation, Forecast
from alearn.states import RoundState, Split
from alearn.store.tables import Label


def update_forecast(sets: LabelledSets, evaluation: Evaluation) -> Forecast:
    """It is also stored, for `status`, which measures nothing."""
    store = sets.chips.store
    forecast = _curve(sets, evaluation).forecast()
    if sets.chips.campaign.is_writer:
        store.properties.set("forecast", asdict(forecast))
        store.commit()
    return forecast


def _curve(sets: LabelledSets, evaluation: Evaluation) -> LearningCurve:
    """On test. Of rounds on the same labels, the last speaks."""
    store = sets.chips.store
    kept = [round for round in store.rounds.all() if round.state is RoundState.CLOSED]
    labels = sets.of(Split.TRAIN).labels
    f1 = {f"{row.round}:{row.model}": row.object_f1 for row in evaluation.rows if row.set == "test"}
    if len(kept) < 2 or not labels:
        return LearningCurve([], [])
    costs = Costs(sets.chips)
    picks = [pick for pick, _ in store.rounds.picks()]
    first_sent = {pick.chip_id: pick.round for pick in reversed(picks)}
    labels.sort(key=lambda label: (first_sent.get(label.chip_id, 0), label.id))
    patches = {pick.chip_id: Patch(*pick.patch) for pick in picks if pick.patch}

    def minutes(label: Label, number: int) -> float:
        """By that round. The rest of a chip may have come later."""
        is_early = label.chip_id in patches and not label.patch and (label.round or 0) > number
        share = (patches[label.chip_id].side / sets.chips.size) ** 2 if is_early else 1
        return costs.of_label(label) * share

    points = {}
    for round in kept:
        figure = f1.get(shown_as(store, store.models.result_of(round)).name)
        if round.training and figure is not None:
            learned = labels[: round.training["chips"]]
            points[sum(minutes(label, round.number) for label in learned) / 60] = figure
    return LearningCurve(list(points), list(points.values()))
