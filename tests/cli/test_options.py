"""An option is declared once, and reaches Python and the command line alike."""

import inspect
import re
from collections.abc import Sequence
from dataclasses import KW_ONLY
from pathlib import Path
from typing import Annotated

import numpy as np
import pytest
import typer
from typer.testing import CliRunner

from alearn import Workspace
from alearn.cli import PANELS
from alearn.cli.parsing import as_command
from alearn.options import Argument, Option, Options, takes_options


class Trial(Options):
    paths: Annotated[Sequence[Path], Argument()] = ()
    """The files."""
    _: KW_ONLY
    bands: Annotated[Sequence[int], Option("3,2,1", commas=True)] = ()
    """The bands."""
    names: Sequence[str] = ("auto",)
    """The names."""
    from_: Path | None = None
    """The origin."""
    push: bool = True
    """Send it."""


@takes_options
def in_python(options: Trial):
    """Try it."""
    return options


def on_the_command_line(text):
    received = []

    def command(options: Trial):
        received.append(options)

    app = typer.Typer()
    app.command()(as_command(command))
    code = CliRunner().invoke(app, text).exit_code
    return received[0] if received else code


def test_both_ways_give_the_same_value():
    expected = Trial(
        (Path("a"), Path("b")), bands=(3, 2), names=("x",), from_=Path("c"), push=False
    )
    assert in_python("a", Path("b"), bands=np.array([3, 2]), names="x", from_="c", push=False) == (
        expected
    )
    assert on_the_command_line("a b --bands 3,2 --names x --from c --no-push") == expected
    assert in_python(names=None) == on_the_command_line("") == Trial()


def test_mistakes_are_wrong_usage():
    assert on_the_command_line("--bands red") == 2
    with pytest.raises(TypeError, match="band"):
        in_python(band=3)


def test_a_notebook_sees_each_argument_and_its_help():
    assert list(inspect.signature(Workspace.select).parameters)[:3] == ["self", "strategy", "n"]
    assert "\n    min_distance: The least distance" in Workspace.select.__doc__


def test_the_help_leads_with_the_usual_commands(cli):
    _, out, _ = cli("--help")
    listed = re.findall(r"^│ ([a-z]+)  ", out, re.MULTILINE)
    assert listed[:6] == ["init", "add", "studio", "select", "finetune", "predict"]
    assert len(listed) == 28


def test_no_flag_shows_a_type(cli):
    names = [command.__name__.rstrip("_") for panel in PANELS.values() for command in panel]
    for command in ["", *names, "labels", "labels withdraw"]:
        code, out, _ = cli(*command.split(), "--help")
        assert (code, "--help" in out, "bool" in out) == (0, True, False)
