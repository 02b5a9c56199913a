"""Reads vector layers, repairs their shapes, and explains why a file cannot be used."""

import json
import logging
import warnings
import zipfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError
from pyproj import CRS
from shapely.errors import GEOSException

from connectors.errors import VectorError
from connectors.geometry import DEGREES, as_intended, repaired, reproject, tangled_indexes
from connectors.locations import public_name, without_secrets
from connectors.vectors.formats import FORMATS, ROWS_AT_ONCE, format_of
from connectors.vectors.paths import pyogrio_path, require_file

log = logging.getLogger(__name__)

NO_GEOMETRY = "is a table without shapes. Give a layer of polygons."
SIDES = ("xmin", "ymin", "xmax", "ymax")
ZIPPED_SUFFIXES = [".gdb", *(suffix for suffix, each in FORMATS.items() if not each.is_parquet)]
MAX_SCANNED = 1_000_000
"""A layer with more features is read through its spatial index alone, unless it is a shapefile."""


@dataclass(frozen=True)
class Area:
    """An area limits which features are read. Its polygons are listed by their CRS."""

    polygons: dict[str, list[shapely.Polygon]]

    def with_polygons(self, frame: gpd.GeoDataFrame) -> "Area":
        """Return the area together with a layer's polygons."""
        crs = frame.crs.to_wkt()
        return Area({**self.polygons, crs: [*self.polygons.get(crs, []), *frame.geometry]})

    def to(self, crs: CRS) -> shapely.Geometry:
        """Return the union of the polygons in `crs`, without any that it cannot represent."""
        target = DEGREES if crs == DEGREES else crs.to_wkt()
        parts = [reproject(np.array(found), own, target) for own, found in self.polygons.items()]
        projected = np.concatenate([np.array([], object), *parts])
        return shapely.union_all(repaired(projected[np.isfinite(shapely.area(projected))]))


@dataclass(frozen=True)
class _Layer:
    dataset: str  # the name under which GDAL opens the file
    name: str
    geometry_type: str

    @property
    def has_polygons(self) -> bool:
        if "Polygon" in self.geometry_type or "Surface" in self.geometry_type:
            return True
        first = gpd.read_file(self.dataset, layer=self.name, columns=[], max_features=100)
        return bool(shapely.area(first.geometry.values).any())


def read_polygons(
    path: Path,
    layer: str | None = None,
    columns: Collection[str] = (),
    area: Area | None = None,
    parts: bool = False,
) -> gpd.GeoDataFrame:
    """Return the polygons of what `read_shapes` returns, and warn if anything else is lost."""
    polygons, strays = polygons_and_strays(path, read_shapes(path, layer, columns, area, parts))
    if len(strays):
        log.warning("%s has %s. Only its polygons are read.", path, describe_strays(strays))
    return polygons


def polygons_and_strays(
    path: Path, frame: gpd.GeoDataFrame
) -> tuple[gpd.GeoDataFrame, gpd.GeoSeries]:
    """Return a layer's polygons, and the points and lines that lie outside them all.

    Those whose middle is in a polygon, such as its label in a KML file, add nothing to it.
    """
    has_area = shapely.area(frame.geometry.values) > 0
    polygons = frame[has_area].reset_index(drop=True)
    if len(frame) and not len(polygons):
        raise VectorError(
            f"{path} contains points or open lines, and no polygons. Draw polygons, or close the "
            "lines (QGIS: Lines to Polygons)."
        )
    others = frame.geometry[~has_area & ~frame.geometry.is_empty].reset_index(drop=True)
    middles = shapely.centroid(others.to_numpy())
    inside, _ = polygons.sindex.query(middles, "intersects") if len(others) else ([], [])
    return polygons, others.drop(np.unique(inside))


def describe_strays(strays: gpd.GeoSeries) -> str:
    """Return in words how many points and lines there are, and where the first is."""
    x, y = shapely.get_coordinates(strays.iloc[0])[0]
    first = f"{x:.7g}, {y:.7g}"
    return f"points or open lines outside its polygons ({len(strays):,}, the first at {first})"


def read_shapes(
    path: Path,
    layer: str | None = None,
    columns: Collection[str] | None = (),
    area: Area | None = None,
    parts: bool = False,
) -> gpd.GeoDataFrame:
    """Return a file's shapes, repaired and in 2D; with an `area`, only those that intersect it.

    `layer` and `columns` are given in lower case and match any case. Missing columns are ignored,
    and if no layer has that name, the only one with polygons is read. `parts` splits multipart
    shapes into rows first, so that the repair does not merge parts that touch. If `columns` is
    None, all are read with their own spelling, and a feature without a shape is refused.
    """
    read = _read_parquet if format_of(path).is_parquet else _read_layer
    with _translate_errors(path):
        frame = read(path, layer, columns, area)
    if not np.isfinite(shapely.get_coordinates(frame.geometry.values)).all():
        raise VectorError(f"{path} has coordinates that are not numbers. Repair it in your GIS.")
    if (shapeless := frame.geometry.is_empty | frame.geometry.isna()).any():
        if columns is None:
            number = np.flatnonzero(shapeless)[0] + 1
            raise VectorError(f"Feature {number} of {path} has no shape. Draw it, or delete it.")
        _warn_of_shapeless(path, shapeless.sum())
    frame = frame if columns is None else frame[~shapeless].rename(columns=_normalise)
    frame = (frame.explode().explode() if parts else frame).reset_index(drop=True)
    frame = frame.set_geometry(
        gpd.array.from_shapely(as_intended(frame.geometry.to_numpy()), frame.crs)
    )
    _require_crs(path, frame.crs, frame.total_bounds)
    if tangled := tangled_indexes(frame.geometry.to_numpy()):
        x, y = shapely.get_coordinates(frame.geometry.iloc[tangled[0]])[0]
        raise VectorError(
            f"{path} has an outline at {x:.7g}, {y:.7g} that crosses itself hundreds of times, as "
            "when its vertices are out of order. Redraw it, or delete it."
        )
    shapes = repaired(frame.geometry.force_2d().to_numpy(), keep_collapsed=False)
    return frame.set_geometry(gpd.array.from_shapely(shapes, frame.crs))


def _warn_of_shapeless(path: Path, count: int) -> None:
    if count:
        log.warning(
            "%s has rows with no readable shape (%d), which are left out. If they were fields, "
            "draw them again, or their ground counts as having none.",
            path,
            count,
        )


def layer_names(path: Path) -> list[str]:
    """Return the names of the layers that have geometry, or none if GDAL cannot open the file."""
    try:
        with pyogrio_path(path) as readable:
            return [layer.name for layer in _layers(readable)]
    except (DataSourceError, zipfile.BadZipFile, FileNotFoundError):
        return []


def column_types(path: Path, layer: str | None = None) -> dict[str, str]:
    """Return `text` or `integer` for such columns, named in lower case as in `read_shapes`."""
    with _translate_errors(path):
        if format_of(path).is_parquet:
            types = {field.name: str(field.type) for field in pq.read_schema(path)}
        else:
            with pyogrio_path(path) as readable:
                chosen = _select_layer(path, _layers(readable), layer)
                info = pyogrio.read_info(chosen.dataset, chosen.name)
            types = dict(zip(info["fields"], info["dtypes"], strict=True))
    return {
        _normalise(name): "integer" if kind.startswith("int") else "text"
        for name, kind in types.items()
        if kind.startswith("int") or kind.endswith(("string", "object"))
    }


@contextmanager
def _translate_errors(path: Path) -> Iterator[None]:
    require_file(path)
    failures = DataSourceError, DataLayerError, pa.ArrowException, GEOSException, zipfile.BadZipFile
    try:
        with warnings.catch_warnings(action="ignore"):  # GDAL warns about each unclosed ring
            yield
    except UnicodeDecodeError as error:
        raise VectorError(
            f"{path} contains text that is not in the encoding that it declares. For a shapefile, "
            "write the right one in its .cpg, such as ISO-8859-1; or save it as a GeoPackage."
        ) from error
    except (*failures, ValueError) as error:
        raise VectorError(
            f"{path} cannot be read as a vector layer ({error}). Save it as a GeoPackage from "
            "your GIS."
        ) from error


def _layers(path: Path) -> list[_Layer]:
    datasets = [str(path)]
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            files = list(map(PurePosixPath, archive.namelist()))
        datasets = [
            f"/vsizip/{path}/{member}"
            for member in dict.fromkeys([*files, *(file.parent for file in files)])
            if member.suffix.lower() in ZIPPED_SUFFIXES
            if not any(part.startswith((".", "__MACOSX")) for part in member.parts)
        ] or datasets
    return [
        _Layer(dataset, name, kind)
        for dataset in datasets
        for name, kind in pyogrio.list_layers(dataset)
        if kind is not None
    ]


def _select_layer(path: Path, layers: list[_Layer], wanted: str | None) -> _Layer:
    if not layers:
        raise VectorError(f"{path} {NO_GEOMETRY}")
    layers = [layer for layer in layers if layer.name.lower() == wanted] or layers
    if len(layers) > 1:
        layers = [layer for layer in layers if layer.has_polygons] or layers
    if len(layers) > 1:
        rename = f"name it {wanted!r}, or " if wanted else ""
        raise VectorError(
            f"{path} has several layers ({', '.join(layer.name for layer in layers)}). To say "
            f"which one you mean, {rename}export it to a file of its own."
        )
    return layers[0]


def _read_layer(
    path: Path, layer: str | None, columns: Collection[str] | None, area: Area | None
) -> gpd.GeoDataFrame:
    with pyogrio_path(path) as readable:
        chosen = _select_layer(path, _layers(readable), layer)
        info = pyogrio.read_info(chosen.dataset, chosen.name)
        crs = CRS(info["crs"]) if info["crs"] else None
        crs = _require_crs(path, crs, info["total_bounds"] or ())
        names = _column_names(columns, info["fields"])
        read = partial(
            pyogrio.read_dataframe, chosen.dataset, chosen.name, columns=names, on_invalid="fix"
        )
        if area is None:
            return read()
        wanted = area.to(crs)
        is_shapefile = info["driver"] == "ESRI Shapefile"
        if info["features"] > MAX_SCANNED and not is_shapefile:
            return read(mask=wanted)
        # A spatial filter hides rows without a shape, and trusts a shapefile's index, which is
        # left as it was when most programs write the shapefile again.
        ids, bounds = pyogrio.read_bounds(chosen.dataset, chosen.name)
        _warn_of_shapeless(path, int(np.isnan(bounds).any(axis=0).sum()))
        if not is_shapefile:
            return read(mask=wanted)
        shapely.prepare(wanted)
        frame = read(fids=ids[shapely.intersects(wanted, shapely.box(*bounds))])
        return frame[shapely.intersects(wanted, frame.geometry.to_numpy())]


def _read_parquet(
    path: Path, _layer: str | None, columns: Collection[str] | None, area: Area | None
) -> gpd.GeoDataFrame:
    with pq.ParquetFile(path) as file:
        primary, geometry = _geometry_column(path, file)
        if area and geometry["encoding"] == "WKB":
            return _read_parquet_area(path, file, columns, area)
        names = (
            None if columns is None else [*_column_names(columns, file.schema_arrow.names), primary]
        )
    frame = gpd.read_parquet(path, names)
    return frame if primary == "geometry" else frame.rename_geometry("geometry")


def download_area(url: str, area: Area, folder: Path) -> Path:
    """Copy the features in an area from a remote GeoParquet file, and return the copy's path."""
    import fsspec

    path = folder / public_name(url)
    if not format_of(path).is_parquet:
        raise VectorError(f"{path.name} is not GeoParquet, so download it and give its path.")
    try:
        with fsspec.open(url, cache_type="none") as remote, pq.ParquetFile(remote) as file:
            _read_parquet_area(Path(path.name), file, None, area).to_parquet(path)
    except Exception as error:  # each kind of server has its own library, with its own errors
        raise VectorError(
            f"{without_secrets(url)} cannot be read ({type(error).__name__}). Check the address, "
            "or download the file and give its path."
        ) from error
    return path


def _geometry_column(path: Path, file: pq.ParquetFile) -> tuple[str, dict[str, Any]]:
    info = json.loads((file.schema_arrow.metadata or {}).get(b"geo", "{}"))
    if "primary_column" not in info:
        raise VectorError(f"{path} {NO_GEOMETRY}")
    return info["primary_column"], info["columns"][info["primary_column"]]


def _read_parquet_area(
    path: Path, file: pq.ParquetFile, columns: Collection[str] | None, area: Area
) -> gpd.GeoDataFrame:
    """Read the features in an area. With a column of bounding boxes, little else is touched."""
    primary, geometry = _geometry_column(path, file)
    stated = geometry.get("crs", "OGC:CRS84")
    crs = _require_crs(
        path, CRS.from_user_input(stated) if stated else None, geometry.get("bbox", ())
    )
    wanted = area.to(crs)
    shapely.prepare(wanted)
    box = geometry.get("covering", {}).get("bbox", {}).get("xmin", ["bbox"])[0]
    has_boxes = all(f"{box}.{side}" in _column_paths(file) for side in SIDES)
    names = [n for n in _column_names(columns, file.schema_arrow.names) if n not in (primary, box)]
    groups = [
        group
        for group in range(file.metadata.num_row_groups)
        if not has_boxes or wanted.intersects(_row_group_box(file, group, box) or wanted)
    ]
    tables = []
    for batch in file.iter_batches(ROWS_AT_ONCE, groups, [*names, primary, *[box] * has_boxes]):
        if has_boxes:
            boxes = shapely.box(*(batch[box].field(side).to_numpy(False) for side in SIDES))
            batch = batch.filter(shapely.intersects(wanted, boxes)).drop_columns(box)
        table = batch.to_pandas(ignore_metadata=True)
        shapes = shapely.from_wkb(table.pop(primary), on_invalid="fix")
        is_kept = shapely.intersects(wanted, shapes) | shapely.is_missing(shapes)
        tables.append(table.assign(geometry=shapes)[is_kept])
    tables = tables or [pd.DataFrame(columns=[*names, "geometry"])]
    return gpd.GeoDataFrame(pd.concat(tables, ignore_index=True), geometry="geometry", crs=crs)


def _column_paths(file: pq.ParquetFile) -> list[str]:
    return [file.schema.column(index).path for index in range(len(file.schema))]


def _row_group_box(file: pq.ParquetFile, group: int, box: str) -> shapely.Polygon | None:
    """Return the extent of a group of rows from the file's statistics, if it has them."""
    columns = (_column_paths(file).index(f"{box}.{side}") for side in SIDES)
    west, south, east, north = ranges = [
        file.metadata.row_group(group).column(column).statistics for column in columns
    ]
    if not all(each and each.has_min_max for each in ranges):
        return None
    return shapely.box(west.min, south.min, east.max, north.max)


def _column_names(columns: Collection[str] | None, names: Sequence[str]) -> list[str]:
    """Return the file's spelling of each column that it has, preferring split to Split."""
    if columns is None:
        return list(names)
    spellings = {_normalise(name): name for name in sorted(names)}
    return [spellings[column] for column in columns if column in spellings]


def _normalise(name: str) -> str:
    return name.strip().lower()


def _require_crs(path: Path, crs: CRS | None, bounds: Sequence[float]) -> CRS:
    if crs is None:
        raise VectorError(
            f"{path} has no CRS, so its shapes cannot be located. Assign one in your GIS and save "
            "it again; a shapefile needs its .prj beside it."
        )
    if not (crs.is_projected or crs.is_geographic):
        raise VectorError(
            f"{path} is in a local CRS ({crs.name}), whose coordinates have no place on Earth. "
            "Georeference it in your GIS, or assign its real CRS, and save it again."
        )
    if crs.is_geographic and any(360 < abs(edge) < np.inf for edge in bounds):
        raise VectorError(
            f"{path} is marked as longitude and latitude, but its coordinates are not degrees. "
            "Assign its real CRS in your GIS and save it again."
        )
    return crs
