"""Renders the imagery and the model's uncertainty in Mercator, for the map page."""

import io
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import rasterio
from affine import Affine
from numpy.typing import NDArray
from PIL import Image
from rasterio.transform import array_bounds
from rasterio.warp import calculate_default_transform, reproject
from rasterio.windows import Window, subdivide

from alearn.imagery.mosaic import Mosaic
from alearn.maps.chunks import BANDS
from alearn.maps.class_rasters import NO_DATA, SHARE_STEPS, ClassRaster
from alearn.progress import track
from connectors.geometry import DEGREES, transformer

MAX_PIXELS = 25e6
MAX_SIDE = 12_000
"""Larger maps get coarser pictures, which a browser shows easily and WebP can store."""

RGB = [0, 1, 2, 4, 5, 6]
UNCERTAINTY_COLOUR = (204, 0, 255)


@dataclass(frozen=True)
class Overlay:
    """The pictures of one mosaic, as WebP by the name of their layer."""

    bounds: tuple[float, float, float, float]
    images: dict[str, bytes]


@dataclass(frozen=True)
class Pictures:
    """The overlays of a map, in a Web Mercator that is centred on the map to avoid a seam."""

    crs: str
    meridian: float
    metres: float
    overlays: list[Overlay]


def pictures_of(rasters: Sequence[ClassRaster]) -> Pictures:
    """Return the pictures of both windows and of the uncertainty."""
    first = rasters[0].mosaic
    meridian = round(transformer(first.crs, DEGREES).transform(*first.transform @ (0, 0))[0])
    crs = f"+proj=merc +a=6378137 +b=6378137 +nadgrids=@null +lon_0={meridian}"
    sizes = np.array([(raster.mosaic.width, raster.mosaic.height) for raster in rasters])
    step = math.ceil(max(math.sqrt(sizes.prod(axis=1).sum() / MAX_PIXELS), sizes.max() / MAX_SIDE))
    tones = _stretch([raster.mosaic for raster in rasters[:: len(rasters) // 8 + 1]])
    overlays = [_overlay(each, step, tones, crs) for each in track(rasters, "Drawing the page")]
    return Pictures(crs, meridian, step * first.pixel_area**0.5, overlays)


def _stretch(mosaics: Sequence[Mosaic]) -> NDArray[np.float64]:
    """Return the values to show as black and white, from samples of some scenes."""
    samples = [np.zeros(1, np.float32)]
    for mosaic in mosaics:
        for _, place in mosaic.members[:: len(mosaic.members) // 8 + 1]:
            visible = place.intersection(mosaic.window)
            for along in np.linspace(0, 1, 5):
                col = visible.col_off + int(along * max(visible.width - 128, 0))
                row = visible.row_off + int(along * max(visible.height - 128, 0))
                bands, valid = mosaic.read(Window(col, row, 128, 128))
                samples.append(bands[RGB][:, valid].ravel())
    black, white = np.percentile(np.concatenate(samples), [0.5, 99])
    return np.array([black, white if white > black else black + 3000])


def _overlay(raster: ClassRaster, step: int, tones: NDArray[np.float64], crs: str) -> Overlay:
    layers = _subsampled(raster, step, tones)
    *_, has_data, uncertainty = layers
    source = raster.mosaic.transform @ Affine.scale(step)
    height, width = uncertainty.shape
    corners = np.array([source @ (col, row) for col in (0, width) for row in (0, height)])
    bounds = *corners.min(axis=0), *corners.max(axis=0)
    target, *size = calculate_default_transform(raster.mosaic.crs, crs, width, height, *bounds)

    def warped(band: NDArray[np.uint8]) -> Image.Image:
        placed = np.zeros(size[::-1], np.uint8)
        places = {"src_crs": raster.mosaic.crs, "src_transform": source, "dst_transform": target}
        reproject(band, placed, dst_crs=crs, **places)
        return Image.fromarray(placed)

    alpha = warped(has_data)
    colour = [Image.new("L", alpha.size, tone) for tone in UNCERTAINTY_COLOUR]
    images = {
        "Early season": _webp([*map(warped, layers[:3]), alpha]),
        "Late season": _webp([*map(warped, layers[3:6]), alpha]),
        "Where the model is unsure": _webp([*colour, warped(uncertainty)]),
    }
    return Overlay(array_bounds(size[1], size[0], target), images)


def _subsampled(raster: ClassRaster, step: int, tones: NDArray[np.float64]) -> NDArray[np.uint8]:
    """Return every `step`th pixel of both windows' colours, the data mask and the uncertainty."""
    mosaic = raster.mosaic
    shape = 8, math.ceil(mosaic.height / step), math.ceil(mosaic.width / step)
    layers = np.zeros(shape, np.uint8)
    side = step * max(1024 // step, 1)
    with rasterio.open(raster.path) as file:
        for window in subdivide(mosaic.window, side, side):
            bands = file.read([1, BANDS.index("uncertainty") + 1], window=window)
            classes, uncertainty = bands[:, ::step, ::step]
            has_data = classes != NO_DATA
            if has_data.any():
                colours = np.interp(mosaic.read(window)[0][RGB, ::step, ::step], tones, (0, 1))
                shares = [*colours**0.8, has_data, 0.6 * uncertainty / SHARE_STEPS]
                top = window.row_off // step
                left = window.col_off // step
                there = np.s_[:, top : top + len(classes), left : left + classes.shape[1]]
                layers[there] = np.rint(np.array(shares) * has_data * 255)
    return layers


def _webp(bands: Sequence[Image.Image]) -> bytes:
    buffer = io.BytesIO()
    Image.merge("RGBA", bands).save(buffer, "WEBP", quality=80, alpha_quality=10, method=1)
    return buffer.getvalue()
