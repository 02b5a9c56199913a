"""Finds Sentinel-2 L2A in a STAC API, and says how each catalogue's files are opened."""

import logging
import os
import threading
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Any

import shapely
from affine import Affine
from urllib3 import Retry

from connectors.errors import CatalogueError

try:
    from pystac import STACError, STACTypeError
    from pystac_client import Client
    from pystac_client.exceptions import APIError
    from pystac_client.stac_api_io import StacApiIO
except ImportError:
    raise CatalogueError(
        "Fetching needs pystac-client. Install alearn with its extra: pip install '.[fetch]'."
    ) from None

log = logging.getLogger(__name__)

NAMED = {
    "earth-search": "https://earth-search.aws.element84.com/v1",
    "planetary-computer": "https://planetarycomputer.microsoft.com/api/stac/v1",
    "copernicus": "https://stac.dataspace.copernicus.eu/v1",
}
ASSETS = (
    ("red", "green", "blue", "nir", "scl"),
    ("B04", "B03", "B02", "B08", "SCL"),
    ("B04_10m", "B03_10m", "B02_10m", "B08_10m", "SCL_20m"),
)
"""As those three name them."""

COPERNICUS_BUCKET = "s3://eodata/"
COPERNICUS_ENDPOINT = "eodata.dataspace.copernicus.eu"

MAX_CLOUD = 80
ITEMS_PER_PAGE = 100
RETRY = Retry(
    5, backoff_factor=0.5, status_forcelist=(429, 500, 502, 503, 504), allowed_methods=None
)


@dataclass(frozen=True)
class Acquisition:
    """One tile on one day. Its `files` are of R, G, B, NIR and the scene classes.

    `footprint` is in degrees. `tile` holds the bounds of its files in `crs`, if the catalogue says.
    """

    id: str
    day: date
    cloud: float
    footprint: shapely.Geometry
    files: tuple[str, ...]
    crs: str | None
    tile: tuple[float, ...] | None
    baseline: str | None
    declares_offset: bool

    @classmethod
    def of(cls, item: Mapping[str, Any]) -> "Acquisition":
        properties = item["properties"]
        names = next((names for names in ASSETS if set(names) <= set(item["assets"])), ASSETS[0])
        red = properties | item["assets"][names[0]]
        baseline = properties.get("s2:processing_baseline", properties.get("processing:version"))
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
    """A collection of a STAC API. Any number of threads may ask it for addresses."""

    def __init__(self, url: str, collection: str) -> None:
        self.url = url
        self._collection = collection
        self._io = StacApiIO(max_retries=RETRY, timeout=60)
        self._needs_token = False
        self._token = ""
        self._expiry = datetime.min.replace(tzinfo=UTC)
        self._renewing = threading.Lock()

    def search(self, bounds: Sequence[float], dates: tuple[date, date]) -> list[Acquisition]:
        """Those over a box in degrees, clearest first, without any that are nearly all cloud."""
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
        except (
            APIError,
            STACError,
            STACTypeError,
            OSError,
            ValueError,
            NotImplementedError,
        ) as error:
            raise self._no_answer(error) from error
        self._needs_token = client.id == "microsoft-pc"
        found = [found for found in self._usable(items) if found.cloud <= MAX_CLOUD]
        return sorted(found, key=lambda found: (found.cloud, found.id))

    def address(self, file: str) -> tuple[str, dict[str, str]]:
        """A file's name for GDAL, and the settings to open it with."""
        if file.startswith(COPERNICUS_BUCKET):
            if not (
                os.environ.get("AWS_ACCESS_KEY_ID") and os.environ.get("AWS_SECRET_ACCESS_KEY")
            ):
                raise CatalogueError(
                    "The files of Copernicus Data Space need its free S3 keys. Make them in your "
                    "account there, and set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
                )
            endpoint = os.environ.get("AWS_S3_ENDPOINT", COPERNICUS_ENDPOINT)
            settings = {"AWS_S3_ENDPOINT": endpoint, "AWS_VIRTUAL_HOSTING": "FALSE"}
            return file.replace("s3://", "/vsis3/"), settings
        if file.startswith("s3://"):
            is_signed = "AWS_ACCESS_KEY_ID" in os.environ
            return file.replace("s3://", "/vsis3/"), {} if is_signed else {
                "AWS_NO_SIGN_REQUEST": "YES"
            }
        return f"{file}?{self._signature()}" if self._needs_token else file, {}

    def _signature(self) -> str:
        """The Planetary Computer's, which anyone may ask for, and which soon expires."""
        with self._renewing:
            if self._expiry < datetime.now(UTC) + timedelta(minutes=5):
                api = self.url.rpartition("/stac/")[0]
                try:
                    answer = self._io.read_json(f"{api}/sas/v1/token/{self._collection}")
                    self._expiry = datetime.fromisoformat(answer["msft:expiry"])
                    self._token = answer["token"]
                except (APIError, OSError, KeyError, ValueError) as error:
                    raise self._no_answer(error) from error
            return self._token

    def _usable(self, items: list[dict[str, Any]]) -> list[Acquisition]:
        usable = []
        for item in items:
            try:
                usable.append(Acquisition.of(item))
            except (KeyError, TypeError, ValueError, AttributeError) as error:
                log.debug("%s lacks %s", item.get("id"), error)
        if items and not usable:
            raise CatalogueError(
                f"The scene {items[0].get('id')} lacks the assets {', '.join(ASSETS[0])} (or "
                f"{', '.join(ASSETS[1])}). Name a collection of Sentinel-2 L2A with --collection."
            )
        if lost := len(items) - len(usable):
            log.warning("Scenes left out, for lack of a band, a date or a footprint: %d.", lost)
        return usable

    def _no_answer(self, error: Exception) -> CatalogueError:
        return CatalogueError(
            f"The STAC API at {self.url} gave no usable answer ({str(error)[:200]}). Check the "
            "address and the connection, and run this again; finished blocks are kept."
        )


def _bounds(asset: Mapping[str, Any]) -> tuple[float, ...] | None:
    if not (asset.get("proj:transform") and asset.get("proj:shape")):
        return None
    transform = Affine(*asset["proj:transform"][:6])
    east, south = transform @ tuple(asset["proj:shape"][::-1])
    return transform.c, south, east, transform.f
