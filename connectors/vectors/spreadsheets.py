"""Reads a spreadsheet with a point or WKT in each row, as people and Excel save them."""

import csv
import io
import logging
import re
import unicodedata
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import geopandas as gpd
import pyogrio
import shapely
from bs4 import UnicodeDammit
from pyogrio.errors import DataSourceError
from pyproj.exceptions import CRSError

from connectors.errors import VectorError
from connectors.geometry import DEGREES, repaired, reproject
from connectors.vectors.paths import pyogrio_path, require_file

log = logging.getLogger(__name__)

TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
SUFFIXES = (*TEXT_SUFFIXES, ".xlsx", ".ods")
ENCODINGS = ["utf-8", "cp1252"]  # in this order, unless a byte-order mark names another
WKT = r"wkt|wkt_geom|geom|the_geom|geometr(y|ia)|pol(y|i)gono?"
LATITUDE = r"(.*_)?(lat|latitude?)(_.*)?|y"
LONGITUDE = r"(.*_)?(lon|long|lng|longitude?)(_.*)?|x"
TOTAL = r"(sub_?|grand_)?total(_ge(ne)?ral)?|soma|suma?"
ANGLE = re.compile(
    r"([NSEWLO+-]?) *((?:\d+\.?\d*|\.\d+)(?:E[+-]\d+)?) *[°º]? *"
    r"(?:(\d+(?:\.\d*)?) *['\u2019\u2032] *)?"
    r"(?:(\d+(?:\.\d*)?) *(?:[\"”″]|'') *)?([NSEWLO]?)"
)
"""Degrees, perhaps with minutes and seconds. L and O are east and west in Portuguese or Spanish."""

Rows = list[list[str]]


def read_spreadsheet(path: Path) -> gpd.GeoDataFrame:
    """Return a sheet's rows with their shapes in degrees. All other columns stay text."""
    require_file(path)
    for rows in _text_tables(path) if path.suffix.lower() in TEXT_SUFFIXES else _sheets(path):
        for number, header in enumerate(rows[:20]):  # a title may stand above the table
            if places := _place_columns(header):
                return _frame(path, header, places, enumerate(rows[number + 1 :], number + 2))
    raise VectorError(
        f"{path} has no column that says where each row is. Name two columns `latitude` and "
        "`longitude`, in degrees, or one `WKT`."
    )


def plain_name(column: str) -> str:
    """Return a column's name in lower case without accents, with underscores between words."""
    letters = unicodedata.normalize("NFKD", column).encode("ascii", "ignore").decode()
    return "_".join(re.findall(r"[a-z0-9]+", letters.lower()))


def _text_tables(path: Path) -> Iterator[Rows]:
    """Yield the file as it reads with each separator. Only the right one shows the columns."""
    text = UnicodeDammit(path.read_bytes(), user_encodings=ENCODINGS).unicode_markup or ""
    csv.field_size_limit(2**31 - 1)  # the WKT of one farm can be long
    for separator in "\t;,|":
        yield list(csv.reader(io.StringIO(text, None), delimiter=separator, skipinitialspace=True))


def _sheets(path: Path) -> Iterator[Rows]:
    options = {"HEADERS": "DISABLE", "FIELD_TYPES": "STRING", "read_geometry": False}
    try:
        with warnings.catch_warnings(action="ignore"), pyogrio_path(path) as readable:
            for name, _ in pyogrio.list_layers(readable):
                yield pyogrio.read_dataframe(readable, name, **options).fillna("").values.tolist()
    except DataSourceError as error:
        raise VectorError(f"{path} cannot be read as a spreadsheet. Save it as CSV.") from error


def _place_columns(header: Sequence[str]) -> dict[str, int]:
    """Return the column of the WKT, or those of longitude and latitude, or all three."""
    names = [plain_name(name) for name in header]
    found = {
        pattern: columns[0]
        for pattern in (WKT, LONGITUDE, LATITUDE)
        if (columns := [n for n, name in enumerate(names) if re.fullmatch(pattern, name)])
    }
    if LONGITUDE in found and found[LONGITUDE] != found.get(LATITUDE, found[LONGITUDE]):
        return found
    return {WKT: found[WKT]} if WKT in found else {}


def _frame(
    path: Path, header: list[str], places: dict[str, int], rows: Iterator[tuple[int, list[str]]]
) -> gpd.GeoDataFrame:
    columns = {n: name.strip() for n, name in enumerate(header) if n not in places.values()}
    columns = {n: name for n, name in columns.items() if name and name != "geometry"}
    if len(set(columns.values())) < len(columns):
        raise VectorError(f"{path} has two columns of the same name. Rename one of them.")
    records = []
    shapes = []
    for number, row in rows:
        cells = [cell.strip() for cell in row] + [""] * len(header)
        if not any(cells):
            continue
        if re.fullmatch(TOTAL, plain_name(next(filter(None, cells)))):
            log.info("Row %d of %s is a total, and is left out.", number, path)
            continue
        try:
            if any(cells[len(header) :]):
                raise ValueError("it has more cells than there are columns")
            shapes.append(_shape({pattern: cells[n] for pattern, n in places.items()}))
        except ValueError as error:
            raise VectorError(
                f"Row {number} of {path} cannot be placed, because {error}. Correct the row, or "
                "delete it. Text with the file's separator in it needs quotes."
            ) from error
        records.append({name: cells[n] for n, name in columns.items()})
    return gpd.GeoDataFrame(records, geometry=shapes, crs=DEGREES)


def _shape(cells: dict[str, str]) -> shapely.Geometry:
    if not cells.get(WKT) and LATITUDE in cells:
        shape = shapely.Point(_degrees(cells[LONGITUDE]), _degrees(cells[LATITUDE]))
    else:
        srid, _, text = cells[WKT].rpartition(";")
        shape = shapely.from_wkt(text, on_invalid="ignore")
        if shape is None or shape.is_empty:
            raise ValueError(
                "its WKT is missing, or incomplete as when Excel cuts a long cell short"
            )
        try:
            shape = reproject(shapely.force_2d(shape), f"EPSG:{srid[5:] or 4326}", DEGREES)
        except CRSError as error:
            raise ValueError(f"{srid} is not a known CRS") from error
    if max(map(abs, shape.bounds)) > 180:
        raise ValueError("its coordinates are not degrees of longitude and latitude")
    return repaired(shape, keep_collapsed=False)


def _degrees(cell: str) -> float:
    found = ANGLE.fullmatch(
        " ".join(cell.upper().replace(",", ".").replace("\N{MINUS SIGN}", "-").split())
    )
    if not found:
        raise ValueError(f"{cell!r} is not a number of degrees")
    before, *parts, after = found.groups()
    value = sum(float(part or 0) / 60**power for power, part in enumerate(parts))
    return -value if {before, after} & set("-SWO") else value
