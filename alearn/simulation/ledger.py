"""What an arm had paid after each round, and what it had got."""

from alearn.campaign.campaign import Campaign
from alearn.campaign.chips import Chips
from alearn.campaign.cost import Costs
from alearn.campaign.labelling import outlines_of
from alearn.campaign.measuring import Subject, counts_of
from alearn.campaign.sets import LabelledSets
from alearn.labels.effort import Rates
from alearn.labels.outlines import polygons_of
from alearn.results import Run
from alearn.states import RoundState, Split
from alearn.store.tables import Label, Model


def runs_of(campaign: Campaign, arm: str) -> list[Run]:
    """The model in use after each round, and what had been paid by then."""
    store = campaign.store
    sets = LabelledSets(Chips(campaign))
    traced = sets.of(Split.TRAIN).labels
    held_out = [*sets.of(Split.VAL).labels, *sets.of(Split.TEST).labels]
    costs = Costs(sets.chips)
    stages = [] if store.models.base_round() else [(0, 0, store.models.of_round(0)[0])]
    for round in store.rounds.all():
        if round.training:
            is_kept = round.state is RoundState.CLOSED
            model = store.models.result_of(round) if is_kept else stages[-1][2]
            stages.append((round.number, round.training["chips"], model))
    runs = []
    for number, chips, model in stages:
        paid = [label for label in traced if (label.round or 0) <= number]
        fields = sum(_count_fields(sets.chips, label) for label in paid)
        figures = *_accuracy(sets, model, Split.TEST), *_accuracy(sets, model, Split.VAL)
        measuring = [label for label in held_out if (label.round or 0) <= max(number, 1)]
        work = *_work(costs, paid + measuring), *_work(costs, measuring)
        runs.append(Run(arm, campaign.settings.seed, number, chips, fields, *figures, *work))
    return runs


def _work(costs: Costs, labels: list[Label]) -> tuple[int, float]:
    """Clicks, and minutes at the assumed rates."""
    clicks = [costs.effort(label).clicks for label in labels]
    return sum(clicks), float(Rates().minutes(clicks).sum())


def _count_fields(chips: Chips, label: Label) -> int:
    frame = chips.grid(label.chip_id).footprint
    return len(polygons_of(field & frame for field in outlines_of(label).fields))


def _accuracy(sets: LabelledSets, model: Model, split: Split) -> tuple[float | None, float | None]:
    subject = Subject.of(sets.chips.campaign, model)
    examples = sets.of(split)
    metrics = examples.metrics(counts_of(sets, subject, examples))
    return metrics["pixel_iou"].defined, metrics["object_f1"].defined
