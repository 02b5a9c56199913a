"""Sentinel-2 L2A from a STAC API, as cloud-masked medians in reflectance x 10000."""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
import shapely
from affine import Affine
from numpy.typing import NDArray
from rasterio.errors import RasterioError
from urllib3 import Retry

from connectors.errors import CatalogueError
from connectors.rasters import REMOTE

try:
    import odc.stac
    from odc.geo.geobox import GeoBox
    from pystac import Item, STACError, STACTypeError
    from pystac_client import Client
    from pystac_client.exceptions import APIError
    from pystac_client.stac_api_io import StacApiIO
except ImportError:
    raise CatalogueError(
        "Fetching needs pystac-client and odc-stac. Install alearn with its extra: "
        "pip install '.[fetch]'."
    ) from None

Items = list[Item]

ASSETS = (("red", "green", "blue", "nir", "scl"), ("B04", "B03", "B02", "B08", "SCL"))
"""As Earth Search names them, and as most other catalogues do."""

CLEAR = (2, 4, 5, 6, 7)
VEGETATION = 4
"""The scene classes that show the ground: not cloud, its shadow, cirrus, snow or a defect."""

OFFSET = 1000
MAX_CLOUD = 80
MAX_DAYS = 12
RETRY = Retry(
    5, backoff_factor=0.5, status_forcelist=(429, 500, 502, 503, 504), allowed_methods=None
)


@dataclass(frozen=True)
class Composite:
    """R, G, B and NIR, with 0 where no scene saw the ground, and the scenes that went into it."""

    bands: NDArray[np.uint16]
    scenes: list[str]
    days: list[date]


def search(url: str, collection: str, bounds: Sequence[float], dates: tuple[date, date]) -> Items:
    """The scenes over a box in degrees, clearest first, without those that are nearly all cloud."""
    try:
        with warnings.catch_warnings(action="ignore"):
            client = Client.open(url, stac_io=StacApiIO(max_retries=RETRY), timeout=60)
            period = "/".join(map(str, dates))
            found = client.search(collections=[collection], bbox=list(bounds), datetime=period)
            items = list(found.items())
    except (APIError, STACError, STACTypeError, OSError, ValueError, NotImplementedError) as error:
        raise CatalogueError(
            f"The STAC API at {url} gave no usable answer ({str(error)[:200]}). Check the address "
            "and the connection, and run this again; finished blocks are kept."
        ) from error
    return sorted((i for i in items if _cloud(i) <= MAX_CLOUD), key=lambda i: (_cloud(i), i.id))


def covering(items: Sequence[Item], area: shapely.Geometry) -> Items:
    return [item for item in items if shapely.geometry.shape(item.geometry).intersects(area)]


def composite(
    items: Sequence[Item], crs: str, transform: Affine, shape: tuple[int, int]
) -> Composite:
    """The median of the clearest days. Tiles of one day overlap, and that day counts once."""
    by_day = defaultdict(list)
    for item in items:
        by_day[(item.datetime or item.common_metadata.start_datetime).date()].append(item)  # type: ignore[union-attr]
    days = list(by_day)[:MAX_DAYS]
    stack = np.zeros((max(len(days), 1), 4, *shape), np.uint16)
    for layer, day in zip(stack, days, strict=False):
        for item in by_day[day]:
            np.copyto(layer, _clear_ground(item, GeoBox(shape, transform, crs)), where=layer == 0)
    return Composite(median(stack), [i.id for day in days for i in by_day[day]], sorted(days))


def median(stack: NDArray[np.uint16]) -> NDArray[np.uint16]:
    """Along the first axis, of the values that are not 0."""
    ordered = np.sort(stack, axis=0)
    gaps = (stack == 0).sum(axis=0, dtype=np.int16)[None]
    last = len(stack) - 1
    low, high = (
        np.take_along_axis(ordered, np.minimum((gaps + last + up) // 2, last), axis=0)[0]
        for up in (0, 1)
    )
    return np.asarray((low.astype(np.uint32) + high) // 2, np.uint16)


def has_offset(item: Item, bands: NDArray[np.uint16], classes: NDArray[np.uint8]) -> bool:
    """Whether the +1000 of processing baseline 04.00 is still in a scene's pixels.

    Catalogues are sometimes wrong about it, so the pixels decide where they can. With the offset
    nothing is dark; without it, green plants always are.
    """
    baseline = item.properties.get(
        "s2:processing_baseline", item.properties.get("processing:version")
    )
    darkest = bands[:3].min(axis=0)
    clear = darkest[np.isin(classes, CLEAR)]
    green = darkest[classes == VEGETATION]
    if (baseline and str(baseline) < "04.00") or not clear.size or np.percentile(clear, 1) < 800:
        return False
    if green.size >= 100:
        return True
    declared = item.assets[_assets(item)[0]].extra_fields.get("raster:bands", [{}])[0].get("offset")
    removed = item.properties.get("earthsearch:boa_offset_applied", False)
    return not removed and bool(baseline if declared is None else declared)


def _clear_ground(item: Item, grid: Any) -> NDArray[np.uint16]:
    """A scene on the grid, without its offset, and with 0 wherever it does not show the ground."""
    names = _assets(item)
    try:
        odc.stac.configure_rio(**REMOTE)
        loaded = odc.stac.load([item], names, geobox=grid, dtype="uint16", nodata=0, pool=5)
    except RasterioError as error:
        raise CatalogueError(
            f"The scene {item.id} cannot be read ({error}). Run this again; finished blocks are "
            "kept. A catalogue whose files need a login or a signature cannot be used."
        ) from error
    *colours, classes = (loaded[name].to_numpy()[0] for name in names)
    bands = np.stack(colours)
    classes = np.where(bands.all(axis=0), classes, 0)
    if has_offset(item, bands, classes):
        bands = np.maximum(bands, OFFSET + 1) - OFFSET
    return np.asarray(bands * np.isin(classes, CLEAR), np.uint16)


def _assets(item: Item) -> tuple[str, ...]:
    for names in ASSETS:
        if set(names) <= set(item.assets):
            return names
    raise CatalogueError(
        f"The scene {item.id} lacks the assets {', '.join(ASSETS[0])} (or {', '.join(ASSETS[1])}). "
        "Name a collection of Sentinel-2 L2A with --collection."
    )


def _cloud(item: Item) -> float:
    return float(item.properties.get("eo:cloud_cover") or 0)
