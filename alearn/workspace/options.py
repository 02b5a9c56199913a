"""The options of `init`, `add` and `export`."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from pathlib import Path
from typing import Annotated

from alearn.imagery.options import ImageryOptions
from alearn.labels.options import SurveyOptions
from alearn.options import Argument, Option, Options

LANDCOVER = "Land cover"
FIXED = "Chips and masks"
SPLITS = "Splits and corrections"


class InitOptions(Options):
    """The options of `init`."""

    folder: Annotated[Path, Argument("[DIR]")] = Path()
    """The workspace's folder. It is made if it is missing."""
    _: KW_ONLY
    base: Annotated[str, Option("MODEL")]
    """A checkpoint, a published model such as trazo3, or imagenet:ENCODER."""
    preset: Annotated[str | None, Option("NAME")] = None
    """soy (the default), pasture or oil-palm."""
    landcover: Annotated[Sequence[str], Option("PATH")] = ()
    """A land-cover raster, as a file, URL or folder. Repeat it for several."""
    from_: Annotated[Path | None, Option("WORKSPACE")] = None
    """Take over this workspace's imagery, labels and settings."""
    year: Annotated[int | None, Option(group=LANDCOVER)] = None
    """The year to use, if the land cover is a stack of years."""
    agriculture: Annotated[Sequence[int] | None, Option("18,39", LANDCOVER, commas=True)] = None
    """The codes that count as farmland. By default, the preset's."""
    chip_size: Annotated[int | None, Option("PX", FIXED)] = None
    """The side of a chip, a multiple of 32. The default is 256."""
    min_field_area: Annotated[float | None, Option("M2", FIXED)] = None
    """The area of the smallest field. The default is 4000."""
    upsample: Annotated[int | None, Option("N", FIXED)] = None
    """How many times to enlarge imagery. By default, as the base expects."""
    boundary_width: Annotated[float | None, Option("PX", FIXED)] = None
    """The width of boundaries in masks. By default, as the base expects."""


class AddOptions(SurveyOptions, ImageryOptions):
    """The options of `add`."""

    _: KW_ONLY
    year: int | None = None
    """The year of the harvest. By default, the one in the files' tags."""
    fields: Annotated[Path | None, Option("LAYER")] = None
    """The fields on this imagery, if it is surveyed already."""
    sheet: Annotated[Path | None, Option("FILE.html")] = None
    """Write a page that shows how the imagery is read."""
    splits: Annotated[Path | None, Option("LAYER", SPLITS)] = None
    """Polygons whose column `split` says val or test."""
    retain: Annotated[bool, Option(group=SPLITS)] = False
    """The imagery is from the base's own region, which training should not forget."""
    correct: Annotated[bool, Option(group=SPLITS)] = False
    """Change the year, bands or pixels of imagery that was added before."""


class ExportOptions(Options):
    """The options of `export`."""

    folder: Annotated[Path, Argument("DIR")]
    """A new or empty folder."""
