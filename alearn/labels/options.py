"""The options of `import` and `labels`."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from datetime import datetime
from pathlib import Path
from typing import Annotated

from alearn.errors import LabelError
from alearn.options import Argument, Option, Options

SURVEY = "What the file covers"


class UnknownOption(Options):
    """The option of the commands that read a survey."""

    _: KW_ONLY
    unknown: Annotated[Path | None, Option("LAYER", SURVEY)] = None
    """Polygons of the areas that were not surveyed."""


class SurveyOptions(UnknownOption):
    """The options that say how much of the area a file of fields covers."""

    _: KW_ONLY
    presence_only: Annotated[bool, Option(group=SURVEY)] = False
    """The file has only some fields, and all else is unknown."""
    complete: Annotated[bool, Option(group=SURVEY)] = False
    """The file has every field, however many chips it leaves empty."""


class ImportOptions(SurveyOptions):
    """The options of `import`."""

    fields: Annotated[Path, Argument()]
    """Field polygons, an edited labels.gpkg, or a `qgis` package or its zip."""
    _: KW_ONLY
    done: Annotated[Path | None, Option("LAYER")] = None
    """selection.gpkg with `done` ticked, or polygons of any shape around the finished areas."""
    year: int | None = None
    """Label only the chips of this year."""
    dry_run: bool = False
    """Only show what would be labelled, emptied and replaced."""

    def __post_init__(self) -> None:
        if self.complete and self.presence_only:
            raise LabelError("--complete and --presence-only conflict. Leave out one of them.")


class HistoryOptions(Options):
    """The options of `labels`."""

    chip: Annotated[int | None, Option("ID")] = None
    """Show the history of this one chip."""


class ChipOption(Options):
    """The options of `labels confirm`."""

    _: KW_ONLY
    chip: Annotated[Sequence[int], Option("ID")] = ()
    """The id of a chip. Repeat it for several."""


class LabelFilter(ChipOption):
    """The options of `labels withdraw` and `labels restore`. A revision must match them all."""

    _: KW_ONLY
    annotator: Annotated[str | None, Option("WHO")] = None
    """An annotator's email address, name, or id in Label Studio."""
    from_: Annotated[Path | None, Option("FILE")] = None
    """The file, package or workspace that the labels came from."""
    since: Annotated[str | datetime | None, Option("TIME")] = None
    """Only labels from this local time on, such as '2026-03-14 09:30'."""
