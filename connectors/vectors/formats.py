"""Lists the vector formats, and what is special about each. To add one, add it to `FORMATS`."""

from dataclasses import dataclass
from pathlib import Path

ROWS_AT_ONCE = 20_000
RFC_7946 = ("RFC7946", "YES"), ("COORDINATE_PRECISION", "9")


@dataclass(frozen=True)
class Format:
    """A format is handled by GDAL with its default options, except as these fields say."""

    aliases: tuple[str, ...] = ()  # other suffixes, which maps and zip archives may not use
    is_parquet: bool = False  # read and written by pyarrow
    driver: str | None = None  # needed where several GDAL drivers share the suffix
    lonlat_only: bool = False  # other programs assume longitude and latitude
    is_text: bool = False  # GDAL cannot seek to a feature in it
    feature_tag: str | None = None  # the XML element of a feature, if GDAL loads the whole file
    has_layers: bool = False
    has_spatial_index: bool = False  # one that GDAL writes last, and that is checked afterwards
    has_short_names: bool = False  # column names have at most ten characters
    takes_qgis_style: bool = True
    options: tuple[tuple[str, str], ...] = ()  # GDAL's layer creation options


FORMATS = {
    ".parquet": Format(aliases=(".geoparquet",), is_parquet=True),
    ".gpkg": Format(has_layers=True, has_spatial_index=True),
    ".fgb": Format(),
    ".geojson": Format(aliases=(".json",), lonlat_only=True, is_text=True, options=RFC_7946),
    ".shp": Format(has_short_names=True),
    ".kml": Format(driver="KML", lonlat_only=True, feature_tag="Placemark", takes_qgis_style=False),
}


def format_of(path: Path) -> Format:
    """Return the format that a file's suffix names, or the defaults for any other suffix."""
    known = {name: each for suffix, each in FORMATS.items() for name in (suffix, *each.aliases)}
    return known.get(path.suffix.lower(), Format())
