"""Local STAC APIs, each of which imitates the documented behaviour of a real catalogue."""

import json
import random
import time
from datetime import UTC, datetime, timedelta

import numpy as np
import shapely
from affine import Affine
from planetary_computer.settings import Settings
from rasterio.transform import array_bounds
from rasterio.warp import reproject

from connectors import geometry, stac
from tests.helpers import write_raster
from tests.servers import Files

VEGETATION, SOIL, CLOUD = 4, 5, 9


class Catalogue(Files):
    """Serves the folder's items.json in small pages, and answers the first search with a 503."""

    id, root, page_size = "earth-search-aws", "", 2

    def do_GET(self):
        if self.path.rstrip("/") != self.root:
            return super().do_GET()
        specs = ["https://api.stacspec.org/v1.0.0/" + part for part in ("core", "item-search")]
        root = {"type": "Catalog", "id": self.id, "description": "", "stac_version": "1.0.0"}
        return self.json(root | {"conformsTo": specs, "links": [self._link("search", {})]})

    def do_POST(self):
        query = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not getattr(self.server, "is_awake", False):
            self.server.is_awake = True
            return self.answer(503)
        start, end = query["datetime"].split("/")
        items = json.loads((self.server.folder / "items.json").read_bytes())
        found = [item for item in items if start <= item["properties"]["datetime"] <= end]
        skip, size = query.get("skip", 0), min(query.get("limit", 10), self.page_size)
        links = [self._link("next", query | {"skip": skip + size})] if found[skip + size :] else []
        page = found[skip:][:size]
        return self.json({"type": "FeatureCollection", "features": page, "links": links})

    def _link(self, relation, body):
        about = {"type": "application/geo+json", "method": "POST", "body": body}
        return {"rel": relation, "href": f"{self.server.url}{self.root}/search", **about}

    def json(self, content):
        self.answer(200, json.dumps(content).encode(), Content_Type="application/json")


class PlanetaryComputer(Catalogue):
    id, root = "microsoft-pc", "/api/stac/v1"

    @classmethod
    def use_for_tokens(cls, url, monkeypatch):
        """Send token requests to this server, and return the URL of its storage container."""
        server = url.removesuffix(cls.root)
        monkeypatch.setattr(Settings, "get", lambda: Settings(None, f"{server}/token"))
        return f"{server}/sentinel2-l2"

    def do_GET(self):
        if self.path == "/token/127/sentinel2-l2":  # the account is the host's first part
            expiry = f"{datetime.now(UTC) + timedelta(minutes=45):%Y-%m-%dT%H:%M:%SZ}"
            return self.json({"msft:expiry": expiry, "token": "sp=rl&sig=secret"})
        if ".tif" in self.path and not self.path.endswith("?sp=rl&sig=secret"):
            return self.answer(409)
        self.path = self.path.removeprefix("/sentinel2-l2")
        return super().do_GET()


class Copernicus(Catalogue):
    """Also imitates its S3 service, where the bucket is the first part of the path.

    It refuses the first seconds of requests as too many.
    """

    def do_GET(self):
        is_signed = "AWS4-HMAC-SHA256 Credential=k/" in self.headers.get("Authorization", "")
        if self.path.startswith("/eodata/") and not is_signed:
            return self.answer(403)
        if self.path.startswith("/eodata/"):
            limited_until = vars(self.server).setdefault("limited_until", time.monotonic() + 2.5)
            if time.monotonic() < limited_until:
                return self.answer(429)
        self.path = self.path.removeprefix("/eodata")
        return super().do_GET()


class Distant(Catalogue):
    """Each answer takes 100 ms."""

    page_size, failures = 1000, 0

    def parse_request(self):
        time.sleep(0.1)
        is_parsed = super().parse_request()
        if is_parsed and random.random() < self.failures:
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.answer(503)
            return False
        return is_parsed


class Unreliable(Distant):
    failures = 0.05


def item(
    folder, url, name, bands, place, classes=VEGETATION, crs=32633, to=None, assets=0, **about
):
    """Write a tile and return its STAC item. `name` starts with the date; `to` is a target CRS."""
    layers = np.concatenate([bands, classes * (bands[:1] > 0)]).astype("uint16")
    if to:
        layers, place = reproject(layers, src_transform=place, src_crs=crs, dst_crs=to)
    crs, listed = to or crs, {}
    for asset, layer in zip(stac.ASSETS[assets], layers, strict=True):
        step = 2 if asset.lower().startswith("scl") else 1
        pixels, transform = layer[None, ::step, ::step], place @ Affine.scale(step)
        layout = {"blockxsize": 1024 // step, "blockysize": 1024 // step, "compress": "deflate"}
        write_raster(
            folder / f"{name}-{asset}.tif", pixels, transform, crs, tiled=True, nodata=0, **layout
        )
        grid = {"proj:shape": pixels.shape[1:], "proj:transform": transform[:6], "roles": ["data"]}
        listed[asset] = {"href": f"{url}/{name}-{asset}.tif", "type": "image/tiff", **grid}
    rows, cols = np.nonzero(layers[0])
    seen = place @ Affine.translation(cols.min(), rows.min())
    box = shapely.box(*array_bounds(np.ptp(rows) + 1, np.ptp(cols) + 1, seen))
    outline = geometry.reproject(box, f"EPSG:{crs}", geometry.DEGREES)
    properties = {"datetime": f"{name[:10]}T10:00:00Z", "proj:epsg": crs}
    return {
        "type": "Feature",
        "stac_version": "1.0.0",
        "stac_extensions": ["https://stac-extensions.github.io/projection/v1.1.0/schema.json"],
        "id": f"S2_{name}",
        "geometry": shapely.geometry.mapping(outline),
        "bbox": outline.bounds,
        "properties": properties | {"s2:processing_baseline": "05.00"} | about,
        "assets": listed,
        "links": [],
    }
