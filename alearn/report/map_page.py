"""The map page: one file that holds its imagery, its fields and its map library."""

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

from alearn.chips.zones import Zones
from alearn.files import atomic
from alearn.mapping.pictures import Pictures
from alearn.report.rendering import page_pieces
from alearn.results import Mapped
from alearn.settings import Settings
from connectors.geometry import reproject
from connectors.qgis import Rule, Style
from connectors.vectors import slices

LEVELS = {
    "Likely right: 0.6 and more": (0.6, (0, 200, 255)),
    "Doubtful: 0.3 to 0.6": (0.3, (255, 225, 60)),
    "Likely wrong: under 0.3": (0.0, (255, 90, 40)),
}
"""Each with the least probability that it takes, and a colour that shows on imagery."""

UNKNOWN = "No probability", (255, 255, 255)
BY_PROBABILITY = Style(
    "probability",
    [
        *(
            Rule(label, f"{{0}} >= {least} AND {{0}} < {below}", colour)
            for (label, (least, colour)), below in zip(LEVELS.items(), (1.1, 0.6, 0.3), strict=True)
        ),
        Rule(UNKNOWN[0], "ELSE", UNKNOWN[1]),
    ],
)
SHOWN = ("hectares", "probability", "confidence", "year", "landcover", "zone")


def write_map(
    path: Path,
    settings: Settings,
    mapped: Mapped,
    fields: gpd.GeoDataFrame,
    pictures: Pictures,
    zones: Zones | None,
) -> None:
    """A piece at a time, since a state's page holds hundreds of megabytes."""
    levels = [
        {"label": label, "least": least, "colour": colour}
        for label, (least, colour) in LEVELS.items()
    ]
    if fields["probability"].isna().all():
        levels = [{"label": UNKNOWN[0], "least": 0, "colour": UNKNOWN[1]}]
    shown = fields.filter(SHOWN).round({"hectares": 1, "confidence": 2, "probability": 2})
    data = {
        "meridian": pictures.meridian,
        "overlays": [asdict(overlay) for overlay in pictures.overlays],
        "fields": _packed(fields, pictures.crs),
        "columns": [[name, shown[name].to_numpy(object, na_value=None).tolist()] for name in shown],
        "levels": levels,
        "zones": _zones(zones, pictures) if zones else [],
    }
    library = files("alearn.report") / "leaflet"
    pieces = page_pieces(
        "map.html",
        settings,
        mapped=mapped,
        metres=pictures.metres,
        levels=levels,
        json=_json(data),
        leaflet={
            kind: Markup((library / f"leaflet.{kind}").read_text("utf-8")) for kind in ("js", "css")
        },
    )
    with atomic(path) as scratch, scratch.open("w", encoding="utf-8") as page:
        page.writelines(pieces)


def _json(data: dict[str, Any]) -> Iterator[Markup]:
    """With bytes in Base64, and nothing that could end a script element."""
    encoder = json.JSONEncoder(default=lambda content: base64.b64encode(content).decode())
    return (Markup(piece.replace("<", "\\u003c")) for piece in encoder.iterencode(data))


def _packed(fields: gpd.GeoDataFrame, crs: str) -> dict[str, list[bytes]]:
    """Whole metres, with where each ring begins among them and each field among the rings."""
    xy = []
    points_in_ring = [0]
    rings_in_field = [0]
    for some in slices(fields):
        shapes = some.geometry.to_crs(crs).to_numpy()
        parts, field_of_part = shapely.get_parts(shapes, return_index=True)
        rings, part_of_ring = shapely.get_rings(parts, return_index=True)
        xy.append(np.rint(shapely.get_coordinates(rings)).astype("<i4").tobytes())
        points_in_ring += shapely.get_num_coordinates(rings).tolist()
        rings_in_field += np.bincount(field_of_part[part_of_ring], minlength=len(shapes)).tolist()
    return {
        "xy": xy,
        "rings": [np.cumsum(points_in_ring, dtype="<i4").tobytes()],
        "fields": [np.cumsum(rings_in_field, dtype="<i4").tobytes()],
    }


def _zones(zones: Zones, pictures: Pictures) -> list[dict[str, Any]]:
    """Those that the map touches."""
    ground = shapely.union_all([shapely.box(*overlay.bounds) for overlay in pictures.overlays])
    shown = []
    for name, shape in zip(
        zones.names, reproject(zones.shapes, zones.crs, pictures.crs), strict=True
    ):
        if shape.envelope.intersects(ground):
            rings = shapely.get_rings(shapely.get_parts(shape.simplify(pictures.metres)))
            points = [np.rint(ring.coords).tolist() for ring in rings]
            shown.append({"name": name, "rings": points})
    return shown
