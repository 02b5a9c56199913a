"""The GeoPackages that show a round in a GIS. They are derived; the database is the truth."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
from shapely import Geometry

from alearn.chips.chip import DEGREES, EQUAL_AREA, reproject, transformer
from alearn.chips.splits import footprints
from alearn.files import atomic
from alearn.labels.outlines import polygons_of
from alearn.store.chips import Chips
from alearn.store.labels import outlines_of
from alearn.store.tables import Label, Pick
from connectors.vectors import write_layers
from strategies import Pool

Feature = tuple[int, Geometry, dict[str, Any]]
"""A chip's id, a shape in that chip's CRS, and further columns."""


def common_crs(chips: Chips, ids: Iterable[int]) -> str:
    """The chips' own CRS if they share one, or else longitude and latitude."""
    found = {chips.grid(id).crs for id in ids}
    return found.pop() if len(found) == 1 else DEGREES


def table(chips: Chips, features: Sequence[Feature], crs: str, key: str) -> gpd.GeoDataFrame:
    """The features in one CRS, with their chip's id in the column `key`."""
    rows = [{key: id, **columns} for id, _, columns in features]
    own = {id: chips.grid(id).crs for id in {id for id, _, _ in features}}
    shapes = [reproject(shape, own[id], crs) for id, shape, _ in features]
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


def write_scores(chips: Chips, pool: Pool, path: Path) -> None:
    """The pool's measures: as CSV with each chip's centre, or else on each chip's footprint."""
    columns = {"id": pool.ids, **pool.columns}
    if path.suffix.lower() == ".csv":
        longitude, latitude = transformer(EQUAL_AREA, DEGREES).transform(*chips.centres(pool.ids).T)
        with atomic(path) as scratch:
            scores = pd.DataFrame(columns | {"longitude": longitude, "latitude": latitude})
            scores.to_csv(scratch, index=False, lineterminator="\n")
        return
    sources, rows, cols = chips.columns(pool.ids, "source_id", "row", "col").astype(np.int64).T
    scenes = {source: chips.scene(int(source)) for source in np.unique(sources)}
    found = {scene.crs for scene in scenes.values()}
    crs, shapes = found.pop() if len(found) == 1 else DEGREES, np.empty(len(pool), object)
    for source, own in pd.Series(sources).groupby(sources).indices.items():
        shapes[own] = footprints(scenes[source], rows[own], cols[own], chips.size, crs)
    write(path, scores=gpd.GeoDataFrame(columns, geometry=shapes, crs=crs))


def write_labels(chips: Chips, number: int) -> None:
    """A round's labels."""
    picks = chips.store.picks(number)
    labels = [label for _, label in picks if label and label.status == "labelled"]
    crs = common_crs(chips, (pick.chip_id for pick, _ in picks))
    write_outlines(chips, labels, chips.store.round_folder(number) / "labels.gpkg", crs)


def write_outlines(chips: Chips, labels: Sequence[Label], path: Path, crs: str = "") -> None:
    """The layers `fields` and `unknown`, cut to their chips. A label from a mask has no shapes."""
    layers: dict[str, list[Feature]] = {"fields": [], "unknown": []}
    for label in (each for each in labels if each.fields):
        frame, outlines = chips.grid(label.chip_id).footprint, outlines_of(label)
        columns = {"split": chips.row(label.chip_id).split, "origin": label.origin}
        for name, shapes in (("fields", outlines.fields), ("unknown", outlines.unknown)):
            parts = polygons_of(shape & frame for shape in shapes)
            layers[name] += [(label.chip_id, part, columns) for part in parts]
    crs = crs or common_crs(chips, (label.chip_id for label in labels))
    write(path, **{name: table(chips, each, crs, "chip_id") for name, each in layers.items()})
