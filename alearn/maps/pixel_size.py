"""Refuses to map imagery whose pixels are much larger or smaller than those that a model knows."""

from collections.abc import Sequence

from alearn.errors import ImageryError
from alearn.imagery.mosaic import Mosaic
from alearn.imagery.workspace_chips import Chips
from alearn.model.base_imagery import base_imagery
from alearn.model.published import PIXEL_SIZE, published_as
from alearn.store import OpenWorkspace

MAX_RATIO = 1.75
"""The published models learned from pixels of 6 to 10 m, so they bear about this much."""


def require_known_pixel_size(
    workspace: OpenWorkspace,
    chips: Chips,
    mosaics: Sequence[Mosaic],
    named_model: str | None,
    learned: float | None,
) -> None:
    """Refuse other pixels than a published model's, or than those of a model's own workspace.

    `learned` is the pixel size in metres that a `named_model` records, if it does.
    """
    in_use = workspace.store.models.in_use()
    is_base = not named_model and in_use is not None and not in_use.round
    published = published_as(named_model or (workspace.settings.model.base if is_base else ""))
    known = {float(PIXEL_SIZE)}
    if not published:
        scenes = (chips.scene(row.id) for row in workspace.store.scenes.all())
        sizes = {scene.grid(0, 0, 1).pixel_area ** 0.5 for scene in scenes}
        recorded = learned if named_model else base_imagery(workspace).pixel_size
        known = (sizes | {recorded} if recorded else sizes) or known
    for mosaic in mosaics:
        metres = mosaic.pixel_area**0.5
        nearest = min(known, key=lambda size: max(size / metres, metres / size))
        if max(nearest / metres, metres / nearest) > MAX_RATIO:
            raise ImageryError(
                f"{mosaic.scenes[0].name} has pixels of {metres:.2g} m, and the model knows those "
                f"of {nearest:.2g} m, so it would see fields at the wrong size. Resample the "
                f"imagery (gdalwarp -tr {nearest:.2g} {nearest:.2g} -r bilinear), or add it and "
                "train on it."
            )
