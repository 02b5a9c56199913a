"""Writes the waiting chips as a package for QGIS."""

import re
import secrets
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import shapely

from alearn.annotation.pre_annotations import starting_outlines
from alearn.annotation.qgis_imagery import mosaic_groups, write_imagery, write_views
from alearn.annotation.quality_control import picks_to_label_twice
from alearn.errors import RoundError
from alearn.files import atomic, rename_to_keep
from alearn.gestures.snapping import reach
from alearn.imagery.workspace_chips import Chips
from alearn.labels import label_files
from alearn.labels.handouts import Purpose, record_columns
from alearn.labels.importing.recognition import store_package_digests
from alearn.labels.packages import (
    EDITED_FILES,
    FIELDS_FILE,
    IMAGERY_FILES,
    PROJECT_FILE,
    UNKNOWN_FILE,
    VIEWS_FILES,
)
from alearn.labels.patches import Patch
from alearn.labels.surveys import PACKAGE_CHIPS, PATCHES
from alearn.progress import track
from alearn.settings import Settings
from alearn.store import OpenWorkspace, Pick
from alearn.store.workspace import SELECTION_FILE
from connectors.qgis import Bookmark, Project
from connectors.vectors import write_layers

FOLDER_NAME = re.compile(r"\w([\w .@'-]{0,60}\w)?")  # valid on every operating system


def qgis(workspace: OpenWorkspace, folder: Path | None, annotators: Sequence[str]) -> Path:
    """Write one package, or one for each of the `annotators`, and return their folder."""
    picks = workspace.store.rounds.waiting()
    if not picks:
        raise RoundError("No chips are waiting for labels. Open a round with `alearn select`.")
    folder = folder or workspace.round_folder(picks[-1].round) / "qgis"
    shares = _divide(workspace.settings, picks, annotators) if annotators else {"": picks}
    for annotator in shares:
        for name in EDITED_FILES:
            if (path := folder / annotator / name).exists():
                raise RoundError(f"{path} exists, and may hold edits. Name another folder.")
    chips = Chips(workspace)
    with ExitStack() as unfinished:  # all the packages appear together, or none does
        drafts = {}
        for annotator, theirs in shares.items():
            scratch = unfinished.enter_context(atomic(folder / annotator / FIELDS_FILE))
            drafts[annotator] = scratch.parent
            _write_package(workspace, chips, theirs, scratch.parent, annotator)
        workspace.save()
        for annotator, draft in drafts.items():
            for file in draft.iterdir():
                if (existing := folder / annotator / file.name).exists():
                    rename_to_keep(existing)
    return folder.resolve()


def _divide(settings: Settings, picks: list[Pick], names: Sequence[str]) -> dict[str, list[Pick]]:
    """Share the chips in turn, so that each annotator gets some best and some held-out ones."""
    for index, name in enumerate(names):
        if not FOLDER_NAME.fullmatch(name):
            raise RoundError(f"{name!r} cannot name a package. Use letters, digits and spaces.")
        if name.casefold() in map(str.casefold, names[:index]):
            raise RoundError(f"{name} is named twice. Give each annotator a name of their own.")
    if len(names) > len(picks):
        raise RoundError(f"There are more annotators than chips ({len(picks)}). Name fewer people.")
    twice = {pick.chip_id for pick in picks_to_label_twice(settings, picks)}
    shares: dict[str, list[Pick]] = {name: [] for name in names}
    for index, pick in enumerate(sorted(picks, key=lambda pick: pick.strategy == "holdout")):
        turns = [index, index + 1] if pick.chip_id in twice else [index]
        for name in {names[turn % len(names)] for turn in turns}:
            shares[name].append(pick)
    return {name: sorted(own, key=lambda p: (p.round, p.rank)) for name, own in shares.items()}


def _write_package(
    workspace: OpenWorkspace, chips: Chips, picks: list[Pick], folder: Path, annotator: str
) -> None:
    store = workspace.store
    ids = [pick.chip_id for pick in picks]
    patches = {pick.chip_id: Patch.from_column(pick.patch) for pick in picks}
    by_file = defaultdict(list)
    for id in ids:
        by_file[IMAGERY_FILES.format(store.chips.get(id).scene_id)].append(id)
    mosaics = {VIEWS_FILES.format(n): group for n, group in enumerate(mosaic_groups(chips, ids), 1)}
    crs = label_files.common_crs(chips, ids)
    key = secrets.token_hex(4)
    fields: list[label_files.Feature] = []
    record: list[label_files.Feature] = []
    keys = {round.number: round.key for round in store.rounds.all()}
    purposes = {pick.chip_id: Purpose(pick.for_map, keys[pick.round], "") for pick in picks}
    for id, in_pixels in starting_outlines(workspace, chips, picks).items():
        offered = [chips.grid(id).to_crs(field) for field in in_pixels]
        fields += [(id, field, {}) for field in offered]
        about = {"annotator": annotator, "offered": shapely.GeometryCollection(offered).wkb_hex}
        about |= purposes[id]._asdict()
        record.append((id, chips.grid(id).footprint, record_columns(chips, id, key) | about))
    tables = {
        "fields": label_files.table(chips, fields, crs, "chip_id"),
        PATCHES: label_files.patches_of(chips, picks, crs),
        PACKAGE_CHIPS: label_files.table(chips, record, crs, "chip_id"),
    }
    for name, of_scene in track(by_file.items(), "Writing imagery"):
        write_imagery(chips, of_scene, folder / name)
    for name, group in mosaics.items():
        write_views(chips, group, patches, folder / name)
    # QGIS can save a merged or split field only in a layer of multipolygons.
    write_layers(folder / FIELDS_FILE, tables, multi=True)
    write_layers(folder / UNKNOWN_FILE, {"unknown": label_files.table(chips, [], crs, "chip_id")})
    label_files.write_selection(chips, picks, keys, folder / SELECTION_FILE, key)
    title = ", ".join(filter(None, [workspace.settings.name, annotator]))
    (folder / PROJECT_FILE).write_text(_project(title, chips, ids, mosaics, crs).xml(), "utf-8")
    store_package_digests(chips, picks, folder / FIELDS_FILE)


def _project(
    title: str, chips: Chips, ids: list[int], mosaics: dict[str, list[int]], layer_crs: str
) -> Project:
    first = chips.grid(ids[0], chips.margin)
    mosaic_of = {id: name for name, group in mosaics.items() for id in group}
    bookmarks = []
    for rank, id in enumerate(ids, start=1):
        name = f"{rank:03}: chip {id}" + (f", on {mosaic_of[id]}" if len(mosaics) > 1 else "")
        bookmarks.append(Bookmark(name, chips.grid(id).crs, chips.grid(id).footprint.wkt))
    return Project(
        title=title,
        crs=first.crs,
        extent=first.footprint.bounds,
        snapping=reach(chips.size) * abs(first.transform.a),
        layers={"fields": FIELDS_FILE, "unknown": UNKNOWN_FILE, "selection": SELECTION_FILE},
        layer_crs=layer_crs,
        views={name: chips.grid(group[0]).crs for name, group in mosaics.items()},
        bookmarks=bookmarks,
    )
