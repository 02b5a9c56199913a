"""Generates a QGIS project that is set up for digitising fields, and styles for field layers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import NamedTuple

from jinja2 import Environment, StrictUndefined
from pyproj import CRS


class Bookmark(NamedTuple):
    """A spatial bookmark zooms to the extent `wkt`."""

    name: str
    crs: str
    wkt: str


@dataclass(frozen=True)
class Project:
    """A project shows chips and the layers to draw on. All its files are in its own folder."""

    title: str
    crs: str  # the CRS of the canvas, of `extent` and of the `snapping` distance
    extent: tuple[float, float, float, float]
    snapping: float
    layers: Mapping[str, str]  # the files of the layers "fields", "unknown" and "selection"
    layer_crs: str
    views: Mapping[str, str]  # the CRS of each raster file, whose 12 bands are four RGB views
    bookmarks: Sequence[Bookmark]

    def xml(self) -> str:
        """Return the contents of the .qgs file."""
        return _render("project.qgs.jinja", vars(self))


class Rule(NamedTuple):
    """A rule colours the features that meet an expression (with {} for the column), or ELSE."""

    label: str
    condition: str
    colour: tuple[int, int, int]


@dataclass(frozen=True)
class Style:
    """A style colours by one column. QGIS loads it from a .qml file named like the layer's."""

    column: str
    rules: Sequence[Rule]

    def xml(self, renamed: Mapping[str, str]) -> str:
        """Return the contents of the .qml file, for a layer whose columns may be `renamed`."""
        column = renamed.get(self.column, self.column)
        return _render("style.qml.jinja", {"column": f'"{column}"', "rules": self.rules})


def _render(name: str, values: Mapping[str, object]) -> str:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["wkt"] = lambda crs: CRS(crs).to_wkt()
    return environment.from_string((files(__name__) / name).read_text("utf-8")).render(values)
