"""Cuts new scenes into chips, and gives each chip its split."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from alearn.errors import ImageryError
from alearn.imagery import splits
from alearn.imagery.corrections import IncomingScenes
from alearn.imagery.scenes import Scene
from alearn.imagery.splits import SplitLayer
from alearn.imagery.workspace_chips import Chips
from alearn.progress import track
from alearn.states import HeldOutBy
from alearn.store import OpenWorkspace, SceneRow, Store
from alearn.store.records import Name
from alearn.words import counted

log = logging.getLogger(__name__)

MAX_CHIPS = 10_000_000
"""This is eight times Brazil, in chips of 256 px."""

USUAL_PIXEL = (5, 20)
"""The pixel sizes in metres that need no warning. Published models were trained on 6 to 10."""
LAYERS: dict[HeldOutBy, Name] = {HeldOutBy.CHIPS: "drawn_layers", HeldOutBy.USER: "split_layers"}


def index_scenes(
    workspace: OpenWorkspace,
    chips: Chips,
    arrivals: IncomingScenes,
    scenes: Sequence[Scene],
    layer: SplitLayer | None,
    retain: bool,
) -> list[SceneRow]:
    """Store the scenes that are new, with their chips, and return them."""
    store = workspace.store
    arrivals.take(_large_enough(scenes, chips.size), retain)
    remembered = {
        how: list(map(SplitLayer.from_json, store.properties.get(name, [])))
        for how, name in LAYERS.items()
    }
    room = MAX_CHIPS - store.chips.count()
    for scene, stored in track(arrivals.new, "Indexing"):
        centres = _checked_centres(scene, chips.size, room)
        room -= len(centres)
        if layer:
            assigned, stored.held_out_by = layer.at(centres), HeldOutBy.USER
        else:
            assigned, stored.held_out_by = _splits(workspace, scene, centres, remembered)
        store.scenes.add(stored)
        rows, cols = (values.tolist() for values in scene.origins(chips.size))
        store.chips.add(
            {"scene_id": stored.id, "row": row, "col": col, "x": x, "y": y, "split": split}
            for row, col, x, y, split in zip(rows, cols, *centres.T, assigned.tolist(), strict=True)
        )
    for description, count in Counter(scene.description for scene, _ in arrivals.new).items():
        log.info("Read %s as %s.", counted(count, "scene"), description)
    if store.models.in_use():
        _warn_of_pixel_size(chips.scene(stored.id) for _, stored in arrivals.new)
    if known := len(arrivals.known):
        log.info("%d of the scenes were added before, and keep their chips and splits.", known)
    return [stored for _, stored in arrivals.new]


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


def _checked_centres(scene: Scene, size: int, room: int) -> splits.Points:
    """Return the centres of a scene's chips, if there is room for them and its CRS is usable."""
    if (count := (scene.width // size) * (scene.height // size)) > room:
        raise ImageryError(
            f"{scene.name} makes {count:,} chips, and would take the workspace past its limit of "
            f"{MAX_CHIPS:,}. Use a workspace for each region, or a larger --chip-size."
        )
    centres = splits.centres(scene, size)
    if not np.isfinite(centres).all():
        raise ImageryError(f"{scene.name} lies nowhere on Earth in its CRS. Assign the right one.")
    return centres


def _warn_of_pixel_size(scenes: Iterable[Scene]) -> None:
    for scene in scenes:
        metres = scene.grid(0, 0, 1).pixel_area ** 0.5
        if not USUAL_PIXEL[0] <= metres <= USUAL_PIXEL[1]:
            log.warning(
                "%s has pixels of %.2g m, but the published models expect 10 m. Unless the base "
                "was trained on imagery like this, resample it to 10 m (gdalwarp -tr 10 10).",
                scene.name,
                metres,
            )
            return


def _splits(
    workspace: OpenWorkspace,
    scene: Scene,
    centres: splits.Points,
    remembered: dict[HeldOutBy, list[SplitLayer]],
) -> tuple[NDArray[np.str_], HeldOutBy]:
    """Return the split of each chip of a scene that came without `--splits`, and its origin."""
    layers = [*remembered[HeldOutBy.CHIPS], *remembered[HeldOutBy.USER]]
    if scene.split:
        given = np.full(len(centres), scene.split)
        return splits.strictest(centres, layers, given), HeldOutBy.USER
    properties = workspace.store.properties
    if properties.get("blocks") is None:  # later imagery uses the first scene's grid of blocks
        width = splits.block_width(scene, workspace.settings.model.chip_size)
        properties.set("blocks", {"width": width, "seed": workspace.settings.seed})
    by_blocks = splits.by_blocks(centres, **properties.get("blocks"))
    how = HeldOutBy.BLOCKS
    if any(chosen.reaches(centres).any() for chosen in remembered[HeldOutBy.USER]):
        how = HeldOutBy.USER
    elif sum(drawn.reaches(centres).mean() for drawn in remembered[HeldOutBy.CHIPS]) > 0.5:
        how = HeldOutBy.CHIPS
    return splits.by_layers(centres, layers, elsewhere=by_blocks), how


def remember_layer(store: Store, layer: SplitLayer, how: HeldOutBy) -> None:
    """Store a layer of splits, so that later scenes of the same area are split the same way."""
    layers = store.properties.get(LAYERS[how], [])
    if layer.as_json() not in layers:
        store.properties.set(LAYERS[how], [*layers, layer.as_json()])
