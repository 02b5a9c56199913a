"""Finds imagery that has moved, accepts imagery that was exported again, or removes it."""

import glob
import json
import logging
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path

from alearn.errors import ImageryError
from alearn.files import write_text
from alearn.imagery.changed_files import (
    Likeness,
    changed_error,
    is_missing,
    likeness,
    required_likeness,
    use_files,
    was_sent_or_labelled,
)
from alearn.imagery.stamps import stamp
from alearn.imagery.stored_scenes import files_of
from alearn.store import OpenWorkspace, SceneRow
from alearn.store.tables import File
from alearn.store.workspace import SETTINGS_FILE
from connectors.errors import RasterError
from connectors.locations import Location, locate, stored_location
from connectors.rasters import NETCDF, SUFFIXES

log = logging.getLogger(__name__)


def relink(workspace: OpenWorkspace, places: Sequence[Path]) -> int:
    """Point each scene at files with the pixels that were added, and count the files updated."""
    candidates = _Candidates(workspace, places)
    count = 0
    for stored in workspace.store.scenes.all():
        found: dict[str, Location] = {}
        for file in files_of(stored):
            location = locate(file["path"], workspace.root)
            if is_missing(location) or stamp(location) != file["stamp"]:
                found[file["path"]] = _find(workspace, stored, file, candidates)
        if found:
            use_files(workspace, stored, found)
            count += len(found)
    workspace.save()
    return count + _relink_landcover(workspace, places)


def _relink_landcover(workspace: OpenWorkspace, places: Sequence[Path]) -> int:
    """Correct the paths of missing land cover in the settings. It is known only by its name."""
    settings = workspace.root / SETTINGS_FILE
    moved = 0
    for name in workspace.settings.landcover.path:
        if not is_missing(old := locate(name, workspace.root)):
            continue
        old = Path(old)
        found = {
            path.resolve()
            for place in places
            for path in (place, *place.rglob(glob.escape(old.name)))
        }
        found = {path for path in found if path.name == old.name}
        if len(found) > 1:
            found = {path for path in found if path.parent.name == old.parent.name}
        text = settings.read_text("utf-8-sig")
        spelling = next(
            (s for s in (json.dumps(name, ensure_ascii=False), f"'{name}'") if s in text), None
        )
        if len(found) == 1 and spelling:
            new = json.dumps(stored_location(found.pop(), workspace.root), ensure_ascii=False)
            write_text(settings, text.replace(spelling, new))
            moved += 1
        else:
            log.warning(
                "The land cover %s is missing, and no single file of its name was found. Correct "
                "`path` under [landcover] in %s.",
                old,
                settings,
            )
    return moved


def forget_missing(workspace: OpenWorkspace) -> int:
    """Remove the unused scenes whose files are missing or replaced, and count those files."""
    store = workspace.store
    count = 0
    for stored in store.scenes.all():
        gone = [
            location
            for file in files_of(stored)
            if is_missing(location := locate(file["path"], workspace.root))
            or likeness(workspace, stored, file, location) < Likeness.CLOSE
        ]
        if not gone:
            continue
        if was_sent_or_labelled(store, stored):
            raise ImageryError(
                f"{gone[0]} has chips that were sent or labelled, and cannot be removed. Put it "
                "back, or say where it is now with `alearn relink FOLDER`."
            )
        store.scores.forget(store.chips.of_scene(stored.id))
        store.scenes.remove(stored)
        count += len(gone)
    workspace.save()
    return count


class _Candidates:
    """The rasters in the places that the user named."""

    def __init__(self, workspace: OpenWorkspace, places: Sequence[Path]) -> None:
        self.all: list[Path] = []
        self.by_name_or_size = defaultdict[str, list[Path]](list)
        for place in places:
            if not place.exists():
                raise ImageryError(f"{place} does not exist. Check the path.")
            for path in sorted(place.rglob("*")) if place.is_dir() else [place]:
                if path.suffix.lower() in (*SUFFIXES, NETCDF, ".zip") and path.is_file():
                    self.all.append(path.resolve())
                    self.by_name_or_size[path.name].append(path.resolve())
                    self.by_name_or_size[str(path.stat().st_size)].append(path.resolve())
        self.of_known_scenes = {
            locate(file["path"], workspace.root)
            for stored in workspace.store.scenes.all()
            for file in files_of(stored)
        }


def _find(
    workspace: OpenWorkspace, stored: SceneRow, file: File, candidates: _Candidates
) -> Location:
    """Return a file of any name with the same pixels, or else a close one of the same name."""
    old = Path(locate(file["path"], workspace.root))
    in_place = None if is_missing(old) else likeness(workspace, stored, file, old)
    if in_place is Likeness.SAME:
        return old
    close = set()
    likeliest = (candidates.by_name_or_size[key] for key in (old.name, file["stamp"].split()[0]))
    for path in chain(*likeliest, candidates.all):
        is_another_scenes = path in candidates.of_known_scenes
        if is_another_scenes and "pixels" not in file:
            continue
        with suppress(RasterError):  # a folder may have other rasters too
            found = likeness(workspace, stored, file, path)
            if found >= Likeness.SAME_SAMPLE:
                return path
            if found is Likeness.CLOSE and path.name == old.name and not is_another_scenes:
                close.add(path)
    if in_place is not None:
        if in_place < min(required_likeness(workspace.store, stored), Likeness.CLOSE):
            raise changed_error(old, stored, in_place)
        return old
    if len(close) != 1:
        raise ImageryError(
            f"{old} is missing, and no file was found with its grid and its pixels. Give `alearn "
            "relink` the folder that has it now, or the file itself. To use another image of the "
            f"same season, save it as {old} and add it again with --correct."
        )
    return close.pop()
