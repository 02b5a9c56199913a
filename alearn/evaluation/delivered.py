"""Estimates how good the delivered layer is: checked fields, and the model's elsewhere."""

import numpy as np

from alearn.checked import fields, joining, seams, stored
from alearn.digests import code_digest, digest
from alearn.evaluation.measuring import counts_of
from alearn.evaluation.results import LayerAccuracy
from alearn.evaluation.sets import LabelledSets
from alearn.evaluation.subjects import ModelSubject
from alearn.imagery.workspace_chips import Chips
from alearn.imagery.years import area_of_scenes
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

    checked, whole, unfinished = checked_hectares(workspace, sets.chips)
    unchecked = _mapped_hectares(workspace, sets) - checked
    rest = unfinished + max(unchecked, 0) * farmed / known
    share = float(whole / (whole + rest)) if whole else 0.0

    def with_checked(figure: float) -> float:
        return share + (1 - share) * figure

    interval = right.share_interval
    interval = interval and (with_checked(interval[0]), with_checked(interval[1]))
    return LayerAccuracy(with_checked(right.value), interval, share, split.value, max(unchecked, 0))


def checked_hectares(workspace: OpenWorkspace, chips: Chips) -> list[float]:
    """Return the hectares that are checked, and those of the whole and the unfinished fields there.

    They are stored until a label changes, since joining thousands of chips takes a while.
    """
    store = workspace.store
    scenes = [row for row in store.scenes.all() if not row.retain]
    labels = store.labels.on_the_map(row.id for row in scenes)
    code = code_digest(fields, joining, seams, stored)
    basis = digest([label.id for label in labels], [row.year for row in scenes], code)
    if (earlier := store.properties.get("checked_hectares", {})).get("basis") == basis:
        return list(earlier["hectares"])
    totals = np.zeros(3)
    for year in {row.year for row in scenes}:
        for checked in stored.checked_by(
            chips, [one for one in labels if chips.year(one.chip_id) == year]
        ):
            parts = (
                checked.areas,
                checked.fields[checked.is_whole],
                checked.fields[~checked.is_whole],
            )
            totals += list(map(checked.hectares, parts))
    if workspace.is_writer:
        store.properties.set("checked_hectares", {"basis": basis, "hectares": totals.tolist()})
        store.commit()
    return list(totals.tolist())


def _mapped_hectares(workspace: OpenWorkspace, sets: LabelledSets) -> float:
    """Return the area of the region's scenes, less the share of chips that lack imagery."""
    with_imagery = workspace.store.chips.counts_by_scene()
    size = sets.chips.size
    total = 0.0
    for row in workspace.store.scenes.all():
        if not row.retain:
            share = with_imagery.get(row.id, 0) / (row.width // size * (row.height // size))
            total += share * area_of_scenes([sets.chips.scene(row.id)]).area / 10_000
    return total
