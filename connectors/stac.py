"""Searches a STAC API for Sentinel-2 L2A imagery, and gives GDAL access to its files."""

import logging
import multiprocessing
import os
import threading
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from multiprocessing.pool import ThreadPool
from typing import Any
from urllib.parse import urlparse

import shapely
from affine import Affine
from urllib3 import Retry

from connectors.errors import CatalogueError

try:
    from planetary_computer.sas import get_token
    from planetary_computer.utils import parse_blob_url
    from pystac import STACError, STACTypeError
    from pystac_client import Client
    from pystac_client.exceptions import APIError
    from pystac_client.stac_api_io import StacApiIO
except ImportError:
    raise CatalogueError(
        "Fetching needs pystac-client and planetary-computer. Run: pip install '.[fetch]'."
    ) from None

log = logging.getLogger(__name__)

CATALOGUES = {
    "earth-search": "https://earth-search.aws.element84.com/v1",
    "planetary-computer": "https://planetarycomputer.microsoft.com/api/stac/v1",
    "copernicus": "https://stac.dataspace.copernicus.eu/v1",
}
ASSETS = (  # the asset names in each of those catalogues, in the same order
    ("red", "green", "blue", "nir", "scl"),
    ("B04", "B03", "B02", "B08", "SCL"),
    ("B04_10m", "B03_10m", "B02_10m", "B08_10m", "SCL_20m"),
)

COPERNICUS_BUCKET = "s3://eodata/"
COPERNICUS_ENDPOINT = "eodata.dataspace.copernicus.eu"
PATIENT_RETRIES = {"GDAL_HTTP_MAX_RETRY": "7", "GDAL_HTTP_RETRY_DELAY": "1"}
"""Copernicus limits the requests in a minute. GDAL doubles each wait, so these outlast a 429."""

TIMEOUT = 60  # seconds
MAX_CLOUD = 80  # percent
ITEMS_PER_PAGE = 100
RETRIES, BACKOFF = 5, 0.5
TRANSIENT = (429, 500, 502, 503, 504)
RETRY = Retry(RETRIES, backoff_factor=BACKOFF, status_forcelist=TRANSIENT, allowed_methods=None)
SEARCH_ERRORS = (APIError, STACError, STACTypeError, OSError, ValueError, NotImplementedError)


@dataclass(frozen=True)
class Acquisition:
    """An acquisition is the image of one Sentinel-2 tile on one day."""

    id: str
    day: date
    cloud: float  # percent
    footprint: shapely.Geometry  # in longitude and latitude
    files: tuple[str, ...]  # red, green, blue, NIR and the scene classification (SCL)
    crs: str | None
    tile: tuple[float, ...] | None  # the bounds of the files in `crs`, if the catalogue has them
    baseline: str | None  # ESA's processing baseline, such as "05.00"
    declares_offset: bool  # whether the catalogue says that the pixels include the +1000 offset

    @classmethod
    def from_item(cls, item: Mapping[str, Any]) -> "Acquisition":
        """Return the acquisition that a STAC item describes."""
        properties = item["properties"]
        names = next((names for names in ASSETS if set(names) <= set(item["assets"])), ASSETS[0])
        red = properties | item["assets"][names[0]]
        baseline = properties.get("s2:processing_baseline") or properties.get("processing:version")
        offset = red.get("raster:offset", (red.get("raster:bands") or [{}])[0].get("offset"))
        is_removed = properties.get("earthsearch:boa_offset_applied", False)
        return cls(
            id=item["id"],
            day=date.fromisoformat((properties["datetime"] or properties["start_datetime"])[:10]),
            cloud=float(properties.get("eo:cloud_cover") or 0),
            footprint=shapely.make_valid(shapely.geometry.shape(item["geometry"])),
            files=tuple(item["assets"][name]["href"] for name in names),
            crs=f"EPSG:{red['proj:epsg']}" if red.get("proj:epsg") else red.get("proj:code"),
            tile=_bounds(red),
            baseline=str(baseline) if baseline else None,
            declares_offset=not is_removed and bool(baseline if offset is None else offset),
        )


class Catalogue:
    """A catalogue is one collection of a STAC API. Threads may call `address` concurrently."""

    def __init__(self, url: str, collection: str) -> None:
        self.url = url
        self._collection = collection
        self._io = StacApiIO(max_retries=RETRY, timeout=TIMEOUT)
        self._needs_token = False
        self._token_lock = threading.Lock()

    def search(self, bounds: Sequence[float], dates: tuple[date, date]) -> list[Acquisition]:
        """Return the acquisitions in a lon/lat box with at most `MAX_CLOUD`, clearest first."""
        try:
            with warnings.catch_warnings(action="ignore"):
                client = Client.open(self.url, stac_io=self._io)
                search = client.search(
                    collections=[self._collection],
                    bbox=list(bounds),
                    datetime="/".join(map(str, dates)),
                    limit=ITEMS_PER_PAGE,
                )
                items = list(search.items_as_dicts())
        except SEARCH_ERRORS as error:
            raise self._no_answer(error) from error
        self._needs_token = client.id == "microsoft-pc"
        clear = [each for each in self._parse_items(items) if each.cloud <= MAX_CLOUD]
        return sorted(clear, key=lambda each: (each.cloud, each.id))

    def has_original_values(self, acquisition: Acquisition) -> bool:
        """Return whether the pixels are ESA's own, as at Copernicus and Planetary Computer."""
        return self._needs_token or acquisition.files[0].startswith(COPERNICUS_BUCKET)

    def address(self, file: str) -> tuple[str, dict[str, str]]:
        """Return the name under which GDAL opens a file, and the GDAL settings that it needs."""
        if not file.startswith("s3://"):
            return self._sign(file) if self._needs_token else file, {}
        settings = {} if "AWS_ACCESS_KEY_ID" in os.environ else {"AWS_NO_SIGN_REQUEST": "YES"}
        if file.startswith(COPERNICUS_BUCKET):
            if not (os.getenv("AWS_ACCESS_KEY_ID") and os.getenv("AWS_SECRET_ACCESS_KEY")):
                raise CatalogueError(
                    "The files of Copernicus Data Space need its free S3 keys. Create them in your "
                    "account there, and set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
                )
            endpoint = os.getenv("AWS_S3_ENDPOINT", COPERNICUS_ENDPOINT)
            settings = {
                "AWS_S3_ENDPOINT": endpoint,
                "AWS_VIRTUAL_HOSTING": "FALSE",
            } | PATIENT_RETRIES
        return file.replace("s3://", "/vsis3/"), settings

    def _sign(self, url: str) -> str:
        """Add the Planetary Computer's token. Its own `sign` would retry for seven minutes.

        Its request has no timeout, so it is made in a thread that can be abandoned.
        """

        def sign() -> str:
            with self._token_lock:  # so that one thread requests a token, and the others reuse it
                token = get_token(*parse_blob_url(urlparse(url)), RETRIES, BACKOFF)
            return str(token.sign(url).href)

        try:
            with ThreadPool(1) as pool:
                return pool.apply_async(sign).get(TIMEOUT)
        except multiprocessing.TimeoutError as error:
            raise self._no_answer(TimeoutError(f"no token came in {TIMEOUT} s")) from error
        except (OSError, TypeError, ValueError) as error:
            raise self._no_answer(error) from error

    def _parse_items(self, items: list[dict[str, Any]]) -> list[Acquisition]:
        usable = []
        for item in items:
            try:
                usable.append(Acquisition.from_item(item))
            except (KeyError, TypeError, ValueError, AttributeError) as error:
                log.debug("%s lacks %s", item.get("id"), error)
        if items and not usable:
            raise CatalogueError(
                f"The STAC item {items[0].get('id')} lacks the assets {', '.join(ASSETS[0])} (or "
                f"{', '.join(ASSETS[1])}). Name a collection of Sentinel-2 L2A with --collection."
            )
        if skipped := len(items) - len(usable):
            log.warning("Skipped STAC items that lack a band, date or footprint: %d.", skipped)
        return usable

    def _no_answer(self, error: Exception) -> CatalogueError:
        return CatalogueError(
            f"The STAC API at {self.url} gave no usable answer ({str(error)[:200]}). Check the "
            "address and the connection, and run this again; the imagery fetched so far is kept."
        )


def _bounds(asset: Mapping[str, Any]) -> tuple[float, ...] | None:
    if not (asset.get("proj:transform") and asset.get("proj:shape")):
        return None
    transform = Affine(*asset["proj:transform"][:6])
    east, south = transform @ tuple(asset["proj:shape"][::-1])
    return transform.c, south, east, transform.f
