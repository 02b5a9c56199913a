"""Fills in the report's template."""

from typing import Any

from alearn.evaluation.metrics import METRICS, estimate
from alearn.evaluation.verdicts import HEADLINE_METRICS
from alearn.pages.pictures import LEGEND
from alearn.pages.rendering import render_page
from alearn.report import charts
from alearn.report.answer import answer
from alearn.report.gallery import GalleryChip
from alearn.report.pool import ScoredPool
from alearn.report.summary import Summary
from alearn.settings import Settings


def render_report(
    settings: Settings,
    summary: Summary,
    pool_map: str | None,
    scored: ScoredPool | None,
    gallery: list[GalleryChip],
) -> str:
    """Return the report as HTML, with all its pictures embedded."""
    return render_page(
        "report/report.html",
        settings,
        estimate=estimate,
        summary=summary,
        answer=answer(summary),
        metrics=[*HEADLINE_METRICS, *(name for name in METRICS if name not in HEADLINE_METRICS)],
        charts=_charts(summary),
        map=pool_map,
        scored=scored,
        gallery=gallery,
        legend=LEGEND,
    )


def _charts(summary: Summary) -> dict[str, Any]:
    learning = {}
    if summary.rounds and summary.main_set:
        for metric, name in HEADLINE_METRICS.items():
            learning[name] = charts.learning_curve(summary, metric, name)
    training = {}
    if trained := [round for round in summary.rounds if round.history]:
        training["Loss"] = charts.training_curves(trained, "loss", "Training loss")
    if validated := [round for round in trained if round.history[0]["quality"] is not None]:
        training["Quality"] = charts.training_curves(validated, "quality", "Quality on val")
    scales = {r.number: charts.quality_by_scale(r) for r in summary.rounds if r.scales}
    return {"learning": learning, "training": training, "scales": scales}
