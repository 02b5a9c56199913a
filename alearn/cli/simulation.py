"""The command `simulate`."""

from pathlib import Path
from statistics import mean

from alearn.cli.output import Lines, show_result, table
from alearn.cli.selection import require_n_or_hours
from alearn.simulation.options import SimulateOptions
from alearn.simulation.results import Run
from alearn.workspace.api import Workspace


def simulate(folder: Path, options: SimulateOptions, as_json: bool) -> None:
    """Compare strategies by simulating rounds, with labels from a finished survey."""
    require_n_or_hours(options.n, options.hours)
    simulation = Workspace(folder).simulate(options)
    step = f"open {simulation.page} to see which differences are more than noise"
    show_result(simulation, as_json, _describe_means(simulation.runs), step)


def _describe_means(runs: list[Run]) -> Lines:
    rows = []
    for key in dict.fromkeys((run.strategy, run.round) for run in runs):
        seeds = [run for run in runs if (run.strategy, run.round) == key]
        costs = (round(mean(getattr(run, cost) for run in seeds)) for cost in ("chips", "fields"))
        spent = [run.minutes for run in seeds if run.minutes is not None]
        hours = f"{mean(spent) / 60:.1f}" if spent else None
        figures = ([getattr(run, name) for run in seeds] for name in ("pixel_iou", "object_f1"))
        accuracy = (None if None in found else mean(found) for found in figures)
        rows.append([*key, *costs, hours, *accuracy])
    yield table(["strategy", "round", "chips", "fields", "hours", "pixel iou", "object f1"], rows)
