"""The GeoPackages that show a round in a GIS. They are derived; the database is the truth."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import geopandas as gpd
from shapely import Geometry

from alearn.chips.chip import DEGREES, reproject
from alearn.files import atomic
from alearn.labels.outlines import polygons_of
from alearn.store.chips import Chips
from alearn.store.labels import outlines_of
from alearn.store.tables import Pick
from connectors.vectors import write_layers

Feature = tuple[int, Geometry, dict[str, Any]]
"""A chip's id, a shape in that chip's CRS, and further columns."""


def common_crs(chips: Chips, ids: Iterable[int]) -> str:
    """The chips' own CRS if they share one, or else longitude and latitude."""
    found = {chips.grid(id).crs for id in ids}
    return found.pop() if len(found) == 1 else DEGREES


def table(chips: Chips, features: Sequence[Feature], crs: str, key: str) -> gpd.GeoDataFrame:
    """The features in one CRS, with their chip's id in the column `key`."""
    rows = [{key: id, **columns} for id, _, columns in features]
    shapes = [reproject(shape, chips.grid(id).crs, crs) for id, shape, _ in features]
    return gpd.GeoDataFrame(rows or {key: []}, geometry=shapes, crs=crs)


def write(path: Path, **layers: gpd.GeoDataFrame) -> None:
    with atomic(path) as scratch:
        write_layers(scratch, layers)


def write_selection(chips: Chips, picks: Sequence[Pick], path: Path) -> None:
    """The chips' footprints, with a `done` column for `import --done`."""
    features = [
        (
            pick.chip_id,
            chips.grid(pick.chip_id).footprint,
            {
                "rank": pick.rank,
                "split": chips.row(pick.chip_id).split,
                "strategy": pick.strategy,
                "score": float("nan") if pick.score is None else pick.score,
                "done": False,
            },
        )
        for pick in picks
    ]
    crs = common_crs(chips, (pick.chip_id for pick in picks))
    write(path, selection=table(chips, features, crs, "id"))


def write_labels(chips: Chips, number: int) -> None:
    """A round's labels, cut to their chips."""
    picks = chips.store.picks(number)
    layers: dict[str, list[Feature]] = {"fields": [], "unknown": []}
    for _, label in picks:
        if label is None or label.status != "labelled":
            continue
        frame, outlines = chips.grid(label.chip_id).footprint, outlines_of(label)
        columns = {"split": chips.row(label.chip_id).split, "origin": label.origin}
        for name, shapes in (("fields", outlines.fields), ("unknown", outlines.unknown)):
            parts = polygons_of(shape & frame for shape in shapes)
            layers[name] += [(label.chip_id, part, columns) for part in parts]
    crs = common_crs(chips, (pick.chip_id for pick, _ in picks))
    tables = {name: table(chips, features, crs, "chip_id") for name, features in layers.items()}
    write(chips.store.round_folder(number) / "labels.gpkg", **tables)
