"""Scenes as the database holds them, and whether their files are still what was added."""

import hashlib
from collections.abc import Iterable, Sequence
from pathlib import Path

from affine import Affine

from alearn.chips.scenes import Part, Scene
from alearn.digests import digest
from alearn.store.tables import File, Source
from connectors.locations import Location, locate, portable

PIECES = 16
PIECE_BYTES = 4096


def source_of(scene: Scene, root: Path, retain: bool) -> Source:
    return Source(
        files=[file_of(part, root) for part in scene.parts],
        mask=file_of(Part(scene.mask, (1,)), root) if scene.mask else None,
        gains=list(scene.gains),
        offsets=list(scene.offsets),
        reflectance=scene.reflectance,
        crs=scene.crs,
        transform=list(scene.transform[:6]),
        width=scene.width,
        height=scene.height,
        retain=retain or scene.retain,
        nodata=scene.nodata,
        year=scene.year,
    )


def scene_of(source: Source, root: Path) -> Scene:
    return Scene(
        tuple(part_of(file, root) for file in source.files),
        source.crs,
        Affine(*source.transform),
        source.width,
        source.height,
        tuple(source.gains),
        tuple(source.offsets),
        source.reflectance,
        locate(source.mask["path"], root) if source.mask else None,
        nodata=source.nodata,
        year=source.year,
    )


def file_of(part: Part, root: Path) -> File:
    file = File(
        path=portable(part.location, root),
        bands=list(part.bands),
        stamp=stamp(part.location),
        sample=sample(part.location),
    )
    if part.member:
        file["member"] = part.member
    return file


def part_of(file: File, root: Path) -> Part:
    return Part(locate(file["path"], root), tuple(file["bands"]), file.get("member", ""))


def stamp(location: Location) -> str:
    """Changes whenever a file is written. A URL is trusted to stay as it is."""
    if isinstance(location, str):
        return location
    status = location.stat()
    return f"{status.st_size} {status.st_mtime_ns}"


def sample(location: Location) -> str:
    """The same for a file and its copy: a digest of pieces from all over it."""
    if isinstance(location, str):
        return location
    size = location.stat().st_size
    hashed = hashlib.sha256(str(size).encode())
    with location.open("rb") as file:
        for piece in range(PIECES + 1):
            file.seek(max(size - PIECE_BYTES, 0) * piece // PIECES)
            hashed.update(file.read(PIECE_BYTES))
    return hashed.hexdigest()[:16]


def files_of(source: Source) -> list[File]:
    return [*source.files, source.mask] if source.mask else source.files


def identities(source: Source, root: Path) -> list[str]:
    """A scene is known again by its paths, and by its content under any others."""
    grid = source.crs, source.transform
    return [
        digest([str(locate(file["path"], root)) for file in source.files]),
        digest([file["sample"] for file in source.files], grid),
    ]


def known_as(scenes: Sequence[Scene], sources: Iterable[Source], root: Path) -> list[Source | None]:
    """The source that each scene is, if it is one of them."""
    known = {key: source for source in sources for key in identities(source, root)}
    keys = (identities(source_of(scene, root, retain=False), root) for scene in scenes)
    return [known.get(by_path) or known.get(by_content) for by_path, by_content in keys]
