"""Cuts new scenes into chips, and gives each chip its split."""

import logging
from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from alearn.campaign.chips import Chips
from alearn.campaign.sources import identities, source_of
from alearn.chips import splits
from alearn.chips.scenes import Scene
from alearn.chips.splits import SplitLayer
from alearn.errors import ImageryError
from alearn.progress import track
from alearn.store.tables import Source
from alearn.words import counted

log = logging.getLogger(__name__)

MAX_CHIPS = 10_000_000
"""Eight times Brazil, in chips of 256 px."""

USUAL_PIXEL = (5, 20)
"""Metres. The published models learned from pixels of 6 to 10."""


def index_scenes(
    chips: Chips, scenes: Sequence[Scene], layer: SplitLayer | None, retain: bool
) -> tuple[list[Source], list[Source], Counter[str]]:
    """Return the scenes that were known already, the new ones, and their chips by split."""
    root = chips.campaign.root
    known = {
        key: source for source in chips.store.sources.all() for key in identities(source, root)
    }
    remembered = list(map(SplitLayer.from_json, chips.store.properties.get("split_layers", [])))
    old = []
    new = []
    tally = Counter[str]()
    understood = Counter[str]()
    room = MAX_CHIPS - chips.store.chips.count()
    for scene in track(_large_enough(scenes, chips.size), "Indexing"):
        source = source_of(scene, root, retain)
        keys = identities(source, root)
        if earlier := next((known[key] for key in keys if key in known), None):
            old.append(_same_role(earlier, source))
            continue
        known |= dict.fromkeys(keys, source)
        _require_room(scene, chips.size, room - tally.total())
        tally.update(_index(chips, scene, source, layer, remembered))
        understood[scene.description] += 1
        new.append(source)
    for description, count in understood.items():
        log.info("Read %s as %s.", counted(count, "scene"), description)
    _check_resolution(chips, new)
    if old:
        log.warning(
            "%d of the scenes were added before, and keep their chips and splits.", len(old)
        )
    return old, new, tally


def _large_enough(scenes: Sequence[Scene], size: int) -> list[Scene]:
    large = [scene for scene in scenes if min(scene.width, scene.height) >= size]
    if not large:
        raise ImageryError(
            f"{scenes[0].name} is {scenes[0].width} x {scenes[0].height} px, less than one "
            f"chip of {size}. Add larger imagery, or make a workspace with a smaller --chip-size."
        )
    if len(large) < len(scenes):
        log.warning("Left out %s smaller than a chip.", counted(len(scenes) - len(large), "scene"))
    return large


def _same_role(earlier: Source, again: Source) -> Source:
    if earlier.retain != again.retain:
        raise ImageryError(
            f"{again.files[0]['path']} was added {'with' if earlier.retain else 'without'} "
            "--retain, and cannot be both the new region and the old. Give other imagery."
        )
    if any(
        getattr(earlier, how) != getattr(again, how) for how in ("offsets", "gains", "nodata")
    ) or _bands(earlier) != _bands(again):
        raise ImageryError(
            f"{again.files[0]['path']} was added with another offset, scale, fill or bands, and "
            "its scores and labels rest on that. To change it, `alearn init` a new workspace."
        )
    return earlier


def _bands(source: Source) -> list[list[int]]:
    return [file["bands"] for file in source.files]


def _require_room(scene: Scene, size: int, room: int) -> None:
    if (count := (scene.width // size) * (scene.height // size)) > room:
        raise ImageryError(
            f"{scene.name} makes {count:,} chips, and would take the workspace past its limit of "
            f"{MAX_CHIPS:,}. Use a workspace for each region, or a larger --chip-size."
        )


def _check_resolution(chips: Chips, sources: Sequence[Source]) -> None:
    for scene in (chips.scene(source.id) for source in sources):
        metres = scene.grid(0, 0, 1).pixel_area ** 0.5
        if chips.store.models.in_use() and not USUAL_PIXEL[0] <= metres <= USUAL_PIXEL[1]:
            log.warning(
                "%s has pixels of %.2g m, and the published models know 10 m. Unless the base "
                "learned from imagery like this, resample it to 10 m (gdalwarp -tr 10 10).",
                scene.name,
                metres,
            )
            return


def _index(
    chips: Chips,
    scene: Scene,
    source: Source,
    layer: SplitLayer | None,
    remembered: list[SplitLayer],
) -> list[str]:
    """Store the scene and its chips, and return their splits."""
    chips.store.sources.add(source)
    centres = splits.centres(scene, chips.size)
    if not np.isfinite(centres).all():
        raise ImageryError(f"{scene.name} lies nowhere on Earth in its CRS. Assign the right one.")
    assigned: list[str] = _splits(chips, scene, centres, layer, remembered).tolist()
    places = zip(*scene.origins(chips.size), *centres.T, assigned, strict=True)
    chips.store.chips.add(
        {"source_id": source.id, "row": int(row), "col": int(col), "x": x, "y": y, "split": split}
        for row, col, x, y, split in places
    )
    return assigned


def _splits(
    chips: Chips,
    scene: Scene,
    centres: splits.Points,
    layer: SplitLayer | None,
    remembered: list[SplitLayer],
) -> NDArray[np.str_]:
    if layer:
        return layer.at(centres)
    if scene.split:
        return splits.held_out_by(centres, remembered, np.full(len(centres), scene.split))
    properties = chips.store.properties
    if properties.get("blocks") is None:  # later imagery falls in with the first scene's grid
        width = splits.block_width(scene, chips.size)
        properties.set("blocks", {"width": width, "seed": chips.campaign.settings.seed})
    by_blocks = splits.by_blocks(centres, **properties.get("blocks"))
    return splits.by_layers(centres, remembered, elsewhere=by_blocks)


def remember_layer(chips: Chips, layer: SplitLayer) -> None:
    """So that later scenes of the same ground are split alike."""
    layers = chips.store.properties.get("split_layers", [])
    if layer.as_json() not in layers:
        chips.store.properties.set("split_layers", [*layers, layer.as_json()])
