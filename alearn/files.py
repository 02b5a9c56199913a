"""Writes files so that they appear complete or not at all."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from alearn.errors import OutputError

JOURNAL_SUFFIXES = ("-wal", "-shm", "-journal")
INDEXES = {".shp": (".qix", ".sbn", ".sbx"), ".tif": (".tif.aux.xml", ".tif.ovr", ".tif.msk")}
"""The files that a GIS makes beside a layer, which become wrong when the layer is replaced."""


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path with the same name, which becomes `path` if the block succeeds.

    Side-car files written next to the temporary path, such as a shapefile's, move with it.
    """
    if path.is_dir():
        raise IsADirectoryError(errno.EISDIR, "it is a folder, not a file", str(path))
    with scratch_beside(path) as scratch:
        yield scratch / path.name
        require_free_space(path.parent)
        targets = {written: path.with_name(written.name) for written in scratch.iterdir()}
        for target in targets.values():
            require_closed(target)
        for target in targets.values():
            stale = [target.with_suffix(suffix) for suffix in INDEXES.get(target.suffix, ())]
            for file in (*journals_of(target), *stale):
                file.unlink(missing_ok=True)
        for written, target in targets.items():
            written.replace(target)


def journals_of(path: Path) -> list[Path]:
    """Return the files that SQLite keeps beside a GeoPackage while a program has it open."""
    return [journal for end in JOURNAL_SUFFIXES if (journal := Path(f"{path}{end}")).exists()]


def require_closed(path: Path) -> None:
    """Refuse to replace an open GeoPackage, whose journal would be applied to the new file."""
    if path.exists() and (journals := journals_of(path)):
        raise OutputError(
            f"{path} is open in another program, such as QGIS, and replacing it now would damage "
            "it. Close it there, or choose another name. If it is already closed, delete it and "
            f"{journals[0].name}."
        )


@contextmanager
def scratch_beside(path: Path, kind: str = "partial", resumable: bool = False) -> Iterator[Path]:
    """Yield an empty, hidden folder for temporary files beside `path`.

    Concurrent runs each get their own. The next run deletes what a killed run left, or continues
    from it if the work is `resumable`.
    """
    for number in count():
        slot = path.with_name(f".{kind}-{number}-{path.name}")
        slot.mkdir(parents=True, exist_ok=True)
        with suppress(Timeout):
            lock = FileLock(slot / "lock", blocking=False).acquire()
            break
    scratch = slot / "files"
    try:
        with lock:
            if not resumable:
                shutil.rmtree(scratch, ignore_errors=True)
            scratch.mkdir(parents=True, exist_ok=True)
            is_finished = False
            try:
                yield scratch
                is_finished = True
            finally:
                if is_finished or not resumable or not any(scratch.iterdir()):
                    shutil.rmtree(scratch, ignore_errors=True)
    finally:
        with suppress(OSError):  # another run has taken the slot, or it holds work to resume
            (slot / "lock").unlink(missing_ok=True)
            slot.rmdir()


def require_free_space(folder: Path) -> None:
    """Raise an error if the disk is full, since GDAL may leave a file incomplete silently."""
    usage = shutil.disk_usage(folder)
    if usage.total and usage.free < 2**16:
        raise OSError(errno.ENOSPC, "the disk is full", str(folder))


def require_finished(*paths: Path) -> None:
    """Raise an error if a file cannot grow, since GDAL may then have left it incomplete."""
    for path in paths:
        size = path.stat().st_size
        try:
            with path.open("ab") as file:
                file.write(bytes(2**16))
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(path)) from error
        finally:
            os.truncate(path, size)


def write_text(path: Path, text: str) -> None:
    """Write a UTF-8 text file atomically."""
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def rename_to_keep(path: Path) -> Path:
    """Rename a file and its side-cars to an unused `NAME.kept-N`, and return the new path."""
    names = (path.with_name(f"{path.stem}.kept-{number}{path.suffix}") for number in count(1))
    kept = next(name for name in names if not name.exists())
    for journal in JOURNAL_SUFFIXES:
        with suppress(FileNotFoundError):
            Path(f"{path}{journal}").rename(f"{kept}{journal}")
    if path.suffix.lower() == ".shp":
        for suffix in (".shx", ".dbf", ".prj", ".cpg"):
            with suppress(FileNotFoundError):
                path.with_suffix(suffix).rename(kept.with_suffix(suffix))
    return path.rename(kept)
