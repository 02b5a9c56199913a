"""A QGIS project that opens ready for tracing."""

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
        environment = Environment(
            autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
        )
        environment.filters["wkt"] = lambda crs: CRS(crs).to_wkt()
        template = (files(__name__) / "project.qgs.jinja").read_text("utf-8")
        return environment.from_string(template).render(vars(self))
