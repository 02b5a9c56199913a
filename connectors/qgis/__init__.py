"""A QGIS project that opens ready for tracing."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib.resources import files

from jinja2 import Environment, StrictUndefined
from pyproj import CRS

Bounds = tuple[float, float, float, float]


@dataclass(frozen=True)
class Project:
    """`crs` is that of the views, the canvas, the bounds and the `snapping` distance.

    `files` names the layers fields, unknown, selection and views, which lie beside the project.
    """

    title: str
    crs: str
    layer_crs: str
    extent: Bounds
    bookmarks: Mapping[str, Bounds]
    snapping: float
    files: Mapping[str, str]

    def xml(self) -> str:
        environment = Environment(
            autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
        )
        environment.filters["wkt"] = lambda crs: CRS(crs).to_wkt()
        template = (files(__name__) / "project.qgs.jinja").read_text("utf-8")
        return environment.from_string(template).render(vars(self))
