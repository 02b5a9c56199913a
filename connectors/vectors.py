"""Vector files in any format that GDAL knows, archives of them, and GeoParquet."""

import glob
import json
import logging
import os
import re
import shutil
import tempfile
import warnings
import zipfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from xml.etree.ElementTree import ParseError, iterparse

import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError
from pyogrio.raw import read as read_raw
from pyproj import CRS
from shapely.errors import GEOSException

from connectors.errors import VectorError
from connectors.geometry import DEGREES, repaired, reproject, scribbles_among

log = logging.getLogger(__name__)

PARQUET = (".parquet", ".geoparquet")
IN_ARCHIVES = (".shp", ".gpkg", ".geojson", ".kml", ".fgb")
IN_DEGREES = (".geojson", ".json", ".kml")
"""Formats whose readers assume longitude and latitude."""

ROWS_AT_ONCE = 20_000


@dataclass(frozen=True)
class Area:
    """The ground of which features are wanted, as any number of polygons in each CRS."""

    polygons: dict[str, list[shapely.Polygon]]

    def to(self, crs: CRS) -> shapely.Geometry:
        target = DEGREES if crs == DEGREES else crs.to_wkt()
        parts = [reproject(np.array(found), own, target) for own, found in self.polygons.items()]
        placed = np.concatenate([np.array([], object), *parts])
        return shapely.union_all(repaired(placed[np.isfinite(shapely.area(placed))]))


@dataclass(frozen=True)
class _Layer:
    """`dataset` is as GDAL opens it. `kind` is the type of its shapes, if they have just one."""

    dataset: str
    name: str
    kind: str

    @property
    def has_polygons(self) -> bool:
        if "Polygon" in self.kind or "Surface" in self.kind:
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
    """As `read_shapes`, without points and lines."""
    frame = read_shapes(path, layer, columns, area, parts)
    polygons = frame[shapely.area(frame.geometry.values) > 0]
    if len(frame) and not len(polygons):
        raise VectorError(
            f"{path} holds points or lines, and no polygons. Turn its outlines into polygons "
            "(QGIS: Lines to Polygons)."
        )
    return polygons.reset_index(drop=True)


def read_shapes(
    path: Path,
    layer: str | None = None,
    columns: Collection[str] = (),
    area: Area | None = None,
    parts: bool = False,
) -> gpd.GeoDataFrame:
    """The file's shapes, valid and flat; with an `area`, only those that touch it.

    Of the `columns`, which are in lower case, those that the file has in any case are read. Of
    several layers, the one named `layer` is read, or else the only one with polygons. With
    `parts`, each part of a shape gets a row, so that no repair merges those that touch.
    """
    read = _read_parquet if path.suffix.lower() in PARQUET else _read_layer
    with _explained(path):
        frame = read(path, layer, columns, area)
    if not np.isfinite(shapely.get_coordinates(frame.geometry.values)).all():
        raise VectorError(f"{path} has coordinates that are not numbers. Repair it in your GIS.")
    if (shapeless := frame.geometry.is_empty | frame.geometry.isna()).any():
        log.warning("%s: features left out, with no readable shape: %d.", path, shapeless.sum())
    frame = frame[~shapeless].rename(columns=_plain)
    frame = (frame.explode() if parts else frame).reset_index(drop=True)
    _require_place(path, frame.crs, frame.total_bounds)
    if tangled := scribbles_among(frame.geometry.to_numpy()):
        x, y = shapely.get_coordinates(frame.geometry.iloc[tangled[0]])[0]
        raise VectorError(
            f"{path} has an outline at {x:.7g}, {y:.7g} that crosses itself hundreds of times, as "
            "when its vertices are out of order. Redraw it, or delete it."
        )
    shapes = repaired(frame.geometry.force_2d().to_numpy(), keep_collapsed=False)
    return frame.set_geometry(gpd.array.from_shapely(shapes, frame.crs))


def layer_names(path: Path) -> list[str]:
    """Those that have shapes. A file that GDAL cannot open has none."""
    try:
        with _plainly_named(path) as plain:
            return [layer.name for layer in _layers(plain)]
    except (DataSourceError, zipfile.BadZipFile, FileNotFoundError):
        return []


def text_columns(path: Path, layer: str | None = None) -> list[str]:
    """In lower case, as `read_shapes` takes them."""
    with _explained(path):
        if path.suffix.lower() in PARQUET:
            is_text = {field.name: "string" in str(field.type) for field in pq.read_schema(path)}
        else:
            with _chosen(path, layer) as chosen:
                about = pyogrio.read_info(chosen.dataset, chosen.name)
            is_text = dict(zip(about["fields"], about["dtypes"] == "object", strict=True))
    return [_plain(name) for name in is_text if is_text[name]]


def words(frame: gpd.GeoDataFrame, column: str) -> list[str]:
    """A column's values as lower-case text without padding; empty where there is no value."""
    return list(frame[column].astype("string").fillna("").str.strip().str.lower())


def write_layers(path: Path, layers: dict[str, gpd.GeoDataFrame], multi: bool = False) -> None:
    """Write polygons in the format that the suffix names. Only a GeoPackage takes several."""
    suffix = path.suffix.lower()
    for name, frame in layers.items():
        if suffix in PARQUET:
            frame.to_parquet(path)
            continue
        placed = in_crs(frame, DEGREES) if suffix in IN_DEGREES else frame
        try:
            # Shapefiles warn of each column name that they shorten.
            with warnings.catch_warnings(action="ignore"), _plainly_named(path) as plain:
                pyogrio.write_dataframe(
                    placed,
                    plain,
                    layer=name,
                    driver="KML" if suffix == ".kml" else None,
                    geometry_type="MultiPolygon" if multi or frame.empty else None,
                    promote_to_multi=multi or None,
                )
                _require_whole(plain, name, len(frame))
        except (DataSourceError, DataLayerError, ValueError, ParseError) as error:
            advice = "Check the free space, and any limit on the size of a file."
            if suffix not in IN_ARCHIVES:
                advice = (
                    "Check that its name ends in .gpkg, .geojson, .fgb, .shp, .kml or .parquet."
                )
            raise VectorError(f"{path.name} cannot be written ({error}). {advice}") from error


def _require_whole(path: Path, layer: str, features: int) -> None:
    """Read a layer back, since GDAL closes a file that it could not finish without a word."""
    suffix = path.suffix.lower()
    found = 0
    if suffix == ".kml":  # GDAL would hold all of it in memory
        for _, element in iterparse(path):
            found += element.tag.endswith("Placemark")
            element.clear()
    else:
        name = layer if suffix == ".gpkg" else None
        step = features if suffix in IN_DEGREES else ROWS_AT_ONCE  # text cannot be skipped through
        for start in range(0, features or 1, step or 1):
            _, _, shapes, _ = read_raw(path, name, skip_features=start, max_features=step or None)
            found += sum(shape is not None for shape in shapes)
    if found < features:
        raise ValueError(f"only {found} of its {features} features were saved")
    if (
        suffix == ".gpkg"
        and not pyogrio.read_info(path, layer)["capabilities"]["fast_spatial_filter"]
    ):
        raise ValueError("its spatial index was not saved")


def in_crs(frame: gpd.GeoDataFrame, crs: str) -> gpd.GeoDataFrame:
    """As `to_crs`, which would wrap a shape on the antimeridian around the world."""
    if frame.crs == crs:
        return frame
    shapes = reproject(frame.geometry.to_numpy(), frame.crs.to_wkt(), crs)
    return frame.set_geometry(gpd.array.from_shapely(shapes, crs), crs=crs)


def slices(frame: gpd.GeoDataFrame, rows: int = 5000) -> Iterator[gpd.GeoDataFrame]:
    """Some rows at a time, since a reprojected copy of a state's fields would fill memory."""
    for start in range(0, max(len(frame), 1), rows):
        yield frame.iloc[start : start + rows]


def require_file(path: Path) -> None:
    if not path.exists():
        raise VectorError(f"{path} does not exist. Check the path.")


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    require_file(path)
    failures = DataSourceError, DataLayerError, pa.ArrowException, GEOSException, zipfile.BadZipFile
    try:
        with warnings.catch_warnings(action="ignore"):  # GDAL's, at each ring that is then closed
            yield
    except UnicodeDecodeError as error:
        raise VectorError(
            f"{path} holds text that is not in the encoding that it declares. For a shapefile, "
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
            members = map(PurePosixPath, archive.namelist())
        datasets = [
            f"/vsizip/{path}/{member}"
            for member in members
            if member.suffix.lower() in IN_ARCHIVES and not member.name.startswith(".")
        ] or datasets
    return [
        _Layer(dataset, name, kind)
        for dataset in datasets
        for name, kind in pyogrio.list_layers(dataset)
        if kind is not None
    ]


@contextmanager
def _chosen(path: Path, wanted: str | None) -> Iterator[_Layer]:
    with _plainly_named(path) as plain:
        yield _choose(path, _layers(plain), wanted)


@contextmanager
def _plainly_named(path: Path) -> Iterator[Path]:
    """Yield a name for a file that pyogrio does not take apart, as it does a URL at ! and ;.

    The file and its side-cars are linked into a folder for the time, and new files move back.
    """
    if os.name == "nt" or not set("!;") & set(str(path)):
        yield path
        return
    with tempfile.TemporaryDirectory() as folder:
        stem = re.sub("[!;]", "_", path.stem)
        for file in path.parent.glob(f"{glob.escape(path.stem)}.*"):
            Path(folder, stem + file.name.removeprefix(path.stem)).symlink_to(file.resolve())
        yield Path(folder, stem + path.suffix)
        for file in Path(folder).iterdir():
            if not file.is_symlink():
                shutil.move(file, path.with_name(path.stem + file.name.removeprefix(stem)))


def _choose(path: Path, layers: list[_Layer], wanted: str | None) -> _Layer:
    if not layers:
        raise VectorError(f"{path} is a table without shapes. Give a layer of polygons.")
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
    path: Path, layer: str | None, columns: Collection[str], area: Area | None
) -> gpd.GeoDataFrame:
    with _chosen(path, layer) as chosen:
        about = pyogrio.read_info(chosen.dataset, chosen.name)
        crs = CRS(about["crs"]) if about["crs"] else None
        crs = _require_place(path, crs, about["total_bounds"] or ())
        return pyogrio.read_dataframe(
            chosen.dataset,
            chosen.name,
            columns=_present(columns, about["fields"]),
            mask=area.to(crs) if area else None,
            on_invalid="fix",
        )


def _read_parquet(
    path: Path, _layer: str | None, columns: Collection[str], area: Area | None
) -> gpd.GeoDataFrame:
    with pq.ParquetFile(path) as file:
        about = json.loads((file.schema_arrow.metadata or {}).get(b"geo", "{}"))
        if "primary_column" not in about:
            raise VectorError(f"{path} is a table without shapes. Give a layer of polygons.")
        primary = about["primary_column"]
        geometry = about["columns"][primary]
        names = [*_present(columns, file.schema_arrow.names), primary]
        if area is None or geometry["encoding"] != "WKB":
            frame = gpd.read_parquet(path, names)
            return frame if primary == "geometry" else frame.rename_geometry("geometry")
        stated = geometry.get("crs", "OGC:CRS84")
        crs = CRS.from_user_input(stated) if stated else None
        crs = _require_place(path, crs, geometry.get("bbox", ()))
        wanted = area.to(crs)
        shapely.prepare(wanted)
        tables = [pd.DataFrame(columns=[*names[:-1], "geometry"])] * (not file.metadata.num_rows)
        for batch in file.iter_batches(ROWS_AT_ONCE, columns=names):
            table = batch.to_pandas(ignore_metadata=True)
            shapes = shapely.from_wkb(table.pop(primary), on_invalid="fix")
            tables.append(table.assign(geometry=shapes)[shapely.intersects(wanted, shapes)])
    return gpd.GeoDataFrame(pd.concat(tables), geometry="geometry", crs=crs)


def _present(columns: Collection[str], names: Sequence[str]) -> list[str]:
    """The file's own name for each column that it has. Of Split and split, it is the latter."""
    by_plain_name = {_plain(name): name for name in sorted(names)}
    return [by_plain_name[column] for column in columns if column in by_plain_name]


def _plain(name: str) -> str:
    return name.strip().lower()


def _require_place(path: Path, crs: CRS | None, bounds: Sequence[float]) -> CRS:
    if crs is None:
        raise VectorError(
            f"{path} has no CRS, so its shapes cannot be placed. Assign one in your GIS and save "
            "it again; a shapefile needs its .prj beside it."
        )
    if crs.is_geographic and any(360 < abs(edge) < np.inf for edge in bounds):
        raise VectorError(
            f"{path} is marked as longitude and latitude, but its coordinates are not degrees. "
            "Assign its real CRS in your GIS and save it again."
        )
    return crs
