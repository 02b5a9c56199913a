"""The page that compares simulated strategies."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd
from scipy import stats

from alearn.evaluation.verdicts import HEADLINE_METRICS
from alearn.report import charts
from alearn.report.rendering import render_page
from alearn.results import Run
from alearn.settings import Settings

CONTROLS = ("random-agriculture", "random")
COSTS = {
    "hours": "Hours of all labels, scripted",
    "chips": "Labelled training chips",
    "fields": "Fields traced",
}


@dataclass(frozen=True)
class ArmResult:
    """An arm, by one metric.

    `difference` is from the control, over the rounds in which arms differ, with a 95% interval
    over seeds. `needed` is each cost at which its mean curve reaches the control's final mean.
    """

    arm: str
    final: float
    spread: tuple[float, float]
    difference: float
    interval: tuple[float, float] | None
    needed: dict[str, float | None]

    @property
    def verdict(self) -> str:
        if self.interval is None:
            return "too few seeds to tell"
        low, high = self.interval
        return "better" if low > 0 else "worse" if high < 0 else "within noise"


class Comparison:
    def __init__(self, runs: Sequence[Run]) -> None:
        self.runs = pd.DataFrame(map(asdict, runs)).fillna(np.nan)
        self.runs["hours"] = self.runs["minutes"].astype(float) / 60
        self.arms = list(self.runs["strategy"].unique())
        self.control = next((arm for arm in CONTROLS if arm in self.arms), self.arms[0])

    def results(self, metric: str) -> list[ArmResult]:
        values = self.runs.pivot(index=["seed", "round"], columns="strategy", values=metric)
        later = values[values.index.get_level_values("round") > self.runs["round"].min()]
        target = self.curve(self.control, metric)["mean"].iloc[-1]
        results = []
        for arm in self.arms:
            curve = self.curve(arm, metric)
            paired = (later[arm] - later[self.control]).groupby("seed").mean().dropna()
            needed = {cost: reach(curve[cost], curve["mean"], target) for cost in COSTS}
            final = curve.iloc[-1]
            spread = final["min"], final["max"]
            results.append(
                ArmResult(arm, final["mean"], spread, paired.mean(), _interval(paired), needed)
            )
        return results

    def curve(self, arm: str, metric: str) -> pd.DataFrame:
        """By round: the mean costs, and the mean, lowest and highest of the seeds."""
        rounds = self.runs[self.runs["strategy"] == arm].groupby("round")
        return rounds[list(COSTS)].mean().join(rounds[metric].agg(["mean", "min", "max"]))

    def chart(self, metric: str, name: str, cost: str) -> bytes:
        curves = {arm: self.curve(arm, metric) for arm in self.arms}
        return charts.arms(curves, cost, COSTS[cost], name)


def reach(costs: Sequence[float], values: Sequence[float], target: float) -> float | None:
    """Where a curve, drawn straight between its points, first reaches `target`."""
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
    comparison = Comparison(runs)
    drawn = ["chips" if comparison.runs["hours"].isna().any() else "hours"]
    sections = {
        name: (
            comparison.results(metric),
            {c: charts.data_uri(comparison.chart(metric, f"{name} on test", c)) for c in drawn},
        )
        for metric, name in reversed(HEADLINE_METRICS.items())
    }
    return render_page(
        "comparison.html",
        settings,
        control=comparison.control,
        seeds=sorted({run.seed for run in runs}),
        sections=sections,
    )
