"""How chips of the base's own region are prepared: as the base knows them, not as the new one."""

from dataclasses import dataclass

from alearn.campaign.campaign import Campaign
from alearn.chips.chip import Grid

MAX_UPSAMPLE = 4


@dataclass(frozen=True)
class BaseImagery:
    """The base's own preprocessing, which was meant for pixels of `pixel_size` metres if known."""

    upsample: int
    boundary_width: float
    pixel_size: float | None = None

    def upsample_for(self, grid: Grid) -> int:
        """The factor that brings a chip closest to the scale at which the base learned."""
        if self.pixel_size is None:
            return self.upsample
        wanted = self.upsample * grid.pixel_area**0.5 / self.pixel_size
        return min(max(round(wanted), 1), MAX_UPSAMPLE)


def base_imagery(campaign: Campaign) -> BaseImagery:
    """As `init` recorded it; or else as the catalogue or the workspace's settings have it."""
    if recorded := campaign.store.properties.get("base_imagery"):
        return BaseImagery(**recorded)
    from alearn.model.catalogue import PIXEL_SIZE, PUBLISHED  # torch takes seconds to import

    model = campaign.settings.model
    if published := PUBLISHED.get(model.base.lower()):
        usual = published.preprocessing
        return BaseImagery(usual.upsample, usual.boundary_width, PIXEL_SIZE)
    return BaseImagery(model.upsample, model.boundary_width)
