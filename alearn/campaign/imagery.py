"""Notices imagery that has moved or changed since it was added."""

import logging
from dataclasses import replace
from enum import IntEnum
from pathlib import Path

from alearn.campaign import scores
from alearn.campaign.campaign import Campaign
from alearn.campaign.sources import (
    file_of,
    files_of,
    part_of,
    replace_files,
    sample,
    scene_of,
    stamp,
)
from alearn.chips.fingerprint import READ_WHOLE, Fingerprint
from alearn.chips.scenes import grid_difference
from alearn.errors import ImageryError
from alearn.states import Aside
from alearn.store.store import Store
from alearn.store.tables import File, Source
from connectors.locations import Location, locate

log = logging.getLogger(__name__)


class Likeness(IntEnum):
    """How what a file holds now compares with what was added, from least alike to most."""

    OTHER_GRID = 0
    OTHER_PIXELS = 1
    CLOSE = 2
    """It is the same image, exported again with slightly other values."""
    SAME_SAMPLE = 3
    """It is too large to compare whole. Its sampled pixels are the same, and its bytes are not."""
    SAME = 4


def check_imagery(campaign: Campaign) -> None:
    """Refuse missing files, and changed ones under a label or a year.

    Other changes cost only a rescoring.
    """
    for source in campaign.store.sources.all():
        for file in files_of(source):
            location = locate(file["path"], campaign.root)
            if is_missing(location):
                raise ImageryError(
                    f"{location} is no longer there. Put it back, or say where it is now with "
                    "`alearn relink FOLDER`. If it is not wanted: `alearn relink --forget`."
                )
            if stamp(location) == file["stamp"]:
                continue
            found = likeness(campaign, source, file, location)
            if found < least_likeness(campaign.store, source):
                raise changed_error(location, source, found)
            if found < Likeness.SAME:
                log.info("%s has changed since it was added, and is read afresh.", location)
            if campaign.is_writer:
                adopt(campaign, source, {file["path"]: location})
    campaign.store.commit()


def likeness(campaign: Campaign, source: Source, file: File, location: Location) -> Likeness:
    """Compare what lies at a location with one of a scene's files, as that was added."""
    if location == locate(file["path"], campaign.root) and stamp(location) == file["stamp"]:
        return Likeness.SAME
    part = replace(part_of(file, campaign.root), location=location)
    with part.open() as dataset:
        scene = scene_of(source, campaign.root)
        if grid_difference(dataset, scene) or dataset.count < max(part.bands):
            return Likeness.OTHER_GRID
        if part.fingerprint is None:
            if sample(location) == file["sample"]:
                return Likeness.SAME
            return Likeness.CLOSE if file is source.mask else Likeness.OTHER_PIXELS
        found = Fingerprint.of(dataset, part.bands)
    if found.bands == part.fingerprint.bands:
        is_sure = scene.width * scene.height <= READ_WHOLE or sample(location) == file["sample"]
        return Likeness.SAME if is_sure else Likeness.SAME_SAMPLE
    return Likeness.CLOSE if found.is_close_to(part.fingerprint) else Likeness.OTHER_PIXELS


def least_likeness(store: Store, source: Source) -> Likeness:
    """Return how alike a scene's rewritten file must be for it to be taken without asking."""
    if has_work(store, source):
        return Likeness.SAME
    return Likeness.CLOSE if source.year else Likeness.OTHER_PIXELS


def changed_error(location: Location, source: Source, found: Likeness) -> ImageryError:
    if found >= Likeness.CLOSE:
        return ImageryError(
            f"{location} has changed since it was added and labelled. Put the original back or, if "
            "the labels still fit it, accept it with `alearn relink`."
        )
    original = (
        "Put the original back, say where it is now with `alearn relink FOLDER`, or drop a scene "
        "that no round has used with `alearn relink --forget`."
    )
    if found is Likeness.OTHER_GRID:
        return ImageryError(
            f"{location} no longer has the grid and bands that were added, so its chips do not fit "
            f"it. {original}"
        )
    year = f" as {source.year}" if source.year else ""
    return ImageryError(
        f"{location} has changed since it was added{year}, and may show other pixels. "
        f"{original} If it is a better image of the same season, add it again with --correct."
    )


def is_missing(location: Location) -> bool:
    return isinstance(location, Path) and not location.exists()


def has_work(store: Store, source: Source) -> bool:
    """Whether a chip of a scene was ever sent or labelled. A withdrawn label can come back."""
    worked_on = store.labels.chips() | store.rounds.sent_chips()
    return not worked_on.isdisjoint(store.chips.of_source(source.id))


def adopt(campaign: Campaign, source: Source, found: dict[str, Location]) -> None:
    """Point a source at files on its own grid. Unless they only moved, drop what was measured."""

    def renewed(file: File) -> File:
        if file["path"] not in found:
            return file
        part = replace(part_of(file, campaign.root), location=found[file["path"]])
        return file_of(part if file is source.mask else part.fingerprinted(), campaign.root)

    before = [(file["stamp"], file["sample"]) for file in files_of(source)]
    replace_files(source, [renewed(file) for file in source.files])
    source.mask = renewed(source.mask) if source.mask else None
    if before != [(file["stamp"], file["sample"]) for file in files_of(source)]:
        forget_measurements(campaign.store, source)


def forget_measurements(store: Store, source: Source) -> None:
    scores.forget(store, store.chips.of_source(source.id))
    store.metrics.forget(source.id)
    store.chips.bring_back(Aside.MISSING_IMAGERY, source.id)
