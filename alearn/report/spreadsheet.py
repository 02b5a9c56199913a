"""Formats the metrics as CSV."""

import csv
import io

from alearn.evaluation.metrics import METRICS
from alearn.evaluation.results import Evaluation
from alearn.words import as_cell


def as_csv(project: str, evaluation: Evaluation) -> str:
    """Return a line for each model and set, with each metric's 95% interval beside it."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    columns = [f"{metric}{end}" for metric in METRICS for end in ("", "_low", "_high")]
    writer.writerow(["project", "round", "model", "set", "chips", *columns])
    for row in evaluation.rows:
        figures = [
            figure if figure is None else round(figure, 6)
            for metric in METRICS
            for figure in (getattr(row, metric), *(row.intervals[metric] or (None, None)))
        ]
        writer.writerow([as_cell(project), row.round, row.model, row.set, row.chips, *figures])
    return text.getvalue()
