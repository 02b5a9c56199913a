"""The options of `fetch` and `relink`, and those that say how imagery is read."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from pathlib import Path
from typing import Annotated

from alearn.errors import WorkspaceError
from alearn.options import Argument, Option, Options

READING = "Imagery in other forms"
CATALOGUE = "Dates and catalogue"


class ReadingOptions(Options):
    """How to read imagery whose files do not say so themselves."""

    _: KW_ONLY
    offset: Annotated[Sequence[float], Option("1000", READING, commas=True)] = ()
    """The offset to subtract from the pixels, or one for each window."""
    reflectance_scale: Annotated[Sequence[float], Option("65535", READING, commas=True)] = ()
    """The pixel value of full reflectance, or one for each window, colour or band."""
    nodata: Annotated[float | None, Option("9999", READING)] = None
    """The no-data value, if no tag names it."""
    bands: Annotated[Sequence[int], Option("3,2,1,4", READING, commas=True)] = ()
    """The band numbers of R, G, B and NIR, from 1. A stack takes eight."""


class ImageryOptions(ReadingOptions):
    """The imagery that a command is given, as stacks or as a pair of windows."""

    paths: Annotated[Sequence[str], Argument()] = ()
    """8-band stacks (window A first), their URLs, folders of them, or FTW folders."""
    _: KW_ONLY
    window_a: Annotated[str | None, Option("PATH", READING)] = None
    """The earlier season, as a file, a folder, or a .SAFE product or its zip."""
    window_b: Annotated[str | None, Option("PATH", READING)] = None
    """The later season, on the same grid."""


class FetchOptions(Options):
    """The options of `fetch`."""

    area: Annotated[str | Path | Sequence[float], Argument()]
    """A vector file, or WEST,SOUTH,EAST,NORTH in degrees."""
    year: int
    """The year of the harvest. In the south, sowing is the year before."""
    _: KW_ONLY
    dry_run: bool = False
    """Only show the dates and the size."""
    dates_a: Annotated[str | None, Option("START/END", CATALOGUE)] = None
    """The period of window A. By default it depends on the latitude."""
    dates_b: Annotated[str | None, Option("START/END", CATALOGUE)] = None
    """The period of window B."""
    stac: Annotated[str, Option("URL", CATALOGUE)] = "earth-search"
    """The URL of a STAC API, or earth-search, planetary-computer or copernicus."""
    collection: Annotated[str, Option("NAME", CATALOGUE)] = "sentinel-2-l2a"
    """Its Sentinel-2 L2A collection."""


class RelinkOptions(Options):
    """The options of `relink`."""

    places: Annotated[Sequence[Path], Argument()] = ()
    """Folders to search, or the files themselves."""
    _: KW_ONLY
    forget: bool = False
    """Remove missing imagery that no round has used."""

    def __post_init__(self) -> None:
        if self.forget and self.places:
            raise WorkspaceError("Either name where to look, or give --forget; not both.")
