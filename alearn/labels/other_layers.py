"""Reads someone else's layer of fields, which may be very large, on some chips."""

from collections.abc import Collection
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from alearn.errors import LabelError
from alearn.imagery.workspace_chips import Chips
from alearn.labels.surveys import Layer
from connectors.locations import locate, public_name
from connectors.vectors import download_area


def read_other_layer(
    name: str, chips: Chips, ids: Collection[int], resources: ExitStack, which: str
) -> Layer:
    """Read a file or a URL on the chips that `which` describes, and refuse it if it misses them."""
    area = chips.area(ids)
    path = locate(name)
    if not isinstance(path, Path):
        path = download_area(path, area, Path(resources.enter_context(TemporaryDirectory())))
    layer = Layer.read(path, "fields", area=area)
    if not any(layer.of_year_on(chips.grid(id), chips.year(id)) for id in ids):
        raise LabelError(
            f"{public_name(name)} has no polygon on {which}. Check its area, its CRS, and its "
            "column `year` if it has one."
        )
    return layer
