"""Detects imagery that has moved or changed since it was added."""

import logging
from dataclasses import replace
from enum import IntEnum
from pathlib import Path

from alearn.errors import ImageryError
from alearn.imagery.fingerprint import READ_WHOLE, Fingerprint
from alearn.imagery.scenes import grid_difference
from alearn.imagery.stamps import sample, stamp
from alearn.imagery.stored_scenes import file_of, files_of, part_of, replace_files, scene_of
from alearn.states import Exclusion
from alearn.store import OpenWorkspace, SceneRow, Store
from alearn.store.tables import File
from connectors.locations import Location, locate

log = logging.getLogger(__name__)


class Likeness(IntEnum):
    """How closely a file matches the one that was added, from least alike to most."""

    OTHER_GRID = 0
    OTHER_PIXELS = 1
    CLOSE = 2
    """It is the same image, exported again with slightly other values."""
    SAME_SAMPLE = 3
    """It is too large to compare whole. Its sampled pixels are the same, and its bytes are not."""
    SAME = 4


def check_imagery(workspace: OpenWorkspace) -> None:
    """Refuse missing files, and changed ones with a label or a year. Others are scored again."""
    for stored in workspace.store.scenes.all():
        for file in files_of(stored):
            location = locate(file["path"], workspace.root)
            if is_missing(location):
                raise ImageryError(
                    f"{location} is no longer there. Put it back, or say where it is now with "
                    "`alearn relink FOLDER`. To remove it, run `alearn relink --forget`."
                )
            if stamp(location) == file["stamp"]:
                continue
            found = likeness(workspace, stored, file, location)
            if found < required_likeness(workspace.store, stored):
                raise changed_error(location, stored, found)
            if found < Likeness.SAME:
                log.info("%s has changed since it was added, and is read again.", location)
            if workspace.is_writer:
                use_files(workspace, stored, {file["path"]: location})
    workspace.store.commit()


def likeness(
    workspace: OpenWorkspace, stored: SceneRow, file: File, location: Location
) -> Likeness:
    """Compare the raster at a location with one of a scene's files, as it was when added."""
    if location == locate(file["path"], workspace.root) and stamp(location) == file["stamp"]:
        return Likeness.SAME
    part = replace(part_of(file, workspace.root), location=location)
    with part.open() as dataset:
        scene = scene_of(stored, workspace.root)
        if grid_difference(dataset, scene) or dataset.count < max(part.bands):
            return Likeness.OTHER_GRID
        if part.fingerprint is None:
            if sample(location) == file["sample"]:
                return Likeness.SAME
            return Likeness.CLOSE if file is stored.mask else Likeness.OTHER_PIXELS
        found = Fingerprint.of(dataset, part.bands)
    if found.bands == part.fingerprint.bands:
        is_sure = scene.width * scene.height <= READ_WHOLE or sample(location) == file["sample"]
        return Likeness.SAME if is_sure else Likeness.SAME_SAMPLE
    return Likeness.CLOSE if found.is_close_to(part.fingerprint) else Likeness.OTHER_PIXELS


def required_likeness(store: Store, stored: SceneRow) -> Likeness:
    """Return how alike a scene's rewritten file must be for it to be accepted without asking."""
    if was_sent_or_labelled(store, stored):
        return Likeness.SAME
    return Likeness.CLOSE if stored.year else Likeness.OTHER_PIXELS


def changed_error(location: Location, stored: SceneRow, found: Likeness) -> ImageryError:
    """Return the error for a file that has changed too much, with the ways to resolve it."""
    if found >= Likeness.CLOSE:
        return ImageryError(
            f"{location} has changed since it was added and labelled. Put the original back or, if "
            "the labels still fit it, accept it with `alearn relink`."
        )
    advice = (
        "Put the original back, say where it is now with `alearn relink FOLDER`, or remove a scene "
        "that no round has used with `alearn relink --forget`."
    )
    if found is Likeness.OTHER_GRID:
        return ImageryError(
            f"{location} no longer has the grid and bands that were added, so its chips do not fit "
            f"it. {advice}"
        )
    year = f" as {stored.year}" if stored.year else ""
    return ImageryError(
        f"{location} has changed since it was added{year}, and may show other pixels. "
        f"{advice} If it is a better image of the same season, add it again with --correct."
    )


def is_missing(location: Location) -> bool:
    """Return whether a location is a local path that does not exist."""
    return isinstance(location, Path) and not location.exists()


def was_sent_or_labelled(store: Store, stored: SceneRow) -> bool:
    """Return whether any chip of a scene was ever sent or labelled, even if that was withdrawn."""
    worked_on = store.labels.chips() | store.rounds.sent_chips()
    return not worked_on.isdisjoint(store.chips.of_scene(stored.id))


def use_files(workspace: OpenWorkspace, stored: SceneRow, found: dict[str, Location]) -> None:
    """Point a scene at other files on its grid. Its scores are deleted unless they only moved."""

    def updated(file: File) -> File:
        if file["path"] not in found:
            return file
        part = replace(part_of(file, workspace.root), location=found[file["path"]])
        return file_of(part if file is stored.mask else part.fingerprinted(), workspace.root)

    before = [(file["stamp"], file["sample"]) for file in files_of(stored)]
    replace_files(stored, [updated(file) for file in stored.files])
    stored.mask = updated(stored.mask) if stored.mask else None
    if before != [(file["stamp"], file["sample"]) for file in files_of(stored)]:
        forget_measurements(workspace.store, stored)


def forget_measurements(store: Store, stored: SceneRow) -> None:
    """Delete a scene's scores and metrics, and include its chips that lacked imagery again."""
    store.scores.forget(store.chips.of_scene(stored.id))
    store.metrics.forget(stored.id)
    store.chips.include_again(Exclusion.MISSING_IMAGERY, stored.id)
