"""The commands `studio`, `assist`, `push`, `pull`, `review` and `qgis`."""

import shlex
import signal
from contextlib import suppress

from alearn.annotation.options import (
    AssistOptions,
    PullOptions,
    QgisOptions,
    ReviewOptions,
    StudioOptions,
)
from alearn.cli.output import AFTER_DRY_RUN, show, show_result
from alearn.words import counted
from alearn.workspace.api import Workspace

ANNOTATE_AT = 'open {} and click "Label All Tasks"; when they are done, alearn finetune'


def studio(workspace: Workspace, options: StudioOptions) -> None:
    """Run a Label Studio for this workspace, with click-to-outline, until Ctrl-C."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the server stops too
    with suppress(KeyboardInterrupt), workspace.studio(options) as running:
        lines = [
            f"Label Studio is running at {running.url}",
            f"Log in with the email and password in {running.login_file}",
            f"Annotators sign up at {running.invite_url}",
        ]
        show(lines, "leave this running; in another terminal, alearn select or alearn push")
        running.wait()


def assist(workspace: Workspace, options: AssistOptions) -> None:
    """Serve click-to-outline to your team's own Label Studio, until Ctrl-C."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), workspace.assist(options) as running:
        line = f"Label Studio at {running.server} gets its outlines from {running.url}"
        show([line], "leave this running; annotators reload the page, and turn on Auto-Annotation")
        running.wait()


def push(workspace: Workspace, as_json: bool) -> None:
    """Send the waiting chips to Label Studio. It is safe to repeat."""
    pushed = workspace.push()
    line = f"Round {pushed.round} is in Label Studio, with {counted(pushed.new_tasks, 'new task')}."
    show_result(pushed, as_json, [line], ANNOTATE_AT.format(pushed.project_url))


def pull(workspace: Workspace, options: PullOptions, as_json: bool) -> None:
    """Download annotations from Label Studio. It is safe to repeat."""
    pulled = workspace.pull(options)
    new = counted(pulled.new_revisions, "new or edited annotation")
    lines = [f"Pulled {new}, with {counted(pulled.waiting, 'chip')} waiting."]
    if pulled.withdrawn:
        withdrawn = counted(pulled.withdrawn, "annotation")
        lines.append(f"Withdrew {withdrawn} deleted or rejected in Label Studio.")
    lines += map(str, pulled.reviews)
    for flag in pulled.flags:
        lines.append(f"To review: chip {flag.chip}, {flag.reason}. {flag.url or ''}")
    step = "alearn finetune or alearn predict" + (
        ", now or when more are done" if pulled.waiting else ""
    )
    show_result(pulled, as_json, lines, step)


def review(workspace: Workspace, options: ReviewOptions, as_json: bool) -> None:
    """Send flagged, skipped and doubtful chips back to the annotators, each with the reason."""
    reviewed = workspace.review(options)
    lines = [
        f"Chip {sent.chip}{f', by {sent.annotator}' if sent.annotator else ''}: {sent.reason}."
        for sent in reviewed.chips
    ]
    verb = "Would send" if options.dry_run else "Sent"
    lines.append(f"{verb} {counted(len(reviewed.chips), 'chip')} back.")
    step = ANNOTATE_AT.format(reviewed.project_url) if reviewed.project_url else "alearn finetune"
    show_result(reviewed, as_json, lines, AFTER_DRY_RUN if options.dry_run else step)


def qgis(workspace: Workspace, options: QgisOptions) -> None:
    """Write the waiting chips as a QGIS project, with the model's outlines to correct."""
    written = workspace.qgis(options)
    packages = [written / name for name in options.annotators] or [written]
    lines = [f"Wrote {package / 'project.qgs'}" for package in packages]
    lines.append("Open it in QGIS, correct the layer `fields`, and tick `done` in `chips`.")
    show(lines, "; ".join(f"alearn import {shlex.quote(str(package))}" for package in packages))
