"""Writes the waiting chips out as a QGIS project."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from alearn.campaign import layers
from alearn.campaign.backdrop import sheets_of, write_imagery, write_views
from alearn.campaign.campaign import SELECTION_FILE, Campaign
from alearn.campaign.chips import Chips
from alearn.campaign.offer import offers
from alearn.campaign.packages import (
    FIELDS_FILE,
    IMAGERY_FILES,
    PROJECT_FILE,
    UNKNOWN_FILE,
    VIEWS_FILES,
    note_package,
)
from alearn.campaign.team import doubled
from alearn.errors import RoundError
from alearn.files import atomic, keep_aside
from alearn.labels.patches import Patch
from alearn.labels.snapping import reach
from alearn.labels.surveys import ASSIGNED, PATCHES
from alearn.progress import track
from alearn.store.tables import Pick
from alearn.words import counted
from connectors.qgis import Bookmark, Project
from connectors.vectors import write_layers

NAME = re.compile(r"\w([\w .@'-]{0,60}\w)?")
"""It names a folder, on any system."""


def qgis(campaign: Campaign, folder: Path | None, annotators: Sequence[str]) -> Path:
    picks = campaign.store.rounds.waiting()
    if not picks:
        raise RoundError("No chips are waiting for labels. Open a round with `alearn select`.")
    folder = folder or campaign.round_folder(picks[-1].round) / "qgis"
    shares = _dealt(campaign, picks, annotators) if annotators else {"": picks}
    for annotator in shares:
        for name in (FIELDS_FILE, UNKNOWN_FILE, SELECTION_FILE):
            if (path := folder / annotator / name).exists():
                raise RoundError(f"{path} exists, and may hold edits. Name another folder.")
    chips = Chips(campaign)
    for annotator, theirs in shares.items():
        _write_package(chips, theirs, folder / annotator, annotator)
    return folder.resolve()


def _dealt(campaign: Campaign, picks: list[Pick], names: Sequence[str]) -> dict[str, list[Pick]]:
    """In turns, so that each gets their share of the best chips. `double_share` go to two."""
    for index, name in enumerate(names):
        if not NAME.fullmatch(name):
            raise RoundError(f"{name!r} cannot name a package. Use letters, digits and spaces.")
        if name.casefold() in map(str.casefold, names[:index]):
            raise RoundError(f"{name} is named twice. Give each annotator a name of their own.")
    if len(names) > len(picks):
        raise RoundError(f"There is only {counted(len(picks), 'chip')} to deal. Name fewer people.")
    twice = {pick.chip_id for pick in doubled(campaign.settings, picks)}
    shares: dict[str, list[Pick]] = {name: [] for name in names}
    for index, pick in enumerate(picks):
        turns = [index, index + 1] if pick.chip_id in twice else [index]
        for name in {names[turn % len(names)] for turn in turns}:
            shares[name].append(pick)
    return shares


def _write_package(chips: Chips, picks: list[Pick], folder: Path, annotator: str) -> None:
    store = chips.store
    ids = [pick.chip_id for pick in picks]
    patches = {pick.chip_id: Patch.stored(pick.patch) for pick in picks}
    by_file = defaultdict(list)
    for id in ids:
        by_file[IMAGERY_FILES.format(store.chips.get(id).source_id)].append(id)
    sheets = {VIEWS_FILES.format(n): sheet for n, sheet in enumerate(sheets_of(chips, ids), 1)}
    crs = layers.common_crs(chips, ids)
    fields: list[layers.Feature] = [
        (id, chips.grid(id).to_ground(field), {})
        for id, offered in offers(chips, picks).items()
        for field in offered
    ]
    tables = {"fields": layers.table(chips, fields, crs, "chip_id")}
    tables[PATCHES] = layers.patches_of(chips, picks, crs)  # if empty, it says that chips are whole
    if annotator:
        frames = [(id, chips.grid(id).footprint, {"annotator": annotator}) for id in ids]
        tables[ASSIGNED] = layers.table(chips, frames, crs, "chip_id")
    unknown = layers.table(chips, [], crs, "chip_id")
    keys = {round.number: round.key for round in store.rounds.all()}
    with atomic(folder / FIELDS_FILE) as scratch:  # so that the files appear together
        for name, of_scene in track(by_file.items(), "Writing imagery"):
            write_imagery(chips, of_scene, scratch.with_name(name))
        for name, on_sheet in sheets.items():
            write_views(chips, on_sheet, patches, scratch.with_name(name))
        # As multipolygons, since QGIS cannot save a merged or split field into a plain layer.
        write_layers(scratch, tables, multi=True)
        write_layers(scratch.with_name(UNKNOWN_FILE), {"unknown": unknown})
        layers.write_selection(chips, picks, keys, scratch.with_name(SELECTION_FILE))
        project = _project(chips, ids, sheets, crs, annotator)
        scratch.with_name(PROJECT_FILE).write_text(project.xml(), "utf-8")
        note_package(chips, picks, scratch)
        chips.campaign.save()
        for name in (*by_file, *sheets, PROJECT_FILE):
            if (folder / name).exists():
                keep_aside(folder / name)


def _project(
    chips: Chips, ids: list[int], sheets: dict[str, list[int]], layer_crs: str, annotator: str
) -> Project:
    first = chips.grid(ids[0], chips.margin)
    sheet_of = {id: name for name, sheet in sheets.items() for id in sheet}
    bookmarks = []
    for rank, id in enumerate(ids, start=1):
        name = f"{rank:03}: chip {id}" + (f", on {sheet_of[id]}" if len(sheets) > 1 else "")
        bookmarks.append(Bookmark(name, chips.grid(id).crs, chips.grid(id).footprint.wkt))
    return Project(
        title=", ".join(filter(None, [chips.campaign.settings.name, annotator])),
        crs=first.crs,
        extent=first.footprint.bounds,
        snapping=reach(chips.size) * abs(first.transform.a),
        layers={"fields": FIELDS_FILE, "unknown": UNKNOWN_FILE, "selection": SELECTION_FILE},
        layer_crs=layer_crs,
        views={name: chips.grid(sheet[0]).crs for name, sheet in sheets.items()},
        bookmarks=bookmarks,
    )
