"""Writes the waiting chips out as a QGIS project."""

import re
import secrets
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import shapely

from alearn.campaign import layers
from alearn.campaign.backdrop import sheets_of, write_imagery, write_views
from alearn.campaign.campaign import SELECTION_FILE, Campaign
from alearn.campaign.chips import Chips
from alearn.campaign.handouts import record_of
from alearn.campaign.offer import offers
from alearn.campaign.older_files import note_package
from alearn.campaign.packages import (
    EDITED_FILES,
    FIELDS_FILE,
    IMAGERY_FILES,
    PROJECT_FILE,
    UNKNOWN_FILE,
    VIEWS_FILES,
)
from alearn.campaign.team import doubled
from alearn.errors import RoundError
from alearn.files import atomic, keep_aside
from alearn.labels.patches import Patch
from alearn.labels.snapping import reach
from alearn.labels.surveys import PACKAGE_CHIPS, PATCHES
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
        for name in EDITED_FILES:
            if (path := folder / annotator / name).exists():
                raise RoundError(f"{path} exists, and may hold edits. Name another folder.")
    chips = Chips(campaign)
    with ExitStack() as unfinished:  # all the packages appear together, or none does
        drafts = {}
        for annotator, theirs in shares.items():
            scratch = unfinished.enter_context(atomic(folder / annotator / FIELDS_FILE))
            drafts[annotator] = scratch.parent
            _write_package(chips, theirs, scratch.parent, annotator)
        campaign.save()
        for annotator, draft in drafts.items():
            for file in draft.iterdir():
                if (in_the_way := folder / annotator / file.name).exists():
                    keep_aside(in_the_way)
    return folder.resolve()


def _dealt(campaign: Campaign, picks: list[Pick], names: Sequence[str]) -> dict[str, list[Pick]]:
    """In turns, so that each gets a share of the best chips and of the held-out ones.

    The `double_share` of them go to two people.
    """
    for index, name in enumerate(names):
        if not NAME.fullmatch(name):
            raise RoundError(f"{name!r} cannot name a package. Use letters, digits and spaces.")
        if name.casefold() in map(str.casefold, names[:index]):
            raise RoundError(f"{name} is named twice. Give each annotator a name of their own.")
    if len(names) > len(picks):
        raise RoundError(f"There is only {counted(len(picks), 'chip')} to deal. Name fewer people.")
    twice = {pick.chip_id for pick in doubled(campaign.settings, picks)}
    shares: dict[str, list[Pick]] = {name: [] for name in names}
    for index, pick in enumerate(sorted(picks, key=lambda pick: pick.strategy == "holdout")):
        turns = [index, index + 1] if pick.chip_id in twice else [index]
        for name in {names[turn % len(names)] for turn in turns}:
            shares[name].append(pick)
    return {name: sorted(own, key=lambda p: (p.round, p.rank)) for name, own in shares.items()}


def _write_package(chips: Chips, picks: list[Pick], folder: Path, annotator: str) -> None:
    store = chips.store
    ids = [pick.chip_id for pick in picks]
    patches = {pick.chip_id: Patch.stored(pick.patch) for pick in picks}
    by_file = defaultdict(list)
    for id in ids:
        by_file[IMAGERY_FILES.format(store.chips.get(id).source_id)].append(id)
    sheets = {VIEWS_FILES.format(n): sheet for n, sheet in enumerate(sheets_of(chips, ids), 1)}
    crs = layers.common_crs(chips, ids)
    key = secrets.token_hex(4)
    fields: list[layers.Feature] = []
    record: list[layers.Feature] = []
    for id, in_pixels in offers(chips, picks).items():
        offered = [chips.grid(id).to_ground(field) for field in in_pixels]
        fields += [(id, field, {}) for field in offered]
        about = {"annotator": annotator, "offered": shapely.GeometryCollection(offered).wkb_hex}
        record.append((id, chips.grid(id).footprint, record_of(chips, id, key) | about))
    tables = {
        "fields": layers.table(chips, fields, crs, "chip_id"),
        PATCHES: layers.patches_of(chips, picks, crs),
        PACKAGE_CHIPS: layers.table(chips, record, crs, "chip_id"),
    }
    for name, of_scene in track(by_file.items(), "Writing imagery"):
        write_imagery(chips, of_scene, folder / name)
    for name, on_sheet in sheets.items():
        write_views(chips, on_sheet, patches, folder / name)
    # As multipolygons, since QGIS cannot save a merged or split field into a plain layer.
    write_layers(folder / FIELDS_FILE, tables, multi=True)
    write_layers(folder / UNKNOWN_FILE, {"unknown": layers.table(chips, [], crs, "chip_id")})
    keys = {round.number: round.key for round in store.rounds.all()}
    layers.write_selection(chips, picks, keys, folder / SELECTION_FILE, key)
    (folder / PROJECT_FILE).write_text(_project(chips, ids, sheets, crs, annotator).xml(), "utf-8")
    note_package(chips, picks, folder / FIELDS_FILE)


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
