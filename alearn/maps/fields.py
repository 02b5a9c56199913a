"""Turns a raster of classes into whole fields, one square section at a time.

The first pass numbers the interiors, and joins the numbers that meet at a section's edge. The
second traces each section, and unites each field's pieces. A section's edge is not simplified, so
the pieces fit, and neighbours have no overlaps or gaps.
"""

from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import rasterio
import shapely
from numpy.typing import NDArray
from rasterio.windows import Window, shape, subdivide
from scipy import ndimage
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from shapely.affinity import affine_transform, translate

from alearn.files import require_finished
from alearn.imagery.chip import INTERIOR
from alearn.labels import tracing
from alearn.labels.outlines import polygons_of
from alearn.maps.class_rasters import CODE_BANDS, LAYOUT, NO_DATA, SHARE_STEPS
from alearn.parallel import bounded_map
from alearn.progress import track
from connectors.geometry import rasterize

SECTION = 1024
HALO = 32
THREADS = 3
NUMBERS_PROFILE = {"count": 1, "dtype": "int32", "nodata": 0} | LAYOUT


def fields_of(raster: Path, pixel_area: float, min_area: float) -> gpd.GeoDataFrame:
    """Return the fields in band 1 of a class raster, with a column for each further band.

    A column is the mean share or the commonest code in a field's interior. The column `margin` is
    the distance in pixels to missing imagery, up to `HALO`.
    """
    min_pixels = min_area / pixel_area
    tolerance = tracing.map_tolerance(pixel_area)
    numbers = raster.with_name("numbers.tif")
    field_of, columns = _number(raster, numbers, min_pixels)
    margins = columns["margin"] = np.full(field_of.max() + 1, HALO)
    pieces = defaultdict(list)
    with rasterio.open(raster) as source, ThreadPoolExecutor(THREADS) as pool:
        sections = _sections(source)
        trace = partial(_trace, raster, numbers, field_of, tolerance)
        traced = bounded_map(pool, trace, sections, THREADS)
        for section, found in zip(track(sections, "Tracing fields"), traced, strict=True):
            for field, piece, margin in found:
                # Copy it in this thread, so that the united fields can reuse its memory.
                pieces[field].append(translate(piece, section.col_off, section.row_off))
                margins[field] = min(margins[field], margin)
        outlines = {}
        for field in sorted(pieces):
            whole = _united(pieces.pop(field), min_pixels)
            if whole.area >= min_pixels:
                outlines[field] = affine_transform(whole, source.transform.to_shapely())
        kept = {name: values[list(outlines)] for name, values in columns.items()}
        return gpd.GeoDataFrame(kept, geometry=list(outlines.values()), crs=source.crs)


def columns_under(
    raster: Path, outlines: NDArray[np.object_], names: Sequence[str]
) -> dict[str, NDArray[Any]]:
    """Return some of the columns of `fields_of`, for other outlines in the raster's CRS."""
    tree = shapely.STRtree(outlines)
    count = len(outlines) + 1
    sums = {name: np.zeros(count) for name in names if name not in CODE_BANDS}
    tallies = {name: [np.zeros((3, 0), np.int64)] for name in names if name in CODE_BANDS}
    sizes = np.zeros(count)
    with rasterio.open(raster) as source:
        for section in _sections(source):
            if not len(rows := tree.query(shapely.box(*source.window_bounds(section)))):
                continue
            drawn = rasterize(outlines[rows], shape(section), source.window_transform(section))
            numbered = np.append(0, rows + 1).astype(np.int32)[drawn]
            numbered[source.read(1, window=section) == NO_DATA] = 0
            sizes += np.bincount(numbered.ravel(), minlength=count)
            for name in names:
                band = source.read(source.descriptions.index(name) + 1, window=section)
                if name in sums:
                    sums[name] += np.bincount(numbered.ravel(), band.ravel() / SHARE_STEPS, count)
                else:
                    tallies[name].append(_count_codes(numbered, band))
    columns: dict[str, NDArray[Any]] = {
        name: (total / np.maximum(sizes, 1)).round(6) for name, total in sums.items()
    }
    columns |= {
        name: _commonest(each, np.arange(count, dtype=np.int32)) for name, each in tallies.items()
    }
    return {name: values[1:] for name, values in columns.items()}


def _sections(raster: rasterio.DatasetReader) -> list[Window]:
    return list(subdivide(Window(0, 0, raster.width, raster.height), SECTION, SECTION))


def _number(
    raster: Path, numbers: Path, min_pixels: float
) -> tuple[NDArray[np.int32], dict[str, NDArray[Any]]]:
    """Number the interiors into a file. Return each number's field (or 0), and the columns."""
    count = 0
    seams = [np.zeros((2, 1), np.int32)]
    with rasterio.open(raster) as source:
        names = source.descriptions[1:]
        shares = [name for name in names if name not in CODE_BANDS]
        totals = [np.zeros((1 + len(shares), 1))]
        tallies: dict[str, list[NDArray[np.int64]]] = {n: [] for n in names if n in CODE_BANDS}
        above = np.zeros(source.width, np.int32)
        beside = np.zeros(SECTION, np.int32)
        with rasterio.open(numbers, "w", **source.meta | NUMBERS_PROFILE) as target:
            for section in _sections(source):
                classes, *others = source.read(window=section)
                bands = dict(zip(names, others, strict=True))
                local, found = ndimage.label(classes == INTERIOR)
                weights = [None, *(bands[name].ravel() / SHARE_STEPS for name in shares)]
                totals.append(np.array([np.bincount(local.ravel(), w)[1:] for w in weights]))
                numbered = np.where(local, local + count, 0).astype(np.int32)
                target.write(numbered, 1, window=section)
                for name, tally in tallies.items():
                    tally.append(_count_codes(numbered, bands[name]))
                cols = section.toslices()[1]
                seams.append(np.stack([above[cols], numbered[0]]))
                if section.col_off:
                    seams.append(np.stack([beside, numbered[:, 0]]))
                above[cols] = numbered[-1]
                beside = numbered[:, -1]
                count = count + found
    require_finished(numbers)
    pairs = np.concatenate(seams, axis=1)
    pairs = pairs[:, pairs.all(axis=0)]
    graph = coo_array((np.ones(pairs.shape[1]), tuple(pairs)), shape=(count + 1, count + 1))
    _, field_of = connected_components(graph, directed=False)
    sizes, *sums = (np.bincount(field_of, total) for total in np.concatenate(totals, axis=1))
    field_of[sizes[field_of] < min_pixels] = 0
    means = [(total / np.maximum(sizes, 1)).round(6) for total in sums]
    codes = {name: _commonest(tally, field_of) for name, tally in tallies.items()}
    return field_of, dict(zip(shares, means, strict=True)) | codes


def _count_codes(numbered: NDArray[np.int32], codes: NDArray[np.uint16]) -> NDArray[np.int64]:
    """Return three rows: numbers, codes, and how many pixels have both."""
    known = (numbered > 0) & (codes > 0)
    entries = np.ones(known.sum(), np.int64), (codes[known], numbered[known])
    table = coo_array(entries, shape=(2**16, 2**31 - 1)).tocsr().tocoo()
    return np.array([table.col, table.row, table.data], np.int64)


def _commonest(tallies: list[NDArray[np.int64]], field_of: NDArray[np.int32]) -> NDArray[np.intp]:
    numbers, codes, pixels = np.concatenate(tallies, axis=1)
    table = coo_array((pixels, (field_of[numbers], codes)), shape=(field_of.max() + 1, 2**16))
    return np.asarray(table.tocsr().argmax(axis=1))


def _trace(
    raster: Path, numbers: Path, field_of: NDArray[np.int32], tolerance: float, section: Window
) -> list[tuple[int, shapely.Polygon, int]]:
    """Return a section's pieces of fields and their margins. The halo lets neighbours grow in."""
    with rasterio.open(raster) as source, rasterio.open(numbers) as numbered:
        side = SECTION + 2 * HALO
        wanted = Window(section.col_off - HALO, section.row_off - HALO, side, side)
        around = wanted.intersection(Window(0, 0, source.width, source.height))
        classes = source.read(1, window=around)
        fields = field_of[numbered.read(1, window=around)]
    if not fields.any():
        return []
    margins = _margins(classes, fields, around, wanted)
    top = 2 * (section.row_off - around.row_off)
    left = 2 * (section.col_off - around.col_off)
    inside = np.s_[top : top + 2 * section.height, left : left + 2 * section.width]
    faces, owners = tracing.faces_of(tracing.grow(classes, fields)[inside])
    pieces = zip(owners, tracing.simplify(faces, tolerance), strict=True)
    return [(int(owner), face, margins.get(owner, HALO)) for owner, face in pieces if owner]


def _margins(
    classes: NDArray[np.uint16], fields: NDArray[np.int32], available: Window, wanted: Window
) -> dict[int, int]:
    """Return the margins of the fields that are near missing imagery or the raster's edge."""
    short = np.not_equal(available.toranges(), wanted.toranges()).astype(int)
    missing = np.pad(classes == NO_DATA, short, constant_values=True)
    if not missing.any():
        return {}
    distances = ndimage.distance_transform_cdt(~missing)
    fields = np.pad(fields, short)
    near = (distances < HALO) & (fields > 0)
    furthest_first = np.argsort(-distances[near])
    return dict(zip(fields[near][furthest_first], distances[near][furthest_first], strict=True))


def _united(pieces: list[shapely.Polygon], min_pixels: float) -> shapely.Polygon:
    """Return a field's pieces as one polygon, without any part that touches only at a corner."""
    united = pieces if len(pieces) == 1 else polygons_of([shapely.union_all(pieces)])
    return tracing.without_small_holes(max(united, key=lambda part: part.area), min_pixels)
