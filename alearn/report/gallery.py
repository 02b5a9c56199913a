"""The best, typical and worst held-out chips, with their truth and each model's prediction."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from alearn.chips.chip import Classes, Example
from alearn.evaluation.counts import Counts
from alearn.evaluation.metrics import estimate
from alearn.labels.views import render, to_png
from alearn.report.charts import data_uri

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


def choose(counts: Sequence[Counts]) -> dict[int, str]:
    """The rank of the chips to show, by their index and best first. Each has a field in it."""
    metrics = [estimate([of_chip]) for of_chip in counts]
    order = [n for n, found in enumerate(metrics) if found["pixel_iou"].defined is not None]
    order.sort(key=lambda index: -metrics[index]["quality"].value)
    middle = max((len(order) - EACH) // 2, 0)
    groups = {
        "Typical": order[middle : middle + EACH],
        "Worst": order[-EACH:],
        "Best": order[:EACH],
    }
    ranks = {index: rank for rank, indexes in groups.items() for index in indexes}
    return {index: ranks[index] for index in order if index in ranks}


def exhibit(
    rank: str, example: Example, counts: Counts, predictions: Mapping[str, Classes]
) -> Exhibit:
    metrics = estimate([counts])
    pictures = {"imagery": render(example.chip, "nir"), "truth": PALETTE[example.truth]}
    pictures |= {name: PALETTE[classes] for name, classes in predictions.items()}
    return Exhibit(
        rank,
        example.chip.id,
        metrics["pixel_iou"].defined,
        metrics["object_f1"].defined,
        {name: data_uri(to_png(picture)) for name, picture in pictures.items()},
    )
