"""Finds the files of a QGIS package, in a folder or in a zip."""

import tempfile
import zipfile
import zlib
from contextlib import ExitStack
from pathlib import Path, PurePosixPath

from alearn.errors import LabelError
from alearn.store.workspace import SELECTION_FILE

FIELDS_FILE = "fields.gpkg"
UNKNOWN_FILE = "unknown.gpkg"
IMAGERY_FILES = "imagery-{}.tif"
VIEWS_FILES = "views-{}.tif"
PROJECT_FILE = "project.qgs"
EDITED_FILES = (FIELDS_FILE, UNKNOWN_FILE, SELECTION_FILE)


def package_at(path: Path, resources: ExitStack) -> Path | None:
    """Return the folder of the one package that a folder or a zip holds, if it holds any.

    A zip's layers are unpacked into a folder that lasts as long as `resources`.
    """
    if path.is_dir():
        nested = (file for name in EDITED_FILES for file in path.glob(f"**/{name}"))
        folder = _only_package(path, [file.relative_to(path).as_posix() for file in nested])
        return None if folder is None else path / folder
    if path.suffix.lower() != ".zip" or not zipfile.is_zipfile(path):
        return None
    with zipfile.ZipFile(path) as archive:
        members = {name.replace("\\", "/"): name for name in archive.namelist()}
        folder = _only_package(path, list(members))
        if folder is None:
            return None
        unpacked = Path(resources.enter_context(tempfile.TemporaryDirectory()))
        for name in (*EDITED_FILES, *(f"{name}-wal" for name in EDITED_FILES)):
            if member := members.get(str(folder / name)):
                (unpacked / name).write_bytes(_unzip(archive, member, path))
    return unpacked


def _only_package(path: Path, names: list[str]) -> PurePosixPath | None:
    files = set(map(PurePosixPath, names))
    folders = sorted(
        file.parent
        for file in files
        if file.name == FIELDS_FILE and file.with_name(SELECTION_FILE) in files
    )
    if len(folders) > 1 and folders[0] != PurePosixPath():
        unpack = "Import each" if path.is_dir() else "Unpack it, and import each"
        raise LabelError(f"{path} holds several packages. {unpack}, such as {folders[0]}.")
    return folders[0] if folders else None


def _unzip(archive: zipfile.ZipFile, member: str, path: Path) -> bytes:
    try:
        return archive.read(member)
    except (zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        raise LabelError(
            f"{path} cannot be unpacked ({error}). Unpack it yourself and import the folder, or "
            "have it sent again."
        ) from error
