"""Writes the waiting chips out for editing in a GIS."""

from collections import defaultdict
from pathlib import Path

import numpy as np
import rasterio
from rasterio.windows import Window

from alearn.campaign import layers
from alearn.campaign.campaign import SELECTION_FILE, Campaign
from alearn.campaign.chips import Chips
from alearn.campaign.offer import pre_annotations
from alearn.campaign.packages import FIELDS_FILE, IMAGERY_FILES, UNKNOWN_FILE, note_package
from alearn.errors import RoundError
from alearn.files import atomic, keep_aside
from alearn.progress import track
from connectors.vectors import write_layers

BANDS = [f"{window} {band}" for window in "AB" for band in ("red", "green", "blue", "NIR")]


def qgis(campaign: Campaign, folder: Path | None) -> Path:
    store = campaign.store
    picks = store.rounds.waiting()
    if not picks:
        raise RoundError("No chips are waiting for labels. Open a round with `alearn select`.")
    chips = Chips(campaign)
    folder = folder or campaign.round_folder(picks[-1].round) / "qgis"
    by_file = defaultdict(list)
    for pick in picks:
        by_file[IMAGERY_FILES.format(store.chips.get(pick.chip_id).source_id)].append(pick.chip_id)
    for name in (FIELDS_FILE, UNKNOWN_FILE, SELECTION_FILE):
        if (folder / name).exists():
            raise RoundError(f"{folder / name} exists, and may hold edits. Name another folder.")
    fields: list[layers.Feature] = [
        (id, chips.grid(id).to_ground(field), {})
        for id, offered in pre_annotations(chips, picks)
        for field in offered
    ]
    crs = layers.common_crs(chips, (pick.chip_id for pick in picks))
    keys = {round.number: round.key for round in store.rounds.all()}
    with atomic(folder / FIELDS_FILE) as scratch:  # so that the files appear together
        for name, ids in track(by_file.items(), "Writing imagery"):
            _write_imagery(chips, ids, scratch.with_name(name))
        write_layers(scratch, {"fields": layers.table(chips, fields, crs, "chip_id")})
        unknown = layers.table(chips, [], crs, "chip_id")
        write_layers(scratch.with_name(UNKNOWN_FILE), {"unknown": unknown})
        layers.write_selection(chips, picks, keys, scratch.with_name(SELECTION_FILE))
        note_package(chips, picks, scratch)
        campaign.save()
        for name in by_file:
            if (folder / name).exists():
                keep_aside(folder / name)
    return folder.resolve()


def _write_imagery(chips: Chips, ids: list[int], path: Path) -> None:
    """One layer for a scene, on its own grid. The ground between the chips takes no space."""
    scene = chips.place(ids[0]).scene
    with rasterio.open(
        path,
        "w",
        driver="GTiff",
        width=scene.width,
        height=scene.height,
        count=len(BANDS),
        dtype="float32",
        nodata=np.nan,
        crs=scene.crs,
        transform=scene.transform,
        tiled=True,
        sparse_ok=True,
        compress="deflate",
    ) as raster:
        raster.descriptions = BANDS
        for id in ids:
            chip = chips.read(id)
            place = chips.place(id)
            pixels = np.where(chip.valid, chip.bands, np.nan)
            raster.write(pixels, window=Window(place.col, place.row, chips.size, chips.size))
