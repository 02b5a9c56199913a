"""What annotators see: the labelling config, the instructions, and the data that feeds them."""

from collections.abc import Mapping

from jinja2 import Environment, PackageLoader, StrictUndefined

_templates = Environment(
    loader=PackageLoader("connectors.label_studio"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def label_config(layout: str) -> str:
    """`layout` is "switch" (four views under one set of outlines) or "plain" (side by side)."""
    return _templates.get_template("config.xml").render(switch=layout == "switch")


def instructions(language: str, layout: str) -> str:
    return _templates.get_template(f"{language}.html").render(switch=layout == "switch")


def task_data(chip_id: int, urls: Mapping[str, str]) -> dict[str, str | int]:
    """Data for either layout. `image` is window A: outlines stay right if the switch fails."""
    others = {view: url for view, url in urls.items() if view != "a"}
    variables = "".join(f"--{view}:url({url});" for view, url in others.items())
    style = f"<style>.alearn{{{variables}}}</style>"
    return {"image": urls["a"], "chip_id": chip_id, "views": style, **others}
