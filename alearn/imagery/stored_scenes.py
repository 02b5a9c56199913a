"""Converts scenes to and from their stored rows, and decides whether two scenes are the same."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from affine import Affine

from alearn.digests import digest
from alearn.imagery.fingerprint import Fingerprint
from alearn.imagery.scenes import Part, Scene, grid_difference
from alearn.imagery.stamps import sample, stamp
from alearn.store import SceneRow
from alearn.store.tables import File
from connectors.locations import locate, stored_location


def row_of(scene: Scene, root: Path, retain: bool) -> SceneRow:
    """Return the row that stores a scene."""
    return SceneRow(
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


def scene_of(stored: SceneRow, root: Path) -> Scene:
    """Return the scene that a row stores."""
    return Scene(
        tuple(part_of(file, root) for file in stored.files),
        stored.crs,
        Affine(*stored.transform),
        stored.width,
        stored.height,
        tuple(stored.gains),
        tuple(stored.offsets),
        stored.reflectance,
        locate(stored.mask["path"], root) if stored.mask else None,
        nodata=stored.nodata,
        year=stored.year,
    )


def file_of(part: Part, root: Path) -> File:
    """Return the stored form of a part, with what is needed to notice changes to its file."""
    file = File(
        path=stored_location(part.location, root),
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
    """Return the part that a stored file describes."""
    fingerprint = None
    if "pixels" in file:
        fingerprint = Fingerprint(tuple(file["pixels"]), tuple(file["values"]))
    location = locate(file["path"], root)
    return Part(location, tuple(file["bands"]), file.get("member", ""), fingerprint)


def files_of(stored: SceneRow) -> list[File]:
    """Return a scene's files, including its mask if it has one."""
    return [*stored.files, stored.mask] if stored.mask else stored.files


class SceneIndex:
    """An index of scenes by grid and by each window's pixels, in any file or band order."""

    def __init__(self, all_stored: Iterable[SceneRow], root: Path) -> None:
        self._root = root
        self._by_key = defaultdict[str, list[SceneRow]](list)
        for stored in all_stored:
            self.add(stored)

    def add(self, stored: SceneRow) -> None:
        """Add a scene to the index."""
        for key in filter(None, (pixels_key(stored), _bytes_key(stored), _files_key(stored))):
            self._by_key[key].append(stored)

    def same_as(self, stored: SceneRow) -> SceneRow | None:
        """Return the indexed scene that is the same as one of this or another workspace.

        A scene stored in an older format is compared by its bytes until it gets a fingerprint.
        """
        pixels = pixels_key(stored)
        by_bytes = self._by_key.get(_bytes_key(stored), [])
        candidates = [
            *self._by_key.get(pixels, []),
            *(known for known in by_bytes if not (pixels and pixels_key(known))),
        ]
        scene = scene_of(stored, self._root)
        same = (c for c in candidates if not grid_difference(scene_of(c, self._root), scene))
        # An earlier version may have stored one image twice, under two paths.
        return max(
            same, key=lambda known: known.files[0]["path"] == stored.files[0]["path"], default=None
        )

    def row_for(self, scene: Scene) -> SceneRow | None:
        """Return the indexed row of an opened scene, if there is one."""
        return self.same_as(row_of(scene, self._root, retain=False))

    def as_added(self, scene: Scene) -> Scene | None:
        """Return the indexed scene with the same pixels or files, as this workspace reads it."""
        given = row_of(scene, self._root, retain=False)
        stored = self.same_as(given)
        if stored is None and len(unchanged := self._by_key.get(_files_key(given), [])) == 1:
            (stored,) = unchanged  # the same files, added with other --bands
        return scene_of(stored, self._root) if stored and pixels_key(stored) else None


def _band_digests(stored: SceneRow) -> list[str]:
    return [band for file in stored.files for band in file.get("pixels", ())]


def replace_files(stored: SceneRow, files: list[File]) -> None:
    """Give a scene other files, and record the digest of its old pixels if they change."""
    before = pixels_key(stored)
    stored.files = files
    if before and before != pixels_key(stored):
        stored.earlier_pixels = [*stored.earlier_pixels, before]


def scene_digest(stored: SceneRow) -> str:
    """Return a digest of a scene's pixels and of how they are read."""
    pixels = _band_digests(stored) or _bytes_key(stored)
    return digest(pixels, stored.gains, stored.offsets, stored.nodata, stored.reflectance)


def pixels_key(stored: SceneRow) -> str:
    """Return a digest of a scene's pixels in any band order, or "" without a fingerprint."""
    bands = _band_digests(stored)
    is_known = all("pixels" in file for file in stored.files)
    return digest(sorted(bands[:4]), sorted(bands[4:])) if is_known else ""


def _bytes_key(stored: SceneRow) -> str:
    """Return a digest of a scene's bytes. A VRT's bytes are not its pixels, so its path counts."""
    paths = [file["path"] for file in stored.files if file["path"].lower().endswith(".vrt")]
    return digest([file["sample"] for file in stored.files], paths)


def _files_key(stored: SceneRow) -> str:
    return digest([(file["path"], file["stamp"]) for file in stored.files])
