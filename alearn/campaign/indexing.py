"""Cuts new scenes into chips, and gives each chip its split."""

import logging
from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from alearn.campaign.chips import Chips
from alearn.campaign.corrections import Arrivals
from alearn.chips import splits
from alearn.chips.scenes import Scene
from alearn.chips.splits import SplitLayer
from alearn.errors import ImageryError
from alearn.progress import track
from alearn.states import HeldOutBy
from alearn.store.records import Name
from alearn.store.store import Store
from alearn.store.tables import Source
from alearn.words import counted

log = logging.getLogger(__name__)

MAX_CHIPS = 10_000_000
"""Eight times Brazil, in chips of 256 px."""

USUAL_PIXEL = (5, 20)
"""Metres. The published models learned from pixels of 6 to 10."""
LAYERS: dict[HeldOutBy, Name] = {HeldOutBy.CHIPS: "drawn_layers", HeldOutBy.USER: "split_layers"}


def index_scenes(
    chips: Chips,
    arrivals: Arrivals,
    scenes: Sequence[Scene],
    layer: SplitLayer | None,
    retain: bool,
) -> list[Source]:
    """Store those of the scenes that are new, with their chips, and return them."""
    arrivals.take(_large_enough(scenes, chips.size), retain)
    remembered = {
        how: list(map(SplitLayer.from_json, chips.store.properties.get(name, [])))
        for how, name in LAYERS.items()
    }
    understood = Counter[str]()
    room = MAX_CHIPS - chips.store.chips.count()
    for scene, source in track(arrivals.new, "Indexing"):
        room -= _require_room(scene, chips.size, room)
        _index(chips, scene, source, layer, remembered)
        understood[scene.description] += 1
    for description, count in understood.items():
        log.info("Read %s as %s.", counted(count, "scene"), description)
    new = [source for _, source in arrivals.new]
    _check_resolution(chips, new)
    if arrivals.known:
        known = len(arrivals.known)
        log.info("%d of the scenes were added before, and keep their chips and splits.", known)
    return new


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


def _require_room(scene: Scene, size: int, room: int) -> int:
    """Return the number of the scene's chips, if the workspace has room for them."""
    if (count := (scene.width // size) * (scene.height // size)) > room:
        raise ImageryError(
            f"{scene.name} makes {count:,} chips, and would take the workspace past its limit of "
            f"{MAX_CHIPS:,}. Use a workspace for each region, or a larger --chip-size."
        )
    return count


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
    remembered: dict[HeldOutBy, list[SplitLayer]],
) -> None:
    """Store the scene and its chips."""
    centres = splits.centres(scene, chips.size)
    if not np.isfinite(centres).all():
        raise ImageryError(f"{scene.name} lies nowhere on Earth in its CRS. Assign the right one.")
    assigned, source.held_out_by = _splits(chips, scene, centres, layer, remembered)
    chips.store.sources.add(source)
    places = zip(*scene.origins(chips.size), *centres.T, assigned.tolist(), strict=True)
    chips.store.chips.add(
        {"source_id": source.id, "row": int(row), "col": int(col), "x": x, "y": y, "split": split}
        for row, col, x, y, split in places
    )


def _splits(
    chips: Chips,
    scene: Scene,
    centres: splits.Points,
    layer: SplitLayer | None,
    remembered: dict[HeldOutBy, list[SplitLayer]],
) -> tuple[NDArray[np.str_], HeldOutBy]:
    if layer:
        return layer.at(centres), HeldOutBy.USER
    layers = [*remembered[HeldOutBy.CHIPS], *remembered[HeldOutBy.USER]]
    if scene.split:
        given = np.full(len(centres), scene.split)
        return splits.held_out_by(centres, layers, given), HeldOutBy.USER
    properties = chips.store.properties
    if properties.get("blocks") is None:  # later imagery falls in with the first scene's grid
        width = splits.block_width(scene, chips.size)
        properties.set("blocks", {"width": width, "seed": chips.campaign.settings.seed})
    by_blocks = splits.by_blocks(centres, **properties.get("blocks"))
    how = HeldOutBy.BLOCKS
    if any(chosen.reaches(centres).any() for chosen in remembered[HeldOutBy.USER]):
        how = HeldOutBy.USER
    elif sum(drawn.reaches(centres).mean() for drawn in remembered[HeldOutBy.CHIPS]) > 0.5:
        how = HeldOutBy.CHIPS
    return splits.by_layers(centres, layers, elsewhere=by_blocks), how


def remember_layer(store: Store, layer: SplitLayer, how: HeldOutBy) -> None:
    """Keep a layer, so that later scenes of the same ground are split alike."""
    layers = store.properties.get(LAYERS[how], [])
    if layer.as_json() not in layers:
        store.properties.set(LAYERS[how], [*layers, layer.as_json()])
