"""The model card, in Markdown."""

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from jinja2 import Environment, PackageLoader

from alearn.results import Row
from alearn.settings import Settings
from connectors import legends
from connectors.locations import public_name

if TYPE_CHECKING:
    from alearn.model.checkpoint import Checkpoint


TRAZO = (
    "Trazo is by the World Resources Institute and Arizona State University, under "
    "[CC BY 4.0](https://creativecommons.org/licenses/by/4.0/): Grupp et al. 2026, "
    "doi:10.46830/writn.25.00033. It builds on Fields of The World."
)
PRUE = "PRUE is by the makers of Fields of The World (arXiv 2603.27101)"
LAYOUT = (
    "This folder has the layout of Fields of The World: Kerner et al. 2025, "
    "doi:10.1609/aaai.v39i27.35034."
)


def credits_of(base: str, imagery: Iterable[str], legend: legends.Legend | None) -> list[str]:
    """In Markdown. `imagery` holds what each scene's own tag CREDIT says, if anything."""
    stated = dict.fromkeys(imagery)
    lines = [*_of_base(base), LAYOUT, *(f"Imagery: {as_text(text)}" for text in stated if text)]
    if "" in stated:
        lines.append(
            "Some imagery does not name its source. If it is Sentinel-2, it contains modified "
            "Copernicus Sentinel data."
        )
    if legend in (legends.MAPBIOMAS, legends.WORLDCOVER):
        lines.append(f"The land cover has {legend.name}, whose maps are under CC BY 4.0.")
    return lines


def _of_base(name: str) -> list[str]:
    if re.fullmatch(r"trazo(\d|sa)(\.ckpt)?", name.lower()):
        return [TRAZO]
    if re.match(r"prue[-_]", name.lower()):
        return [f"{PRUE}, under {'CC BY 4.0' if 'ccby' in name.lower() else 'mixed licences'}."]
    if name.startswith("imagenet:"):
        return []
    return [f"The licence and the credits of {as_text(name)} are not known here. Ask its makers."]


def render_card(
    settings: Settings,
    checkpoint: "Checkpoint",
    is_base: bool,
    rows: Sequence[Row],
    credits: Sequence[str],
) -> str:
    environment = Environment(loader=PackageLoader("alearn.report"), trim_blocks=True)
    environment.filters["text"] = as_text
    return environment.get_template("model_card.md.jinja").render(
        settings=settings,
        base=public_name(settings.model.base),
        checkpoint=checkpoint,
        lineage=None if is_base else checkpoint.lineage,
        rows=rows,
        credits=credits,
    )


def as_text(text: str) -> str:
    """On one line, and with a backslash before all that could be markup or a link."""
    markup = r"[\\`*_\[\]<>#|~&$@!]|:(?=//)|(?<=www)\.|^[-+=]|(?<=\d)[.)](?= )"
    return re.sub(markup, r"\\\g<0>", " ".join(text.split()))
