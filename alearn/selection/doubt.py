"""Estimates where correcting a map puts the most farmland right. Coordinates are pixels."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy import ndimage, special

from alearn.checked.fields import Shapes
from alearn.labels.patches import Patch
from alearn.selection.effort import Rates
from connectors.geometry import rasterize

CELLS = 32
"""Patches lie on a grid with this many cells along the chip's side."""
CLICKS_PER_MISSED_PIXEL = 0.012
MIN_PIXELS_TO_FIT = 50

Values = NDArray[np.float64]


@dataclass(frozen=True)
class ChipMap:
    """The map on one chip: its `fields`, and the `probability` that each is right.

    `farmed` is the model's probability of a field at each pixel, and `agriculture` the land cover
    or NaN. Only the pixels that are `open` have imagery and are not checked.
    """

    fields: Shapes
    probability: Values
    farmed: NDArray[np.float32]
    agriculture: NDArray[np.float32]
    open: NDArray[np.bool_]

    def numbered(self) -> NDArray[np.int32]:
        """Return each pixel's field, counted from 1, or 0."""
        return rasterize(self.fields, self.open.shape)

    def signs(self, numbered: NDArray[np.int32]) -> Values:
        """Return, for each pixel, the signs that it is farmland which the map has wrong."""
        inside = numbered > 0
        doubt = -special.logit(np.append(0.5, self.probability).clip(0.01, 0.99))[numbered]
        farmed = special.logit(ndimage.uniform_filter(self.farmed, 5).clip(0.01, 0.99))
        cover = np.nan_to_num(2 * self.agriculture - 1)
        return np.stack([inside, doubt, farmed * inside, farmed * ~inside, cover], axis=-1)


@dataclass(frozen=True)
class Doubt:
    """A logistic regression of whether a pixel is farmland in a field that the map has wrong.

    It covers wrong fields, and those that were missed altogether. The default takes the model's
    probabilities at their word, and adds what the land cover calls agriculture.
    """

    weights: tuple[float, ...] = (1.0, 1.0, 0.0, 1.0, 1.0)
    intercept: float = -1.0

    @classmethod
    def fitted(cls, chips: Iterable[tuple[ChipMap, NDArray[np.bool_], float]]) -> Self:
        """Fit it to chips, each with the mask of its wrong farmland and its weight."""
        from sklearn.linear_model import LogisticRegression  # slow to import

        rows = [np.zeros((0, len(cls.weights) + 2))]
        for chip, is_wrong, weight in chips:
            table = np.dstack([chip.signs(chip.numbered()), is_wrong, weight * chip.open])
            step = max(len(table) // 64, 1)
            rows.append(table[::step, ::step][chip.open[::step, ::step]])
        *signs, wrong, weights = np.concatenate(rows).T
        if min(wrong.sum(), len(wrong) - wrong.sum()) < MIN_PIXELS_TO_FIT:
            return cls()
        # Neighbouring pixels are alike, so a hundred count as one against the regularisation.
        fit = LogisticRegression().fit(np.transpose(signs), wrong, weights / weights.mean() / 100)
        return cls(tuple(fit.coef_[0]), fit.intercept_[0])

    def work_on(self, chip: ChipMap) -> "Work":
        """Return what there is to correct on a chip."""
        numbered = chip.numbered()
        wrong = special.expit(chip.signs(numbered) @ self.weights + self.intercept) * chip.open
        rows, cols = np.indices(numbered.shape) * CELLS // len(numbered)
        index = ((numbered * CELLS + rows) * CELLS + cols).ravel()
        shape = len(chip.fields) + 1, CELLS, CELLS
        pixels, gain = (
            np.bincount(index, values.ravel(), np.prod(shape)).reshape(shape).astype(float)
            for values in (chip.open, wrong)
        )
        # An annotator also redraws many fields that are right but inexact.
        redrawn = 1 - chip.probability**2
        return Work(pixels, gain, redrawn * (shapely.get_num_coordinates(chip.fields) + 1))


class Option(NamedTuple):
    """A patch to correct, the pixels of farmland that it would put right, and its minutes."""

    patch: Patch
    gain: float
    minutes: float


@dataclass(frozen=True)
class Work:
    """The open `pixels` and expected `gain` in each cell, for the background and then each field.

    `clicks` has the expected clicks to correct each field.
    """

    pixels: Values
    gain: Values
    clicks: Values

    @property
    def total_clicks(self) -> float:
        """The expected clicks to correct the whole chip."""
        is_open = self.pixels[1:].any(axis=(1, 2))
        return float(self.clicks @ is_open + CLICKS_PER_MISSED_PIXEL * self.gain[0].sum())

    def best_option(self, side: int, size: int, rates: Rates) -> Option:
        """Return the patch of this side that gains most for a minute.

        A field that a patch cuts takes most of its clicks, and is seldom put right.
        """
        cells = max(round(side * CELLS / size), 1)
        totals = np.maximum(self.pixels[1:].sum(axis=(1, 2)), 1)
        shares = (_window_sums(self.pixels[1:], cells) / totals[:, None, None]).clip(0, 1)
        missed = _window_sums(self.gain[:1], cells)[0]
        gain = np.tensordot(self.gain[1:].sum(axis=(1, 2)), shares**3, 1) + missed / 2
        clicks = np.tensordot(self.clicks, shares**0.5, 1) + CLICKS_PER_MISSED_PIXEL * missed
        minutes = rates.minutes(clicks)
        best = np.unravel_index(np.argmax(gain / minutes), gain.shape)
        row, col = (min(int(index) * size // CELLS, size - side) for index in best)
        return Option(Patch(col, row, side), float(gain[best]), float(minutes[best]))


def fill(options: Sequence[Sequence[Option]], minutes: float) -> dict[int, Option]:
    """Choose at most one of each chip's options, for the largest gain within some minutes.

    The best step for a minute is always taken next: to a new chip, or to a larger patch on one.
    """
    steps = []
    for chip, of_chip in enumerate(options):
        gain = spent = 0.0
        while larger := [each for each in of_chip if each.minutes > spent and each.gain > gain]:
            slope, best = max(((o.gain - gain) / (o.minutes - spent), o) for o in larger)
            steps.append((slope, chip, best))
            gain, spent = best.gain, best.minutes
    chosen: dict[int, Option] = {}
    for _, chip, option in sorted(steps, key=lambda step: -step[0]):
        more = option.minutes - (chosen[chip].minutes if chip in chosen else 0)
        if 0 < more <= minutes:
            chosen[chip] = option
            minutes -= more
    return chosen


def _window_sums(values: Values, side: int) -> Values:
    sums = np.pad(values, ((0, 0), (1, 0), (1, 0))).cumsum(axis=1).cumsum(axis=2)
    rows = sums[:, side:] - sums[:, :-side]
    return np.asarray(rows[..., side:] - rows[..., :-side])
