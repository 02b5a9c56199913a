"""Scenes as the database holds them, and the rule for whether two scenes are the same."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from affine import Affine

from alearn.chips.fingerprint import Fingerprint
from alearn.chips.scenes import Part, Scene, grid_difference
from alearn.digests import digest
from alearn.store.tables import File, Source
from connectors.locations import Location, locate, portable
from connectors.rasters import files_behind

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
    if part.fingerprint:
        file["pixels"] = list(part.fingerprint.bands)
        file["values"] = list(part.fingerprint.values)
    return file


def part_of(file: File, root: Path) -> Part:
    fingerprint = None
    if "pixels" in file:
        fingerprint = Fingerprint(tuple(file["pixels"]), tuple(file["values"]))
    location = locate(file["path"], root)
    return Part(location, tuple(file["bands"]), file.get("member", ""), fingerprint)


def stamp(location: Location) -> str:
    """Changes whenever a file or a VRT's source is written. A URL is trusted to stay as it is."""
    if isinstance(location, str):
        return location
    own, *sources = (Path(file).stat() for file in files_behind(location))
    of_sources = [(status.st_size, status.st_mtime_ns) for status in sources]
    return f"{own.st_size} {own.st_mtime_ns}" + (f" {digest(of_sources)}" if sources else "")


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


class SceneIndex:
    """Finds scenes again by what they show. A path is only where a scene was last seen.

    Two scenes are the same if they have one grid and each window has the same pixels, in any
    order of its bands.
    """

    def __init__(self, sources: Iterable[Source], root: Path) -> None:
        self._root = root
        self._by_key = defaultdict[str, list[Source]](list)
        for source in sources:
            self.add(source)

    def add(self, source: Source) -> None:
        for key in filter(None, (pixels_key(source), _bytes_key(source), _files_key(source))):
            self._by_key[key].append(source)

    def same_as(self, source: Source) -> Source | None:
        """Return the known scene that is the same as one of this or another workspace.

        A scene of an older format has no fingerprint until its files have been seen again. Till
        then, the files' bytes stand in.
        """
        pixels = pixels_key(source)
        by_bytes = self._by_key.get(_bytes_key(source), [])
        candidates = [
            *self._by_key.get(pixels, []),
            *(known for known in by_bytes if not (pixels and pixels_key(known))),
        ]
        scene = scene_of(source, self._root)
        same = (c for c in candidates if not grid_difference(scene_of(c, self._root), scene))
        # An earlier version may have stored one image twice, under two paths.
        return max(
            same, key=lambda known: known.files[0]["path"] == source.files[0]["path"], default=None
        )

    def source_for(self, scene: Scene) -> Source | None:
        return self.same_as(source_of(scene, self._root, retain=False))

    def as_added(self, scene: Scene) -> Scene | None:
        """Return the known scene with these pixels or these very files, as it is read here."""
        given = source_of(scene, self._root, retain=False)
        source = self.same_as(given)
        if source is None and len(unchanged := self._by_key.get(_files_key(given), [])) == 1:
            (source,) = unchanged  # the same files, added with other --bands
        return scene_of(source, self._root) if source and pixels_key(source) else None


def band_digests(source: Source) -> list[str]:
    return [band for file in source.files for band in file.get("pixels", ())]


def replace_files(source: Source, files: list[File]) -> None:
    """Give a scene other files, and remember its pixels if they change."""
    before = pixels_key(source)
    source.files = files
    if before and before != pixels_key(source):
        source.earlier_pixels = [*source.earlier_pixels, before]


def content_of(source: Source) -> str:
    """Return a digest of a scene's pixels and of how they are read."""
    pixels = band_digests(source) or _bytes_key(source)
    return digest(pixels, source.gains, source.offsets, source.nodata, source.reflectance)


def pixels_key(source: Source) -> str:
    """Return a digest of a scene's pixels, in any order of a window's bands, if it has one."""
    bands = band_digests(source)
    is_known = all("pixels" in file for file in source.files)
    return digest(sorted(bands[:4]), sorted(bands[4:])) if is_known else ""


def _bytes_key(source: Source) -> str:
    """A VRT's own bytes say nothing of its pixels, so its path counts too."""
    paths = [file["path"] for file in source.files if file["path"].lower().endswith(".vrt")]
    return digest([file["sample"] for file in source.files], paths)


def _files_key(source: Source) -> str:
    return digest([(file["path"], file["stamp"]) for file in source.files])
