"""The command `evaluate`, which measures every model on the held-out chips."""

from copy import copy
from dataclasses import replace
from functools import partial

from alearn.errors import RoundError
from alearn.evaluation.breakdown import break_down
from alearn.evaluation.delivered import layer_accuracy
from alearn.evaluation.figures import evaluate_models
from alearn.evaluation.options import EvaluateOptions
from alearn.evaluation.results import Evaluation, Robustness
from alearn.evaluation.sets import LabelledSets
from alearn.evaluation.subjects import LayerSubject, ModelSubject, Subject
from alearn.imagery.learned import TrainedArea
from alearn.imagery.workspace_chips import Chips
from alearn.imagery.zones import Zones
from alearn.labels.other_layers import read_other_layer
from alearn.model.workspace_models import LoadCheckpoint, engine_of, listed_as, trained_area_of
from alearn.progress import track
from alearn.states import Split
from alearn.store import OpenWorkspace
from alearn.words import counted
from connectors.locations import public_name


def evaluate(
    workspace: OpenWorkspace, options: EvaluateOptions, load: LoadCheckpoint
) -> Evaluation:
    """Measure the workspace's models on the held-out chips, and any others that are named."""
    others: list[Subject] = []
    learned = TrainedArea()
    for name in dict.fromkeys(options.model):
        checkpoint = load(name)
        learned |= trained_area_of(checkpoint)
        others.append(ModelSubject(workspace, name, checkpoint.digest, partial(copy, checkpoint)))
    sets = LabelledSets(workspace, Chips(workspace), options.average_views, unseen_by=learned)
    zones_file = workspace.zones_file(options.zones)
    zones = Zones.read(zones_file) if zones_file else None
    layers = [_layer(workspace, sets, name) for name in dict.fromkeys(options.layer)]
    evaluation = evaluate_models(workspace, sets, options.protocol, [*others, *layers])
    breakdown = break_down(workspace, sets, zones)
    evaluation = replace(evaluation, breakdown=breakdown, layer=layer_accuracy(workspace, sets))
    evaluation.notes.extend(filter(None, map(_note_on_checked_fields, layers)))
    if others and (lost := _count_left_out(workspace, sets)):
        evaluation.notes.append(
            "A model given by --model was trained on the area of "
            f"{counted(lost, 'held-out chip')}. So that the comparison is fair, no model is "
            "measured there."
        )
    if options.robustness:
        _add_robustness(workspace, sets, evaluation)
    return evaluation


def _layer(workspace: OpenWorkspace, sets: LabelledSets, name: str) -> LayerSubject:
    """Read a layer's fields on the held-out chips, and refuse it if it has none there."""
    chips = sets.chips
    ids = [label.chip_id for split in (Split.VAL, Split.TEST) for label in sets.of(split).labels]
    if not ids:
        raise RoundError(
            f"No val or test chip is labelled, so {public_name(name)} cannot be measured. Have "
            "some labelled with `alearn select --holdout 48`."
        )
    layer = read_other_layer(name, chips, ids, workspace.resources, "the labelled held-out chips")
    return LayerSubject(workspace, public_name(name), f"layer {name}", layer, chips.year)


def _note_on_checked_fields(subject: LayerSubject) -> str | None:
    table = subject.layer.table
    if "source" in table and (table["source"] == "checked").any():
        return (
            f"{subject.name} has checked fields on the held-out chips, so it is compared with "
            "itself there. Measure a map that was written with --model-only."
        )
    return None


def _count_left_out(workspace: OpenWorkspace, sets: LabelledSets) -> int:
    """Return the number of held-out chips that `sets` omits because of outside models."""
    usual = LabelledSets(workspace, sets.chips)
    return sum(map(len, usual.held_out().values())) - sum(map(len, sets.held_out().values()))


def _add_robustness(workspace: OpenWorkspace, sets: LabelledSets, evaluation: Evaluation) -> None:
    """Add the robustness of the base and the model in use, on the test chips or else on val."""
    from alearn.evaluation import robustness

    held_out = sets.held_out()
    name = next((name for name in ("test", "val") if name in held_out), None)
    if name is None:
        return
    chosen = (workspace.store.models.base(), workspace.store.models.in_use())
    models = {
        model.digest: listed_as(workspace.store, model) for model in reversed(chosen) if model
    }
    for model in track([*models.values()][::-1], "Measuring robustness"):
        engine = engine_of(workspace, model)
        consistency = robustness.translation_consistency(engine, held_out[name])
        changes = robustness.sensitivities(engine, held_out[name], sets.protocol)
        gains = robustness.gains_with_offset(engine, held_out[name], sets.protocol)
        offset = {metric: gains[metric].defined for metric in robustness.REPORTED}
        evaluation.robustness.append(
            Robustness(model.round, model.kind.value, name, consistency, **changes, offset=offset)
        )
        if model is workspace.store.models.given_base():
            val = held_out.get("val", held_out[name])  # test chips must not influence a choice
            on_val = robustness.gains_with_offset(engine, val, sets.protocol)
            evaluation.notes.append(robustness.offset_advice(on_val["quality"]))
