"""Writes the GeoPackages that show a round in a GIS. They are derived from the database."""

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

import geopandas as gpd
import shapely
from shapely import Geometry

from alearn.digests import digest
from alearn.imagery.workspace_chips import Chips
from alearn.labels.handouts import Purpose, record_columns
from alearn.labels.outlines import polygons_of
from alearn.labels.patches import Patch
from alearn.labels.revisions import outlines_of
from alearn.labels.surveys import LABELLED_CHIPS, PATCHES
from alearn.states import LabelStatus
from alearn.store import Label, OpenWorkspace, Pick, Round, Store, outputs
from alearn.store.workspace import LABELS_FILE
from connectors.geometry import DEGREES, reproject
from connectors.vectors import write_layers

Feature = tuple[int, Geometry, dict[str, Any]]
"""A chip's id, a geometry in that chip's CRS, and further columns."""


def common_crs(chips: Chips, ids: Iterable[int]) -> str:
    """Return the chips' CRS if they all share one, or else longitude and latitude."""
    found = {chips.grid(id).crs for id in ids}
    return found.pop() if len(found) == 1 else DEGREES


def table(chips: Chips, features: Sequence[Feature], crs: str, key: str) -> gpd.GeoDataFrame:
    """Return the features as a table in one CRS, with their chip's id in the column `key`."""
    rows = [{key: id, **columns} for id, _, columns in features]
    crs_of = {id: chips.grid(id).crs for id in {id for id, _, _ in features}}
    shapes = [reproject(shape, crs_of[id], crs) for id, shape, _ in features]
    return gpd.GeoDataFrame(rows or {key: []}, geometry=shapes, crs=crs)


def patches_of(chips: Chips, parts: Iterable[Pick | Label], crs: str) -> gpd.GeoDataFrame:
    """Return a table of the patches that some picks or labels are limited to."""
    squares: list[Feature] = [
        (part.chip_id, chips.grid(part.chip_id).to_crs(Patch(*part.patch).square), {})
        for part in parts
        if part.patch
    ]
    return table(chips, squares, crs, "chip_id")


def write_selection(
    chips: Chips, picks: Sequence[Pick], keys: dict[int, str], path: Path, handout: str = ""
) -> None:
    """Write the chips' footprints, with a `done` column for `import --done`.

    `keys` holds each round's key. `handout` is the key of the package that the file is part of.
    """
    features: list[Feature] = []
    for pick in picks:
        columns = {
            "rank": pick.rank,
            "split": chips.split(pick.chip_id).value,
            "strategy": pick.strategy,
            "score": float("nan") if pick.score is None else pick.score,
            "minutes": float("nan") if pick.minutes is None else pick.minutes,
            "patch": " ".join(map(str, pick.patch or ())),
            "done": False,
            "round_key": keys[pick.round],
        }
        if handout:
            columns["handout"] = handout
        features.append((pick.chip_id, chips.grid(pick.chip_id).footprint, columns))
    crs = common_crs(chips, (pick.chip_id for pick in picks))
    tables = {"selection": table(chips, features, crs, "id")}
    if any(pick.patch for pick in picks):
        tables[PATCHES] = patches_of(chips, picks, crs)
    write_layers(path, tables)


def write_labels(
    chips: Chips, labels: Sequence[Label], path: Path, crs: str = "", round_key: str = ""
) -> None:
    """Write the layers `fields`, `unknown` and `chips`, skipping labels that are only a mask."""
    layers: dict[str, list[Feature]] = {"fields": [], "unknown": [], LABELLED_CHIPS: []}
    key = content_digest(labels, chips)
    for label in labels:
        if label.fields is None:
            continue
        frame = chips.grid(label.chip_id).footprint
        outlines = outlines_of(label)
        columns: dict[str, Any] = {
            "split": chips.split(label.chip_id).value,
            "origin": label.origin.value,
        }
        if year := chips.year(label.chip_id):
            columns["year"] = year
        for name, shapes in (("fields", outlines.fields), ("unknown", outlines.unknown)):
            parts = polygons_of(shapely.intersection(shapes, frame))
            layers[name] += [(label.chip_id, part, columns) for part in parts]
        about = columns | {"presence_only": label.presence_only, "revision": label.digest}
        about |= record_columns(chips, label.chip_id, key)
        about |= Purpose(label.for_map, round_key, label.part or "")._asdict()
        layers[LABELLED_CHIPS].append((label.chip_id, frame, about))
    crs = crs or common_crs(chips, (label.chip_id for label in labels))
    tables = {name: table(chips, features, crs, "chip_id") for name, features in layers.items()}
    if any(label.patch for label in labels):
        tables[PATCHES] = patches_of(chips, labels, crs)
    write_layers(path, tables)


def update_label_files(
    workspace: OpenWorkspace,
    chips: Chips,
    spared: Collection[Path] = (),
    pulled: Collection[int] = (),
) -> None:
    """Rewrite each round's labels.gpkg if its labels have changed, except the `spared` files.

    A round's file is first written when it has a label, or once it has been `pulled`.
    """
    for round in workspace.store.rounds.all():
        path = workspace.round_folder(round.number) / LABELS_FILE
        picks = workspace.store.rounds.picks(round.number)
        is_needed = path.exists() or round.number in pulled or any(label for _, label in picks)
        labels = labels_of_round(workspace.store, round)
        content = content_digest(labels, chips)
        if not is_needed or outputs.shows(workspace, path, content):
            continue
        if path.resolve() in spared:  # these labels were just imported from it
            outputs.note(workspace, path, "", content)
            workspace.store.commit()
        else:
            crs = common_crs(chips, (pick.chip_id for pick, _ in picks))
            with outputs.derived_output(workspace, path, content) as scratch:
                write_labels(chips, labels, scratch, crs, round.key)


def labels_of_round(store: Store, round: Round) -> list[Label]:
    """Return the labels of a round's chips, without the skipped and unusable ones."""
    labels = (label for _, label in store.rounds.picks(round.number))
    return [label for label in labels if label and label.status is LabelStatus.LABELLED]


def content_digest(labels: Sequence[Label], chips: Chips) -> str:
    """Return a digest of everything that a file of these labels shows."""
    ids = [label.chip_id for label in labels]
    places = [(chips.split(id), chips.year(id)) for id in ids]
    return digest(ids, places, [(label.origin, label.digest) for label in labels])
