"""Runs commands in processes that start at once, so that a fault lands in their work."""

import multiprocessing
import os
import sys
from importlib.util import find_spec

PRELOADED = [
    "alearn.cli",
    "alearn.annotation.pull",
    "alearn.annotation.push",
    "alearn.labels.importing.import_",
    "alearn.migrations.upgrade",
    "alearn.report.report",
    "alearn.selection.select",
    "alearn.training.finetune",
    "alearn.workspace.add",
    "torch._dynamo",
]
assert all(map(find_spec, PRELOADED))  # multiprocessing passes over a missing one in silence


def start(workspace, *arguments, log=os.devnull, before=None):
    """`before` runs in the process, to inject a fault."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(PRELOADED)
    command = ["alearn", "-C", *map(str, (workspace.root, *arguments))]
    process = context.Process(target=_run, args=(command, dict(os.environ), log, before))
    process.start()
    return process


def run(workspace, *arguments, before=None):
    """The exit status of a command, and all that it printed."""
    log = workspace.root.with_name("output.txt")
    process = start(workspace, *arguments, log=log, before=before)
    process.join()
    return process.exitcode, log.read_text("utf-8")


def _run(command, environment, log, before):
    from alearn.cli import main
    from alearn.training import schedule

    schedule.MIN_BATCHES, sys.argv = 2, command
    os.environ.clear()
    os.environ.update(environment)
    descriptor = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    os.dup2(descriptor, 1)
    os.dup2(descriptor, 2)
    if before:
        before()
    main()
