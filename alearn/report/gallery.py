"""The best, typical and worst held-out chips, with their truth and each model's prediction."""

from dataclasses import dataclass

import numpy as np

from alearn.evaluation.metrics import estimate
from alearn.labels.views import render, to_png
from alearn.report.charts import data_uri
from alearn.store.chips import Chips
from alearn.store.metrics import counts_of
from alearn.store.models import predictor_of

LEGEND = {"not field": "#f2f2f2", "field": "#56b4e9", "boundary": "#14213d", "unknown": "#e69f00"}
"""In the order of the classes."""

PALETTE = np.array([list(bytes.fromhex(colour[1:])) for colour in LEGEND.values()], np.uint8)
EACH = 2


@dataclass(frozen=True)
class Exhibit:
    """`pictures` are data URIs by caption."""

    rank: str
    chip: int
    pixel_iou: float | None
    object_f1: float | None
    pictures: dict[str, str]


def gallery(chips: Chips, set: str) -> list[Exhibit]:
    """Ranked by the latest model's quality, among chips with a field in truth or prediction."""
    examples, models = chips.labelled(set), chips.store.models()
    metrics = [estimate([counts]) for counts in counts_of(chips, models[-1], examples)]
    order = [i for i, each in enumerate(metrics) if each["pixel_iou"].defined is not None]
    order.sort(key=lambda index: -metrics[index]["quality"].value)
    middle = max((len(order) - EACH) // 2, 0)
    groups = {
        "Best": order[:EACH],
        "Typical": order[middle : middle + EACH],
        "Worst": order[-EACH:],
    }
    ranks = {index: rank for rank in ("Typical", "Worst", "Best") for index in groups[rank]}
    shown = {index: examples[index] for index in order if index in ranks}
    pictures = {
        index: {"imagery": render(example.chip, "nir"), "truth": PALETTE[example.truth]}
        for index, example in shown.items()
    }
    for model in (each for each in models if each.round in (0, models[-1].round)):
        predictions = chips.protocol.predictions(predictor_of(chips.store, model), shown.values())
        for index, (_, classes) in zip(shown, predictions, strict=True):
            pictures[index][model.kind] = PALETTE[classes]
    return [
        Exhibit(
            ranks[index],
            example.chip.id,
            metrics[index]["pixel_iou"].defined,
            metrics[index]["object_f1"].defined,
            {name: data_uri(to_png(each)) for name, each in pictures[index].items()},
        )
        for index, example in shown.items()
    ]
