"""Scores every model on the held-out chips."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from alearn.campaign.breakdown import break_down
from alearn.campaign.campaign import Campaign
from alearn.campaign.chips import Chips
from alearn.campaign.evaluation import evaluate_models
from alearn.campaign.measuring import Subject
from alearn.campaign.models import engine_of
from alearn.campaign.sets import LabelledSets
from alearn.chips.zones import Zones
from alearn.progress import track
from alearn.results import Evaluation, Robustness


def evaluate(
    campaign: Campaign,
    protocol: str,
    with_robustness: bool,
    others: Sequence[str],
    averaged: bool,
    zones_file: Path | None,
) -> Evaluation:
    """`others` are checkpoints or published names, to be scored beside the workspace's models."""
    sets = LabelledSets(Chips(campaign), averaged)
    zones_file = campaign.zones_file(zones_file)
    zones = Zones.read(zones_file) if zones_file else None
    evaluation = evaluate_models(sets, protocol, [_subject(campaign, name) for name in others])
    evaluation = replace(evaluation, breakdown=break_down(sets, zones))
    return _with_robustness(sets, evaluation) if with_robustness else evaluation


def _subject(campaign: Campaign, name: str) -> Subject:
    from alearn.model.catalogue import load_base

    checkpoint = load_base(name)
    return Subject(campaign, name, checkpoint.digest, lambda: checkpoint)


def _with_robustness(sets: LabelledSets, evaluation: Evaluation) -> Evaluation:
    """Of the base and the model in use, on the test chips or else on val."""
    from alearn.evaluation import robustness

    campaign = sets.chips.campaign
    held_out = sets.held_out()
    name = next((name for name in ("test", "val") if name in held_out), None)
    if name is None:
        return evaluation
    chosen = (campaign.store.models.base(), campaign.store.models.in_use())
    models = {model.digest: model for model in reversed(chosen) if model}
    results = []
    notes = list(evaluation.notes)
    for model in track([*models.values()][::-1], "Measuring robustness"):
        engine = engine_of(campaign, model)
        consistency = robustness.translation_consistency(engine, held_out[name])
        changes = robustness.sensitivities(engine, held_out[name], sets.protocol)
        gains = robustness.gains_with_offset(engine, held_out[name], sets.protocol)
        offset = {metric: gains[metric].defined for metric in robustness.REPORTED}
        results.append(
            Robustness(model.round, model.kind.value, name, consistency, **changes, offset=offset)
        )
        if model is campaign.store.models.given_base():
            notes.append(robustness.offset_advice(gains["quality"]))
    return replace(evaluation, robustness=results, notes=notes)
