"""Scores the pool, and writes the scores out."""

from pathlib import Path

import numpy as np

from alearn.errors import OutputError
from alearn.imagery.workspace_chips import Chips
from alearn.model.workspace_models import checked_path, require_model
from alearn.selection.options import ScoreOptions
from alearn.selection.pool import PoolScorer, require_pool
from alearn.selection.results import Scored
from alearn.store import OpenWorkspace
from alearn.store.outputs import output
from connectors.geometry import DEGREES, EQUAL_AREA, transformer
from strategies import Pool


def score(workspace: OpenWorkspace, options: ScoreOptions) -> Scored:
    """Score the chips of the pool that have no score yet, and perhaps write all the scores."""
    out = options.out
    chips = Chips(workspace)
    model = require_model(workspace)
    checked_path(workspace, model)  # stored scores would hide a replaced checkpoint
    if out and out.suffix.lower() == ".gpkg":
        _require_no_other_layers(out)
    scorer = PoolScorer(workspace, chips, model, options.scheduler)
    new = scorer.update(require_pool(workspace.store, chips))
    pool = scorer.load(chips.pool())
    if out:
        with output(workspace, out) as scratch:
            write = _write_centres if out.suffix.lower() == ".csv" else _write_footprints
            write(chips, pool, scratch)
    return Scored(len(pool), new)


def _require_no_other_layers(out: Path) -> None:
    """A GeoPackage is replaced as a whole, and a user may keep other layers in it."""
    from connectors.vectors import layer_names

    if others := set(layer_names(out)) - {"scores"}:
        raise OutputError(
            f"{out} holds the layer {min(others)}, which would be lost. Use a new file."
        )


def _write_centres(chips: Chips, pool: Pool, path: Path) -> None:
    import pandas as pd

    longitude, latitude = transformer(EQUAL_AREA, DEGREES).transform(*chips.centres(pool.ids).T)
    columns = {"id": pool.ids, **pool.columns, "longitude": longitude, "latitude": latitude}
    pd.DataFrame(columns).to_csv(path, index=False, lineterminator="\n")


def _write_footprints(chips: Chips, pool: Pool, path: Path) -> None:
    import geopandas as gpd
    import pandas as pd

    from alearn.imagery.splits import footprints
    from connectors.vectors import write_layers

    scene_ids, rows, cols = chips.columns(pool.ids, "scene_id", "row", "col").astype(np.int64).T
    scenes = {id: chips.scene(int(id)) for id in np.unique(scene_ids)}
    found = {scene.crs for scene in scenes.values()}
    crs = found.pop() if len(found) == 1 else DEGREES
    squares = np.empty(len(pool), object)
    for id, chosen in pd.Series(scene_ids).groupby(scene_ids).indices.items():
        squares[chosen] = footprints(scenes[id], rows[chosen], cols[chosen], chips.size, crs)
    table = gpd.GeoDataFrame({"id": pool.ids, **pool.columns}, geometry=squares, crs=crs)
    write_layers(path, {"scores": table})
