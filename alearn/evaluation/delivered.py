"""Estimates how good the delivered layer is: checked fields, and the model's elsewhere."""

import numpy as np

from alearn.checked.stored import checked_in
from alearn.evaluation.measuring import counts_of
from alearn.evaluation.results import LayerAccuracy
from alearn.evaluation.sets import LabelledSets
from alearn.evaluation.subjects import ModelSubject
from alearn.model.workspace_models import file_problem
from alearn.states import Split
from alearn.store import OpenWorkspace


def layer_accuracy(workspace: OpenWorkspace, sets: LabelledSets) -> LayerAccuracy | None:
    """Return the share of farmland in right fields, or None if no held-out chip shows it.

    Checked fields are right. The rest is estimated from the model's own fields on held-out chips,
    so those chips count for no more than their hectares, although they are checked too.
    """
    store = workspace.store
    model = store.models.in_use()
    split = Split.TEST if sets.of(Split.TEST) else Split.VAL
    examples = sets.of(split).where(lambda label: not label.presence_only)
    if model is None or not examples or file_problem(workspace, model):
        return None
    counts = counts_of(ModelSubject.of(workspace, model), examples)
    right = examples.metrics(counts)["right_farmland"]
    if right.defined is None:
        return None
    farmed = np.dot([chip.farmland for chip in counts], examples.weights)
    known = np.dot([sets.chips.size**2 - chip.unknown for chip in counts], examples.weights)

    scenes = [row for row in store.scenes.all() if not row.retain]
    unchecked = _mapped_hectares(workspace, sets)
    whole = unfinished = 0.0
    for year in {row.year for row in scenes}:
        for checked in checked_in(store, sets.chips, [r.id for r in scenes if r.year == year]):
            unchecked -= checked.hectares(checked.areas)
            whole += checked.hectares(checked.fields[checked.is_whole])
            unfinished += checked.hectares(checked.fields[~checked.is_whole])
    rest = unfinished + max(unchecked, 0) * farmed / known
    share = float(whole / (whole + rest)) if whole else 0.0

    def with_checked(figure: float) -> float:
        return share + (1 - share) * figure

    interval = right.share_interval
    interval = interval and (with_checked(interval[0]), with_checked(interval[1]))
    return LayerAccuracy(with_checked(right.value), interval, share, split.value)


def _mapped_hectares(workspace: OpenWorkspace, sets: LabelledSets) -> float:
    """Return the area of the region's scenes, less the share of chips that lack imagery."""
    with_imagery = workspace.store.chips.counts_by_scene()
    size = sets.chips.size
    total = 0.0
    for row in workspace.store.scenes.all():
        if not row.retain:
            pixel_area = sets.chips.scene(row.id).grid(0, 0, size).pixel_area
            share = with_imagery.get(row.id, 0) / (row.width // size * (row.height // size))
            total += share * row.width * row.height * pixel_area / 10_000
    return total
