"""Finds imagery that has moved, accepts imagery that was exported again, or forgets it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from alearn.campaign import scores
from alearn.campaign.campaign import Campaign
from alearn.campaign.imagery import (
    Likeness,
    adopt,
    changed_error,
    has_work,
    is_missing,
    least_likeness,
    likeness,
)
from alearn.campaign.sources import files_of, stamp
from alearn.errors import ImageryError
from alearn.store.tables import File, Source
from connectors.errors import RasterError
from connectors.locations import Location, locate
from connectors.rasters import SUFFIXES


def relink(campaign: Campaign, places: Sequence[Path]) -> int:
    """Point each scene at files that show what was added, and count those that are new to it."""
    candidates = _Candidates(campaign, places)
    count = 0
    for source in campaign.store.sources.all():
        found: dict[str, Location] = {}
        for file in files_of(source):
            location = locate(file["path"], campaign.root)
            if is_missing(location) or stamp(location) != file["stamp"]:
                found[file["path"]] = _find(campaign, source, file, candidates)
        if found:
            adopt(campaign, source, found)
            count += len(found)
    campaign.save()
    return count


def forget_missing(campaign: Campaign) -> int:
    """Drop the scenes whose pixels are gone and on which no work rests, and count their files."""
    store = campaign.store
    count = 0
    for source in store.sources.all():
        gone = [
            location
            for file in files_of(source)
            if is_missing(location := locate(file["path"], campaign.root))
            or likeness(campaign, source, file, location) < Likeness.CLOSE
        ]
        if not gone:
            continue
        if has_work(store, source):
            raise ImageryError(
                f"{gone[0]} has chips that were sent or labelled, and cannot be forgotten. Put it "
                "back, or say where it is now with `alearn relink FOLDER`."
            )
        scores.forget(store, store.chips.of_source(source.id))
        store.sources.remove(source)
        count += len(gone)
    campaign.save()
    return count


class _Candidates:
    """The rasters in the places that the user named."""

    def __init__(self, campaign: Campaign, places: Sequence[Path]) -> None:
        self._all: list[Path] = []
        self._by_name_or_size = defaultdict[str, list[Path]](list)
        for place in places:
            if not place.exists():
                raise ImageryError(f"{place} does not exist. Check the path.")
            for path in sorted(place.rglob("*")) if place.is_dir() else [place]:
                if path.suffix.lower() in (*SUFFIXES, ".zip") and path.is_file():
                    self._all.append(path.resolve())
                    self._by_name_or_size[path.name].append(path.resolve())
                    self._by_name_or_size[str(path.stat().st_size)].append(path.resolve())
        self.of_known_scenes = {
            locate(file["path"], campaign.root)
            for source in campaign.store.sources.all()
            for file in files_of(source)
        }

    def likeliest_first(self, name: str, size: str) -> Iterator[Path]:
        yield from self._by_name_or_size[name]
        yield from self._by_name_or_size[size]
        yield from self._all


def _find(campaign: Campaign, source: Source, file: File, candidates: _Candidates) -> Location:
    """Return a file of any name with the same pixels, or else a close one of the same name."""
    was = Path(locate(file["path"], campaign.root))
    in_place = None if is_missing(was) else likeness(campaign, source, file, was)
    if in_place is Likeness.SAME:
        return was
    close = set()
    for path in candidates.likeliest_first(was.name, file["stamp"].split()[0]):
        is_another_scenes = path in candidates.of_known_scenes
        if is_another_scenes and "pixels" not in file:
            continue
        with suppress(RasterError):  # a folder holds other rasters too
            found = likeness(campaign, source, file, path)
            if found >= Likeness.SAME_SAMPLE:
                return path
            if found is Likeness.CLOSE and path.name == was.name and not is_another_scenes:
                close.add(path)
    if in_place is not None:
        if in_place < min(least_likeness(campaign.store, source), Likeness.CLOSE):
            raise changed_error(was, source, in_place)
        return was
    if len(close) != 1:
        raise ImageryError(
            f"{was} is missing, and no file was found with its grid and its pixels. Give `alearn "
            "relink` the folder that holds it now, or the file itself. To use another image of the "
            f"same season, save it as {was} and add it again with --correct."
        )
    return close.pop()
