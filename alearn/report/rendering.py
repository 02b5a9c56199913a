"""Fills the templates of the pages."""

import re
from collections.abc import Iterator
from datetime import date

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from alearn.evaluation.metrics import estimate
from alearn.settings import Settings
from alearn.words import counted, duration
from connectors.locations import public_name


def render_page(template: str, settings: Settings, **content: object) -> str:
    return "".join(page_pieces(template, settings, **content))


def page_pieces(template: str, settings: Settings, **content: object) -> Iterator[str]:
    environment = Environment(
        loader=PackageLoader("alearn.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        commands=_commands,
        duration=duration,
        estimate=estimate,
        file_name=public_name,
        counted=counted,
    )
    return environment.get_template(template).generate(
        settings=settings, today=date.today(), **content
    )


def _commands(sentence: str) -> Markup:
    """Set what stands between backticks as code."""
    return Markup(re.sub(r"`(.+?)`", r"<code>\1</code>", str(escape(sentence))))
