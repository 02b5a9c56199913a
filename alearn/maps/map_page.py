"""Writes the map page, a single file with its imagery, its fields and Leaflet."""

import base64
import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import shapely
from markupsafe import Markup

from alearn.files import atomic
from alearn.imagery.zones import Zones
from alearn.maps.pictures import Pictures
from alearn.maps.results import Mapped
from alearn.pages.rendering import page_pieces
from alearn.settings import Settings
from alearn.words import describe_gaps
from connectors.geometry import reproject
from connectors.qgis import Rule, Style
from connectors.vectors import slices

LEVELS = {
    1.0: Rule("Checked by people", "{0} >= 1", (110, 80, 255)),
    0.6: Rule("Likely: 60% or more are right", "{0} >= 0.6 AND {0} < 1", (0, 200, 255)),
    0.3: Rule("Doubtful: 30% to 60% are right", "{0} >= 0.3 AND {0} < 0.6", (255, 225, 60)),
    0.0: Rule("Probably wrong: under 30% are right", "{0} >= 0.0 AND {0} < 0.3", (255, 70, 40)),
}
"""The legend of the page and of the QGIS style, by the lowest probability of each class."""

FILLS = {1.0: "solid", 0.6: "none", 0.3: "hatched", 0.0: "hatched"}
"""The classes also differ in their fill, so that they are told apart without their colours."""

NO_LEVEL = Rule("Drawn by the model, and not checked", "ELSE", (255, 255, 255))
BY_PROBABILITY = Style("probability", [*LEVELS.values(), NO_LEVEL])

IN_POPUPS = ["farm", "hectares", "checked_on", "probability", "year", "landcover", "zone"]
"""The columns that the page describes a field with."""


@dataclass(frozen=True)
class MapPage:
    """What a client is shown. `no_estimate` is the reason why the total has no interval."""

    mapped: Mapped
    fields: gpd.GeoDataFrame
    pictures: Pictures
    min_probability: float | None
    no_estimate: str | None

    def write(self, path: Path, settings: Settings, zones: Zones | None) -> None:
        """Write the page in pieces, since that of a whole state has hundreds of megabytes."""
        pictures = self.pictures
        shown = self.fields.filter(IN_POPUPS)
        levels = list(self._levels())
        data = {
            "meridian": pictures.meridian,
            "overlays": [asdict(overlay) for overlay in pictures.overlays],
            "fields": _packed(self.fields, pictures.crs),
            "columns": {
                name: shown[name].to_numpy(object, na_value=None).tolist() for name in shown
            },
            "levels": levels,
            "zones": _zones(zones, self.mapped, pictures) if zones else [],
        }
        library = files("alearn.maps") / "leaflet"
        leaflet = {s: Markup((library / f"leaflet.{s}").read_text("utf-8")) for s in ("js", "css")}
        gaps = describe_gaps(self.mapped.missing, self.mapped.cloudy)
        content = {"page": self, "levels": levels, "leaflet": leaflet, "gaps": gaps}
        pieces = page_pieces("maps/map.html", settings, json=_json(data), **content)
        with atomic(path) as scratch, scratch.open("w", encoding="utf-8") as page:
            page.writelines(pieces)

    def _levels(self) -> Iterator[dict[str, Any]]:
        """Yield the classes that the map has fields of, with their hectares."""
        probability = self.fields["probability"].fillna(-1).to_numpy()
        below = 2.0
        for least, rule in (LEVELS | {-1.0: NO_LEVEL}).items():
            hectares = self.fields["hectares"][(probability >= least) & (probability < below)]
            below = least
            if len(hectares):
                style = {"colour": rule.colour, "fill": FILLS.get(least, "none")}
                yield {"label": rule.label, "least": least, "hectares": hectares.sum(), **style}


def _json(data: dict[str, Any]) -> Iterator[Markup]:
    """Yield JSON in pieces, with bytes as Base64 and nothing that could end a script element."""
    encoder = json.JSONEncoder(default=lambda content: base64.b64encode(content).decode())
    return (Markup(piece.replace("<", "\\u003c")) for piece in encoder.iterencode(data))


def _packed(fields: gpd.GeoDataFrame, crs: str) -> dict[str, list[bytes]]:
    """Return the vertices in whole metres, and the offsets at which rings and fields begin."""
    xy = []
    points_in_ring = [0]
    rings_in_field = [0]
    for some in slices(fields):
        outlines = some.geometry.to_crs(crs).to_numpy()
        parts, field_of_part = shapely.get_parts(outlines, return_index=True)
        rings, part_of_ring = shapely.get_rings(parts, return_index=True)
        xy.append(np.rint(shapely.get_coordinates(rings)).astype("<i4").tobytes())
        points_in_ring += shapely.get_num_coordinates(rings).tolist()
        rings_in_field += np.bincount(field_of_part[part_of_ring], minlength=len(outlines)).tolist()
    return {
        "xy": xy,
        "rings": [np.cumsum(points_in_ring, dtype="<i4").tobytes()],
        "fields": [np.cumsum(rings_in_field, dtype="<i4").tobytes()],
    }


def _zones(zones: Zones, mapped: Mapped, pictures: Pictures) -> list[dict[str, Any]]:
    """Return the rings of each row of the table. A farm's name may be there twice."""
    if mapped.farms:
        shapes = reproject(zones.shapes, zones.crs, pictures.crs)
    else:
        by_name = zones.by_name()
        shapes = [by_name[zone.name].union(pictures.crs) for zone in mapped.zones]
    shown = []
    for zone, shape in zip(mapped.zones, shapes, strict=True):
        is_placed = shape is not None and np.isfinite(shape.bounds).all()
        parts = shapely.get_parts(shape.simplify(pictures.metres)) if is_placed else []
        rings = (
            [np.rint(ring.coords).tolist() for ring in shapely.get_rings(parts)]
            if is_placed
            else []
        )
        shown.append({"name": zone.name, "rings": rings})
    return shown
