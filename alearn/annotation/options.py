"""The options of `studio`, `assist`, `pull`, `review`, `qgis` and `cancel`."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from pathlib import Path
from typing import Annotated

from alearn.options import Argument, Option, Options


class PullFirstOption(Options):
    """The option shared by commands that pull before they act. It is `cancel`'s only option."""

    _: KW_ONLY
    pull: bool = True
    """Pull new annotations from Label Studio first."""


class StudioOptions(Options):
    """The options of `studio`."""

    host: str = "127.0.0.1"
    """The address to listen on. Give 0.0.0.0 to let other machines reach Label Studio."""
    port: Annotated[int, Option(min=1, max=65535)] = 8080
    """The port to listen on."""


class AssistOptions(Options):
    """The options of `assist`."""

    host: str = "127.0.0.1"
    """Give 0.0.0.0 if Label Studio is on another machine."""
    port: Annotated[int, Option(min=1, max=65535)] = 9090
    """The port to listen on."""
    _: KW_ONLY
    url: str | None = None
    """The URL at which Label Studio reaches `assist`, if that differs from host and port."""


class PullOptions(Options):
    """The options of `pull`."""

    file: Path | None = None
    """Read this JSON export instead of the server."""
    _: KW_ONLY
    wait: bool = False
    """First wait until the round is done."""


class ReviewOptions(PullFirstOption):
    """The options of `review`."""

    n: Annotated[int, Option(min=0)] = 10
    """Also send this many training labels: those that differ most from a model's prediction."""
    _: KW_ONLY
    dry_run: bool = False
    """Only show which chips would be sent."""


class QgisOptions(Options):
    """The options of `qgis`."""

    folder: Annotated[Path | None, Argument("[DIR]")] = None
    """Where to write. By default, in the round's folder."""
    _: KW_ONLY
    annotators: Annotated[Sequence[str], Option("ANA,BO", commas=True)] = ()
    """Divide the chips into a package for each of these people."""
