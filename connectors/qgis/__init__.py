"""A QGIS project that opens ready for tracing, and styles for layers of fields."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import NamedTuple

from jinja2 import Environment, StrictUndefined
from pyproj import CRS


class Bookmark(NamedTuple):
    name: str
    crs: str
    wkt: str


@dataclass(frozen=True)
class Project:
    """`crs` is that of the canvas, its `extent` and the `snapping` distance.

    All files lie beside the project. `layers` names those of fields, unknown and selection, and
    `views` has the CRS of each raster, whose twelve bands are the four views.
    """

    title: str
    crs: str
    extent: tuple[float, float, float, float]
    snapping: float
    layers: Mapping[str, str]
    layer_crs: str
    views: Mapping[str, str]
    bookmarks: Sequence[Bookmark]

    def xml(self) -> str:
        return _render("project.qgs.jinja", vars(self))


class Rule(NamedTuple):
    """`condition` is an expression with {} for the column, or ELSE."""

    label: str
    condition: str
    colour: tuple[int, int, int]


@dataclass(frozen=True)
class Style:
    """Colours by one column. QGIS takes it up from a .qml file with its layer's name."""

    column: str
    rules: Sequence[Rule]

    def xml(self, renamed: Mapping[str, str]) -> str:
        column = renamed.get(self.column, self.column)
        return _render("style.qml.jinja", {"column": f'"{column}"', "rules": self.rules})


def _render(name: str, values: Mapping[str, object]) -> str:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["wkt"] = lambda crs: CRS(crs).to_wkt()
    return environment.from_string((files(__name__) / name).read_text("utf-8")).render(values)
