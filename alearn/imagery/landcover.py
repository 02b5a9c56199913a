"""The land-cover map that a workspace's settings name."""

import logging
from collections.abc import Iterable
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

import numpy as np

import strategies
from alearn.digests import digest
from alearn.imagery.chip import Chip
from alearn.imagery.stamps import sample
from alearn.settings import LandCoverSettings
from connectors import legends
from connectors.errors import LandCoverError
from connectors.landcover import LandCover, LandCoverArguments, expand_codes, map_files
from connectors.locations import locate
from connectors.rasters import source_files

log = logging.getLogger(__name__)


class ConfiguredLandCover:
    """The workspace's land cover, opened on first use. Without a map, its properties are empty."""

    def __init__(self, settings: LandCoverSettings, root: Path, resources: ExitStack) -> None:
        self._settings = settings
        self._root = root
        self._resources = resources

    @cached_property
    def terms(self) -> LandCoverArguments | None:
        """Return the arguments that open the map: its files, its agriculture codes and its year."""
        settings = self._settings
        files = tuple(locate(path, self._root) for path in settings.path)
        if not files:
            return None
        return files, tuple(expand_codes(files, settings.agriculture, settings.year)), settings.year

    @cached_property
    def map(self) -> LandCover | None:
        """Return the map, which stays open until the command ends."""
        return self._resources.enter_context(LandCover(*self.terms)) if self.terms else None

    @cached_property
    def legend(self) -> legends.Legend | None:
        """Return the legend that the map's classes belong to, if it is a known one."""
        return self.map.legend if self.map else None

    def year_for(self, year: int | None) -> int | None:
        """Return the year of the land cover that is used for imagery of `year`, if known."""
        return (self.map.year_for(year) or self._settings.year) if self.map else None

    def require_years(self, years: Iterable[int | None]) -> None:
        """Refuse to mask fields by another year's land cover, unless the settings name it."""
        for year in filter(None, years):
            other = self.year_for(year)
            if self.map and other not in (None, year, self._settings.year):
                raise LandCoverError(
                    f"The fields of {year} would be limited to the agriculture of {other}, in "
                    f"{self.map.name}, which leaves out new fields. Under [landcover] in "
                    f"alearn.toml, add a map of {year} to `path`, or set mask_predictions = false, "
                    f"or set year = {other} if this is intended."
                )

    def warn_of_other_years(self, years: Iterable[int | None]) -> None:
        """Warn if chips of one of these years would be selected by another year's land cover."""
        for year in sorted(set(filter(None, years))):
            if self.map and (other := self.map.year_for(year)) not in (None, year):
                log.warning(
                    "The land cover %s is of %d, by its name, and is used for %d. If there is a "
                    "map of that year, add it to `path` under [landcover] in alearn.toml.",
                    self.map.name,
                    other,
                    year,
                )

    @cached_property
    def digest(self) -> str:
        """Return a digest that changes whenever the map or its agriculture codes change."""
        if self.terms is None or self.map is None:
            return ""
        files, _, year = self.terms
        samples = [sample(file) for raster in map_files(files) for file in source_files(raster)]
        return digest(samples, self.map.codes, year)


def agriculture_share(chip: Chip) -> float:
    """Return the share of a chip that is agriculture, or NaN without enough land cover."""
    if chip.agriculture is None:
        return np.nan
    evidence = strategies.Evidence(chip.bands[None], chip.valid[None], chip.agriculture[None], None)
    return float(strategies.MEASURES["agriculture"](evidence)[0])
