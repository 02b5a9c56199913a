"""Takes up imagery that has moved or changed, or forgets it."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from alearn.campaign import scores
from alearn.campaign.campaign import Campaign
from alearn.campaign.imagery import adopt, has_labels, is_missing
from alearn.campaign.sources import files_of, sample, stamp
from alearn.errors import ImageryError
from alearn.store.tables import File
from connectors.locations import Location, locate
from connectors.rasters import SUFFIXES

log = logging.getLogger(__name__)


def relink(campaign: Campaign, places: Sequence[Path]) -> int:
    """Find missing files among `places`, accept changed ones, and count both."""
    candidates = _by_size_and_name(places)
    count = 0
    for source in campaign.store.sources.all():
        found: dict[str, Location] = {}
        for file in files_of(source):
            location = locate(file["path"], campaign.root)
            if is_missing(location):
                found[file["path"]] = _find(file, Path(location), candidates)
            elif stamp(location) != file["stamp"]:
                found[file["path"]] = location
        if found:
            adopt(campaign, source, found)
            count += len(found)
    campaign.save()
    return count


def forget_missing(campaign: Campaign) -> int:
    """Drop the scenes whose files are gone and on which no work rests, and count their files."""
    store = campaign.store
    sent = {pick.chip_id for pick, _ in store.rounds.picks()}
    count = 0
    for source in store.sources.all():
        locations = (locate(file["path"], campaign.root) for file in files_of(source))
        gone = list(filter(is_missing, locations))
        if not gone:
            continue
        ids = store.chips.of_source(source.id)
        if has_labels(store, source) or not sent.isdisjoint(ids):
            raise ImageryError(
                f"{gone[0]} has chips that were sent or labelled, and cannot be forgotten. Put it "
                "back, or say where it is now with `alearn relink FOLDER`."
            )
        scores.forget(store, ids)
        store.sources.remove(source)
        count += len(gone)
    campaign.save()
    return count


def _by_size_and_name(places: Sequence[Path]) -> dict[str, list[Path]]:
    candidates = defaultdict(list)
    for place in places:
        if not place.exists():
            raise ImageryError(f"{place} does not exist. Check the path.")
        for path in sorted(place.rglob("*")) if place.is_dir() else [place]:
            if path.suffix.lower() in (*SUFFIXES, ".zip"):
                candidates[path.name].append(path.resolve())
                candidates[str(path.stat().st_size)].append(path.resolve())
    return candidates


def _find(file: File, was: Path, candidates: dict[str, list[Path]]) -> Path:
    """The file with the same content, whatever it is called; or else the only one of its name."""
    named = candidates[was.name]
    for path in (*named, *candidates[file["stamp"].split()[0]]):
        if sample(path) == file["sample"]:
            return path
    if len(named) != 1:
        raise ImageryError(
            f"{was} is missing, and {len(named) or 'no'} files of its name were found. Give "
            "`alearn relink` the folder that holds it now, or the file itself."
        )
    log.warning("%s differs from the file that was added, and is taken in its place.", named[0])
    return named[0]
