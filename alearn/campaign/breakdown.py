"""The figures of the model in use, by the size of the field and by zone."""

import logging
from collections.abc import Sequence

import numpy as np

from alearn.campaign.measuring import Subject, tallies_of
from alearn.campaign.models import fault_of
from alearn.campaign.sets import Examples, LabelledSets
from alearn.chips.zones import Zones
from alearn.errors import AlearnError
from alearn.evaluation.counts import Counts
from alearn.evaluation.metrics import estimate
from alearn.evaluation.sizes import SIZES
from alearn.results import Group
from alearn.states import Split
from connectors.geometry import EQUAL_AREA

log = logging.getLogger(__name__)

OBJECT_METRICS = ("object_precision", "object_recall", "object_f1")
OUTSIDE = "(in no zone)"


def break_down(sets: LabelledSets, zones: Zones | None) -> list[Group]:
    """On the test chips, or else on val. A chip belongs to the zone that holds its centre."""
    campaign = sets.chips.campaign
    model = campaign.store.models.in_use()
    split = Split.TEST if sets.of(Split.TEST) else Split.VAL
    examples = sets.of(split)
    if model is None or not examples or fault_of(campaign, model):
        return []
    tallies = tallies_of(sets, Subject.of(campaign, model), examples)
    groups = []
    for index, name in enumerate(SIZES):
        counts = [tally.of_size(index) for tally in tallies]
        if any(chip.object_tp + chip.object_fp + chip.object_fn for chip in counts):
            groups.append(_group("size", name, split, counts, examples, range(len(counts))))
    names = _zone_of_each(sets, examples, zones) if zones else []
    for name in sorted(set(names), key=lambda name: (name == OUTSIDE, name)):
        rows = [row for row, zone in enumerate(names) if zone == name]
        counts = [tallies[row].counts for row in rows]
        groups.append(_group("zone", name, split, counts, examples, rows))
    return groups


def _zone_of_each(sets: LabelledSets, examples: Examples, zones: Zones) -> list[str]:
    centres = sets.chips.centres(np.array([label.chip_id for label in examples.labels]))
    names = zones.at(centres, EQUAL_AREA)
    if not names.any():
        raise AlearnError(
            f"No polygon of {zones.path} holds a labelled held-out chip. Check its CRS and area."
        )
    return [name or OUTSIDE for name in names]


def _group(
    by: str, name: str, split: Split, counts: list[Counts], examples: Examples, rows: Sequence[int]
) -> Group:
    blocks = [examples.blocks[row] for row in rows]
    metrics = estimate(counts, blocks, [examples.weights[row] for row in rows])
    shown = ["pixel_iou"] * (by == "zone") + list(OBJECT_METRICS)
    return Group(
        by,
        name,
        split.value,
        chips=len(counts),
        fields=sum(chip.object_tp + chip.object_fn for chip in counts),
        figures={metric: metrics[metric].defined for metric in shown},
        intervals={metric: metrics[metric].share_interval for metric in shown},
    )
