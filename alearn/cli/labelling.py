"""Commands that choose chips and get them labelled."""

import shlex
import signal
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from alearn.cli.output import AsJson, NoPull, Unknown, next_step, say, show_json, show_table
from alearn.workspace import Workspace

SHOWN = 10


def score(
    context: Context,
    out: Annotated[Path | None, Option(help="Write the scores: CSV, or any vector format.")] = None,
) -> None:
    """Score the unlabelled pool with the current model, for all strategies at once."""
    scored = Workspace(context.obj).score(out)
    say(f"{scored.chips} chips have scores, {scored.new} of them new.")
    next_step("alearn select --strategy confidence --n 50")


def select(
    context: Context,
    strategy: Annotated[
        list[str],
        Option(
            help="discrepancy, discrepancy-interior, confidence, confidence-agriculture, trazo "
            "(those four), random or random-agriculture. Repeat it to share N among several."
        ),
    ],
    n: Annotated[int, Option("--n", "-n", min=1, help="How many chips to pick.")],
    holdout: Annotated[
        int | None,
        Option(min=0, help="Held-out chips to have labelled in all. Default: 60, with round 1."),
    ] = None,
    seed: Annotated[int | None, Option(help="Default: the workspace's.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Show the picks; open nothing.")] = False,
    no_push: Annotated[bool, Option("--no-push", help="Do not send the round yet.")] = False,
    as_json: AsJson = False,
) -> None:
    """Pick the chips most worth labelling, open a round, and send it to Label Studio."""
    selection = Workspace(context.obj).select(
        strategy, n, holdout=holdout, seed=seed, dry_run=dry_run, push=not no_push
    )
    if as_json:
        show_json(selection)
    else:
        tally = Counter(chip.strategy for chip in selection.chips)
        shares = ", ".join(f"{count} {name}" for name, count in tally.items())
        verb = "would have" if dry_run else "has"
        say(f"Round {selection.round} {verb} {len(selection.chips)} chips: {shares}.")
        if dry_run:
            best = [(chip.id, chip.strategy, chip.score) for chip in selection.chips[:SHOWN]]
            show_table(["chip", "strategy", "score"], best)
    if dry_run:
        next_step("the same command without --dry-run", as_json)
    elif selection.project_url:
        next_step(_annotate(selection.project_url), as_json)
    else:
        ways = "alearn studio, then alearn push; or alearn qgis; or alearn import FIELDS"
        next_step(ways, as_json)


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
    say(f"Round {pushed.round} is in Label Studio, with {pushed.new_tasks} new tasks.")
    next_step(_annotate(pushed.project_url))


def pull(
    context: Context,
    file: Annotated[
        Path | None, Option(help="A JSON export from Label Studio, in place of the server.")
    ] = None,
    wait: Annotated[bool, Option("--wait", help="Return when the round is done.")] = False,
) -> None:
    """Take annotations from Label Studio. Safe to repeat."""
    pulled = Workspace(context.obj).pull(file, wait=wait)
    say(f"Pulled {pulled.new_revisions} new or edited annotations. {pulled.waiting} chips wait.")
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
    say(f"Labelled {result.chips} chips, and called {result.empty} of them empty of fields.")
    if result.changed < result.chips:
        say(f"{result.chips - result.changed} had these labels already.")
    next_step(
        "alearn finetune" + (f", though {result.waiting} chips wait" if result.waiting else "")
    )


def cancel(context: Context, no_pull: NoPull = False) -> None:
    """Give the open round's unlabelled chips back to the pool. Every label is kept."""
    released = Workspace(context.obj).cancel(pull=not no_pull)
    say(f"Cancelled the round. {released} chips are back in the pool.")
    next_step("alearn select, or alearn finetune to learn from the labels so far")


def _annotate(url: str) -> str:
    return f'open {url} and click "Label All Tasks"; when they are done, alearn finetune'
