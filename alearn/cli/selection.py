"""The commands `score`, `select` and `cancel`."""

from collections import Counter
from pathlib import Path

from typer import BadParameter

from alearn.annotation.options import PullFirstOption
from alearn.cli.annotation import ANNOTATE_AT
from alearn.cli.output import AFTER_DRY_RUN, Lines, show, show_result, table
from alearn.selection.options import ScoreOptions, SelectOptions
from alearn.selection.results import Selection
from alearn.states import ERRORS, FARMS
from alearn.words import counted, duration
from alearn.workspace.api import Workspace


def score(workspace: Workspace, options: ScoreOptions, as_json: bool) -> None:
    """Score the unlabelled chips with the model in use, for all strategies at once."""
    scored = workspace.score(options)
    line = f"There are scores for {counted(scored.chips, 'chip')}, {scored.new} of them new."
    show_result(scored, as_json, [line], "alearn select --strategy confidence --n 50")


def select(folder: Path, options: SelectOptions, as_json: bool) -> None:
    """Choose the chips most worth labelling, open a round, and send it to Label Studio."""
    if not options.farms:
        require_n_or_hours(options.n, options.hours)
    selection = Workspace(folder).select(options)
    if options.dry_run:
        step = f"look at {options.sheet}, then {AFTER_DRY_RUN}" if options.sheet else AFTER_DRY_RUN
    elif selection.project_url:
        step = ANNOTATE_AT.format(selection.project_url)
    else:
        step = "alearn studio, then alearn push; or alearn qgis; or alearn import FIELDS"
    show_result(selection, as_json, _describe_selection(selection, options.dry_run), step)


def cancel(workspace: Workspace, options: PullFirstOption) -> None:
    """Return the open round's unlabelled chips to the pool. Every label is kept."""
    released = counted(workspace.cancel(options), "chip")
    line = f"Returned {released} to the pool. No round is open now."
    show([line], "alearn select, or alearn finetune to train on the labels so far")


def require_n_or_hours(n: int | None, hours: float | None) -> None:
    """Raise a usage error unless exactly one of the two options is given."""
    if (n is None) == (hours is None):
        raise BadParameter("give exactly one of them.", param_hint="'--n' or '--hours'")


def _describe_selection(selection: Selection, dry_run: bool) -> Lines:
    tally = Counter(chip.strategy for chip in selection.chips)
    names = {FARMS: "on farms", ERRORS: "with likely errors"}
    shares = ", ".join(f"{count} {names.get(name, name)}" for name, count in tally.items())
    verb = "would have" if dry_run else "has"
    yield f"Round {selection.round} {verb} {counted(len(selection.chips), 'chip')}: {shares}."
    if patches := sum(chip.patch is not None for chip in selection.chips):
        yield f"On {patches} of them, annotators label only a patch, shown as a bright square."
    work = f"That is about {duration(3600 * (selection.hours or 0))} of work"
    if selection.held_out_hours:
        work += f", {duration(3600 * selection.held_out_hours)} of it on held-out chips"
    if selection.timed:
        yield f"{work}, at your team's pace on {counted(selection.timed, 'task')}."
    else:
        yield f"{work}, at an assumed pace until tasks have been timed."
    if dry_run:
        best = [(c.id, c.strategy, c.score, f"{c.minutes:.1f}") for c in selection.chips[:10]]
        yield table(["chip", "strategy", "score", "minutes"], best)
