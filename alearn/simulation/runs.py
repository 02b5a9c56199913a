"""Measures a simulated workspace's labelling cost and accuracy after each round."""

from alearn.evaluation.measuring import counts_of
from alearn.evaluation.sets import Examples, LabelledSets
from alearn.evaluation.subjects import ModelSubject, Subject
from alearn.imagery.workspace_chips import Chips
from alearn.labels.outlines import polygons_of
from alearn.labels.revisions import outlines_of
from alearn.selection.cost import Costs
from alearn.selection.effort import Rates
from alearn.simulation.results import Run
from alearn.states import RoundState, Split
from alearn.store import Label, OpenWorkspace


def runs_of(workspace: OpenWorkspace, arm: str) -> list[Run]:
    """Return the accuracy of the model in use after each round, and the cost up to then."""
    store = workspace.store
    sets = LabelledSets(workspace, Chips(workspace))
    training = sets.of(Split.TRAIN).labels
    val, test = sets.of(Split.VAL), sets.of(Split.TEST)
    held_out = [*val.labels, *test.labels]
    costs = Costs(workspace, sets.chips)
    stages = [] if store.models.base_round() else [(0, 0, store.models.of_round(0)[0])]
    for round in store.rounds.all():
        if round.training:
            is_kept = round.state is RoundState.CLOSED
            model = store.models.result_of(round) if is_kept else stages[-1][2]
            stages.append((round.number, round.training["chips"], model))
    runs = []
    for number, chips, model in stages:
        so_far = [label for label in training if (label.round or 0) <= number]
        fields = sum(_count_fields(sets.chips, label) for label in so_far)
        subject = ModelSubject.of(workspace, model)
        figures = *_accuracy(subject, test), *_accuracy(subject, val)
        held_so_far = [label for label in held_out if (label.round or 0) <= max(number, 1)]
        work = *_work(costs, so_far + held_so_far), *_work(costs, held_so_far)
        runs.append(Run(arm, workspace.settings.seed, number, chips, fields, *figures, *work))
    return runs


def _work(costs: Costs, labels: list[Label]) -> tuple[int, float]:
    """Return the clicks that the labels take, and the minutes at the default rates."""
    clicks = [costs.effort(label).clicks for label in labels]
    return sum(clicks), float(Rates().minutes(clicks).sum())


def _count_fields(chips: Chips, label: Label) -> int:
    frame = chips.grid(label.chip_id).footprint
    return len(polygons_of(field & frame for field in outlines_of(label).fields))


def _accuracy(subject: Subject, examples: Examples) -> tuple[float | None, float | None]:
    metrics = examples.metrics(counts_of(subject, examples))
    return metrics["pixel_iou"].defined, metrics["object_f1"].defined
