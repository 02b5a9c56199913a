"""Finds what changed between two years, by PRUE's rule (arXiv 2603.27101)."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio
from rasterio.windows import Window, subdivide

from alearn.campaign.campaign import Campaign
from alearn.campaign.mapper import MapOptions, Mapper, input_rasters
from alearn.chips.chip import BACKGROUND, INTERIOR
from alearn.chips.scenes import Imagery, grid_difference
from alearn.errors import ImageryError
from alearn.files import scratch_beside
from alearn.mapping import outputs
from alearn.mapping.fields import SHARE
from alearn.mapping.mosaic import Mosaic, mosaics
from alearn.results import Changed
from connectors.rasters import small_cache

log = logging.getLogger(__name__)

MASK = {"unchanged": (242, 242, 242), "changed": (213, 94, 0)}
YEARS = ("earlier", "later")
CUT = 0.5

MIN_SHIFT = 0.25
"""Scaled to 0-1, the largest difference always passes the cut, however small it is. So the
probability of a field must also have moved by this much."""


def change(campaign: Campaign, earlier: Imagery, later: Imagery, options: MapOptions) -> Changed:
    """Write the mask and the fields that it touches: one as `out`, and the other beside it."""
    out = options.out
    years = _on_one_grid(earlier, later)
    imagery = input_rasters(campaign, years)
    outputs.check_output(out, options.overwrite, imagery)
    mask = out if outputs.is_raster(out) else out.with_suffix(".tif")
    layer = out.with_suffix(".gpkg") if outputs.is_raster(out) else out
    for path in (mask, layer):
        outputs.check_output(path, options.overwrite, imagery)
    with scratch_beside(out, "work") as scratch, small_cache():
        mapper = Mapper(campaign, years, options, scratch)
        low, high = _compare(mapper, years, scratch)
        mapper.require_data(low <= high, years)
        pixels = _cut(years[0], scratch, low + CUT * (high - low))
        both = [mapper.fields(years[0], scratch / f"{y}.tif").assign(year=y) for y in YEARS]
        fields = pd.concat(both)
        count = mapper.write(fields[fields["changed"] > 0], layer)
        outputs.write_cog(scratch / "mask.tif", mask, MASK)
    return Changed(mask.resolve(), layer.resolve(), count, pixels * years[0].pixel_area / 10_000)


def _on_one_grid(earlier: Imagery, later: Imagery) -> list[Mosaic]:
    years = [*mosaics(earlier.scenes()), *mosaics(later.scenes())]
    if len(years) != 2 or grid_difference(years[0], years[1]):
        raise ImageryError(
            f"{earlier.paths[0]} and {later.paths[0]} are on different grids, so their pixels "
            "cannot be compared. Warp one onto the other (QGIS: Raster > Align Rasters)."
        )
    return years


def _compare(mapper: Mapper, years: list[Mosaic], scratch: Path) -> tuple[float, float]:
    """Draft both years' classes and their difference, and return the range of that difference."""
    low = np.inf
    high = -np.inf
    bands = ["class", "confidence", "changed"]
    with (
        outputs.draft(scratch / "earlier.tif", years[0], bands) as first,
        outputs.draft(scratch / "later.tif", years[1], bands) as second,
        outputs.draft(scratch / "difference.tif", years[0], ["logits"], "float32") as differences,
    ):
        for pair in zip(mapper.strips(years[0]), mapper.strips(years[1], False), strict=True):
            for mosaic, strip, draft in zip(years, pair, (first, second), strict=True):
                draft.write(mapper.classes(mosaic, strip), 1, window=strip.window)
                draft.write(mapper.confidence(strip), 2, window=strip.window)
            before, after = pair
            valid = before.valid & after.valid
            difference = abs(after.logits[INTERIOR] - before.logits[INTERIOR])
            low = min(low, difference.min(initial=np.inf, where=valid))
            high = max(high, difference.max(initial=-np.inf, where=valid))
            shift = abs(after.probabilities[BACKGROUND] - before.probabilities[BACKGROUND])
            difference = np.where(valid, difference * (shift >= MIN_SHIFT), np.nan)
            differences.write(difference.astype(np.float32), 1, window=before.window)
    return float(low), float(high)


def _cut(mosaic: Mosaic, scratch: Path, threshold: float) -> int:
    """Draft the mask, add it to both years' drafts, and count its pixels."""
    count = 0
    with (
        rasterio.open(scratch / "difference.tif") as differences,
        rasterio.open(scratch / "earlier.tif", "r+") as first,
        rasterio.open(scratch / "later.tif", "r+") as second,
        outputs.draft(scratch / "mask.tif", mosaic, ["change"]) as mask,
    ):
        for window in subdivide(Window(0, 0, mosaic.width, mosaic.height), 256, mosaic.width):
            difference = differences.read(1, window=window)
            changed = (difference > threshold).astype(np.uint8)
            count += int(changed.sum())
            mask.write(np.where(np.isnan(difference), outputs.NO_DATA, changed), 1, window=window)
            for draft in (first, second):
                draft.write(changed * SHARE, 3, window=window)
    return count
