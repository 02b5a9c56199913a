"""Reads Sentinel-2 products in ESA's format: a .SAFE folder, or a zip of one."""

import re
import zipfile
from dataclasses import dataclass
from pathlib import Path

from connectors.errors import RasterError

BANDS = ("B04", "B03", "B02", "B08")
CREDIT = "Contains modified Copernicus Sentinel data"
OFFSET = 1000
FIRST_BASELINE_WITH_OFFSET = 400


@dataclass(frozen=True)
class Product:
    """A product is one Sentinel-2 tile on one day, as ESA distributes it."""

    members: tuple[str, ...]  # the files of red, green, blue and NIR within it
    offset: float | None  # what to subtract from the pixels, if that is known
    year: int | None

    @property
    def is_surface_reflectance(self) -> bool:
        """Return whether the product is Level-2A rather than Level-1C."""
        return self.members[0].endswith("_10m.jp2")


def is_product(path: Path) -> bool:
    """Return whether a path is a zip file or a folder with a product's layout."""
    return path.suffix.lower() == ".zip" or any(path.glob("GRANULE/*/IMG_DATA"))


def read_product(path: Path) -> Product:
    """Return a product's band files, offset and year, without reading its pixels."""
    try:
        names, metadata = _contents(path)
    except zipfile.BadZipFile as error:
        raise RasterError(path, "is not a complete zip file. Download it again.") from error
    members = []
    for band in BANDS:
        found = [name for name in names if re.search(rf"IMG_DATA/.*_{band}(_10m)?\.jp2$", name)]
        if len(found) != 1:
            raise RasterError(
                path,
                f"has {len(found)} files of the band {band} at 10 m, but a Sentinel-2 product has "
                "one. Download it again, or unpack it and give the image files themselves.",
            )
        members += found
    year = re.search(r"_(20\d\d)\d{4}T\d{6}_B0", members[0])
    offset = _offset(metadata, f"{path.name}/{members[0]}")
    return Product(tuple(members), offset, int(year[1]) if year else None)


def _contents(path: Path) -> tuple[list[str], bytes]:
    """Return the names of a product's files, and its metadata XML."""
    if path.is_dir():
        names = [file.relative_to(path).as_posix() for file in path.rglob("*.jp2")]
        return _visible(names), b"".join(file.read_bytes() for file in path.glob("MTD_MSIL*.xml"))
    with zipfile.ZipFile(path) as archive:
        names = _visible(archive.namelist())
        xml_files = (name for name in names if re.search(r"MTD_MSIL\w+\.xml$", name))
        return names, b"".join(map(archive.read, xml_files))


def _visible(names: list[str]) -> list[str]:
    return [name for name in names if "/." not in name]


def _offset(metadata: bytes, name: str) -> float | None:
    """Return the offset in the metadata, or else that of the processing baseline in the name."""
    if stated := re.search(rb"_ADD_OFFSET band_id=.3.>\s*(-?\d+)", metadata):
        return -float(stated[1])
    if baseline := re.search(r"_N(\d{4})_R", name):
        return OFFSET * (int(baseline[1]) >= FIRST_BASELINE_WITH_OFFSET)
    return 0 if metadata else None
