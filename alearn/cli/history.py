"""Commands that show the labels' history, and undo parts of it."""

from collections import Counter, defaultdict
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer
from typer import Context, Option

from alearn.cli.options import AsJson
from alearn.cli.output import conclude, next_step, say, show_json, show_table
from alearn.results import Decided, Revision
from alearn.words import chip_list, counted
from alearn.workspace import Workspace

app = typer.Typer(invoke_without_command=True)

Chips = Annotated[
    list[int] | None, Option("--chip", metavar="ID", help="Of this chip. May repeat.")
]
Annotator = Annotated[str | None, Option(help="By this email address, or id in Label Studio.")]
Source = Annotated[
    Path | None, Option("--from", metavar="FILE", help="From this file, package or workspace.")
]
Since = Annotated[str | None, Option(metavar="'2026-03-14 09:30'", help="Made from then on.")]


@app.callback()
def labels(
    context: Context,
    chip: Annotated[int | None, Option(metavar="ID", help="Show one chip's history.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show who labelled what, and which label counts. Withdraw and restore labels."""
    if context.invoked_subcommand:
        if chip is not None or as_json:
            raise typer.BadParameter(f"put options after {context.invoked_subcommand}")
        return
    history = Workspace(context.obj).labels(chip)
    if as_json:
        show_json(history)
    elif not history.labels:
        say("There are no labels yet." if chip is None else f"Chip {chip} has no label yet.")
    elif chip is None:
        _show_sources(history.labels)
    else:
        _show_chip(history.labels)
    step = "alearn labels --chip ID, or " if chip is None else ""
    next_step(f"{step}alearn labels withdraw with --chip, --annotator or --from", as_json)


@app.command()
def withdraw(
    context: Context,
    chip: Chips = None,
    annotator: Annotator = None,
    source: Source = None,
    since: Since = None,
    as_json: AsJson = False,
) -> None:
    """Stop counting the labels that meet all the conditions. Nothing is deleted."""
    decided = Workspace(context.obj).withdraw_labels(
        chip=chip or (), annotator=annotator, from_=source, since=since
    )
    step = "alearn finetune, which starts from a model that never learned them"
    if decided.unlabelled and decided.waiting:
        step = f"label the waiting chips again, or free them with alearn cancel; then {step}"
    conclude(decided, as_json, _summary("Withdrew", decided), step)


@app.command()
def restore(
    context: Context,
    chip: Chips = None,
    annotator: Annotator = None,
    source: Source = None,
    since: Since = None,
    as_json: AsJson = False,
) -> None:
    """Undo a withdrawal. With --chip, also undo a deletion."""
    decided = Workspace(context.obj).restore_labels(
        chip=chip or (), annotator=annotator, from_=source, since=since
    )
    conclude(decided, as_json, _summary("Restored", decided), "alearn finetune")


@app.command()
def confirm(context: Context, chip: Chips = None, as_json: AsJson = False) -> None:
    """Say that the flagged label of a chip is right as it is."""
    decided = Workspace(context.obj).confirm_labels(chip=chip or ())
    conclude(decided, as_json, _summary("Confirmed", decided), "alearn report")


def _summary(verb: str, decided: Decided) -> list[str]:
    lines = [f"{verb} {counted(decided.revisions, 'revision')}."]
    if relabelled := set(decided.changed) - set(decided.unlabelled):
        lines.append(f"Another label counts now on {chip_list(relabelled)}.")
    if decided.unlabelled:
        lines.append(f"No label is left on {chip_list(decided.unlabelled)}.")
    return lines


def _show_sources(revisions: list[Revision]) -> None:
    tallies: dict[str, Counter[str]] = defaultdict(Counter)
    for revision in revisions:
        source = "FTW masks" if revision.origin == "ftw" else _author(revision)
        tallies[source][revision.standing] += 1
    standings = ["counts", "outranked", "revised", "withdrawn", "deleted", "invalid"]
    shown = [name for name in standings if any(tally[name] for tally in tallies.values())]
    rows = [[source, *(tally[name] for name in shown)] for source, tally in tallies.items()]
    show_table(["labels by", *shown], rows)


def _show_chip(revisions: list[Revision]) -> None:
    rows = [
        [
            f"{datetime.fromisoformat(revision.made_at).astimezone():%Y-%m-%d %H:%M}",
            revision.round,
            _author(revision),
            _statement(revision),
            revision.standing,
        ]
        for revision in revisions
    ]
    say(f"Chip {revisions[0].chip}, {revisions[0].split}:")
    show_table(["made", "round", "by", "says", "standing"], rows)


def _author(revision: Revision) -> str:
    author = revision.reference
    if revision.annotator:
        author = (
            revision.annotator if "@" in revision.annotator else f"annotator {revision.annotator}"
        )
    return f"{author} (in {revision.brought_from[0]})" if revision.brought_from else author


def _statement(revision: Revision) -> str:
    if revision.status != "labelled":
        return revision.problem or revision.status
    if revision.fields is None:
        return "a mask"
    return counted(revision.fields, "field") + (
        ", and perhaps more" if revision.presence_only else ""
    )
