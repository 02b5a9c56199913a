"""Prepares chips of the base model's own region in the way that the base was trained."""

from dataclasses import dataclass

from alearn.imagery.chip import Grid
from alearn.model.published import PIXEL_SIZE, PUBLISHED
from alearn.store import OpenWorkspace

MAX_UPSAMPLE = 4


@dataclass(frozen=True)
class BaseImagery:
    """The base's own preprocessing, and the pixel size in metres that it is for, if known."""

    upsample: int
    boundary_width: float
    pixel_size: float | None = None

    def upsample_for(self, grid: Grid) -> int:
        """Return the factor that brings a chip closest to the base's training resolution."""
        if self.pixel_size is None:
            return self.upsample
        wanted = self.upsample * grid.pixel_area**0.5 / self.pixel_size
        return min(max(round(wanted), 1), MAX_UPSAMPLE)


def base_imagery(workspace: OpenWorkspace) -> BaseImagery:
    """Return what `init` recorded, or else the values from the catalogue or the settings."""
    if recorded := workspace.store.properties.get("base_imagery"):
        return BaseImagery(**recorded)
    model = workspace.settings.model
    if published := PUBLISHED.get(model.base.lower()):
        return BaseImagery(published.upsample, published.boundary_width, PIXEL_SIZE)
    return BaseImagery(model.upsample, model.boundary_width)
