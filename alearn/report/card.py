"""The model card, in Markdown."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from jinja2 import Environment, PackageLoader

from alearn.results import Row
from alearn.settings import Settings
from connectors.locations import public_name

if TYPE_CHECKING:
    from alearn.model.checkpoint import Checkpoint


def render_card(
    settings: Settings, checkpoint: "Checkpoint", is_base: bool, rows: Sequence[Row]
) -> str:
    environment = Environment(loader=PackageLoader("alearn.report"), trim_blocks=True)
    environment.filters["text"] = as_text
    return environment.get_template("model_card.md.jinja").render(
        settings=settings,
        base=public_name(settings.model.base),
        checkpoint=checkpoint,
        lineage=None if is_base else checkpoint.lineage,
        rows=rows,
    )


def as_text(text: str) -> str:
    """On one line, and with a backslash before all that could be markup or a link."""
    markup = r"[\\`*_\[\]<>#|~&$@!]|:(?=//)|(?<=www)\.|^[-+=]|(?<=\d)[.)](?= )"
    return re.sub(markup, r"\\\g<0>", " ".join(text.split()))
