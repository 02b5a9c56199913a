"""Writes the model card, in Markdown."""

import re
from collections.abc import Iterable

from jinja2 import Environment, PackageLoader

from connectors import legends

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


def render_card(**content: object) -> str:
    """Return the model card, filled with the values that its template names."""
    environment = Environment(loader=PackageLoader("alearn.workspace"), trim_blocks=True)
    environment.filters["text"] = _escaped
    return environment.get_template("model_card.md.jinja").render(**content)


def credits_of(base: str, imagery: Iterable[str], legend: legends.Legend | None) -> list[str]:
    """Return the lines of the credits. `imagery` has each scene's CREDIT tag, or an empty text."""
    tags = dict.fromkeys(imagery)
    lines = [*_base_credits(base), LAYOUT, *(f"Imagery: {_escaped(tag)}" for tag in tags if tag)]
    if "" in tags:
        lines.append(
            "Some imagery does not name its source. If it is Sentinel-2, it contains modified "
            "Copernicus Sentinel data."
        )
    if legend and legend is not legends.OTHER:
        lines.append(f"The land cover has {legend.name}, whose maps are under CC BY 4.0.")
    return lines


def _base_credits(name: str) -> list[str]:
    if re.fullmatch(r"trazo(\d|sa)(\.ckpt)?", name.lower()):
        return [TRAZO]
    if re.match(r"prue[-_]", name.lower()):
        return [f"{PRUE}, under {'CC BY 4.0' if 'ccby' in name.lower() else 'mixed licences'}."]
    if name.startswith("imagenet:"):
        return []
    return [f"The licence and the credits of {_escaped(name)} are not known. Ask its makers."]


def _escaped(text: str) -> str:
    """Return the text on one line, with a backslash before anything that could be markup."""
    markup = r"[\\`*_\[\]<>#|~&$@!]|:(?=//)|(?<=www)\.|^[-+=]|(?<=\d)[.)](?= )"
    return re.sub(markup, r"\\\g<0>", " ".join(text.split()))
