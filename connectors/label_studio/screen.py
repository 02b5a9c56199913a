"""What annotators see: the labelling config, the instructions, and the data that feeds them."""

from collections.abc import Mapping
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined

_templates = Environment(
    loader=PackageLoader("connectors.label_studio"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)

LABELS = {
    "field": "#ffb000",
    "not_field": "#101820",
    "unsure": "#00c8ff",
    "join": "#9d6bff",
    "cut": "#00e676",
}
"""Their colours, in the order of their keys."""

HIDDEN_COLUMNS = ["tasks:data.views", "tasks:data.b", "tasks:data.nir", "tasks:data.change"]
"""Of the task list. The first is the CSS that switches views."""


def label_config(layout: str, has_reasons: bool = False) -> str:
    """`layout` is "switch" (four views under one set of outlines) or "plain" (side by side)."""
    config = _templates.get_template("config.xml")
    return config.render(switch=layout == "switch", labels=LABELS, has_reasons=has_reasons)


def instructions(language: str, layout: str, urls: Mapping[str, str]) -> str:
    """With those of the `gesture_pictures` that have a URL, by their name."""
    return _templates.get_template(f"{language}.html").render(switch=layout == "switch", urls=urls)


def gesture_pictures() -> dict[str, bytes]:
    folder = files("connectors.label_studio") / "gestures"
    return {picture.name: picture.read_bytes() for picture in folder.iterdir()}


def task_data(chip_id: int, urls: Mapping[str, str]) -> dict[str, str | int]:
    """Data for either layout. `image` is window A: outlines stay right if the switch fails."""
    others = {view: url for view, url in urls.items() if view != "a"}
    variables = "".join(f"--{view}:url({url});" for view, url in others.items())
    style = f"<style>.alearn{{{variables}}}</style>"
    return {"image": urls["a"], "chip_id": chip_id, "views": style, **others}
