"""Scores every model on the held-out chips."""

from collections.abc import Sequence
from dataclasses import replace

from alearn.campaign.campaign import Campaign
from alearn.campaign.chips import Chips
from alearn.campaign.evaluation import evaluate_models
from alearn.campaign.measuring import Subject
from alearn.campaign.models import engine_of
from alearn.campaign.sets import LabelledSets
from alearn.progress import track
from alearn.results import Evaluation, Robustness


def evaluate(
    campaign: Campaign, protocol: str, with_robustness: bool, others: Sequence[str], averaged: bool
) -> Evaluation:
    """`others` are checkpoints or published names, to be scored beside the workspace's models."""
    sets = LabelledSets(Chips(campaign), averaged)
    evaluation = evaluate_models(sets, protocol, [_subject(campaign, name) for name in others])
    return replace(evaluation, robustness=_robustness(sets)) if with_robustness else evaluation


def _subject(campaign: Campaign, name: str) -> Subject:
    from alearn.model.catalogue import load_base

    checkpoint = load_base(name)
    return Subject(campaign, name, checkpoint.digest, lambda: checkpoint)


def _robustness(sets: LabelledSets) -> list[Robustness]:
    """Of the base and the model in use, on the test chips or else on val."""
    from alearn.evaluation import robustness

    campaign = sets.chips.campaign
    held_out = sets.held_out()
    name = next((name for name in ("test", "val") if name in held_out), None)
    if name is None:
        return []
    chosen = (campaign.store.models.base(), campaign.store.models.in_use())
    models = {model.digest: model for model in chosen if model}
    results = []
    for model in track(models.values(), "Measuring robustness"):
        engine = engine_of(campaign, model)
        consistency = robustness.translation_consistency(engine, held_out[name])
        changes = robustness.sensitivities(engine, held_out[name], sets.protocol)
        results.append(Robustness(model.round, model.kind.value, name, consistency, **changes))
    return results
