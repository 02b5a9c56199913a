"""Notices imagery that has moved or changed since it was added."""

import logging
from dataclasses import replace
from pathlib import Path

from alearn.campaign import scores
from alearn.campaign.campaign import Campaign
from alearn.campaign.sources import file_of, files_of, part_of, sample, scene_of, stamp
from alearn.chips.scenes import Part, Scene, grid_difference
from alearn.errors import ImageryError
from alearn.states import Aside
from alearn.store.store import Store
from alearn.store.tables import File, Source
from connectors.locations import Location, locate

log = logging.getLogger(__name__)


def check_imagery(campaign: Campaign) -> None:
    """Refuse missing files, and changed ones under labels. Other changes cost only a rescoring."""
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
            if sample(location) != file["sample"]:
                if has_labels(campaign.store, source):
                    raise ImageryError(
                        f"{location} has changed since it was added and labelled. Put the original "
                        "back or, if the labels still fit it, accept it with `alearn relink`."
                    )
                log.warning("%s has changed since it was added, and is read afresh.", location)
            if campaign.is_writer:
                adopt(campaign, source, {file["path"]: location})
            else:
                _require_same_layout(part_of(file, campaign.root), scene_of(source, campaign.root))
    campaign.store.commit()


def is_missing(location: Location) -> bool:
    return isinstance(location, Path) and not location.exists()


def has_labels(store: Store, source: Source) -> bool:
    """Whether any chip of a scene has ever had one, since a withdrawn label can come back."""
    return not store.labels.chips().isdisjoint(store.chips.of_source(source.id))


def adopt(campaign: Campaign, source: Source, found: dict[str, Location]) -> None:
    """Point a source at files on its own grid. Unless they only moved, drop what was measured."""

    def renewed(file: File) -> File:
        if file["path"] not in found:
            return file
        part = replace(part_of(file, campaign.root), location=found[file["path"]])
        _require_same_layout(part, scene_of(source, campaign.root))
        return file_of(part, campaign.root)

    before = [(file["stamp"], file["sample"]) for file in files_of(source)]
    source.files = [renewed(file) for file in source.files]
    source.mask = renewed(source.mask) if source.mask else None
    if before != [(file["stamp"], file["sample"]) for file in files_of(source)]:
        forget_measurements(campaign.store, source)
        campaign.store.chips.bring_back(Aside.MISSING_IMAGERY, source.id)


def forget_measurements(store: Store, source: Source) -> None:
    scores.forget(store, store.chips.of_source(source.id))
    store.metrics.forget(source.id)


def _require_same_layout(part: Part, scene: Scene) -> None:
    with part.open() as dataset:
        same = not grid_difference(dataset, scene) and dataset.count >= max(part.bands)
    if not same:
        raise ImageryError(
            f"{part.location} no longer has the grid and bands that were added, so its chips do "
            "not fit it. Put the original back, and `alearn add` this one under another name."
        )
