"""Indexes imagery as chips."""

import logging
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import insert
from sqlmodel import col, select

from alearn.chips import splits
from alearn.chips.scenes import Scene, find_scenes, open_scene
from alearn.errors import ImageryError, LabelError
from alearn.labels.outlines import Survey
from alearn.progress import track
from alearn.results import Added
from alearn.store.chips import Chips
from alearn.store.labels import new_label, record_import
from alearn.store.overlaps import guard_held_out
from alearn.store.store import Store, portable
from alearn.store.tables import ChipRow, Fact, Label, Source

log = logging.getLogger(__name__)


def gather(paths: Sequence[Path], window_a: Path | None, window_b: Path | None) -> list[Scene]:
    if (window_a is None) != (window_b is None) or not (paths or window_a):
        raise ImageryError("Give 8-band stacks or folders, or both --window-a and --window-b.")
    pair = [open_scene(window_a, window_b)] if window_a else []
    return [scene for path in paths for scene in find_scenes(path)] + pair


def add(
    store: Store,
    scenes: Sequence[Scene],
    split_file: Path | None,
    fields: Path | None,
    unknown: Path | None,
    retain: bool,
) -> Added:
    if unknown and not fields:
        raise LabelError("--unknown marks gaps in --fields. Give both, or neither.")
    if retain and not fields and not all(scene.mask for scene in scenes):
        raise LabelError("--retain needs labels. Give --fields, or an FTW folder with its masks.")
    chips = Chips(store)
    layer = splits.SplitLayer(split_file) if split_file else None
    known = {(s.window_a, s.window_b): s for s in store.session.exec(select(Source))}
    old, new, tally = [], [], Counter[str]()
    for scene in track(_large_enough(scenes, chips.size), "Indexing"):
        source = _source(store, scene, retain)
        if earlier := known.get((source.window_a, source.window_b)):
            old.append(_same_role(earlier, retain))
            continue
        known[source.window_a, source.window_b] = source
        tally.update(_index(chips, scene, source, layer))
        new.append(source)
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
            f"{scenes[0].window_a} is {scenes[0].width} x {scenes[0].height} px, less than one "
            f"chip of {size}. Add larger imagery, or make a workspace with a smaller --chip-size."
        )
    if len(large) < len(scenes):
        log.warning("%d scenes are smaller than a chip, and left out.", len(scenes) - len(large))
    return large


def _source(store: Store, scene: Scene, retain: bool) -> Source:
    return Source(
        window_a=portable(scene.window_a, store.root),
        window_b=portable(scene.window_b, store.root) if scene.window_b else None,
        mask=portable(scene.mask, store.root) if scene.mask else None,
        crs=scene.crs,
        transform=list(scene.transform[:6]),
        width=scene.width,
        height=scene.height,
        retain=retain,
    )


def _same_role(source: Source, retain: bool) -> Source:
    if source.retain != retain:
        raise ImageryError(
            f"{source.window_a} was added {'with' if source.retain else 'without'} --retain, and "
            "cannot be both the new region and the old. Give other imagery."
        )
    return source


def _index(
    chips: Chips, scene: Scene, source: Source, layer: splits.SplitLayer | None
) -> list[str]:
    """Store the scene and its chips, and return their splits."""
    session = chips.store.session
    session.add(source)
    session.flush()
    centres = splits.centres(scene, chips.size)
    if not np.isfinite(centres).all():
        raise ImageryError(
            f"{scene.window_a} lies nowhere on Earth in its CRS. Assign the right one."
        )
    assigned: list[str] = _splits(chips, scene, centres, layer).tolist()
    places = zip(*scene.origins(chips.size), centres.tolist(), assigned, strict=True)
    rows = [
        {"source_id": source.id, "row": int(row), "col": int(col), "x": x, "y": y, "split": split}
        for row, col, (x, y), split in places
    ]
    session.exec(insert(ChipRow), params=rows)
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
    query = select(ChipRow.id).order_by(col(ChipRow.id))
    session = chips.store.session
    return [id for s in sources for id in session.exec(query.where(ChipRow.source_id == s.id))]


def _label_from_layers(
    chips: Chips, sources: Sequence[Source], fields: Path, unknown: Path | None
) -> int:
    survey = Survey.read(fields, unknown)
    ids, reference = _chip_ids(chips, sources), portable(fields, chips.store.root)
    touched = False
    for id in track(ids, "Labelling"):
        outlines = survey.on(chips.grid(id))
        touched |= bool(outlines.fields)
        label = new_label(id, outlines, origin="import", reference=reference)
        record_import(chips.store.session, label)
    if not touched:
        raise LabelError(
            f"No polygon of {fields} touches this imagery. Check its CRS and its area."
        )
    return len(ids)


def _label_from_masks(chips: Chips, sources: Sequence[Source]) -> int:
    labels = [
        Label(chip_id=id, origin="ftw", reference=source.mask, digest="mask")
        for source in sources
        if source.mask
        for id in _chip_ids(chips, [source])
    ]
    return sum(record_import(chips.store.session, label) for label in labels)
