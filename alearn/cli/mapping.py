"""Commands that turn a model into maps, and hand the work on."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from alearn.cli.options import (
    AsJson,
    AverageViews,
    Bands,
    Nodata,
    Offset,
    ReflectanceScale,
    Scheduler,
    Stacks,
    WindowA,
    WindowB,
    Zones,
    integers,
    reading,
)
from alearn.cli.output import conclude
from alearn.results import Changed, Mapped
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
        Path,
        Option(help="Fields as .gpkg, .parquet, .fgb, .geojson, .shp or .kml; classes as .tif."),
    ],
    paths: Stacks = None,
    year: Annotated[int | None, Option(help="The one to map, where there are several.")] = None,
    within: Annotated[
        Path | None, Option(metavar="LAYER", help="Only the fields in these polygons.")
    ] = None,
    min_probability: Annotated[
        float | None, Option(metavar="0.5", help="Only the fields this likely to be right.")
    ] = None,
    zones: Zones = None,
    view: Annotated[bool, Option("--view", help="Also write a map page to open offline.")] = False,
    window_a: WindowA = None,
    window_b: WindowB = None,
    offset: Offset = None,
    reflectance_scale: ReflectanceScale = None,
    nodata: Nodata = None,
    bands: Bands = None,
    model: Model = None,
    tile_size: TileSize = None,
    overwrite: Overwrite = False,
    average_views: AverageViews = False,
    fast: Annotated[
        bool, Option("--fast", help="Run the model in int8, and say how far that differs.")
    ] = False,
    scheduler: Scheduler = None,
    as_json: AsJson = False,
) -> None:
    """Map whole scenes: those named, or else all the workspace's imagery."""
    mapped = Workspace(context.obj).predict(
        *paths or [],
        out=out,
        window_a=window_a,
        window_b=window_b,
        **reading(offset, reflectance_scale, nodata, bands),
        model=model,
        tile_size=tile_size,
        overwrite=overwrite,
        average_views=average_views,
        year=year,
        within=within,
        min_probability=min_probability,
        zones=zones,
        view=view,
        fast=fast,
        scheduler=scheduler,
    )
    step = "open it in your GIS; where it is weak, alearn select --within AREA"
    if mapped.view:
        step = (
            f"open {mapped.view}; mark where it is weak, and alearn select --within marks.geojson"
        )
    conclude(mapped, as_json, _describe_map(mapped) + _describe_agreement(mapped), step)


def change(
    context: Context,
    out: Annotated[
        Path,
        Option(help="The mask as .tif, or the fields as in predict. The other goes beside it."),
    ],
    earlier: Annotated[
        str | None, Argument(help="One year's 8-band stack, or a folder of them.")
    ] = None,
    later: Annotated[str | None, Argument(help="Another year's, on the same grid.")] = None,
    years: Annotated[
        str | None,
        Option(metavar="2023,2024", help="Two of the workspace's, or the imagery's own."),
    ] = None,
    window_a: Annotated[
        list[str] | None, Option(help="The earlier season. Give it twice, the earlier year first.")
    ] = None,
    window_b: Annotated[list[str] | None, Option(help="The later season, twice too.")] = None,
    offset: Annotated[
        str | None,
        Option(metavar="0,1000", help="To take off the pixels of both years, or of each."),
    ] = None,
    reflectance_scale: ReflectanceScale = None,
    nodata: Nodata = None,
    bands: Bands = None,
    model: Model = None,
    tile_size: TileSize = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Find the farmland that is new, lost, split or joined between two years."""
    changed = Workspace(context.obj).change(
        earlier,
        later,
        years=integers(years or "", "--years", "2023,2024"),
        window_a=window_a or (),
        window_b=window_b or (),
        out=out,
        **reading(offset, reflectance_scale, nodata, bands),
        model=model,
        tile_size=tile_size,
        overwrite=overwrite,
    )
    conclude(
        changed, as_json, _describe_change(changed), "check both against the imagery in your GIS"
    )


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


def _describe_agreement(mapped: Mapped) -> list[str]:
    if (sample := mapped.agreement) is None:
        return []
    return [
        f"On {sample.tiles} tiles at random, --fast gave {sample.pixels:.1%} of the pixels their "
        f"exact class, and matched {sample.matched:,} of {counted(sample.fields, 'exact field')}."
    ]


def _describe_map(mapped: Mapped) -> list[str]:
    if mapped.fields is None:
        classes = "0 background, 1 interior, 2 boundary, 255 no data"
        return [f"Wrote the classes ({classes}) to {mapped.path}"]
    lines = [
        f"Wrote {counted(mapped.fields, 'field')} of {mapped.hectares:,.1f} ha to {mapped.path}"
    ]
    for cost in mapped.filters:
        dropped = (
            f"--{cost.filter} left out {counted(cost.fields, 'field')} of {cost.hectares:,.1f} ha"
        )
        if cost.set:
            lines.append(
                f"{dropped}. On {cost.set}, that loses {cost.recall_lost:.0%} of the right fields."
            )
        else:
            lines.append(
                f"{dropped} that cross its border with their middle outside. That loses about "
                f"{cost.recall_lost:.0%} of the right fields that touch it."
            )
    if farmland := mapped.farmland:
        low, high = farmland.interval
        lines.append(
            f"Corrected by the test labels of {farmland.blocks} blocks, this ground has "
            f"{farmland.hectares:,.0f} ha of farmland (95%: {low:,.0f} to {high:,.0f})."
        )
    return lines + mapped.notes


def _describe_change(changed: Changed) -> list[str]:
    kinds = ", ".join(f"{hectares:,.1f} ha {kind}" for kind, hectares in changed.changes.items())
    lines = [f"Farmland: {kinds}."]
    if changed.replaced:
        covers = "; ".join(
            f"{name}: {hectares:,.1f} ha" for name, hectares in changed.replaced.items()
        )
        lines.append(f"The new farmland, by the land cover that it replaced: {covers}.")
    masks = ", ".join(map(str, changed.masks))
    return [
        *lines,
        f"{counted(changed.fields, 'field')} of the two years: {changed.layer}",
        f"The mask of the strongest change has {changed.hectares:,.1f} ha: {masks}",
        *changed.notes,
    ]
