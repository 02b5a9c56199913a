"""The command line, which only parses and prints, with a module for each package's commands."""

import gc
import logging
import sys
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

import typer

from alearn.cli.annotation import assist, pull, push, qgis, review, studio
from alearn.cli.demo import demo
from alearn.cli.evaluation import evaluate, models
from alearn.cli.imagery import fetch, relink
from alearn.cli.labels import confirm, import_, labels, restore, withdraw
from alearn.cli.maps import change, predict
from alearn.cli.model import use
from alearn.cli.output import LogHandler
from alearn.cli.parsing import Command, Group, as_command
from alearn.cli.report import report
from alearn.cli.selection import cancel, score, select
from alearn.cli.simulation import simulate
from alearn.cli.training import finetune, merge
from alearn.cli.workspace import add, export, init, recover, status
from alearn.errors import AlearnError

app = typer.Typer(
    cls=Group,
    help="Active learning for field boundary models. Set up with `init`, `add` and `studio`. Then "
    "repeat `select` and `finetune`, and map with `predict`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

PANELS: dict[str, list[Callable[..., None]]] = {
    "The usual commands, in order": [init, add, studio, select, finetune, predict, status],
    "Other ways to get imagery and labels": [fetch, qgis, import_, assist],
    "Manage a round and its labels": [push, pull, review, cancel],
    "Compare models and strategies": [report, evaluate, models, use, score, simulate],
    "Other products": [change, export, merge, demo],
    "Repair": [relink, recover],
}
for panel, commands in PANELS.items():
    for command in commands:
        # A box that lies west of Greenwich begins with a minus, as an option does.
        settings = {"ignore_unknown_options": command is fetch}
        name = command.__name__.rstrip("_")
        register = app.command(name, cls=Command, rich_help_panel=panel, context_settings=settings)
        register(as_command(command))

labels_app = typer.Typer(cls=Group, invoke_without_command=True, callback=as_command(labels))
for command in (withdraw, restore, confirm):
    labels_app.command(command.__name__, cls=Command)(as_command(command))
app.add_typer(labels_app, name="labels", rich_help_panel="Manage a round and its labels")


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"alearn {version('alearn')}")
        raise typer.Exit


FOLDER = typer.Option(Path(), "-C", metavar="DIR", help="The workspace, if you are not inside it.")
VERSION = typer.Option(
    False, "--version", callback=_show_version, metavar="", help="Show the version."
)


@app.callback()
def _options(context: typer.Context, folder: Path = FOLDER, _version: bool = VERSION) -> None:
    context.obj = folder


def main() -> None:
    """Run the command line, and print any `AlearnError` as one line."""
    gc.set_threshold(100_000)  # outlines are millions of small lists, and none is in a cycle
    for package in ("alearn", "connectors"):
        logger = logging.getLogger(package)
        logger.setLevel(logging.INFO)
        logger.handlers = [LogHandler()]
    try:
        app(prog_name="alearn")
    except AlearnError as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(1)
