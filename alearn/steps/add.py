"""Indexes imagery as chips."""

import logging
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import insert
from sqlmodel import col, func, select

from alearn.chips import splits
from alearn.chips.scenes import Scene
from alearn.errors import ImageryError, LabelError
from alearn.labels.outlines import Survey
from alearn.progress import track
from alearn.results import Added
from alearn.store.chips import Chips
from alearn.store.labels import new_label, record_import
from alearn.store.overlaps import guard_held_out
from alearn.store.sources import source_of
from alearn.store.store import Store, digest
from alearn.store.tables import ChipRow, Fact, Label, Source
from alearn.words import counted
from connectors.locations import portable

log = logging.getLogger(__name__)

MAX_CHIPS = 10_000_000
"""Eight times Brazil, in chips of 256 px."""

ROWS_AT_ONCE = 50_000
USUAL_PIXEL = (5, 20)
"""Metres. The published models learned from pixels of 6 to 10."""


def add(
    store: Store,
    scenes: Sequence[Scene],
    split_file: Path | None = None,
    fields: Path | None = None,
    unknown: Path | None = None,
    retain: bool = False,
) -> Added:
    if unknown and not fields:
        raise LabelError("--unknown marks gaps in --fields. Give both, or neither.")
    if retain and not fields and not all(scene.mask for scene in scenes):
        raise LabelError("--retain needs labels. Give --fields, or an FTW folder with its masks.")
    chips = Chips(store)
    layer = splits.SplitLayer(split_file) if split_file else None
    known = {key: s for s in store.session.exec(select(Source)) for key in _identities(s)}
    old, new, tally, understood = [], [], Counter[str](), Counter[str]()
    room = MAX_CHIPS - store.session.exec(select(func.count()).select_from(ChipRow)).one()
    for scene in track(_large_enough(scenes, chips.size), "Indexing"):
        source = source_of(scene, store.root, retain)
        if earlier := next((known[key] for key in _identities(source) if key in known), None):
            old.append(_same_role(earlier, source))
            continue
        known |= dict.fromkeys(_identities(source), source)
        _require_room(scene, chips.size, room - tally.total())
        tally.update(_index(chips, scene, source, layer))
        understood[_describe(scene)] += 1
        new.append(source)
    for description, count in understood.items():
        log.info("Read %s as %s.", counted(count, "scene"), description)
    _check_resolution(chips, new)
    if old:
        log.warning(
            "%d of the scenes were added before, and keep their chips and splits.", len(old)
        )
    if layer and new and not tally["val"] + tally["test"]:
        log.warning("No chip's centre lies in a val or test polygon of %s.", split_file)
    if fields:
        labelled = _label_from_layers(chips, old + new, fields, unknown)
    else:
        labelled = _label_from_masks(chips, new)
    guard_held_out(chips, new)
    store.session.commit()
    return Added(len(new), {split: tally[split] for split in ("train", "val", "test")}, labelled)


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


def _identities(source: Source) -> list[str]:
    """A scene is known again by its paths, and by its content under any others."""
    grid = source.crs, source.transform
    return [
        digest([file["path"] for file in source.files]),
        digest([file["sample"] for file in source.files], grid),
    ]


def _same_role(earlier: Source, again: Source) -> Source:
    if earlier.retain != again.retain:
        raise ImageryError(
            f"{again.files[0]['path']} was added {'with' if earlier.retain else 'without'} "
            "--retain, and cannot be both the new region and the old. Give other imagery."
        )
    if earlier.offsets != again.offsets:
        raise ImageryError(
            f"{again.files[0]['path']} was added with another offset, and its scores and labels "
            "rest on that. To change it, `alearn init` a new workspace."
        )
    return earlier


def _require_room(scene: Scene, size: int, room: int) -> None:
    if (count := (scene.width // size) * (scene.height // size)) > room:
        raise ImageryError(
            f"{scene.name} makes {count:,} chips, and would take the workspace past its limit of "
            f"{MAX_CHIPS:,}. Use a workspace for each region, or a larger --chip-size."
        )


def _describe(scene: Scene) -> str:
    bands = [band for part in scene.parts for band in part.bands]
    windows = [", ".join(map(str, bands[start : start + 4])) for start in (0, 4)]
    text = f"window A in bands {windows[0]} and window B in bands {windows[1]}"
    if len(scene.parts) > 2:
        text = "a file for each band"
    text += "; R, G, B and NIR" if scene.reflectance else "; not reflectance, by the bands' names"
    if set(scene.gains) != {1}:
        text += f"; multiplied by {max(scene.gains):g}"
    if any(scene.offsets):
        text += f"; {abs(scene.offsets[0]):g} taken off A and {abs(scene.offsets[4]):g} off B"
    return f"{text}; {scene.grid(0, 0, 1).pixel_area ** 0.5:.2g} m pixels"


def _check_resolution(chips: Chips, sources: Sequence[Source]) -> None:
    for scene in (chips.scene(source.id) for source in sources):
        metres = scene.grid(0, 0, 1).pixel_area ** 0.5
        if chips.store.current_model() and not USUAL_PIXEL[0] <= metres <= USUAL_PIXEL[1]:
            log.warning(
                "%s has pixels of %.2g m, and the published models know 10 m. Unless the base "
                "learned from imagery like this, resample it to 10 m (gdalwarp -tr 10 10).",
                scene.name,
                metres,
            )
            return


def _index(
    chips: Chips, scene: Scene, source: Source, layer: splits.SplitLayer | None
) -> list[str]:
    """Store the scene and its chips, and return their splits."""
    session = chips.store.session
    session.add(source)
    session.flush()
    centres = splits.centres(scene, chips.size)
    if not np.isfinite(centres).all():
        raise ImageryError(f"{scene.name} lies nowhere on Earth in its CRS. Assign the right one.")
    assigned: list[str] = _splits(chips, scene, centres, layer).tolist()
    places = zip(*scene.origins(chips.size), *centres.T, assigned, strict=True)
    rows = (
        {"source_id": source.id, "row": int(row), "col": int(col), "x": x, "y": y, "split": split}
        for row, col, x, y, split in places
    )
    while some := list(islice(rows, ROWS_AT_ONCE)):
        session.connection().execute(insert(ChipRow), some)
    return assigned


def _splits(
    chips: Chips, scene: Scene, centres: splits.Points, layer: splits.SplitLayer | None
) -> NDArray[np.str_]:
    if layer:
        return layer.at(centres)
    if scene.split:
        return np.full(len(centres), scene.split)
    # The first scene fixes the grid of blocks, so that later imagery falls in with it.
    first = {"width": splits.block_width(scene, chips.size), "seed": chips.store.settings.seed}
    blocks = chips.store.session.get(Fact, "blocks") or Fact(name="blocks", value=first)
    chips.store.session.add(blocks)
    return splits.by_blocks(centres, **blocks.value)


def _chip_ids(chips: Chips, sources: Sequence[Source]) -> list[int]:
    return [id for source in sources for id in chips.ids_of(source.id).tolist()]


def _label_from_layers(
    chips: Chips, sources: Sequence[Source], fields: Path, unknown: Path | None
) -> int:
    survey = Survey.read(fields, unknown)
    reference = portable(fields, chips.store.root)
    ids, empty = _not_spoken_for(chips, _chip_ids(chips, sources), reference), 0
    for id in track(ids, "Labelling"):
        outlines = survey.on(chips.grid(id))
        empty += not outlines.fields
        label = new_label(id, outlines, origin="import", reference=reference)
        record_import(chips.store.session, label)
    if ids and empty == len(ids):
        raise LabelError(
            f"No polygon of {fields} touches this imagery. Check its CRS and its area."
        )
    if empty:
        log.info("%s has no field on %d of the chips, which are labelled as empty.", fields, empty)
    return len(ids)


def _not_spoken_for(chips: Chips, ids: list[int], reference: str) -> list[int]:
    """The chips, less those that were sent in a round or labelled from another file."""
    others = select(ChipRow.id).join(Label, col(Label.id) == ChipRow.label_id)
    taken = set(chips.store.session.exec(others.where(Label.reference != reference)))
    taken |= {pick.chip_id for pick, _ in chips.store.picks() if not pick.released}
    free = [id for id in ids if id not in taken]
    if len(free) < len(ids):
        log.warning(
            "%d chips were sent in a round or labelled from another file, and stay as they are.",
            len(ids) - len(free),
        )
    return free


def _label_from_masks(chips: Chips, sources: Sequence[Source]) -> int:
    labels = [
        Label(chip_id=id, origin="ftw", reference=source.mask["path"], digest="mask")
        for source in sources
        if source.mask
        for id in _chip_ids(chips, [source])
    ]
    return sum(record_import(chips.store.session, label) for label in labels)
