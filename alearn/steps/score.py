"""Scores the pool, and writes the scores out."""

from pathlib import Path

import numpy as np

from alearn.campaign import scores
from alearn.campaign.campaign import Campaign
from alearn.campaign.chips import Chips
from alearn.campaign.models import checked_path, require_model
from alearn.campaign.outputs import output
from alearn.campaign.pool import PoolScorer, require_pool
from alearn.errors import OutputError
from alearn.results import Scored
from connectors.geometry import DEGREES, EQUAL_AREA, transformer
from strategies import Pool


def score(campaign: Campaign, out: Path | None, scheduler: str | None) -> Scored:
    chips = Chips(campaign)
    model = require_model(campaign)
    checked_path(campaign, model)  # stored scores would hide that it is another
    if out:
        _require_replaceable(out)
    scorer = PoolScorer(chips, model, scheduler)
    new = scorer.update(require_pool(chips))
    pool = scores.load(campaign.store, scorer.scoring).among(chips.pool())
    if out:
        with output(campaign, out) as scratch:
            write = _write_centres if out.suffix.lower() == ".csv" else _write_footprints
            write(chips, pool, scratch)
    return Scored(len(pool), new)


def _require_replaceable(out: Path) -> None:
    """A GeoPackage is written whole, and may be where someone keeps their layers."""
    from connectors.vectors import layer_names

    if out.suffix.lower() == ".gpkg" and (others := set(layer_names(out)) - {"scores"}):
        raise OutputError(f"{out} holds the layer {min(others)}, which would go. Name a new file.")


def _write_centres(chips: Chips, pool: Pool, path: Path) -> None:
    import pandas as pd

    longitude, latitude = transformer(EQUAL_AREA, DEGREES).transform(*chips.centres(pool.ids).T)
    columns = {"id": pool.ids, **pool.columns, "longitude": longitude, "latitude": latitude}
    pd.DataFrame(columns).to_csv(path, index=False, lineterminator="\n")


def _write_footprints(chips: Chips, pool: Pool, path: Path) -> None:
    import geopandas as gpd
    import pandas as pd

    from alearn.chips.splits import footprints
    from connectors.vectors import write_layers

    sources, rows, cols = chips.columns(pool.ids, "source_id", "row", "col").astype(np.int64).T
    scenes = {source: chips.scene(int(source)) for source in np.unique(sources)}
    found = {scene.crs for scene in scenes.values()}
    crs = found.pop() if len(found) == 1 else DEGREES
    shapes = np.empty(len(pool), object)
    for source, chosen in pd.Series(sources).groupby(sources).indices.items():
        shapes[chosen] = footprints(scenes[source], rows[chosen], cols[chosen], chips.size, crs)
    table = gpd.GeoDataFrame({"id": pool.ids, **pool.columns}, geometry=shapes, crs=crs)
    write_layers(path, {"scores": table})
