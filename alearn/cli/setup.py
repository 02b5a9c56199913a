"""Commands that make a workspace and say how it stands."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from alearn.cli.options import (
    AsJson,
    Bands,
    Complete,
    Nodata,
    Offset,
    PresenceOnly,
    ReflectanceScale,
    Unknown,
    WindowA,
    WindowB,
    integers,
    reading,
)
from alearn.cli.output import (
    conclude,
    next_step,
    say,
    show_evaluation,
    show_json,
    show_table,
)
from alearn.results import Added, RoundStatus, Status
from alearn.words import counted, duration
from alearn.workspace import COLLECTION, EARTH_SEARCH, Workspace


def init(
    context: Context,
    base: Annotated[
        str,
        Option(
            help="A checkpoint's path, a published name (trazo3, prue-b3), or imagenet:ENCODER."
        ),
    ],
    folder: Annotated[Path, Argument(metavar="[DIR]", help="Made if it is missing.")] = Path(),
    preset: Annotated[str | None, Option(help="soy (the default), pasture or oil-palm.")] = None,
    landcover: Annotated[
        list[str] | None,
        Option(help="A land-cover raster as downloaded: a file, URL or folder. May repeat."),
    ] = None,
    year: Annotated[int | None, Option(help="Its year, if it is a stack of years.")] = None,
    agriculture: Annotated[
        str | None, Option(metavar="18,39", help="Its farming codes. Default: the preset's.")
    ] = None,
    chip_size: Annotated[
        int | None, Option(help="In pixels, a multiple of 32. Default: 256.")
    ] = None,
    min_field_area: Annotated[float | None, Option(help="In square metres. Default: 4000.")] = None,
    upsample: Annotated[
        int | None, Option(help="Enlarge imagery so many times. Default: the model's own.")
    ] = None,
    boundary_width: Annotated[
        float | None, Option(help="Of masks, in pixels. Default: the model's own.")
    ] = None,
    source: Annotated[
        Path | None,
        Option("--from", metavar="WORKSPACE", help="Take over its imagery, labels and settings."),
    ] = None,
) -> None:
    """Make a workspace."""
    codes = None if agriculture is None else integers(agriculture, "--agriculture", "18,39")
    workspace = Workspace.init(
        context.obj / folder,
        base=base,
        preset=preset,
        landcover=landcover,
        year=year,
        agriculture=codes,
        chip_size=chip_size,
        min_field_area=min_field_area,
        upsample=upsample,
        boundary_width=boundary_width,
        from_=source,
    )
    say(f"Made a workspace. Its settings are in {workspace.root / 'alearn.toml'}.")
    enter = (
        ""
        if workspace.root == Path.cwd()
        else f"cd {shlex.quote(str(context.obj / folder))}, then "
    )
    next_step(enter + ("alearn finetune" if source else "alearn add IMAGERY"))


def add(
    context: Context,
    paths: Annotated[
        list[str] | None,
        Argument(
            help="8-band stacks (window A first) or their URLs, folders of them, or FTW folders; "
            "or another workspace, to pool its labels."
        ),
    ] = None,
    window_a: WindowA = None,
    window_b: WindowB = None,
    year: Annotated[int | None, Option(help="Of the harvest. Default: as the tags say.")] = None,
    offset: Offset = None,
    reflectance_scale: ReflectanceScale = None,
    nodata: Nodata = None,
    bands: Bands = None,
    sheet: Annotated[
        Path | None, Option(metavar="FILE.html", help="Write a quick look at how it is read.")
    ] = None,
    splits: Annotated[
        Path | None, Option(help="Polygons whose column `split` says val or test.")
    ] = None,
    fields: Annotated[Path | None, Option(help="Every field on this imagery.")] = None,
    unknown: Unknown = None,
    retain: Annotated[
        bool, Option("--retain", help="Of the base's own region, not to forget. Labels help.")
    ] = False,
    presence_only: PresenceOnly = False,
    complete: Complete = False,
    correct: Annotated[
        bool,
        Option("--correct", help="Change the year, bands or pixels of imagery that was added."),
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Index imagery as chips, where it lies; or pool another workspace with this one."""
    workspace = Workspace(context.obj)
    added = workspace.add(
        *paths or [],
        window_a=window_a,
        window_b=window_b,
        year=year,
        sheet=sheet,
        **reading(offset, reflectance_scale, nodata, bands),
        splits=splits,
        fields=fields,
        unknown=unknown,
        retain=retain,
        presence_only=presence_only,
        complete=complete,
        correct=correct,
    )
    step = "alearn finetune" if added.labelled and not retain else _advice(workspace.status())
    look = f"look at {sheet}, then " if sheet else ""
    conclude(added, as_json, [_describe_added(added)], look + step)


def fetch(
    context: Context,
    area: Annotated[str, Argument(help="A vector file, or WEST,SOUTH,EAST,NORTH in degrees.")],
    year: Annotated[int, Option(help="Of the harvest. In the south, sowing is the year before.")],
    dates_a: Annotated[
        str | None, Option(metavar="START/END", help="Of window A. Default: by latitude.")
    ] = None,
    dates_b: Annotated[str | None, Option(metavar="START/END", help="Of window B.")] = None,
    stac: Annotated[
        str, Option(metavar="URL", help="Any STAC API; or planetary-computer, or copernicus.")
    ] = EARTH_SEARCH,
    collection: Annotated[str, Option(help="Its Sentinel-2 L2A.")] = COLLECTION,
    dry_run: Annotated[bool, Option("--dry-run", help="Only show the dates and size.")] = False,
    as_json: AsJson = False,
) -> None:
    """Build both windows from Sentinel-2 as cloud-free medians, and add them."""
    workspace = Workspace(context.obj)
    fetched = workspace.fetch(
        area,
        year,
        dates_a=dates_a,
        dates_b=dates_b,
        stac=stac,
        collection=collection,
        dry_run=dry_run,
    )
    if fetched.added is None:
        conclude(fetched, as_json, [], "the same command without --dry-run")
        return
    lines = [f"{fetched.blocks} blocks are in {fetched.folder}", _describe_added(fetched.added)]
    conclude(fetched, as_json, lines, _advice(workspace.status()))


def relink(
    context: Context,
    places: Annotated[
        list[Path] | None, Argument(help="Folders to search, or the files themselves.")
    ] = None,
    forget: Annotated[
        bool, Option("--forget", help="Drop missing imagery that no round has used.")
    ] = False,
) -> None:
    """Find imagery that has moved, and accept a new export of the same imagery."""
    workspace = Workspace(context.obj)
    count = workspace.relink(*places or [], forget=forget)
    say(f"{'Forgot' if forget else 'Relinked'} {counted(count, 'file')}.")
    next_step(_advice(workspace.status()))


def recover(context: Context, as_json: AsJson = False) -> None:
    """Mend a damaged or outdated database, and rebuild lost checkpoints."""
    recovered = Workspace(context.obj).recover()
    lines = [*recovered.repairs, *recovered.problems] or ["Nothing needs mending."]
    step = "alearn models, then alearn use ROUND" if recovered.problems else "alearn status"
    conclude(recovered, as_json, lines, step)


def status(context: Context, as_json: AsJson = False) -> None:
    """Show the chips, the rounds, and how far the annotators are."""
    result = Workspace(context.obj).status()
    if as_json:
        show_json(result)
    else:
        say(f"{counted(result.chips, 'chip')}. Model: {result.model or 'none yet'}")
        if result.rounds:
            columns = ["round", "state", "selected", "labelled", "skipped", "unusable", "waiting"]
            show_table(columns, [[getattr(r, name) for name in columns] for r in result.rounds])
            _show_pace(result.rounds[-1])
            _show_hours(result)
        if result.forecast:
            say(str(result.forecast))
    next_step(_advice(result), as_json)


def demo(folder: Annotated[Path, Argument(metavar="[DIR]")] = Path("demo")) -> None:
    """Run two rounds on a synthetic landscape, with a simulated annotator and no downloads."""
    from alearn.demo.run import run_demo

    result = run_demo(folder)
    show_evaluation(result.evaluation)
    if result.choice:
        say(result.choice)
    say("The data is synthetic: these figures say nothing about real fields.")
    next_step(f"open {result.report}")


def _describe_added(added: Added) -> str:
    splits = ", ".join(f"{count} {split}" for split, count in added.chips.items())
    labelled = f" {added.labelled} are labelled." if added.labelled else ""
    return f"Added {counted(sum(added.chips.values()), 'chip')}: {splits}.{labelled}"


def _show_hours(status: Status) -> None:
    if status.hours_spent:
        say(f"Labelling has taken about {duration(3600 * status.hours_spent)}.")
    if status.hours_left:
        say(f"The waiting chips will take about {duration(3600 * status.hours_left)}.")


def _show_pace(round: RoundStatus) -> None:
    if round.unpulled:
        say(f"{round.unpulled} of the waiting chips are done in Label Studio, and not yet pulled.")
    if round.drafts:
        say(f"Work that was never submitted lies in the drafts of {counted(round.drafts, 'task')}.")
    if round.minutes_per_chip:
        say(f"This round takes {round.minutes_per_chip:.1f} minutes a chip.")
    if round.project_url and round.state == "open":
        say(f"Project: {round.project_url}")


def _advice(status: Status) -> str:
    if not status.chips:
        return "alearn add IMAGERY"
    if not status.rounds or (round := status.rounds[-1]).state != "open":
        return "alearn select --hours 10"
    if round.waiting == (round.unpulled or 0):
        return "alearn finetune"
    if round.project_url:
        return "alearn finetune, when the annotators are done"
    return "alearn push, or alearn import FIELDS"
