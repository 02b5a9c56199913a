"""Commands that turn a model into maps, and hand the work on."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from alearn.cli.options import AsJson, AverageViews, Offset, Stacks, WindowA, WindowB, offsets
from alearn.cli.output import conclude
from alearn.words import counted
from alearn.workspace import Workspace

Model = Annotated[
    str | None, Option(help="A checkpoint or a published name. Default: the model in use.")
]
TileSize = Annotated[int | None, Option(help="In pixels, a multiple of 32. Default: 256.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an output that exists.")]


def predict(
    context: Context,
    out: Annotated[
        Path, Option(help="Fields as .parquet, .gpkg, .fgb or .geojson; or classes as .tif.")
    ],
    paths: Stacks = None,
    window_a: WindowA = None,
    window_b: WindowB = None,
    offset: Offset = None,
    model: Model = None,
    tile_size: TileSize = None,
    overwrite: Overwrite = False,
    average_views: AverageViews = False,
    as_json: AsJson = False,
) -> None:
    """Map whole scenes: those named, or else all the workspace's imagery."""
    mapped = Workspace(context.obj).predict(
        *paths or [],
        out=out,
        window_a=window_a,
        window_b=window_b,
        offset=offsets(offset),
        model=model,
        tile_size=tile_size,
        overwrite=overwrite,
        average_views=average_views,
    )
    classes = "the classes (0 background, 1 interior, 2 boundary, 255 no data)"
    what = classes if mapped.fields is None else counted(mapped.fields, "field")
    step = "open it in your GIS; where it is weak, alearn select --within AREA"
    conclude(mapped, as_json, [f"Wrote {what} to {mapped.path}"], step)


def change(
    context: Context,
    earlier: Annotated[str, Argument(help="One year's 8-band stack, or a folder of them.")],
    later: Annotated[str, Argument(help="Another year's, on the same grid.")],
    out: Annotated[
        Path,
        Option(help="The mask as .tif, or the fields as in predict. The other goes beside it."),
    ],
    offset: Annotated[
        str | None,
        Option(metavar="0,1000", help="To take off the pixels of both years, or of each."),
    ] = None,
    model: Model = None,
    tile_size: TileSize = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Find where fields came or went between two years."""
    changed = Workspace(context.obj).change(
        earlier,
        later,
        out=out,
        offset=offsets(offset),
        model=model,
        tile_size=tile_size,
        overwrite=overwrite,
    )
    lines = [
        f"{changed.hectares:,.1f} ha changed: {changed.mask}",
        f"That touches {counted(changed.fields, 'field')} of the two years: {changed.layer}",
    ]
    conclude(changed, as_json, lines, "check both against the imagery in your GIS")


def export(
    context: Context,
    folder: Annotated[Path, Argument(metavar="DIR", help="A new folder.")],
    as_json: AsJson = False,
) -> None:
    """Write the labelled chips in FTW's layout, with their polygons, the model and its card."""
    exported = Workspace(context.obj).export(folder)
    model = " and the model" if exported.model else ""
    line = f"Wrote {counted(exported.chips, 'chip')}{model} to {exported.folder}"
    step = f"share it; alearn add {shlex.quote(str(folder))} reads it into another workspace"
    conclude(exported, as_json, [line], step)
