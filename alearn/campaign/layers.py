"""The GeoPackages that show a round in a GIS. They are derived; the database is the truth."""

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

import geopandas as gpd
from shapely import Geometry

from alearn.campaign import outputs
from alearn.campaign.campaign import LABELS_FILE, Campaign
from alearn.campaign.chips import Chips
from alearn.campaign.handouts import record_of
from alearn.campaign.labelling import outlines_of
from alearn.digests import digest
from alearn.labels.outlines import polygons_of
from alearn.labels.patches import Patch
from alearn.labels.surveys import LABELLED_CHIPS, PATCHES
from alearn.states import LabelStatus
from alearn.store.tables import Label, Pick, Round
from connectors.geometry import DEGREES, reproject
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
    crs_of = {id: chips.grid(id).crs for id in {id for id, _, _ in features}}
    shapes = [reproject(shape, crs_of[id], crs) for id, shape, _ in features]
    return gpd.GeoDataFrame(rows or {key: []}, geometry=shapes, crs=crs)


def patches_of(chips: Chips, parts: Iterable[Pick | Label], crs: str) -> gpd.GeoDataFrame:
    squares: list[Feature] = [
        (part.chip_id, chips.grid(part.chip_id).to_ground(Patch(*part.patch).square), {})
        for part in parts
        if part.patch
    ]
    return table(chips, squares, crs, "chip_id")


def write_selection(
    chips: Chips, picks: Sequence[Pick], keys: dict[int, str], path: Path, handout: str = ""
) -> None:
    """The chips' footprints, with a `done` column for `import --done`. `keys` are by round.

    A package's selection has the package's key as its `handout`.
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


def write_labels(chips: Chips, labels: Sequence[Label], path: Path, crs: str = "") -> None:
    """The layers `fields` and `unknown`, cut to their chips, and `chips`, which lists those.

    A label from a mask has no shapes, and is left out.
    """
    layers: dict[str, list[Feature]] = {"fields": [], "unknown": [], LABELLED_CHIPS: []}
    key = _content(labels, chips)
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
            parts = polygons_of(shape & frame for shape in shapes)
            layers[name] += [(label.chip_id, part, columns) for part in parts]
        about = columns | {"presence_only": label.presence_only, "revision": label.digest}
        about |= record_of(chips, label.chip_id, key)
        layers[LABELLED_CHIPS].append((label.chip_id, frame, about))
    crs = crs or common_crs(chips, (label.chip_id for label in labels))
    tables = {name: table(chips, features, crs, "chip_id") for name, features in layers.items()}
    if any(label.patch for label in labels):
        tables[PATCHES] = patches_of(chips, labels, crs)
    write_layers(path, tables)


def update_label_files(
    chips: Chips, spared: Collection[Path] = (), pulled: Collection[int] = ()
) -> None:
    """Write each round's labels where they have changed, except into the `spared` files.

    A round gets its file with its first label, or once it has been `pulled`.
    """
    campaign = chips.campaign
    for round in chips.store.rounds.all():
        path = campaign.round_folder(round.number) / LABELS_FILE
        picks = chips.store.rounds.picks(round.number)
        is_due = path.exists() or round.number in pulled or any(label for _, label in picks)
        labels = _tracings(campaign, round)
        content = _content(labels, chips)
        if not is_due or outputs.shows(campaign, path, content):
            continue
        if path.resolve() in spared:  # it is where these labels came from
            outputs.note(campaign, path, "", content)
            campaign.store.commit()
        else:
            crs = common_crs(chips, (pick.chip_id for pick, _ in picks))
            with outputs.derived_output(campaign, path, content) as scratch:
                write_labels(chips, labels, scratch, crs)


def note_existing_label_files(campaign: Campaign) -> None:
    """Take an older format's files to be current, so that one that may be edited stays in place."""
    for round in campaign.store.rounds.all():
        path = campaign.round_folder(round.number) / LABELS_FILE
        if path.exists() and outputs.as_written(campaign, path) is None:
            outputs.note(campaign, path, "", _content(_tracings(campaign, round), Chips(campaign)))


def _tracings(campaign: Campaign, round: Round) -> list[Label]:
    labels = (label for _, label in campaign.store.rounds.picks(round.number))
    return [label for label in labels if label and label.status is LabelStatus.LABELLED]


def _content(labels: Sequence[Label], chips: Chips) -> str:
    """Return a digest of all that a file of these labels shows."""
    ids = [label.chip_id for label in labels]
    places = [(chips.split(id), chips.year(id)) for id in ids]
    return digest(ids, places, [(label.origin, label.digest) for label in labels])
