"""The commands `import` and `labels`, with its subcommands."""

from collections import Counter, defaultdict
from datetime import datetime
from pathlib import Path

import typer

from alearn.cli.output import AFTER_DRY_RUN, Lines, show_result, table
from alearn.labels.options import ChipOption, HistoryOptions, ImportOptions, LabelFilter
from alearn.labels.results import Decided, Imported, Revision
from alearn.states import Standing
from alearn.words import chip_list, counted
from alearn.workspace.api import Workspace


def import_(workspace: Workspace, options: ImportOptions, as_json: bool) -> None:
    """Label chips from a survey, a `qgis` package or an edited labels.gpkg."""
    result = workspace.import_(options)
    waiting = f", with {counted(result.waiting, 'chip')} still waiting" if result.waiting else ""
    step = AFTER_DRY_RUN if options.dry_run else f"alearn finetune or alearn predict{waiting}"
    show_result(result, as_json, _describe_import(result, options.dry_run), step)


def labels(context: typer.Context, folder: Path, options: HistoryOptions, as_json: bool) -> None:
    """Show who labelled what, and which label counts. Withdraw and restore labels."""
    chip = options.chip
    if context.invoked_subcommand:
        if chip is not None or as_json:
            raise typer.BadParameter(f"put options after {context.invoked_subcommand}")
        return
    history = Workspace(folder).labels(options)
    lines = _describe_sources(history.labels) if chip is None else _describe_chip(history.labels)
    if not history.labels:
        lines = ["There are no labels yet." if chip is None else f"Chip {chip} has no label yet."]
    step = "alearn labels --chip ID, or " if chip is None else ""
    step += "alearn labels withdraw with --chip, --annotator or --from"
    show_result(history, as_json, lines, step)


def withdraw(workspace: Workspace, options: LabelFilter, as_json: bool) -> None:
    """Stop using the labels that meet all the conditions. Nothing is deleted."""
    decided = workspace.withdraw_labels(options)
    step = "alearn finetune, which starts from a model that was never trained on them"
    if decided.unlabelled and decided.waiting:
        step = f"label the waiting chips again, or release them with alearn cancel; then {step}"
    show_result(decided, as_json, _describe_decision("Withdrew", decided), step)


def restore(workspace: Workspace, options: LabelFilter, as_json: bool) -> None:
    """Undo a withdrawal. With --chip, also undo a deletion."""
    decided = workspace.restore_labels(options)
    show_result(decided, as_json, _describe_decision("Restored", decided), "alearn finetune")


def confirm(workspace: Workspace, options: ChipOption, as_json: bool) -> None:
    """Accept the flagged label of a chip as correct."""
    decided = workspace.confirm_labels(options)
    show_result(decided, as_json, _describe_decision("Confirmed", decided), "alearn report")


def _describe_import(result: Imported, dry_run: bool) -> Lines:
    if dry_run:
        yield f"Would be labelled with fields: {chip_list(result.labelled)}."
        yield f"Would be labelled as having no field: {chip_list(result.emptied)}."
        yield f"Of those, would have a label replaced: {chip_list(result.replaced)}."
        yield f"Would still wait: {counted(result.waiting, 'chip')}."
        return
    yield f"Labelled {counted(result.chips, 'chip')}, {result.empty} of them as having no field."
    if result.changed < result.chips:
        yield f"{result.chips - result.changed} of them had the same label already."
    if result.replaced:
        yield f"Replaced the labels of {chip_list(result.replaced)}. The old revisions are kept."


def _describe_decision(verb: str, decided: Decided) -> Lines:
    yield f"{verb} {counted(decided.revisions, 'revision')}."
    if relabelled := set(decided.changed) - set(decided.unlabelled):
        yield f"A different label counts now on {chip_list(relabelled)}."
    if decided.unlabelled:
        yield f"No label is left on {chip_list(decided.unlabelled)}."


def _describe_sources(revisions: list[Revision]) -> Lines:
    tallies: dict[str, Counter[str]] = defaultdict(Counter)
    for revision in revisions:
        source = "FTW masks" if revision.origin == "ftw" else _author(revision)
        tallies[source][revision.standing] += 1
    standings = [standing.value for standing in Standing]
    shown = [name for name in standings if any(tally[name] for tally in tallies.values())]
    rows = [[source, *(tally[name] for name in shown)] for source, tally in tallies.items()]
    yield table(["labels by", *shown], rows)


def _describe_chip(revisions: list[Revision]) -> Lines:
    yield f"Chip {revisions[0].chip}, {revisions[0].split}:"
    rows = []
    for each in revisions:
        made = f"{datetime.fromisoformat(each.made_at).astimezone():%Y-%m-%d %H:%M}"
        rows.append([made, each.round, _author(each), _content(each), each.standing])
    yield table(["made", "round", "by", "content", "standing"], rows)


def _author(revision: Revision) -> str:
    author = revision.annotator or revision.reference
    if revision.annotator and "@" not in revision.annotator:
        author = f"annotator {author}"
    return f"{author} (in {revision.brought_from[0]})" if revision.brought_from else author


def _content(revision: Revision) -> str:
    if revision.status != "labelled":
        return revision.problem or revision.status
    if revision.fields is None:
        return "a mask"
    fields = counted(revision.fields, "field")
    return f"{fields}, and perhaps more" if revision.presence_only else fields
