"""What it takes to label some ground: clicks, and from those minutes. Coordinates are pixels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import shapely
from numpy.typing import ArrayLike, NDArray
from shapely import Polygon

from alearn.labels.tracing import TOLERANCE

GOOD = 0.75
"""An offered outline with this IoU with a field is left as it is."""

TASK_SECONDS = 30.0
CLICK_SECONDS = 1.5
"""Assumed, and not measured on people: to open, read and submit a task, and to place a corner."""

DOUBT = 0.7
SCATTER = 0.5
"""As logarithms: how far a team may lie from the assumptions, and a task from its team's rates."""

BREAK = 4
"""A task that took more than this many times its estimate was left open over a break."""


def clicks_to_label(fields: Sequence[Polygon], offered: Sequence[Polygon] = ()) -> int:
    """A scripted annotator's: one to delete each wrong outline, and for each field that has no good
    one, a click on every corner and another to close it."""
    true = np.array(fields, object)
    drawn = np.array(offered, object)
    outlines, owners = shapely.STRtree(true).query(drawn)
    shared = shapely.area(drawn[outlines] & true[owners])
    is_good = shared >= GOOD * (shapely.area(drawn[outlines]) + shapely.area(true[owners]) - shared)
    to_trace = shapely.get_exterior_ring(np.delete(true, owners[is_good]))
    corners = shapely.get_num_coordinates(shapely.simplify(to_trace, TOLERANCE))
    return int(corners.sum()) + len(drawn) - len(set(outlines[is_good]))


@dataclass(frozen=True)
class Rates:
    """Seconds for each task and each click. They rest on so many `timed` tasks."""

    task: float = TASK_SECONDS
    click: float = CLICK_SECONDS
    timed: int = 0

    def minutes(self, clicks: ArrayLike) -> NDArray[np.float64]:
        return (self.task + self.click * np.asarray(clicks, np.float64)) / 60

    @classmethod
    def fitted(cls, clicks: Sequence[int], seconds: Sequence[float]) -> Self:
        """To a team's timings. The assumptions weigh as a few tasks, and a break as little."""
        if not seconds:
            return cls()
        from scipy.optimize import least_squares

        assumed = np.log([TASK_SECONDS, CLICK_SECONDS])
        minutes = np.array(seconds) / 60

        def misfit(logs: NDArray[np.float64]) -> NDArray[np.float64]:
            errors = np.log(cls(*np.exp(logs)).minutes(clicks) / minutes)
            return np.concatenate([errors / SCATTER, (logs - assumed) / DOUBT])

        rates = np.exp(least_squares(misfit, assumed, loss="soft_l1").x)
        typical = cls(*rates).minutes(clicks)
        worked = minutes < BREAK * typical
        # A budget is spent at the mean, which slow tasks put above the typical.
        slow = (minutes[worked].sum() + typical.mean()) / (typical[worked].sum() + typical.mean())
        return cls(float(rates[0] * slow), float(rates[1] * slow), len(seconds))
