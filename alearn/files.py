"""Files that appear whole or not at all."""

import errno
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path of the same name, which becomes `path` if the block succeeds.

    Side-car files written next to the scratch path, as a shapefile's are, move with it.
    """
    if path.is_dir():
        raise IsADirectoryError(errno.EISDIR, "it is a folder, where a file is needed", str(path))
    with scratch_beside(path) as scratch:
        yield scratch / path.name
        require_room(scratch)
        for written in list(scratch.iterdir()):
            written.replace(path.with_name(written.name))


@contextmanager
def scratch_beside(path: Path, kind: str = "partial") -> Iterator[Path]:
    """A hidden folder for work on `path`. What a killed run left in it goes with the next run."""
    scratch = path.with_name(f".{kind}-{path.name}")
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(parents=True)
    try:
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def require_room(folder: Path) -> None:
    """GDAL can close a file that it could not finish without a word, so look at the disk."""
    usage = shutil.disk_usage(folder)
    if usage.total and usage.free < 2**16:
        raise OSError(errno.ENOSPC, "the disk is full", str(folder.parent))


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")
