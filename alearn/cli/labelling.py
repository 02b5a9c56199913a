"""Commands that get chips labelled."""

import shlex
import signal
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from alearn.cli.options import NoPull, Unknown
from alearn.cli.output import annotate_at, next_step, say
from alearn.words import counted
from alearn.workspace import Workspace


def studio(
    context: Context,
    host: Annotated[str, Option(help="0.0.0.0 opens it to your network.")] = "127.0.0.1",
    port: Annotated[int, Option(min=1, max=65535)] = 8080,
) -> None:
    """Run a Label Studio for this workspace, until Ctrl-C."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # take the server down with us
    with suppress(KeyboardInterrupt), Workspace(context.obj).studio(host, port) as running:
        say(f"Label Studio is running at {running.url}")
        say(f"Log in with the email and password in {running.login_file}")
        if running.invite_url:
            say(f"Annotators sign up at {running.invite_url}")
        next_step("leave this running; in another terminal, alearn select or alearn push")
        running.wait()


def push(context: Context) -> None:
    """Send the waiting chips to Label Studio. Safe to repeat."""
    pushed = Workspace(context.obj).push()
    say(f"Round {pushed.round} is in Label Studio, with {counted(pushed.new_tasks, 'new task')}.")
    next_step(annotate_at(pushed.project_url))


def pull(
    context: Context,
    file: Annotated[
        Path | None, Option(help="A JSON export from Label Studio, in place of the server.")
    ] = None,
    wait: Annotated[bool, Option("--wait", help="Return when the round is done.")] = False,
) -> None:
    """Take annotations from Label Studio. Safe to repeat."""
    pulled = Workspace(context.obj).pull(file, wait=wait)
    news = counted(pulled.new_revisions, "new or edited annotation")
    say(f"Pulled {news}, with {counted(pulled.waiting, 'chip')} waiting.")
    for flag in pulled.flags:
        say(f"To review: chip {flag.chip}, {flag.reason}. {flag.url or ''}")
    next_step("alearn finetune" + (", now or when more are done" if pulled.waiting else ""))


def qgis(
    context: Context,
    folder: Annotated[
        Path | None, Argument(metavar="[DIR]", help="Default: in the round's folder.")
    ] = None,
) -> None:
    """Write the waiting chips' imagery and outlines as GeoTIFF and GeoPackage, for a GIS."""
    written = Workspace(context.obj).qgis(folder)
    say(f"Wrote {written}. Correct fields.gpkg, and tick `done` in selection.gpkg as you go.")
    fields, unknown, done = (
        shlex.quote(str(written / f"{name}.gpkg")) for name in ("fields", "unknown", "selection")
    )
    next_step(f"alearn import {fields} --unknown {unknown} --done {done}")


def import_(
    context: Context,
    fields: Annotated[Path, Argument(help="Field polygons, in any vector format.")],
    unknown: Unknown = None,
    done: Annotated[
        Path | None,
        Option(help="selection.gpkg with `done` ticked, or polygons around the finished ground."),
    ] = None,
) -> None:
    """Label chips from a vector file. Without --done, it must be complete for all that wait."""
    result = Workspace(context.obj).import_(fields, unknown=unknown, done=done)
    say(f"Labelled {counted(result.chips, 'chip')}, and called {result.empty} empty of fields.")
    if result.changed < result.chips:
        say(f"{result.chips - result.changed} had these labels already.")
    waiting = f", with {counted(result.waiting, 'chip')} still waiting" if result.waiting else ""
    next_step(f"alearn finetune{waiting}")


def cancel(context: Context, no_pull: NoPull = False) -> None:
    """Give the open round's unlabelled chips back to the pool. Every label is kept."""
    released = Workspace(context.obj).cancel(pull=not no_pull)
    say(f"Cancelled the round, and gave {counted(released, 'chip')} back to the pool.")
    next_step("alearn select, or alearn finetune to learn from the labels so far")
