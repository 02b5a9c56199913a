"""Compares the simulated strategies, and writes the page that shows the result."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd
from scipy import stats

from alearn.evaluation.verdicts import HEADLINE_METRICS
from alearn.pages.rendering import render_page
from alearn.report import charts
from alearn.settings import Settings
from alearn.simulation.results import Run

CONTROLS = ("random-agriculture", "random")
COSTS = ("hours", "chips", "fields")
COST_TITLES = {"hours": "Estimated hours for all labels", "chips": "Labelled training chips"}


@dataclass(frozen=True)
class ArmResult:
    """How one arm did on one metric, compared with the control."""

    arm: str
    final: float  # the mean of the seeds after the last round
    spread: tuple[float, float]  # the lowest and the highest seed
    difference: float  # from the control, over the rounds after the shared start
    interval: tuple[float, float] | None  # of the difference, 95% over seeds
    needed: dict[str, float | None]  # each cost at which its mean reaches the control's final mean

    @property
    def verdict(self) -> str:
        """Whether the arm is better or worse than the control, in words."""
        if self.interval is None:
            return "too few seeds to tell"
        low, high = self.interval
        return "better" if low > 0 else "worse" if high < 0 else "within noise"


class Comparison:
    """The runs of a simulation. The control is a random arm, or else the first arm."""

    def __init__(self, runs: Sequence[Run]) -> None:
        self.runs = pd.DataFrame(map(asdict, runs)).fillna(np.nan)
        self.runs["hours"] = self.runs["minutes"].astype(float) / 60
        self.arms = list(self.runs["strategy"].unique())
        self.control = next((arm for arm in CONTROLS if arm in self.arms), self.arms[0])

    def results(self, metric: str) -> list[ArmResult]:
        """Return how each arm did on one metric, with differences paired by seed."""
        values = self.runs.pivot(index=["seed", "round"], columns="strategy", values=metric)
        later = values[values.index.get_level_values("round") > self.runs["round"].min()]
        target = self.curve(self.control, metric)["mean"].iloc[-1]
        results = []
        for arm in self.arms:
            curve = self.curve(arm, metric)
            paired = (later[arm] - later[self.control]).groupby("seed").mean().dropna()
            needed = {c: cost_to_reach(curve[c], curve["mean"], target) for c in COSTS}
            final = curve.iloc[-1]
            spread = final["min"], final["max"]
            results.append(
                ArmResult(arm, final["mean"], spread, paired.mean(), _interval(paired), needed)
            )
        return results

    def curve(self, arm: str, metric: str) -> pd.DataFrame:
        """Return an arm's mean costs by round, with the metric's mean, min and max over seeds."""
        rounds = self.runs[self.runs["strategy"] == arm].groupby("round")
        return rounds[list(COSTS)].mean().join(rounds[metric].agg(["mean", "min", "max"]))


def cost_to_reach(costs: Sequence[float], values: Sequence[float], target: float) -> float | None:
    """Return the cost at which a linearly interpolated curve first reaches `target`."""
    before = None
    for cost, value in zip(costs, values, strict=True):
        if value >= target:
            if before is None:
                return float(cost)
            return float(np.interp(target, [before[1], value], [before[0], cost]))
        before = cost, value
    return None


def _interval(differences: pd.Series) -> tuple[float, float] | None:
    if len(differences) < 2:
        return None
    half = stats.t.ppf(0.975, len(differences) - 1) * differences.sem()
    return float(differences.mean() - half), float(differences.mean() + half)


def render_comparison(settings: Settings, runs: Sequence[Run]) -> str:
    """Return the page that compares the arms, as HTML."""
    comparison = Comparison(runs)
    cost = "chips" if comparison.runs["hours"].isna().any() else "hours"
    sections = {}
    for metric, name in reversed(HEADLINE_METRICS.items()):
        curves = {arm: comparison.curve(arm, metric) for arm in comparison.arms}
        chart = charts.cost_curves(curves, cost, COST_TITLES[cost], f"{name} on test")
        sections[name] = comparison.results(metric), {cost: chart}
    content = {"control": comparison.control, "seeds": sorted({run.seed for run in runs})}
    return render_page("simulation/comparison.html", settings, sections=sections, **content)
