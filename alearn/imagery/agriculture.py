"""Works out which classes of a land-cover map are farmland, when a workspace is made."""

import logging
import re
from collections.abc import Sequence

from connectors import legends
from connectors.errors import LandCoverError
from connectors.landcover import LandCover
from connectors.locations import Location, public_name

log = logging.getLogger(__name__)

ORDINARY_CROPS = {18, 19, 20, 39, 41, 57, 58, 62, 72}
"""MapBiomas has none of these in Peru, Ecuador and Colombia, where such fields are class 21."""


def agriculture_codes(
    files: Sequence[Location], codes: Sequence[int], year: int | None, is_given: bool
) -> list[int]:
    """Return the codes of farmland: the user's, or else the preset's in this map's legend."""
    with LandCover(files, codes if is_given else (), year) as landcover:
        present, legend = landcover.classes(), landcover.legend
        if not is_given and legend is legends.OTHER:
            raise LandCoverError(
                f"{landcover.name} is neither MapBiomas nor WorldCover: it has the codes "
                f"{legend.describe(present)}. Say which are farmland, as in --agriculture 1."
            )
        landcover.check()
        if not is_given and legend is legends.WORLDCOVER:
            codes = [legends.CROPLAND, *[legends.GRASSLAND] * (legends.PASTURE in codes)]
        elif not is_given and legends.CROPS in codes:
            codes = [*codes, *_crops_of_the_country(files, landcover.centre, present)]
            legend = legends.recognise(present, codes)
    found = legend.expand(codes)
    others = legend.describe(present - set(found))
    rest = f" The map's other classes are {others}." if others else ""
    log.info(
        "The land cover has %s. Agriculture is %s.%s", legend.name, legend.describe(found), rest
    )
    if present.isdisjoint(found):
        log.warning(
            "A sample of the land cover has no agriculture. If that is wrong, correct "
            "`agriculture` in alearn.toml."
        )
    return found


def _crops_of_the_country(
    files: Sequence[Location], centre: tuple[float, float], present: set[int]
) -> list[int]:
    """Return the classes that are crops in this country's MapBiomas, but not in Brazil's."""
    names = " ".join(map(public_name, files)).lower()
    longitude, latitude = centre
    if "indonesia" in names or longitude > 90:
        return [legends.MOSAIC, 49, 64]
    is_named = re.search(r"(?<![a-z])(peru|ecuador|colombia)(?![a-z])", names)
    is_andean = is_named or (longitude < -66.8 and latitude > -18.5)
    return [legends.MOSAIC] if is_andean and present.isdisjoint(ORDINARY_CROPS) else []
