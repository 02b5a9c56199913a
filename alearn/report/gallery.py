"""Shows the best, typical and worst held-out chips, with their labels and the predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from alearn.evaluation.counts import Counts
from alearn.evaluation.metrics import estimate
from alearn.imagery.chip import Classes, Example
from alearn.imagery.views import render, to_png
from alearn.pages.pictures import PALETTE, data_uri

PER_RANK = 2


@dataclass(frozen=True)
class GalleryChip:
    """A chip to show, with its metrics and its `pictures` as data URIs by caption."""

    rank: str
    chip: int
    pixel_iou: float | None
    object_f1: float | None
    pictures: dict[str, str]


def choose(counts: Sequence[Counts]) -> dict[int, str]:
    """Return the rank of each chip to show by its index, best first. All contain fields."""
    metrics = [estimate([of_chip]) for of_chip in counts]
    order = [n for n, found in enumerate(metrics) if found["pixel_iou"].defined is not None]
    # A chip says little if more of it is unknown than is labelled or predicted as field.
    order = [n for n in order if counts[n].unknown <= sum(counts[n][:3])] or order
    order.sort(key=lambda index: -metrics[index]["quality"].value)
    middle = max((len(order) - PER_RANK) // 2, 0)
    groups = {
        "Typical": order[middle : middle + PER_RANK],
        "Worst": order[-PER_RANK:],
        "Best": order[:PER_RANK],
    }
    ranks = {index: rank for rank, indexes in groups.items() for index in indexes}
    return {index: ranks[index] for index in order if index in ranks}


def draw(
    rank: str, example: Example, counts: Counts, predictions: Mapping[str, Classes]
) -> GalleryChip:
    """Return a chip's metrics, with pictures of its imagery, its label and each prediction."""
    metrics = estimate([counts])
    pictures = {"imagery": render(example.chip, "nir"), "label": PALETTE[example.truth]}
    pictures |= {name: PALETTE[classes] for name, classes in predictions.items()}
    return GalleryChip(
        rank,
        example.chip.id,
        metrics["pixel_iou"].defined,
        metrics["object_f1"].defined,
        {name: data_uri(to_png(picture)) for name, picture in pictures.items()},
    )
