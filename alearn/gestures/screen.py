"""Builds what annotators see: the labelling config, the instructions and each task's data."""

import html
from collections.abc import Mapping
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined

from alearn.gestures.messages import Notice

_files = files("alearn.gestures")
_templates = Environment(
    loader=PackageLoader("alearn.gestures"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)

LABELS = {
    "field": "#ffb000",
    "not_field": "#ff66d9",
    "unsure": "#00c8ff",
    "join": "#9d6bff",
    "cut": "#00e676",
}
"""The colour of each label, in the order of the hotkeys."""

HIDDEN_COLUMNS = ["tasks:data.views", "tasks:data.b", "tasks:data.nir", "tasks:data.change"]
"""The columns that the task list hides. The first holds the CSS that switches views."""


def label_config(layout: str, has_reasons: bool = False) -> str:
    """Return the config for `layout`: "switch" (four views in turn) or "plain" (side by side)."""
    config = _templates.get_template("config.xml")
    return config.render(switch=layout == "switch", labels=LABELS, has_reasons=has_reasons)


def instructions(language: str, layout: str, urls: Mapping[str, str]) -> str:
    """Return the instructions as HTML, with those `gesture_pictures` that `urls` names."""
    return _templates.get_template(f"{language}.html").render(switch=layout == "switch", urls=urls)


def server_pages(language: str) -> dict[str, str]:
    """Return the templates and scripts that extend the pages of a workspace's own server."""
    pages = {page.name: page.read_text("utf-8") for page in (_files / "server").iterdir()}
    notices = Notice.NOT_SAVING, Notice.WRONG_INVITATION
    return pages | {f"{notice.name.lower()}.txt": notice(language=language) for notice in notices}


def gesture_pictures() -> dict[str, bytes]:
    """Return the pictures that illustrate the gestures, by file name."""
    return {picture.name: picture.read_bytes() for picture in (_files / "pictures").iterdir()}


def task_data(chip_id: int, urls: Mapping[str, str], note: str) -> dict[str, str | int]:
    """Return a task's data for either layout. `image` is window A, in case switching fails.

    `views` is HTML with the CSS for the other views, and the `note` to show beside the image.
    """
    others = {view: url for view, url in urls.items() if view != "a"}
    variables = "".join(f"--{view}:url({url});" for view, url in others.items())
    style = f"<style>.alearn{{{variables}}}</style>"
    return {"image": urls["a"], "chip_id": chip_id, "views": style + html.escape(note), **others}
