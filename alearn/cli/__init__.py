"""The command line. Commands parse, call `Workspace` and print; they hold no logic."""

import gc
import logging
import sys
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer

from alearn.cli import choosing, history, labelling, mapping, models, setup
from alearn.cli.output import Notes
from alearn.errors import AlearnError

app = typer.Typer(
    help="Active learning for field boundary models. A round is `select`, then `finetune`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

PANELS: dict[str, list[Callable[..., None]]] = {
    "Run a round": [
        choosing.select,
        models.finetune,
        setup.status,
        models.report,
        models.models,
        models.use,
    ],
    "Set up": [setup.init, setup.add, setup.fetch, setup.relink, setup.recover, setup.demo],
    "Label": [
        labelling.studio,
        labelling.push,
        labelling.pull,
        labelling.review,
        labelling.assist,
        labelling.qgis,
        labelling.import_,
        labelling.cancel,
    ],
    "Map": [mapping.predict, mapping.change, mapping.export],
    "Single steps": [choosing.score, models.evaluate, models.merge, choosing.simulate],
}
for panel, commands in PANELS.items():
    for command in commands:
        # A box that lies west of Greenwich begins with a minus, as an option does.
        parsing = {"ignore_unknown_options": command is setup.fetch}
        name = command.__name__.rstrip("_")
        app.command(name, rich_help_panel=panel, context_settings=parsing)(command)
app.add_typer(history.app, name="labels", rich_help_panel="Label")


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"alearn {version('alearn')}")
        raise typer.Exit


@app.callback()
def _options(
    context: typer.Context,
    folder: Annotated[
        Path, typer.Option("-C", metavar="DIR", help="The workspace, if you are not inside it.")
    ] = Path(),
    _version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    context.obj = folder


def main() -> None:
    gc.set_threshold(100_000)  # outlines are millions of small lists, and none is in a cycle
    for package in ("alearn", "connectors"):
        logger = logging.getLogger(package)
        logger.setLevel(logging.INFO)
        logger.handlers = [Notes()]
    try:
        app(prog_name="alearn")
    except AlearnError as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(1)
