"""Scores every model on the held-out chips."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from alearn.campaign.breakdown import break_down
from alearn.campaign.campaign import Campaign
from alearn.campaign.chips import Chips
from alearn.campaign.evaluation import evaluate_models
from alearn.campaign.measuring import Subject
from alearn.campaign.models import engine_of, shown_as
from alearn.campaign.older_models import ground_of_checkpoint
from alearn.campaign.sets import LabelledSets
from alearn.chips.learned import LearnedGround
from alearn.chips.zones import Zones
from alearn.progress import track
from alearn.results import Evaluation, Robustness
from alearn.words import counted

if TYPE_CHECKING:
    from alearn.model.checkpoint import Checkpoint


def evaluate(
    campaign: Campaign,
    protocol: str,
    with_robustness: bool,
    others: Sequence[str],
    averaged: bool,
    zones_file: Path | None,
) -> Evaluation:
    """`others` are checkpoints or published names, to be scored beside the workspace's models."""
    checkpoints = {name: _load(name) for name in others}
    learned = LearnedGround()
    for name, checkpoint in checkpoints.items():
        learned |= ground_of_checkpoint(checkpoint, Path(name))
    sets = LabelledSets(Chips(campaign), averaged, unseen_by=learned)
    zones_file = campaign.zones_file(zones_file)
    zones = Zones.read(zones_file) if zones_file else None
    subjects = [_subject(campaign, name, checkpoint) for name, checkpoint in checkpoints.items()]
    evaluation = evaluate_models(sets, protocol, subjects)
    notes = [*evaluation.notes, *(_left_out(sets) if others else ())]
    evaluation = replace(evaluation, notes=notes, breakdown=break_down(sets, zones))
    return _with_robustness(sets, evaluation) if with_robustness else evaluation


def _load(name: str) -> "Checkpoint":
    from alearn.model.catalogue import load_base  # torch takes seconds to import

    return load_base(name)


def _subject(campaign: Campaign, name: str, checkpoint: "Checkpoint") -> Subject:
    return Subject(campaign, name, checkpoint.digest, lambda: checkpoint)


def _left_out(sets: LabelledSets) -> list[str]:
    usual, now = (sum(map(len, s.held_out().values())) for s in (LabelledSets(sets.chips), sets))
    if usual == now:
        return []
    chips = counted(usual - now, "held-out chip")
    return [
        f"A model given by --model has learned from the ground of {chips}. They are left out here "
        "for every model, so that all are measured alike."
    ]


def _with_robustness(sets: LabelledSets, evaluation: Evaluation) -> Evaluation:
    """Of the base and the model in use, on the test chips or else on val."""
    from alearn.evaluation import robustness

    campaign = sets.chips.campaign
    held_out = sets.held_out()
    name = next((name for name in ("test", "val") if name in held_out), None)
    if name is None:
        return evaluation
    chosen = (campaign.store.models.base(), campaign.store.models.in_use())
    models = {model.digest: shown_as(campaign.store, model) for model in reversed(chosen) if model}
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
            val = held_out.get("val", held_out[name])  # it advises a choice, which test must not
            on_val = robustness.gains_with_offset(engine, val, sets.protocol)
            notes.append(robustness.offset_advice(on_val["quality"]))
    return replace(evaluation, robustness=results, notes=notes)
