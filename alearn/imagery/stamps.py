"""Cheap ways to tell whether a file has been written to, or is a copy of another."""

import hashlib
from pathlib import Path

from alearn.digests import digest
from connectors.locations import Location
from connectors.rasters import source_files

PIECES = 16
PIECE_BYTES = 4096


def stamp(location: Location) -> str:
    """Return a text that changes when a file or a VRT's source is written. A URL's never does."""
    if isinstance(location, str):
        return location
    own, *sources = (Path(file).stat() for file in source_files(location))
    of_sources = [(status.st_size, status.st_mtime_ns) for status in sources]
    return f"{own.st_size} {own.st_mtime_ns}" + (f" {digest(of_sources)}" if sources else "")


def sample(location: Location) -> str:
    """Return a digest of pieces from all over a file, which is the same for a copy of it."""
    if isinstance(location, str):
        return location
    size = location.stat().st_size
    hashed = hashlib.sha256(str(size).encode())
    with location.open("rb") as file:
        for piece in range(PIECES + 1):
            file.seek(max(size - PIECE_BYTES, 0) * piece // PIECES)
            hashed.update(file.read(PIECE_BYTES))
    return hashed.hexdigest()[:16]
