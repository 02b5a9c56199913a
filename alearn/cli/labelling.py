"""Commands that get chips labelled."""

import shlex
import signal
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from alearn.cli.options import AsJson, Complete, NoPull, PresenceOnly, Unknown
from alearn.cli.output import annotate_at, conclude, next_step, say
from alearn.results import Imported
from alearn.words import chip_list, counted
from alearn.workspace import Workspace


def studio(
    context: Context,
    host: Annotated[str, Option(help="0.0.0.0 opens it to your network.")] = "127.0.0.1",
    port: Annotated[int, Option(min=1, max=65535)] = 8080,
) -> None:
    """Run a Label Studio for this workspace, with click-to-outline, until Ctrl-C."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # take the server down with us
    with suppress(KeyboardInterrupt), Workspace(context.obj).studio(host, port) as running:
        say(f"Label Studio is running at {running.url}")
        say(f"Log in with the email and password in {running.login_file}")
        say(f"Annotators sign up at {running.invite_url}")
        next_step("leave this running; in another terminal, alearn select or alearn push")
        running.wait()


def assist(
    context: Context,
    host: Annotated[
        str, Option(help="0.0.0.0 if Label Studio is on another machine.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(min=1, max=65535)] = 9090,
    url: Annotated[
        str | None, Option(help="How Label Studio reaches this, if not by host and port.")
    ] = None,
) -> None:
    """Serve click-to-outline to your team's own Label Studio, until Ctrl-C."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # leave the projects as they were
    with suppress(KeyboardInterrupt), Workspace(context.obj).assist(host, port, url=url) as running:
        say(f"Label Studio at {running.server} gets its outlines from {running.url}")
        next_step("leave this running; annotators reload the page, and turn on Auto-Annotation")
        running.wait()


def push(context: Context, as_json: AsJson = False) -> None:
    """Send the waiting chips to Label Studio. Safe to repeat."""
    pushed = Workspace(context.obj).push()
    line = f"Round {pushed.round} is in Label Studio, with {counted(pushed.new_tasks, 'new task')}."
    conclude(pushed, as_json, [line], annotate_at(pushed.project_url))


def pull(
    context: Context,
    file: Annotated[
        Path | None, Option(help="A JSON export from Label Studio, in place of the server.")
    ] = None,
    wait: Annotated[bool, Option("--wait", help="Return when the round is done.")] = False,
    as_json: AsJson = False,
) -> None:
    """Take annotations from Label Studio. Safe to repeat."""
    pulled = Workspace(context.obj).pull(file, wait=wait)
    news = counted(pulled.new_revisions, "new or edited annotation")
    lines = [f"Pulled {news}, with {counted(pulled.waiting, 'chip')} waiting."]
    if pulled.withdrawn:
        lines.append(f"Withdrew {counted(pulled.withdrawn, 'annotation')} deleted in Label Studio.")
    for flag in pulled.flags:
        lines.append(f"To review: chip {flag.chip}, {flag.reason}. {flag.url or ''}")
    step = "alearn finetune" + (", now or when more are done" if pulled.waiting else "")
    conclude(pulled, as_json, lines, step)


def review(
    context: Context,
    n: Annotated[int, Option(min=0, help="How many labels that a model disputes to add.")] = 10,
    dry_run: Annotated[bool, Option("--dry-run", help="Only say which would be sent.")] = False,
    no_pull: NoPull = False,
    as_json: AsJson = False,
) -> None:
    """Send flagged, skipped and disputed chips back to the annotators, each with the reason."""
    reviewed = Workspace(context.obj).review(n, dry_run=dry_run, pull=not no_pull)
    lines = [
        f"Chip {sent.chip}{f', by {sent.annotator}' if sent.annotator else ''}: {sent.reason}."
        for sent in reviewed.chips
    ]
    lines.append(f"{'Would send' if dry_run else 'Sent'} {counted(len(lines), 'chip')} back.")
    step = annotate_at(reviewed.project_url) if reviewed.project_url else "alearn finetune"
    conclude(reviewed, as_json, lines, "the same command without --dry-run" if dry_run else step)


def qgis(
    context: Context,
    folder: Annotated[
        Path | None, Argument(metavar="[DIR]", help="Default: in the round's folder.")
    ] = None,
    annotators: Annotated[
        str | None, Option(metavar="ANA,BO", help="Deal the chips out, in a package for each.")
    ] = None,
) -> None:
    """Write the waiting chips as a QGIS project, with the model's outlines to correct."""
    names = [] if annotators is None else [name.strip() for name in annotators.split(",")]
    written = Workspace(context.obj).qgis(folder, annotators=names)
    packages = [written / name for name in names] or [written]
    for package in packages:
        say(f"Wrote {package / 'project.qgs'}")
    say("Open it in QGIS, correct `fields`, and tick `done` in `chips` as you go.")
    next_step("; ".join(f"alearn import {shlex.quote(str(package))}" for package in packages))


def import_(
    context: Context,
    fields: Annotated[
        Path, Argument(help="Field polygons in any vector format, or a `qgis` package or its zip.")
    ],
    unknown: Unknown = None,
    done: Annotated[
        Path | None,
        Option(help="selection.gpkg with `done` ticked, or polygons around the finished ground."),
    ] = None,
    presence_only: PresenceOnly = False,
    complete: Complete = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Only say what would be labelled, emptied and replaced.")
    ] = False,
    year: Annotated[int | None, Option(help="Label only chips of this year.")] = None,
    as_json: AsJson = False,
) -> None:
    """Label chips from a survey, a `qgis` package or an edited labels.gpkg."""
    result = Workspace(context.obj).import_(
        fields,
        unknown=unknown,
        done=done,
        presence_only=presence_only,
        dry_run=dry_run,
        year=year,
        complete=complete,
    )
    if dry_run:
        conclude(result, as_json, _would(result), "the same command without --dry-run")
        return
    lines = [
        f"Labelled {counted(result.chips, 'chip')}, and called {result.empty} empty of fields."
    ]
    if result.changed < result.chips:
        lines.append(f"{result.chips - result.changed} had these labels already.")
    if result.replaced:
        lines.append(f"This replaces the labels of {chip_list(result.replaced)}, which are kept.")
    waiting = f", with {counted(result.waiting, 'chip')} still waiting" if result.waiting else ""
    conclude(result, as_json, lines, f"alearn finetune{waiting}")


def cancel(context: Context, no_pull: NoPull = False) -> None:
    """Give the open round's unlabelled chips back to the pool. Every label is kept."""
    released = Workspace(context.obj).cancel(pull=not no_pull)
    say(f"Gave {counted(released, 'chip')} back to the pool. No round is open now.")
    next_step("alearn select, or alearn finetune to learn from the labels so far")


def _would(result: Imported) -> list[str]:
    return [
        f"Would be labelled with fields: {chip_list(result.labelled)}.",
        f"Would be emptied, as holding no field: {chip_list(result.emptied)}.",
        f"Of those, would have a label replaced: {chip_list(result.replaced)}.",
        f"Would still wait: {counted(result.waiting, 'chip')}.",
    ]
