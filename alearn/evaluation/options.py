"""The options of `evaluate`."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from pathlib import Path
from typing import Annotated

from alearn.model.options import AverageViewsOption
from alearn.options import Option, Options


class ZonesOption(Options):
    """The option shared by commands that give figures by zone. It is `report`'s only option."""

    _: KW_ONLY
    zones: Annotated[Path | None, Option("LAYER")] = None
    """A layer of named areas, such as municipalities. The default is the one in alearn.toml."""


class EvaluateOptions(ZonesOption, AverageViewsOption):
    """The options of `evaluate`."""

    protocol: Annotated[str, Option("NAME")] = "default"
    """How fields are counted: default (whole), chips, polygons, or ftw (as `ftw model test`)."""
    _: KW_ONLY
    model: Annotated[Sequence[str], Option("CKPT")] = ()
    """A checkpoint or published model to measure too. Repeat it for several."""
    layer: Annotated[Sequence[str], Option("FILE")] = ()
    """A layer of fields to measure too, such as last year's. GeoParquet may be given as a URL."""
    robustness: bool = False
    """Measure how shifts, brightness, scale and window order change the result."""
