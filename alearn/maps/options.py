"""The options of `predict` and `change`."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from pathlib import Path
from typing import Annotated

from alearn.evaluation.options import ZonesOption
from alearn.imagery.options import READING, ImageryOptions, ReadingOptions
from alearn.model.options import AverageViewsOption, SchedulerOption
from alearn.options import SPEED, Argument, Option, Options

MODEL = "Model"


class MapOptions(Options):
    """The options that `predict` and `change` share."""

    _: KW_ONLY
    out: Annotated[Path, Option("FILE")]
    """The file to write: fields in a vector format such as .gpkg, or a .tif raster."""
    overwrite: bool = False
    """Replace the output if it exists."""
    model_only: bool = False
    """Write the model's fields everywhere, also where people have checked."""
    model: Annotated[str | None, Option("CKPT", MODEL)] = None
    """A checkpoint or a published model. By default, the model in use."""
    tile_size: Annotated[int | None, Option("PX", MODEL)] = None
    """The side of a tile, a multiple of 32. The default is 256."""


class PredictOptions(ZonesOption, AverageViewsOption, SchedulerOption, ImageryOptions, MapOptions):
    """The options of `predict`."""

    _: KW_ONLY
    view: bool = False
    """Also write a map page that opens offline."""
    year: int | None = None
    """The year to map, if there are several."""
    farms: Annotated[Path | None, Option("FILE")] = None
    """Write each farm's plots. Give polygons, or a spreadsheet of points or WKT."""
    eudr: bool = False
    """With farms, write GeoJSON for an EUDR statement. Every farm must be fully checked."""
    within: Annotated[Path | None, Option("LAYER")] = None
    """Keep only the fields whose middle lies in these polygons."""
    min_probability: Annotated[float | None, Option("0.5")] = None
    """Keep only the fields that are at least this likely to be right."""
    fast: Annotated[bool, Option(group=SPEED)] = False
    """Run the model in int8, and report how much that changes."""

    @property
    def page(self) -> Path:
        """Return the path of the map page."""
        return self.out.with_name(f"{self.out.stem}.map.html")

    @property
    def table(self) -> Path:
        """Return the path of the table of zones or farms."""
        return self.out.with_name(f"{self.out.stem}.hectares.csv")


class ChangeOptions(ReadingOptions, MapOptions):
    """The options of `change`. Two offsets are for the two years, and not for the windows."""

    earlier: Annotated[str | None, Argument()] = None
    """The earlier year's 8-band stack, or a folder of them."""
    later: Annotated[str | None, Argument()] = None
    """The later year's, on the same grid."""
    _: KW_ONLY
    years: Annotated[Sequence[int], Option("2023,2024", commas=True)] = ()
    """Two years of the workspace, or the years of the given imagery."""
    offset: Annotated[Sequence[float], Option("0,1000", READING, commas=True)] = ()
    """The offset to subtract from the pixels, or one for each year."""
    window_a: Annotated[Sequence[str], Option("PATH", READING)] = ()
    """The earlier season. Give it twice, the earlier year first."""
    window_b: Annotated[Sequence[str], Option("PATH", READING)] = ()
    """The later season, also twice."""
