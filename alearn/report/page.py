"""Puts the report together."""

from typing import Any

from alearn.evaluation.metrics import METRICS
from alearn.evaluation.verdicts import HEADLINE_METRICS
from alearn.report import charts
from alearn.report.answer import answer
from alearn.report.gallery import LEGEND, Exhibit
from alearn.report.pool import PoolMap, ScoredPool
from alearn.report.rendering import render_page
from alearn.report.summary import Summary
from alearn.settings import Settings


def render_report(
    settings: Settings,
    summary: Summary,
    pool_map: PoolMap | None,
    scored: ScoredPool | None,
    exhibits: list[Exhibit],
) -> str:
    return render_page(
        "report.html",
        settings,
        summary=summary,
        answer=answer(summary),
        metrics=[*HEADLINE_METRICS, *(name for name in METRICS if name not in HEADLINE_METRICS)],
        charts=_charts(summary),
        map=pool_map.chart() if pool_map else None,
        scored=scored,
        gallery=exhibits,
        legend=LEGEND,
    )


def _charts(summary: Summary) -> dict[str, Any]:
    learning = {}
    if summary.rounds and summary.judged_on:
        for metric, name in HEADLINE_METRICS.items():
            learning[name] = charts.learning_curve(summary, metric, name)
    training = {}
    if trained := [round for round in summary.rounds if round.history]:
        training["Loss"] = charts.training_curves(trained, "loss", "Training loss")
    if judged := [round for round in trained if round.history[0]["quality"] is not None]:
        training["Quality"] = charts.training_curves(judged, "quality", "Quality on val")
    scales = {round.number: charts.by_scale(round) for round in summary.rounds if round.scales}
    return {"learning": learning, "training": training, "scales": scales}
