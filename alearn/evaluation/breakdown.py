"""Measures the model in use separately for each field size and each zone."""

import numpy as np

from alearn.errors import AlearnError
from alearn.evaluation.counts import Counts
from alearn.evaluation.measuring import tallies_of
from alearn.evaluation.metrics import estimate
from alearn.evaluation.results import Group
from alearn.evaluation.sets import Examples, LabelledSets
from alearn.evaluation.subjects import ModelSubject
from alearn.evaluation.whole_fields import SIZES
from alearn.imagery.zones import Zones
from alearn.model.workspace_models import file_problem
from alearn.states import Split
from alearn.store import OpenWorkspace
from connectors.geometry import EQUAL_AREA

OBJECT_METRICS = ("object_precision", "object_recall", "object_f1")
OUTSIDE = "(in no zone)"


def break_down(workspace: OpenWorkspace, sets: LabelledSets, zones: Zones | None) -> list[Group]:
    """Return the figures for each field size and zone, on the test chips or else on val."""
    model = workspace.store.models.in_use()
    split = Split.TEST if sets.of(Split.TEST) else Split.VAL
    examples = sets.of(split)
    if model is None or not examples or file_problem(workspace, model):
        return []
    tallies = tallies_of(ModelSubject.of(workspace, model), examples)
    groups = []
    for size, name in enumerate(SIZES):
        counts = {row: tally.of_size(size) for row, tally in enumerate(tallies)}
        if any(any(tally.by_size[size]) for tally in tallies):
            groups.append(_group("size", name, split, examples, counts))
    names = _zone_of_each(examples, zones) if zones else []
    for name in sorted(set(names), key=lambda name: (name == OUTSIDE, name)):
        counts = {row: tallies[row].counts for row, zone in enumerate(names) if zone == name}
        groups.append(_group("zone", name, split, examples, counts))
    return groups


def _zone_of_each(examples: Examples, zones: Zones) -> list[str]:
    """Return the name of the zone that contains each chip's centre."""
    centres = examples.sets.chips.centres(np.array([label.chip_id for label in examples.labels]))
    names = zones.at(centres, EQUAL_AREA)
    if not names.any():
        raise AlearnError(
            f"No polygon of {zones.path} contains a labelled val or test chip. Check that the "
            "layer has the right CRS and covers your imagery."
        )
    return [name or OUTSIDE for name in names]


def _group(by: str, name: str, split: Split, examples: Examples, rows: dict[int, Counts]) -> Group:
    """Return the figures of some examples, whose counts are given by their index."""
    counts = list(rows.values())
    blocks = [examples.blocks[row] for row in rows]
    metrics = estimate(counts, blocks, [examples.weights[row] for row in rows])
    shown = ("pixel_iou", *OBJECT_METRICS, "right_farmland") if by == "zone" else OBJECT_METRICS
    fields = round(sum(chip.object_tp + chip.object_fn for chip in counts))
    figures = {metric: metrics[metric].defined for metric in shown}
    intervals = {metric: metrics[metric].share_interval for metric in shown}
    return Group(by, name, split.value, len(counts), fields, figures, intervals)
