"""Commands that choose chips, and that compare ways of choosing."""

from collections import Counter
from pathlib import Path
from statistics import mean
from typing import Annotated

from typer import Argument, BadParameter, Context, Option

from alearn.cli.options import AsJson, Epochs, Scheduler, Unknown, integers
from alearn.cli.output import annotate_at, conclude, next_step, say, show_json, show_table
from alearn.results import Run, Selection
from alearn.words import counted, duration
from alearn.workspace import Workspace

SHOWN = 10


def score(
    context: Context,
    out: Annotated[Path | None, Option(help="Write the scores: CSV, or any vector format.")] = None,
    scheduler: Scheduler = None,
    as_json: AsJson = False,
) -> None:
    """Score the unlabelled pool with the current model, for all strategies at once."""
    scored = Workspace(context.obj).score(out, scheduler=scheduler)
    line = f"There are scores for {counted(scored.chips, 'chip')}, {scored.new} new."
    conclude(scored, as_json, [line], "alearn select --strategy confidence --n 50")


def select(
    context: Context,
    n: Annotated[int | None, Option("--n", "-n", min=1, help="How many chips to pick.")] = None,
    hours: Annotated[
        float | None, Option(help="In place of --n: the annotators' time to fill, in all.")
    ] = None,
    strategy: Annotated[
        list[str] | None,
        Option(
            help="auto (the default); discrepancy, discrepancy-interior, confidence, "
            "confidence-agriculture, or trazo for those four; lines, disagreement, boundary, "
            "instability, coverage; random or random-agriculture. Repeat it to share the round."
        ),
    ] = None,
    patch: Annotated[
        int | None,
        Option(
            metavar="PX",
            help="Ask for only a square of each chip. When auto fills --hours: half its side.",
        ),
    ] = None,
    diverse: Annotated[
        bool, Option("--diverse", help="Avoid chips that look alike, or like labelled ones.")
    ] = False,
    min_distance: Annotated[
        float, Option(min=0, metavar="KM", help="Between the centres of the picks.")
    ] = 0,
    within: Annotated[
        Path | None, Option(metavar="LAYER", help="Pick only in these areas, or at these points.")
    ] = None,
    holdout: Annotated[
        int | None,
        Option(min=0, help="Held-out chips to have labelled in all. Default: 48."),
    ] = None,
    seed: Annotated[int | None, Option(help="Default: the workspace's.")] = None,
    fast: Annotated[
        bool, Option("--fast", help="Score only the chips likely to be picked; misses a few.")
    ] = False,
    scheduler: Scheduler = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Show the picks; open nothing.")] = False,
    sheet: Annotated[
        Path | None, Option(metavar="FILE.html", help="Write a contact sheet of the picks.")
    ] = None,
    no_push: Annotated[bool, Option("--no-push", help="Do not send the round yet.")] = False,
    as_json: AsJson = False,
) -> None:
    """Pick the chips most worth labelling, open a round, and send it to Label Studio."""
    _require_size(n, hours)
    selection = Workspace(context.obj).select(
        strategy or "auto",
        n,
        hours=hours,
        patch=patch,
        holdout=holdout,
        seed=seed,
        diverse=diverse,
        min_distance=min_distance,
        within=within,
        fast=fast,
        scheduler=scheduler,
        sheet=sheet,
        dry_run=dry_run,
        push=not no_push,
    )
    if as_json:
        show_json(selection)
    else:
        _show_selection(selection, dry_run)
    if dry_run:
        look = f"look at {sheet}, then " if sheet else ""
        next_step(f"{look}the same command without --dry-run", as_json)
    elif selection.project_url:
        next_step(annotate_at(selection.project_url), as_json)
    else:
        ways = "alearn studio, then alearn push; or alearn qgis; or alearn import FIELDS"
        next_step(ways, as_json)


def simulate(
    context: Context,
    fields: Annotated[Path, Argument(help="Every field on the imagery, in any vector format.")],
    strategy: Annotated[
        list[str], Option(help="One arm; repeat it. Join with +, as in lines+diverse+patch112.")
    ],
    rounds: Annotated[int, Option(min=1, help="With the shared first one of an imagenet: start.")],
    n: Annotated[int | None, Option("--n", "-n", min=1, help="Chips in each round.")] = None,
    hours: Annotated[
        float | None, Option(help="In place of --n: hours of training labels in each round.")
    ] = None,
    holdout: Annotated[int | None, Option(min=1, help="Held-out chips to label.")] = None,
    own_first_round: Annotated[
        bool, Option("--own-first-round", help="From imagenet:, if an arm needs no model.")
    ] = False,
    seeds: Annotated[str, Option(help="Each arm runs once for each.")] = "1,2,3",
    unknown: Unknown = None,
    epochs: Epochs = None,
    as_json: AsJson = False,
) -> None:
    """Compare strategies by replaying the loop, with a finished survey as the annotator."""
    _require_size(n, hours)
    simulation = Workspace(context.obj).simulate(
        fields,
        strategy,
        rounds=rounds,
        n=n,
        hours=hours,
        holdout=holdout,
        own_first_round=own_first_round,
        seeds=integers(seeds, "--seeds", "1,2,3"),
        unknown=unknown,
        epochs=epochs,
    )
    if as_json:
        show_json(simulation)
    else:
        _show_means(simulation.runs)
    next_step(f"open {simulation.page} to see which differences are more than noise", as_json)


def _require_size(n: int | None, hours: float | None) -> None:
    if (n is None) == (hours is None):
        raise BadParameter("give one of them.", param_hint="'--n' or '--hours'")


def _show_selection(selection: Selection, dry_run: bool) -> None:
    tally = Counter(chip.strategy for chip in selection.chips)
    shares = ", ".join(f"{count} {name}" for name, count in tally.items())
    verb = "would have" if dry_run else "has"
    say(f"Round {selection.round} {verb} {counted(len(selection.chips), 'chip')}: {shares}.")
    if patches := sum(chip.patch is not None for chip in selection.chips):
        say(f"Only a patch, shown as a bright square, is asked for on {patches} of them.")
    say(_work(selection))
    if dry_run:
        best = [(c.id, c.strategy, c.score, f"{c.minutes:.1f}") for c in selection.chips[:SHOWN]]
        show_table(["chip", "strategy", "score", "minutes"], best)


def _work(selection: Selection) -> str:
    work = f"That is about {duration(3600 * (selection.hours or 0))} of work"
    if selection.held_out_hours:
        work += f", {duration(3600 * selection.held_out_hours)} of it on held-out chips"
    if selection.timed:
        return f"{work}, at your team's pace on {counted(selection.timed, 'task')}."
    return f"{work}, at an assumed pace until tasks have been timed."


def _show_means(runs: list[Run]) -> None:
    rows = []
    for key in dict.fromkeys((run.strategy, run.round) for run in runs):
        seeds = [run for run in runs if (run.strategy, run.round) == key]
        costs = (round(mean(getattr(run, cost) for run in seeds)) for cost in ("chips", "fields"))
        spent = [run.minutes for run in seeds if run.minutes is not None]
        hours = f"{mean(spent) / 60:.1f}" if spent else None
        figures = ([getattr(run, name) for run in seeds] for name in ("pixel_iou", "object_f1"))
        accuracy = (None if None in found else mean(found) for found in figures)
        rows.append([*key, *costs, hours, *accuracy])
    show_table(["strategy", "round", "chips", "fields", "hours", "pixel iou", "object f1"], rows)
