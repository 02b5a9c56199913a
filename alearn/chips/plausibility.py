"""Says why a window's numbers cannot be the reflectance of land, and which option settles it."""

import logging

import numpy as np

from alearn.chips.radiometry import POSSIBLE, Calibration, Values, is_flat, without_fills
from alearn.errors import ImageryError

log = logging.getLogger(__name__)

COLOURS = ("red", "green", "blue", "NIR")
USUAL_FILLS = (255, 999, 9999, 32767, 65535)
FILL_SHARE = 0.005

BRIGHTEST = 11_000
"""Not even cloud keeps a quarter of a scene above this."""


def check(
    values: Values, calibration: Calibration, name: str, scale_given: bool, offset_given: bool
) -> None:
    """Refuse a sample of R, G, B and NIR that is implausible in any way that was not settled."""
    ground = calibration(without_fills(values))
    ground = ground[:, (ground > POSSIBLE[0]).all(axis=0)]
    if not ground.size or not np.ptp(ground, axis=1).any():
        return
    fault = (
        _fill_fault(values, calibration)
        or (None if scale_given else _scale_fault(ground))
        or _offset_fault(ground, calibration, offset_given)
    )
    if fault:
        raise ImageryError(f"{name} {fault}")


def seems_blue_first(values: Values) -> bool:
    """From field to field, red varies far more than blue does. It takes a true NIR to tell."""
    ground = without_fills(values)
    if not ground.size:
        return False
    low, high = np.percentile(ground, [10, 90], axis=1)
    return bool(high[2] - low[2] > 1.3 * (high[0] - low[0]) and high[3] > high[2] > high[0])


def picture_fault() -> str:
    return (
        "is an 8-bit picture: its values end at 255, and the reflectance that the model needs is "
        "lost. Export the bands again as 16-bit or floating-point reflectance. If they are "
        "reflectance in percent, add --reflectance-scale 100."
    )


def _fill_fault(values: Values, calibration: Calibration) -> str | None:
    """An impossible fill needs no option, since the reader takes it for no data."""
    fills, counts = np.unique(values[0, is_flat(values)], return_counts=True)
    for fill in fills[counts >= FILL_SHARE * values.shape[1]]:
        is_possible = POSSIBLE[0] < calibration(np.full((4, 1), fill))[0, 0] < POSSIBLE[1]
        if is_possible and (fill < 0 or fill in USUAL_FILLS):
            return (
                f"has {fill:g} in all bands of many pixels, as if that stood for no data, but no "
                f"tag says so. Add --nodata {fill:g}."
            )
    return None


def _scale_fault(ground: Values) -> str | None:
    typical, brightest = np.percentile(ground, [75, 99], axis=1)
    spread = np.ptp(np.percentile(ground, [1, 99], axis=1), axis=0)
    if 0 < spread.min() < spread.max() / 50:
        ranges = ", ".join(f"{c} to {top:.3g}" for c, top in zip(COLOURS, brightest, strict=True))
        return (
            f"has bands on different scales ({ranges}). Give the value of full reflectance in "
            "each, as in --reflectance-scale 10000,10000,10000,1; or, if one is an index such as "
            "NDVI, name the right bands with --bands."
        )
    if brightest.max() <= 255:
        return picture_fault()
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


def _offset_fault(ground: Values, calibration: Calibration, is_given: bool) -> str | None:
    """By the visible bands alone, since NIR over water is often a little below zero."""
    darkest, middle = np.percentile(ground[:3], [1, 50], axis=1).min(axis=1)
    taken_off = -calibration.offsets.min()
    if middle <= 1 and taken_off > 0:
        return (
            f"turns negative when {taken_off:g} is taken off, as if its offset had been taken off "
            "already. Add it with --offset 0."
        )
    if is_given:
        return None
    if middle <= 1 and ground[3].any():
        return (
            "is mostly negative or zero in a visible band, as if Sentinel-2's offset had been "
            "taken off twice. Export it again; or add --offset -1000 to put it back, or "
            "--offset 0 if these values are meant."
        )
    if 850 <= darkest < 2000 and middle >= 1100:
        return (
            f"has nothing darker than {darkest:.0f}, as if Sentinel-2's +1000 offset were left in. "
            "Add --offset 1000 to take it off, or --offset 0 if the ground is really that bright. "
            "Windows that differ take two values: --offset 0,1000."
        )
    return None
