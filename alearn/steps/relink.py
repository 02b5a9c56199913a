"""Notices imagery that has moved or changed, and takes it up again."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from sqlmodel import col, delete, select, update

from alearn.chips.scenes import Scene, grid_difference
from alearn.errors import ImageryError
from alearn.store import scores
from alearn.store.chips import Chips
from alearn.store.sources import file_of, sample, scene_of, stamp
from alearn.store.store import Store
from alearn.store.tables import MISSING_IMAGERY, ChipRow, File, Metric, Pick, Source
from connectors.locations import Location, locate
from connectors.rasters import SUFFIXES, open_raster

log = logging.getLogger(__name__)


def check_imagery(store: Store) -> None:
    """Refuse missing files, and changed ones under labels. Other changes cost only a rescoring."""
    for source in store.session.exec(select(Source)).all():
        for file in _files(source):
            location = locate(file["path"], store.root)
            if isinstance(location, Path) and not location.exists():
                raise ImageryError(
                    f"{location} is no longer there. Put it back, or say where it is now with "
                    "`alearn relink FOLDER`. If it is not wanted: `alearn relink --forget`."
                )
            if stamp(location) == file["stamp"]:
                continue
            if sample(location) != file["sample"]:
                if _has_labels(store, source):
                    raise ImageryError(
                        f"{location} has changed since it was added and labelled. Put the original "
                        "back or, if the labels still fit it, accept it with `alearn relink`."
                    )
                log.warning("%s has changed since it was added, and is read afresh.", location)
            _adopt(store, source, {file["path"]: location})
    store.session.commit()


def relink(store: Store, places: Sequence[Path]) -> int:
    """Find missing files among `places`, accept changed ones, and count both."""
    candidates = _by_size_and_name(places)
    count = 0
    for source in store.session.exec(select(Source)).all():
        found: dict[str, Location] = {}
        for file in _files(source):
            location = locate(file["path"], store.root)
            if isinstance(location, Path) and not location.exists():
                found[file["path"]] = _find(file, location, candidates)
            elif stamp(location) != file["stamp"]:
                found[file["path"]] = location
        if found:
            _adopt(store, source, found)
            count += len(found)
    store.session.commit()
    return count


def forget_missing(store: Store) -> int:
    """Drop the scenes whose files are gone and on which no work rests, and count their files."""
    session, count = store.session, 0
    for source in session.exec(select(Source)).all():
        locations = (locate(file["path"], store.root) for file in _files(source))
        gone = [each for each in locations if isinstance(each, Path) and not each.exists()]
        if not gone:
            continue
        sent = select(Pick).join(ChipRow).where(ChipRow.source_id == source.id)
        if _has_labels(store, source) or session.exec(sent).first():
            raise ImageryError(
                f"{gone[0]} has chips that were sent or labelled, and cannot be forgotten. Put it "
                "back, or say where it is now with `alearn relink FOLDER`."
            )
        scores.forget(session, Chips(store).ids_of(source.id))
        session.exec(delete(ChipRow).filter_by(source_id=source.id))
        session.delete(source)
        count += len(gone)
    session.commit()
    return count


def _files(source: Source) -> list[File]:
    return [*source.files, *([source.mask] if source.mask else [])]


def _has_labels(store: Store, source: Source) -> bool:
    query = select(ChipRow.id).where(ChipRow.source_id == source.id, col(ChipRow.label_id) > 0)
    return store.session.exec(query).first() is not None


def _by_size_and_name(places: Sequence[Path]) -> dict[str, list[Path]]:
    candidates = defaultdict(list)
    for place in places:
        if not place.exists():
            raise ImageryError(f"{place} does not exist. Check the path.")
        for path in sorted(place.rglob("*")) if place.is_dir() else [place]:
            if path.suffix.lower() in SUFFIXES:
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


def _adopt(store: Store, source: Source, found: dict[str, Location]) -> None:
    """Point a source at files on its own grid. Unless they only moved, drop what was measured."""
    renewed = {}
    for file in (each for each in _files(source) if each["path"] in found):
        _require_same_layout(found[file["path"]], scene_of(source, store.root), file)
        renewed[file["path"]] = file_of(found[file["path"]], file["bands"], store.root)
    only_moved = all(
        (new["stamp"], new["sample"]) == (file["stamp"], file["sample"])
        for file in _files(source)
        if (new := renewed.get(file["path"]))
    )
    source.files = [renewed.get(file["path"], file) for file in source.files]
    source.mask = renewed.get(source.mask["path"], source.mask) if source.mask else None
    if not only_moved:
        own = select(ChipRow.id).where(ChipRow.source_id == source.id)
        scores.forget(store.session, Chips(store).ids_of(source.id))
        store.session.exec(delete(Metric).where(col(Metric.chip_id).in_(own)))
        had_gaps = col(ChipRow.source_id) == source.id, col(ChipRow.aside) == MISSING_IMAGERY
        store.session.exec(update(ChipRow).where(*had_gaps).values(aside=None))


def _require_same_layout(location: Location, scene: Scene, file: File) -> None:
    with open_raster(location) as dataset:
        same = not grid_difference(dataset, scene) and dataset.count >= max(file["bands"])
    if not same:
        raise ImageryError(
            f"{location} no longer has the grid and bands that were added, so its chips do not "
            "fit it. Put the original back, and `alearn add` this one under another name."
        )
