"""From a raster of classes to whole fields, a block at a time.

A first pass numbers the interiors and joins the numbers that meet at a block's edge. A second
traces each block, and a field's pieces are united. Every block is a coverage whose frame is not
simplified, so the pieces fit, and neighbours neither overlap nor part.
"""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import rasterio
import shapely
from numpy.typing import NDArray
from rasterio.windows import Window, subdivide
from scipy import ndimage
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from shapely.affinity import affine_transform, translate

from alearn.chips.chip import INTERIOR
from alearn.files import require_finished
from alearn.labels import tracing
from alearn.labels.outlines import polygons_of
from alearn.mapping.drafts import CODES, LAYOUT, NO_DATA, SHARE
from alearn.parallel import in_order
from alearn.progress import track

BLOCK = 1024
HALO = 32
TRACERS = 3
NUMBERS = {"count": 1, "dtype": "int32", "nodata": 0} | LAYOUT

TOLERANCE = 12.0
"""In metres. Coarser pixels get more, since their staircase is no detail."""


def fields_of(raster: Path, pixel_area: float, min_area: float) -> gpd.GeoDataFrame:
    """The fields in band 1 of a draft, with a column for each further band.

    That is the mean of a share over a field's interior, or its commonest code. `margin` is the
    distance in pixels to missing imagery, up to `HALO`.
    """
    min_pixels = min_area / pixel_area
    tolerance = max(TOLERANCE / pixel_area**0.5, tracing.TOLERANCE)
    numbers = raster.with_name("numbers.tif")
    field_of, columns = _number(raster, numbers, min_pixels)
    margins = columns["margin"] = np.full(field_of.max() + 1, HALO)
    pieces = defaultdict(list)
    with rasterio.open(raster) as source, ThreadPoolExecutor(TRACERS) as pool:
        blocks = _blocks(source)
        traced = in_order(
            pool, lambda block: _trace(raster, numbers, field_of, block, tolerance), blocks, TRACERS
        )
        for block, found in zip(track(blocks, "Tracing fields, block"), traced, strict=True):
            for field, piece, margin in found:
                # Copied in this thread, whose memory the whole fields can then take over.
                pieces[field].append(translate(piece, block.col_off, block.row_off))
                margins[field] = min(margins[field], margin)
        shapes = {}
        for field in sorted(pieces):
            whole = _whole(pieces.pop(field), min_pixels)
            if whole.area >= min_pixels:
                shapes[field] = affine_transform(whole, source.transform.to_shapely())
        kept = {name: values[list(shapes)] for name, values in columns.items()}
        return gpd.GeoDataFrame(kept, geometry=list(shapes.values()), crs=source.crs)


def _blocks(raster: rasterio.DatasetReader) -> list[Window]:
    return list(subdivide(Window(0, 0, raster.width, raster.height), BLOCK, BLOCK))


def _number(
    raster: Path, numbers: Path, min_pixels: float
) -> tuple[NDArray[np.int32], dict[str, NDArray[Any]]]:
    """Write each block's numbered interiors. Return each number's field or 0, and the columns."""
    count = 0
    seams = [np.zeros((2, 1), np.int32)]
    with rasterio.open(raster) as source:
        names = source.descriptions[1:]
        shares = [name for name in names if name not in CODES]
        totals = [np.zeros((1 + len(shares), 1))]
        tallies: dict[str, list[NDArray[np.int64]]] = {name: [] for name in names if name in CODES}
        above = np.zeros(source.width, np.int32)
        beside = np.zeros(BLOCK, np.int32)
        with rasterio.open(numbers, "w", **source.meta | NUMBERS) as target:
            for block in _blocks(source):
                classes, *others = source.read(window=block)
                bands = dict(zip(names, others, strict=True))
                local, found = ndimage.label(classes == INTERIOR)
                weights = [None, *(bands[name].ravel() / SHARE for name in shares)]
                totals.append(np.array([np.bincount(local.ravel(), w)[1:] for w in weights]))
                numbered = np.where(local, local + count, 0).astype(np.int32)
                target.write(numbered, 1, window=block)
                for name, tally in tallies.items():
                    tally.append(_tally(numbered, bands[name]))
                cols = block.toslices()[1]
                seams.append(np.stack([above[cols], numbered[0]]))
                if block.col_off:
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
    means = {
        name: (total / np.maximum(sizes, 1)).round(6)
        for name, total in zip(shares, sums, strict=True)
    }
    return field_of, means | {name: _commonest(tally, field_of) for name, tally in tallies.items()}


def _tally(numbered: NDArray[np.int32], codes: NDArray[np.uint16]) -> NDArray[np.int64]:
    """Three rows: numbers, codes, and the pixels that have both."""
    known = (numbered > 0) & (codes > 0)
    table = coo_array(
        (np.ones(known.sum(), np.int64), (codes[known], numbered[known])), shape=(2**16, 2**31 - 1)
    )
    table = table.tocsr().tocoo()
    return np.array([table.col, table.row, table.data], np.int64)


def _commonest(tallies: list[NDArray[np.int64]], field_of: NDArray[np.int32]) -> NDArray[np.intp]:
    """The code that most of each field has, or 0."""
    numbers, codes, pixels = np.concatenate(tallies, axis=1)
    table = coo_array((pixels, (field_of[numbers], codes)), shape=(field_of.max() + 1, 2**16))
    return np.asarray(table.tocsr().argmax(axis=1))


def _trace(
    raster: Path, numbers: Path, field_of: NDArray[np.int32], block: Window, tolerance: float
) -> list[tuple[int, shapely.Polygon, int]]:
    """The pieces of fields in a block's pixels, with their margins. A halo lets others grow in."""
    with rasterio.open(raster) as source, rasterio.open(numbers) as numbered:
        side = BLOCK + 2 * HALO
        wanted = Window(block.col_off - HALO, block.row_off - HALO, side, side)
        around = wanted.intersection(Window(0, 0, source.width, source.height))
        classes = source.read(1, window=around)
        fields = field_of[numbered.read(1, window=around)]
    if not fields.any():
        return []
    margins = _margins(classes, fields, around, wanted)
    top = 2 * (block.row_off - around.row_off)
    left = 2 * (block.col_off - around.col_off)
    grown = tracing.grow(classes, fields)[
        top : top + 2 * block.height, left : left + 2 * block.width
    ]
    faces, owners = tracing.faces_of(grown)
    faces = tracing.simplify(faces, tolerance)
    return [
        (int(owner), face, margins.get(owner, HALO))
        for owner, face in zip(owners, faces, strict=True)
        if owner
    ]


def _margins(
    classes: NDArray[np.uint16], fields: NDArray[np.int32], held: Window, wanted: Window
) -> dict[int, int]:
    """Of the fields near missing imagery, or near a side on which the raster `held` ends early."""
    short = np.not_equal(held.toranges(), wanted.toranges()).astype(int)
    missing = np.pad(classes == NO_DATA, short, constant_values=True)
    if not missing.any():
        return {}
    distances = ndimage.distance_transform_cdt(~missing)
    fields = np.pad(fields, short)
    near = (distances < HALO) & (fields > 0)
    furthest_first = np.argsort(-distances[near])
    return dict(zip(fields[near][furthest_first], distances[near][furthest_first], strict=True))


def _whole(pieces: list[shapely.Polygon], min_pixels: float) -> shapely.Polygon:
    """A field may grow a crumb that touches it only at a corner; that is left out."""
    united = pieces if len(pieces) == 1 else polygons_of([shapely.union_all(pieces)])
    return tracing.without_specks(max(united, key=lambda part: part.area), min_pixels)
