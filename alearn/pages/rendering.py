"""Fills in HTML templates. Each package keeps its own in a folder named `templates`."""

import re
from collections.abc import Iterator
from datetime import date

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from alearn.settings import Settings
from alearn.words import counted, duration, percent, signed
from connectors.locations import public_name


def render_page(template: str, settings: Settings, **content: object) -> str:
    """Return a page as text. A template is named with its package, as in "report/report.html"."""
    return "".join(page_pieces(template, settings, **content))


def page_pieces(template: str, settings: Settings, **content: object) -> Iterator[str]:
    """Yield the page of `render_page` piece by piece, so that it need not fit in memory."""
    package, name = template.split("/")
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(f"alearn.{package}"), PackageLoader("alearn.pages")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        commands=_commands,
        counted=counted,
        duration=duration,
        file_name=public_name,
        percent=percent,
        signed=signed,
    )
    return environment.get_template(name).generate(settings=settings, today=date.today(), **content)


def _commands(sentence: str) -> Markup:
    """Escape a sentence, and format the text between backticks as code."""
    return Markup(re.sub(r"`(.+?)`", r"<code>\1</code>", str(escape(sentence))))
