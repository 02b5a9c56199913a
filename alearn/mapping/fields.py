"""From a raster of classes to whole fields, a block at a time.

A first pass numbers the interiors and joins the numbers that meet at a block's edge. A second
traces each block, and a field's pieces are united. Every block is a coverage whose frame is not
simplified, so the pieces fit, and neighbours neither overlap nor part.
"""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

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
from alearn.labels import tracing
from alearn.labels.outlines import polygons_of
from alearn.parallel import in_order
from alearn.progress import track

BLOCK = 1024
HALO = 16
TRACERS = 3
NUMBERS = {"count": 1, "dtype": "int32", "tiled": True, "compress": "lzw", "bigtiff": "if_safer"}

TOLERANCE = 12.0
"""In metres. Coarser pixels get more, since their staircase is no detail."""

SHARE = 250
"""The bands after the first hold shares, in steps of one in this many."""


def fields_of(raster: Path, pixel_area: float, min_area: float) -> gpd.GeoDataFrame:
    """The fields in band 1, with a column for the mean of each further band over their interior."""
    min_pixels = min_area / pixel_area
    tolerance = max(TOLERANCE / pixel_area**0.5, tracing.TOLERANCE)
    numbers = raster.with_name("numbers.tif")
    field_of, means = _number(raster, numbers, min_pixels)
    pieces = defaultdict(list)
    with rasterio.open(raster) as source, ThreadPoolExecutor(TRACERS) as pool:
        blocks = _blocks(source)
        traced = in_order(
            pool, lambda block: _trace(raster, numbers, field_of, block, tolerance), blocks, TRACERS
        )
        for block in track(traced, "Tracing fields, block", len(blocks)):
            for field, piece in block:
                pieces[field].append(piece)
        whole = {field: _whole(pieces[field], min_pixels) for field in sorted(pieces)}
        kept = [field for field, shape in whole.items() if shape.area >= min_pixels]
        shapes = [affine_transform(whole[field], source.transform.to_shapely()) for field in kept]
        columns = dict(zip(source.descriptions[1:], means[:, kept].round(6), strict=True))
        return gpd.GeoDataFrame(columns, geometry=shapes, crs=source.crs)


def _blocks(raster: rasterio.DatasetReader) -> list[Window]:
    return list(subdivide(Window(0, 0, raster.width, raster.height), BLOCK, BLOCK))


def _number(
    raster: Path, numbers: Path, min_pixels: float
) -> tuple[NDArray[np.int32], NDArray[np.float64]]:
    """Write each block's numbered interiors. Return each number's field, or 0, and their means."""
    count = 0
    seams = [np.zeros((2, 1), np.int32)]
    with rasterio.open(raster) as source:
        totals = [np.zeros((source.count, 1))]
        above = np.zeros(source.width, np.int32)
        beside = np.zeros(BLOCK, np.int32)
        with rasterio.open(numbers, "w", **source.meta | NUMBERS) as target:
            for block in _blocks(source):
                classes, *shares = source.read(window=block)
                local, found = ndimage.label(classes == INTERIOR)
                weights = [None, *(share.ravel() / SHARE for share in shares)]
                totals.append(np.array([np.bincount(local.ravel(), w)[1:] for w in weights]))
                numbered = np.where(local, local + count, 0).astype(np.int32)
                target.write(numbered, 1, window=block)
                cols = block.toslices()[1]
                seams.append(np.stack([above[cols], numbered[0]]))
                if block.col_off:
                    seams.append(np.stack([beside, numbered[:, 0]]))
                above[cols] = numbered[-1]
                beside = numbered[:, -1]
                count = count + found
    pairs = np.concatenate(seams, axis=1)
    pairs = pairs[:, pairs.all(axis=0)]
    graph = coo_array((np.ones(pairs.shape[1]), tuple(pairs)), shape=(count + 1, count + 1))
    _, field_of = connected_components(graph, directed=False)
    sizes, *sums = (np.bincount(field_of, total) for total in np.concatenate(totals, axis=1))
    field_of[sizes[field_of] < min_pixels] = 0
    return field_of, np.array(sums) / np.maximum(sizes, 1)


def _trace(
    raster: Path, numbers: Path, field_of: NDArray[np.int32], block: Window, tolerance: float
) -> list[tuple[int, shapely.Polygon]]:
    """The pieces of fields in a block. A halo lets fields beyond it grow into it."""
    with rasterio.open(raster) as source, rasterio.open(numbers) as numbered:
        side = BLOCK + 2 * HALO
        around = Window(block.col_off - HALO, block.row_off - HALO, side, side)
        around = around.intersection(Window(0, 0, source.width, source.height))
        classes = source.read(1, window=around)
        fields = field_of[numbered.read(1, window=around)]
    if not fields.any():
        return []
    top = 2 * (block.row_off - around.row_off)
    left = 2 * (block.col_off - around.col_off)
    grown = tracing.grow(classes, fields)[
        top : top + 2 * block.height, left : left + 2 * block.width
    ]
    faces, owners = tracing.faces_of(grown)
    faces = tracing.simplify(faces, tolerance)
    return [
        (int(owner), translate(face, block.col_off, block.row_off))
        for owner, face in zip(owners, faces, strict=True)
        if owner
    ]


def _whole(pieces: list[shapely.Polygon], min_pixels: float) -> shapely.Polygon:
    """A field may grow a crumb that touches it only at a corner; that is left out."""
    united = pieces if len(pieces) == 1 else polygons_of([shapely.union_all(pieces)])
    return tracing.without_specks(max(united, key=lambda part: part.area), min_pixels)
