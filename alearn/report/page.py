"""Puts the report together."""

from pathlib import Path
from typing import Any

from alearn.evaluation.metrics import METRICS
from alearn.files import write_text
from alearn.report import charts, pool
from alearn.report.answer import HEADLINE_METRICS, answer
from alearn.report.gallery import LEGEND, gallery
from alearn.report.rendering import render_page
from alearn.report.spreadsheet import as_csv
from alearn.report.story import Story
from alearn.results import Evaluation
from alearn.store.chips import Chips
from alearn.store.store import Store


def write_report(store: Store, evaluation: Evaluation) -> Path:
    chips = Chips(store)
    story = Story.of(chips, evaluation)
    page = render_page(
        "report.html",
        store.settings,
        story=story,
        answer=answer(story),
        metrics=METRICS,
        charts=_charts(story),
        map=pool.pool_map(store),
        distributions=pool.distributions(store),
        gallery=gallery(chips, story.judged_on) if story.judged_on else [],
        legend=LEGEND,
    )
    write_text(store.root / "metrics.csv", as_csv(store.settings.name, evaluation))
    write_text(store.root / "report.html", page)
    return store.root / "report.html"


def _charts(story: Story) -> dict[str, Any]:
    learning, training = {}, {}
    if story.chapters and story.judged_on:
        learning = {n: charts.learning_curve(story, m, n) for m, n in HEADLINE_METRICS.items()}
    if story.chapters:
        training["Loss"] = charts.training_curves(story.chapters, "loss", "Training loss")
    if judged := [
        each for each in story.chapters if each.training["history"][0]["quality"] is not None
    ]:
        training["Quality"] = charts.training_curves(judged, "quality", "Quality on val")
    scales = {c.number: charts.by_scale(c) for c in story.chapters if c.training["scales"]}
    return {"learning": learning, "training": training, "scales": scales}
