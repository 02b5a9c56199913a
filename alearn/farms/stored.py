"""Keeps the farms that were selected, so that `status` can say how far each is checked."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import shapely

from alearn.checked.stored import checked_in
from alearn.farms.lists import Farms
from alearn.farms.plots import progress
from alearn.farms.results import FarmStatus
from alearn.imagery.workspace_chips import Chips
from alearn.store import OpenWorkspace, SceneRow, Store
from connectors.locations import stored_location


def progress_in(
    store: Store, chips: Chips, scenes: Sequence[SceneRow], farms: Farms
) -> list[tuple[FarmStatus, shapely.Geometry]]:
    """Return each farm's status and its unchecked part, by the labels of some scenes."""
    area = shapely.GeometryCollection(list(farms.in_equal_area))
    return list(progress(farms, checked_in(store, chips, [row.id for row in scenes], area)))


def remember(
    workspace: OpenWorkspace, farms: Farms, path: Path, scenes: Sequence[SceneRow]
) -> None:
    """Store a list's farms, in place of that year's from the same file or in the same place."""
    file = stored_location(path, workspace.root)
    shapes = shapely.to_wkb(farms.shapes, hex=True).tolist()
    years = sorted({row.year or 0 for row in scenes})
    new = [
        {"name": name, "shape": shape, "file": file, "years": years}
        for name, shape in zip(farms.names, shapes, strict=True)
    ]
    places = set(shapes)
    earlier = workspace.store.properties.get("farms", [])
    kept = [
        farm
        for farm in earlier
        if farm["years"] != years or (farm["file"] != file and farm["shape"] not in places)
    ]
    workspace.store.properties.set("farms", kept + new)


def statuses(workspace: OpenWorkspace) -> list[FarmStatus]:
    """Return the status of every stored farm, in the year that it was selected for."""
    store = workspace.store
    stored = store.properties.get("farms", [])
    region = [row for row in store.scenes.all() if not row.retain]
    chips = Chips(workspace)
    found = []
    groups = dict.fromkeys(tuple(farm["years"]) for farm in stored)
    for years in groups:
        listed = [farm for farm in stored if tuple(farm["years"]) == years]
        shapes = np.asarray(shapely.from_wkb([farm["shape"] for farm in listed]))
        year = f" ({years[-1]})" if len(groups) > 1 and years[-1] else ""
        farms = Farms([farm["name"] + year for farm in listed], shapes, pd.DataFrame())
        # Imagery that had no year then may have been given one since.
        scenes = [row for row in region if (row.year or 0) in years] or region
        found += [status for status, _ in progress_in(store, chips, scenes, farms)]
    return found
