"""Writes plots as GeoJSON for a due diligence statement under the EU's deforestation regulation.

The rules follow vendors' summaries of the Commission's file description. No file has been tried on
the EU's own system.
"""

import json
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import geopandas as gpd
import shapely
from babel import Locale
from babel.core import get_global
from shapely import Polygon

from alearn.errors import OutputError
from alearn.farms.lists import Farms
from alearn.files import write_text
from alearn.labels.outlines import polygons_of
from connectors.geometry import DEGREES, EQUAL_AREA, repaired, reproject
from connectors.vectors import in_crs
from connectors.vectors.spreadsheets import plain_name

DECIMALS = 6
MAX_BYTES = 25_000_000
PRODUCER_COLUMNS = (
    r"(nome?_(\w+_)?|nombre_(\w+_)?)?(producer|produtor|productor)(_?name)?",
    r"(nome?_(\w+_)?)?(supplier|fornecedor|proveedor|owner|propriet?ario|farmer)(_?name)?",
)
COUNTRY_COLUMNS = (r"producer_?country", r"country(_code)?|pais|iso2?")
NOT_COUNTRIES = ("EU", "EZ", "QO", "UN", "XA", "XB", "ZZ")
LANGUAGES = ("en", "es", "fr", "id", "pt")


def properties_of(farms: Farms, path: Path) -> list[dict[str, str]]:
    """Return each farm's producer, place and country. A country that is not given is left out."""
    found = []
    columns = farms.names, farms.column(PRODUCER_COLUMNS), farms.column(COUNTRY_COLUMNS)
    for name, producer, country in zip(*columns, strict=True):
        given = re.sub(r" #\d+$", "", name)
        found.append({"ProducerName": producer or given, "ProductionPlace": name})
        if country and plain_name(country) not in _countries():
            raise OutputError(
                f"In {path}, the country of {name} is {country!r}. Give its two-letter ISO code, "
                "such as BR."
            )
        if country:
            found[-1]["ProducerCountry"] = _countries()[plain_name(country)]
    return found


def write(plots: gpd.GeoDataFrame, properties: list[dict[str, str]], path: Path) -> list[float]:
    """Write plots that have their farm's number in `farm`, and return each polygon's hectares."""
    features = []
    hectares = []
    for farm, plot in zip(plots["farm"], in_crs(plots, DEGREES).geometry, strict=True):
        for polygon in _rounded_without_holes(plot):
            hectares.append(round(reproject(polygon, DEGREES, EQUAL_AREA).area / 10_000, 4))
            about = json.dumps(properties[farm] | {"Area": hectares[-1]}, ensure_ascii=False)
            # The numbers are formatted here, because JSON libraries drop their trailing zeros.
            ring = shapely.orient_polygons(polygon).exterior.coords
            points = ",".join(f"[{x:.{DECIMALS}f},{y:.{DECIMALS}f}]" for x, y in ring)
            geometry = f'{{"type": "Polygon", "coordinates": [[{points}]]}}'
            features.append(f'{{"type": "Feature", "properties": {about}, "geometry": {geometry}}}')
    text = '{"type": "FeatureCollection", "features": [\n' + ",\n".join(features) + "\n]}\n"
    if (size := len(text.encode())) > MAX_BYTES:
        raise OutputError(
            f"{path} would have {size / 1e6:.1f} MB, and a statement may have {MAX_BYTES / 1e6:g}. "
            "Divide the list of farms, and write a file for each part."
        )
    write_text(path, text)
    return hectares


def _rounded_without_holes(plot: shapely.Geometry) -> Iterator[Polygon]:
    """Cut a plot in two through each hole. Filling one could declare a forest as farmed."""
    step = 10.0**-DECIMALS
    for polygon in polygons_of([shapely.set_precision(repaired(plot), step)]):
        if not polygon.interiors:
            yield polygon
            continue
        west, south, east, north = polygon.bounds
        left, bottom, right, top = polygon.interiors[0].bounds
        x, y = round((left + right) / 2, DECIMALS), round((bottom + top) / 2, DECIMALS)
        halves = [(west, south, x, north), (x, south, east, north)]
        if top - bottom > right - left:
            halves = [(west, south, east, y), (west, y, east, north)]
        for half in halves:
            yield from _rounded_without_holes(
                polygon.intersection(shapely.box(*half), grid_size=step)
            )


@cache
def _countries() -> dict[str, str]:
    """Return the two-letter codes by each plain name or code of a country."""
    codes = {str(code): str(code) for code in Locale("en").territories if str(code).isalpha()}
    aliases = get_global("territory_aliases").items()
    codes |= {alias: same[0] for alias, same in aliases if alias.isalpha() and len(same) == 1}
    for language in LANGUAGES:
        names = Locale(language).territories.items()
        codes |= {name: str(code) for code, name in names if code in codes}
    return {plain_name(name): code for name, code in codes.items() if code not in NOT_COUNTRIES}
