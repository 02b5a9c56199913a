"""The land-cover map that a workspace's settings name."""

import logging
from collections.abc import Iterable
from functools import cached_property

from alearn.campaign.campaign import Campaign
from alearn.campaign.sources import sample
from alearn.digests import digest
from connectors import legends
from connectors.errors import LandCoverError
from connectors.landcover import LandCover, LandCoverTerms, map_files, meant_codes
from connectors.locations import locate
from connectors.rasters import files_behind

log = logging.getLogger(__name__)


class ConfiguredLandCover:
    """Opened when it is first needed. Without a map, its properties are empty."""

    def __init__(self, campaign: Campaign) -> None:
        self._campaign = campaign

    @cached_property
    def terms(self) -> LandCoverTerms | None:
        settings = self._campaign.settings.landcover
        files = tuple(locate(path, self._campaign.root) for path in settings.path)
        if not files:
            return None
        return files, tuple(meant_codes(files, settings.agriculture, settings.year)), settings.year

    @cached_property
    def map(self) -> LandCover | None:
        if self.terms is None:
            return None
        return self._campaign.resources.enter_context(LandCover(*self.terms))

    @cached_property
    def legend(self) -> legends.Legend | None:
        return legends.recognise(self.map.classes()) if self.map else None

    def year_for(self, year: int | None) -> int | None:
        """Return the year of the land cover that imagery of `year` gets, if that is known."""
        if self.map is None:
            return None
        return self.map.year_for(year) or self._campaign.settings.landcover.year

    def require_years(self, years: Iterable[int | None]) -> None:
        """Refuse to mask a map by another year's land cover, unless the settings name that year.

        Fields that were cleared in between would be missing from it.
        """
        for year in filter(None, years):
            other = self.year_for(year)
            if self.map and other not in (None, year, self._campaign.settings.landcover.year):
                raise LandCoverError(
                    f"The fields of {year} would be kept to the agriculture of {other}, in "
                    f"{self.map.name}, which leaves out any new ones. Under [landcover] in "
                    f"alearn.toml, add a map of {year} to `path`, or set mask_predictions = false, "
                    f"or set year = {other} if this is meant."
                )

    def warn_of_other_years(self, years: Iterable[int | None]) -> None:
        """Say so where chips of one of these years are chosen by the land cover of another."""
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
        """Changes whenever the meaning of agriculture does."""
        if self.terms is None or self.map is None:
            return ""
        files, _, year = self.terms
        samples = [sample(file) for raster in map_files(files) for file in files_behind(raster)]
        return digest(samples, self.map.codes, year)
