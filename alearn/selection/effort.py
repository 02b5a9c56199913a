"""Counts the clicks that labelling takes, and turns them into minutes. Coordinates are pixels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import shapely
from numpy.typing import ArrayLike, NDArray
from shapely import Polygon

from alearn.labels.tracing import TOLERANCE

ACCEPTABLE_IOU = 0.75
"""An offered outline that matches a field with at least this IoU is left as it is."""

TASK_SECONDS = 30.0
CLICK_SECONDS = 1.5
"""The assumed times to open, read and submit a task, and to click. No person was timed for them."""

TEAM_LOG_SD = 0.7  # how far a team's rates may lie from the assumptions
TASK_LOG_SD = 0.5  # how far a task may lie from its team's rates
BREAK_FACTOR = 4  # a task that took this many times its estimate was left open over a break


def clicks_to_label(fields: Sequence[Polygon], offered: Sequence[Polygon] = ()) -> int:
    """Return the clicks that a scripted annotator needs to turn the `offered` outlines into fields.

    Deleting an outline takes one. Tracing a field takes one for each corner, and one to close it.
    """
    true = np.array(fields, object)
    drawn = np.array(offered, object)
    outlines, matches = shapely.STRtree(true).query(drawn)
    shared = shapely.area(drawn[outlines] & true[matches])
    is_good = shared >= ACCEPTABLE_IOU * (
        shapely.area(drawn[outlines]) + shapely.area(true[matches]) - shared
    )
    to_trace = shapely.get_exterior_ring(np.delete(true, matches[is_good]))
    corners = shapely.get_num_coordinates(shapely.simplify(to_trace, TOLERANCE))
    return int(corners.sum()) + len(drawn) - len(set(outlines[is_good]))


@dataclass(frozen=True)
class Rates:
    """The seconds for each task and each click, and the number of `timed` tasks behind them."""

    task: float = TASK_SECONDS
    click: float = CLICK_SECONDS
    timed: int = 0

    def minutes(self, clicks: ArrayLike) -> NDArray[np.float64]:
        """Return the minutes for tasks with these numbers of clicks."""
        return (self.task + self.click * np.asarray(clicks, np.float64)) / 60

    @classmethod
    def fitted(cls, clicks: Sequence[int], seconds: Sequence[float]) -> Self:
        """Fit rates to a team's timings, starting from the assumptions and discounting breaks."""
        if not seconds:
            return cls()
        from scipy.optimize import least_squares

        assumed = np.log([TASK_SECONDS, CLICK_SECONDS])
        minutes = np.array(seconds) / 60

        def residuals(logs: NDArray[np.float64]) -> NDArray[np.float64]:
            errors = np.log(cls(*np.exp(logs)).minutes(clicks) / minutes)
            return np.concatenate([errors / TASK_LOG_SD, (logs - assumed) / TEAM_LOG_SD])

        rates = np.exp(least_squares(residuals, assumed, loss="soft_l1").x)
        typical = cls(*rates).minutes(clicks)
        worked = minutes < BREAK_FACTOR * typical
        # A budget needs the mean time, which slow tasks raise above the typical time.
        slow = (minutes[worked].sum() + typical.mean()) / (typical[worked].sum() + typical.mean())
        return cls(float(rates[0] * slow), float(rates[1] * slow), len(seconds))
