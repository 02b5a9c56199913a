"""The options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

AsJson = Annotated[bool, Option("--json", help="Print one JSON object, and nothing else.")]
Unknown = Annotated[Path | None, Option(help="Polygons of ground that was not surveyed.")]
PresenceOnly = Annotated[
    bool, Option("--presence-only", help="The fields are only some: all other ground is unknown.")
]
AverageViews = Annotated[
    bool,
    Option("--average-views", help="Average four turned and mirrored views. Four times as slow."),
]
NoPull = Annotated[bool, Option("--no-pull", help="Do not ask Label Studio first.")]
Epochs = Annotated[int | None, Option(min=1, help="Default: by the base and the number of labels.")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Work on the Dask cluster at this address.")
]
Stacks = Annotated[
    list[str] | None,
    Argument(help="8-band stacks (window A first) or their URLs, folders of them, or FTW folders."),
]
WindowA = Annotated[
    str | None, Option(help="The earlier season: a file, a .SAFE product or its zip, or a folder.")
]
WindowB = Annotated[str | None, Option(help="The later season, on the same grid.")]
Offset = Annotated[
    str | None,
    Option(metavar="1000", help="To take off the pixels. Windows that differ: 0,1000."),
]
ReflectanceScale = Annotated[
    str | None,
    Option(
        metavar="65535", help="The value of full reflectance. Or one by window, colour or band."
    ),
]
Nodata = Annotated[float | None, Option(help="A value that stands for no data, without a tag.")]
Bands = Annotated[
    str | None, Option(metavar="3,2,1,4", help="The numbers of R, G, B and NIR. A stack takes 8.")
]
Zones = Annotated[
    Path | None, Option(metavar="LAYER", help="Named areas, such as municipalities, to go by.")
]


def reading(
    offset: str | None, scale: str | None, nodata: float | None, bands: str | None
) -> dict[str, Any]:
    """The arguments that say how imagery is read."""
    return {
        "offset": _offsets(offset),
        "reflectance_scale": integers(scale or "", "--reflectance-scale", "65535"),
        "nodata": nodata,
        "bands": integers(bands or "", "--bands", "3,2,1,4"),
    }


def integers(text: str, option: str, example: str) -> list[int]:
    try:
        return [int(word) for word in text.replace(",", " ").split()]
    except ValueError:
        raise BadParameter(f"give whole numbers, such as {example}", param_hint=option) from None


def _offsets(text: str | None) -> tuple[float, float] | None:
    if text is None:
        return None
    numbers = integers(text, "--offset", "1000 or 0,1000")
    if len(numbers) not in (1, 2):
        raise BadParameter("give what to take off, such as 1000 or 0,1000", param_hint="--offset")
    return numbers[0], numbers[-1]


Complete = Annotated[
    bool, Option("--complete", help="The file holds every field, however many chips are empty.")
]
