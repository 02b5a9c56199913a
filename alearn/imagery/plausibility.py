"""Refuses values that cannot be the reflectance of land, and names the option that fixes them."""

import numpy as np

from alearn.errors import ImageryError
from alearn.imagery.radiometry import POSSIBLE, Calibration, Values, is_flat, without_fills

COLOURS = ("red", "green", "blue", "NIR")
USUAL_FILLS = (255, 999, 9999, 32767, 65535)
FILL_SHARE = 0.005

BRIGHTEST = 11_000
"""Even in a cloudy scene, less than a quarter of the pixels are brighter than this."""
EIGHT_BIT = (
    "is an 8-bit picture: its values end at 255, and the reflectance that the model needs is lost. "
    "Export the bands again as 16-bit or floating-point reflectance. If they are reflectance in "
    "percent, add --reflectance-scale 100."
)


def check(
    values: Values, calibration: Calibration, name: str, scale_given: bool, offset_given: bool
) -> None:
    """Refuse an implausible sample of R, G, B and NIR, unless a given option explains it."""
    pixels = calibration(without_fills(values))
    pixels = pixels[:, (pixels > POSSIBLE[0]).all(axis=0)]
    if not pixels.size or not np.ptp(pixels, axis=1).any():
        return
    problem = (
        _fill_problem(values, calibration)
        or (None if scale_given else _scale_problem(pixels))
        or _offset_problem(pixels, calibration, offset_given)
    )
    if problem:
        raise ImageryError(f"{name} {problem}")


def check_band_order(windows: list[Values], name: str, is_stack: bool) -> None:
    """Refuse unnamed bands that seem to have blue or NIR first in both windows."""
    plain = "1,2,3,4,5,6,7,8" if is_stack else "1,2,3,4"
    if all(map(_seems_nir_first, windows)):
        raise ImageryError(
            f"The bands of {name} have no names, and the first is far brighter than the fourth, as "
            f"NIR would be. Give the numbers of R, G, B and NIR with --bands, which are {plain} "
            "if the order is right."
        )
    if all(map(_seems_blue_first, windows)):
        swapped = "3,2,1,4,7,6,5,8" if is_stack else "3,2,1,4"
        raise ImageryError(
            f"The bands of {name} have no names, and look like B, G, R, NIR instead of R, G, B, "
            f"NIR. Give --bands {swapped} if blue comes first, or --bands {plain} if red does."
        )


def check_two_seasons(windows: list[Values], name: str) -> None:
    """Refuse eight unnamed bands of reflectance whose seventh is too bright to be blue.

    It is then red edge or NIR, as in the bands of a single date, or of two that are interleaved.
    """
    if all(window.size for window in windows):
        first, second = (np.median(without_fills(window)[2]) for window in windows)
        if second > max(1.6 * first, 1200):
            raise ImageryError(
                f"The 8 bands of {name} have no names, and do not look like R, G, B and NIR of two "
                "seasons, since band 7 is far brighter than band 3. Say which they are with "
                "--bands: 1,3,5,7,2,4,6,8 if the seasons alternate, or 1,2,3,4,5,6,7,8 if bare "
                "soil, cloud or snow is the cause. If they are of one date, give it as --window-a "
                "or --window-b, with --bands."
            )


def _seems_nir_first(values: Values) -> bool:
    pixels = without_fills(values)
    return bool(pixels.size and np.percentile(pixels[0], 90) > 2 * np.percentile(pixels[3], 90))


def _seems_blue_first(values: Values) -> bool:
    """Return whether band 3 varies far more than band 1, as red does, and band 4 is like NIR."""
    pixels = without_fills(values)
    if not pixels.size:
        return False
    low, high = np.percentile(pixels, [10, 90], axis=1)
    return bool(high[2] - low[2] > 1.3 * (high[0] - low[0]) and high[3] > high[2] > high[0])


def _fill_problem(values: Values, calibration: Calibration) -> str | None:
    """Describe an untagged fill value. An impossible one is fine, since it is read as no data."""
    fills, counts = np.unique(values[0, is_flat(values)], return_counts=True)
    for fill in fills[counts >= FILL_SHARE * values.shape[1]]:
        is_possible = POSSIBLE[0] < calibration(np.full((4, 1), fill))[0, 0] < POSSIBLE[1]
        if is_possible and (fill < 0 or fill in USUAL_FILLS):
            return (
                f"has {fill:g} in all bands of many pixels, which probably means no data, but no "
                f"tag says so. Add --nodata {fill:g}."
            )
    return None


def _scale_problem(pixels: Values) -> str | None:
    typical, brightest = np.percentile(pixels, [75, 99], axis=1)
    spread = np.ptp(np.percentile(pixels, [1, 99], axis=1), axis=0)
    if 0 < spread.min() < spread.max() / 50:
        ranges = ", ".join(f"{c} to {top:.3g}" for c, top in zip(COLOURS, brightest, strict=True))
        return (
            f"has bands on different scales ({ranges}). Give the value of full reflectance in "
            "each, as in --reflectance-scale 10000,10000,10000,1; or, if one is an index such as "
            "NDVI, name the right bands with --bands."
        )
    if brightest.max() <= 255:
        return EIGHT_BIT
    if typical.max() > BRIGHTEST:
        return (
            f"is too bright for reflectance x 10000: a quarter of its {COLOURS[typical.argmax()]} "
            f"is above {typical.max():,.0f}. Give the value of full reflectance: "
            "--reflectance-scale 65535 for Copernicus Browser's 16-bit files, or 10000 if it is "
            "that bright."
        )
    if brightest.max() <= 900 and typical[3] > 2 * typical[0]:  # water is as dark, but not in NIR
        return (
            f"is too dark for reflectance x 10000: plants reach only {brightest[3]:.0f} in NIR. "
            "Give the value of full reflectance, such as --reflectance-scale 1000."
        )
    return None


def _offset_problem(pixels: Values, calibration: Calibration, is_given: bool) -> str | None:
    """Describe a wrong offset. NIR is ignored, since over water it is often a little negative."""
    darkest, middle = np.percentile(pixels[:3], [1, 50], axis=1).min(axis=1)
    subtracted = -calibration.offsets.min()
    if middle <= 1 and subtracted > 0:
        return (
            f"turns negative when {subtracted:g} is subtracted, so its offset was probably removed "
            "already. Add it with --offset 0."
        )
    if is_given:
        return None
    if middle <= 1 and pixels[3].any():
        return (
            "is mostly negative or zero in a visible band, so Sentinel-2's offset was probably "
            "removed twice. Export it again; or add --offset -1000 to put it back, or "
            "--offset 0 if these values are right."
        )
    if 850 <= darkest < 2000 and middle >= 1100:
        return (
            f"has nothing darker than {darkest:.0f}, so it may still have Sentinel-2's +1000 "
            "offset. Add --offset 1000 to remove it, or --offset 0 if the land is that bright. "
            "Windows that differ take two values: --offset 0,1000."
        )
    return None
