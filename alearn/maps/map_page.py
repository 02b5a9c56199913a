"""Writes the map page, a single file with its imagery, its fields and Leaflet."""

import base64
import json
from collections.abc import Iterator
from dataclasses import asdict
from importlib.resources import files
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import shapely
from markupsafe import Markup

from alearn.files import atomic
from alearn.imagery.zones import Zones
from alearn.maps.columns import IN_POPUPS
from alearn.maps.pictures import Pictures
from alearn.maps.results import Mapped
from alearn.pages.rendering import page_pieces
from alearn.settings import Settings
from connectors.geometry import reproject
from connectors.qgis import Rule, Style
from connectors.vectors import slices

LEVELS = {
    1.0: Rule("Checked by people", "{0} >= 1", (60, 220, 120)),
    0.6: Rule("Probably correct: 0.6 or more", "{0} >= 0.6 AND {0} < 1", (0, 200, 255)),
    0.3: Rule("Uncertain: 0.3 to 0.6", "{0} >= 0.3 AND {0} < 0.6", (255, 225, 60)),
    0.0: Rule("Probably wrong: under 0.3", "{0} >= 0.0 AND {0} < 0.3", (255, 90, 40)),
}
"""The legend of the page and of the QGIS style, by the lowest probability of each class."""

NO_LEVEL = Rule("No probability", "ELSE", (255, 255, 255))
BY_PROBABILITY = Style("probability", [*LEVELS.values(), NO_LEVEL])


def write_map(
    path: Path,
    settings: Settings,
    mapped: Mapped,
    fields: gpd.GeoDataFrame,
    pictures: Pictures,
    zones: Zones | None,
) -> None:
    """Write the page in pieces, since that of a whole state has hundreds of megabytes."""
    rules = {least: rule for least, rule in LEVELS.items() if least < 1 or mapped.checked}
    if fields["probability"].isna().any() or fields.empty:
        rules = {least: rule for least, rule in rules.items() if least == 1} | {0.0: NO_LEVEL}
    levels = [{"label": r.label, "least": least, "colour": r.colour} for least, r in rules.items()]
    shown = fields.filter(IN_POPUPS).round({"hectares": 1, "confidence": 2, "probability": 2})
    data = {
        "meridian": pictures.meridian,
        "overlays": [asdict(overlay) for overlay in pictures.overlays],
        "fields": _packed(fields, pictures.crs),
        "columns": [[name, shown[name].to_numpy(object, na_value=None).tolist()] for name in shown],
        "levels": levels,
        "zones": _zones(zones, pictures) if zones else [],
    }
    library = files("alearn.maps") / "leaflet"
    leaflet = {s: Markup((library / f"leaflet.{s}").read_text("utf-8")) for s in ("js", "css")}
    content = {"mapped": mapped, "metres": pictures.metres, "levels": levels, "leaflet": leaflet}
    pieces = page_pieces("maps/map.html", settings, json=_json(data), **content)
    with atomic(path) as scratch, scratch.open("w", encoding="utf-8") as page:
        page.writelines(pieces)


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


def _zones(zones: Zones, pictures: Pictures) -> list[dict[str, Any]]:
    extent = shapely.union_all([shapely.box(*overlay.bounds) for overlay in pictures.overlays])
    polygons = reproject(zones.shapes, zones.crs, pictures.crs)
    shown = []
    for name, polygon in zip(zones.names, polygons, strict=True):
        if polygon.envelope.intersects(extent):
            rings = shapely.get_rings(shapely.get_parts(polygon.simplify(pictures.metres)))
            shown.append({"name": name, "rings": [np.rint(ring.coords).tolist() for ring in rings]})
    return shown
