"""Pictures of a map's imagery and doubt, in Mercator, for a page to lay under its fields."""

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

from alearn.mapping.blocks import BANDS
from alearn.mapping.drafts import NO_DATA, SHARE, Draft
from alearn.mapping.mosaic import Mosaic
from alearn.progress import track
from connectors.geometry import DEGREES, transformer

PIXELS = 25e6
LONGEST_SIDE = 12_000
"""What a browser shows with ease, and less than WebP's limit. Larger maps get coarser pictures."""

VISIBLE = [0, 1, 2, 4, 5, 6]
DOUBT_COLOUR = (204, 0, 255)


@dataclass(frozen=True)
class Overlay:
    """`images` are WebP, by the name of their layer."""

    bounds: tuple[float, float, float, float]
    images: dict[str, bytes]


@dataclass(frozen=True)
class Pictures:
    """The `crs` is Web Mercator around a `meridian` of the map's own, so that it has no seam."""

    crs: str
    meridian: float
    metres: float
    overlays: list[Overlay]


def pictures_of(drafts: Sequence[Draft]) -> Pictures:
    first = drafts[0].mosaic
    meridian = round(transformer(first.crs, DEGREES).transform(*first.transform @ (0, 0))[0])
    crs = f"+proj=merc +a=6378137 +b=6378137 +nadgrids=@null +lon_0={meridian}"
    sizes = np.array([(draft.mosaic.width, draft.mosaic.height) for draft in drafts])
    step = math.ceil(max(math.sqrt(sizes.prod(axis=1).sum() / PIXELS), sizes.max() / LONGEST_SIDE))
    tones = _range_of([draft.mosaic for draft in drafts[:: len(drafts) // 8 + 1]])
    overlays = [_overlay(draft, step, tones, crs) for draft in track(drafts, "Drawing the page")]
    return Pictures(crs, meridian, step * first.pixel_area**0.5, overlays)


def _range_of(mosaics: Sequence[Mosaic]) -> NDArray[np.float64]:
    """The values that are to be black and white, from patches of some scenes."""
    samples = [np.zeros(1, np.float32)]
    for mosaic in mosaics:
        for _, place in mosaic.members[:: len(mosaic.members) // 8 + 1]:
            held = place.intersection(mosaic.window)
            for along in np.linspace(0, 1, 5):
                col = held.col_off + int(along * max(held.width - 128, 0))
                row = held.row_off + int(along * max(held.height - 128, 0))
                bands, valid = mosaic.read(Window(col, row, 128, 128))
                samples.append(bands[VISIBLE][:, valid].ravel())
    black, white = np.percentile(np.concatenate(samples), [0.5, 99])
    return np.array([black, white if white > black else black + 3000])


def _overlay(draft: Draft, step: int, tones: NDArray[np.float64], crs: str) -> Overlay:
    layers = _thinned(draft, step, tones)
    *_, has_data, doubt = layers
    source = draft.mosaic.transform @ Affine.scale(step)
    height, width = doubt.shape
    corners = np.array([source @ (col, row) for col in (0, width) for row in (0, height)])
    bounds = *corners.min(axis=0), *corners.max(axis=0)
    target, *size = calculate_default_transform(draft.mosaic.crs, crs, width, height, *bounds)

    def warped(band: NDArray[np.uint8]) -> Image.Image:
        placed = np.zeros(size[::-1], np.uint8)
        places = {"src_crs": draft.mosaic.crs, "src_transform": source, "dst_transform": target}
        reproject(band, placed, dst_crs=crs, **places)
        return Image.fromarray(placed)

    alpha = warped(has_data)
    colour = [Image.new("L", alpha.size, tone) for tone in DOUBT_COLOUR]
    images = {
        "Window A": _webp([*map(warped, layers[:3]), alpha]),
        "Window B": _webp([*map(warped, layers[3:6]), alpha]),
        "Doubt": _webp([*colour, warped(doubt)]),
    }
    return Overlay(array_bounds(size[1], size[0], target), images)


def _thinned(draft: Draft, step: int, tones: NDArray[np.float64]) -> NDArray[np.uint8]:
    """Every `step`th pixel: the colours of both windows, whether it has data, and its doubt."""
    mosaic = draft.mosaic
    layers = np.zeros(
        (8, math.ceil(mosaic.height / step), math.ceil(mosaic.width / step)), np.uint8
    )
    side = step * max(1024 // step, 1)
    with rasterio.open(draft.path) as raster:
        for window in subdivide(mosaic.window, side, side):
            classes, doubt = raster.read([1, BANDS.index("doubt") + 1], window=window)[
                :, ::step, ::step
            ]
            has_data = classes != NO_DATA
            if has_data.any():
                colours = mosaic.read(window)[0][VISIBLE, ::step, ::step]
                shares = [*np.interp(colours, tones, (0, 1)) ** 0.8, has_data, 0.6 * doubt / SHARE]
                top = window.row_off // step
                left = window.col_off // step
                there = np.s_[:, top : top + len(classes), left : left + classes.shape[1]]
                layers[there] = np.rint(np.array(shares) * has_data * 255)
    return layers


def _webp(bands: Sequence[Image.Image]) -> bytes:
    buffer = io.BytesIO()
    Image.merge("RGBA", bands).save(buffer, "WEBP", quality=80, alpha_quality=10, method=1)
    return buffer.getvalue()
