"""Reads handouts: the QGIS packages and `labels.gpkg` files that alearn writes for editing.

Each has a record, a layer that lists every chip's footprint, year, scene and original outlines.
So an import can apply just the edits, wherever the file has been copied.
"""

import logging
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import shapely

from alearn.errors import LabelError
from alearn.imagery.chip import Grid
from alearn.imagery.stored_scenes import pixels_key
from alearn.imagery.workspace_chips import Chips
from alearn.labels.outlines import Outlines, polygons_of
from alearn.labels.patches import Patch
from alearn.labels.revisions import outlines_of, standings_of
from alearn.labels.surveys import LABELLED_CHIPS, PACKAGE_CHIPS, Layer, Survey
from alearn.progress import track
from alearn.states import LabelStatus, Origin, Standing
from alearn.store import Label, Store
from alearn.words import chip_list

log = logging.getLogger(__name__)


class Purpose(NamedTuple):
    """Whether a chip was handed out as work `for_map`, and if so its round's key and its part."""

    for_map: bool
    round_key: str | None = None
    part: str | None = None


@dataclass(frozen=True)
class Entry:
    """A chip's outlines as they are `now` in a file, and where its neighbours' `spill` onto it.

    A package also has the `offered` outlines, and a `labels.gpkg` the digest of its `revision`.
    """

    now: Outlines
    spill: shapely.Geometry
    offered: Outlines | None = None
    revision: str | None = None
    purpose: Purpose | None = None

    def is_as_offered(self, grid: Grid) -> bool:
        """Return whether the outlines are still the ones that the package offered."""
        return self.offered is not None and self.now.same_outside(self.spill, grid, self.offered)


@dataclass(frozen=True)
class Handout:
    """A package or a `labels.gpkg`, with the `record` of its chips. All copies share one `key`.

    An old or partly copied file may lack its record, or its layer of patches.
    """

    survey: Survey
    record: Layer
    is_package: bool
    key: str
    lists_patches: bool = True
    has_record: bool = True

    @classmethod
    def of(cls, survey: Survey) -> "Handout | None":
        """Return the file as a handout, or None if it has no record."""
        for name in survey.layer_names & {PACKAGE_CHIPS, LABELLED_CHIPS}:
            record = Layer.read(survey.fields.path, name)
            if "handout" in record.table and len(record.table):
                return cls(survey, record, name == PACKAGE_CHIPS, record.value(0, "handout"))
        return None

    @property
    def annotator(self) -> str | None:
        """Return the name of the annotator that the file was written for, if any."""
        return self.record.value(0, "annotator") if len(self.record.table) else None

    def rows_for(self, chips: Chips, candidates: Iterable[int]) -> dict[int, int]:
        """Return the record's row for each of the `candidates` that has one.

        A row matches the chip with its footprint and scene. If there is none, as in another
        workspace, it matches the chips with its footprint that are not of another year.
        """
        exact: dict[int, int] = {}
        same_area: dict[int, list[int]] = {}
        for id in candidates:
            for row in self.record.covering(chips.grid(id)):
                scene = self.record.value(row, "scene")
                is_its_year = self.record.fits_year(row, chips.year(id))
                is_named = scene is None and is_its_year and self.record.value(row, "chip_id") == id
                if is_named or scene in scene_keys(chips, id):
                    exact[id] = row
                elif is_its_year:
                    same_area.setdefault(id, []).append(row)
        taken = set(exact.values())
        for id, rows in same_area.items():
            free = [row for row in rows if row not in taken]
            if len({self.record.value(row, "year") for row in free}) > 1 and id not in exact:
                raise LabelError(
                    f"{self.record.path} has labels of several years in the area of chip {id}, "
                    "which has no year. Give it one with `alearn add IMAGERY --year`."
                )
            if free:
                exact.setdefault(id, free[0])
        return exact

    def is_certain_match(self, chips: Chips, id: int, row: int) -> bool:
        """Return whether a row has the chip's scene, or both are known to be of the same year."""
        scene, year = (self.record.value(row, name) for name in ("scene", "year"))
        return scene in (None, *scene_keys(chips, id)) or (year and year == chips.year(id))

    def entries(self, chips: Chips, rows: dict[int, int]) -> dict[int, Entry]:
        """Return the entry of each chip, given its row in the record."""
        tracked = track(rows.items(), "Cutting out fields")
        return {id: self._entry(chips.grid(id), row) for id, row in tracked}

    def _entry(self, grid: Grid, row: int) -> Entry:
        others = self.record.chip_ids()[self._overlapping_rows(grid, row)].tolist()
        is_partial = self.survey.presence_only or bool(self.record.value(row, "presence_only"))
        now = replace(self.survey, presence_only=is_partial).on(grid, others)
        offered = None
        if written := self.record.value(row, "offered"):
            offered = Outlines(tuple(polygons_of([shapely.from_wkb(written)])), (), is_partial)
            patch = self.survey.patch_on(grid, others)
            offered = patch.limit(offered, grid) if patch else offered
        spill = self.survey.spill_on(grid, self.record.chip_ids()[row])
        for_map, *of_task = (self.record.value(row, name) for name in Purpose._fields)
        purpose = Purpose(bool(for_map), *of_task) if self.has_record else None
        return Entry(now, spill, offered, self.record.value(row, "revision"), purpose)

    def _overlapping_rows(self, grid: Grid, row: int) -> list[int]:
        """Return the rows of the other chips that overlap this one."""
        frame = grid.footprint
        near = self.record.near(grid)
        return [one for one in near if one != row and (near[one] & frame).area > 0.01 * frame.area]

    def require_ids_where_years_overlap(
        self, store: Store, chips: Chips, rows: dict[int, int], listed: dict[int, int]
    ) -> None:
        """Refuse a new field without a chip id where chips of two years overlap.

        Both must be among the `rows` to import, or be `listed` and already imported from this file.
        """
        is_unnamed = np.isnan(self.survey.fields.chip_ids())
        if not is_unnamed.any():
            return
        earlier = {one.chip_id for one in store.labels.revisions(listed) if one.handout == self.key}
        chip_of = {row: id for id, row in listed.items() if id in rows or id in earlier}
        for id, row in rows.items():
            grid = chips.grid(id)
            others = [chip_of[one] for one in self._overlapping_rows(grid, row) if one in chip_of]
            other = next((one for one in others if chips.year(one) != chips.year(id)), None)
            if other and is_unnamed[self.survey.fields.lying_on(grid)].any():
                raise LabelError(
                    f"{self.record.path} has a new field on both chips {id} and {other}, "
                    "which are of different years. Fill in its `chip_id` in the attribute table."
                )


ReadHandout = Callable[[Survey], Handout | None]
"""`Handout.of`, or a function that also reads the files of earlier versions."""


def scene_keys(chips: Chips, id: int) -> list[str]:
    """Return the key of a chip's scene, followed by its keys from before any correction."""
    source = chips.scene_row(id)
    return [pixels_key(source), *source.earlier_pixels]


def record_columns(chips: Chips, id: int, key: str) -> dict[str, Any]:
    """Return the columns that every handout's record has for a chip."""
    year = {"year": chips.year(id)} if chips.year(id) else {}
    return year | {"scene": scene_keys(chips, id)[0], "handout": key}


def with_earlier_unknown(
    store: Store, chips: Chips, handout: Handout, entries: dict[int, Entry]
) -> dict[int, Entry]:
    """Add the unknown areas last imported from a package whose fields now came without them."""
    kept = dict(entries)
    for label in store.labels.revisions(entries):
        if label.handout == handout.key:
            entry = entries[label.chip_id]
            now = replace(entry.now, unknown=outlines_of(label).unknown)
            patch = Patch.from_column(now.patch)
            now = patch.limit(now, chips.grid(label.chip_id)) if patch else now
            kept[label.chip_id] = replace(entry, now=now)
    return kept


def changes_in(
    store: Store,
    chips: Chips,
    handout: Handout,
    entries: dict[int, Entry],
    reference: str,
    named: Collection[int] = (),
) -> dict[int, Outlines]:
    """Return the outlines that changed since the file was written and since it was last imported.

    So a late or repeated copy undoes neither a correction nor a withdrawal. A chip reverts to the
    file's earlier outlines only if it is `named`, or if this same file had changed it. Reviewers'
    copies of a `labels.gpkg` may overwrite each other, so such a file must also have no other edit.
    """
    standings = standings_of(store, entries)
    changed = {}
    outdated = set()
    reverted = {}
    for id, entry in entries.items():
        grid = chips.grid(id)
        counting = store.labels.counting(id)
        revisions = [label for label in store.labels.revisions([id]) if _has_outlines(label)]
        imported = [label for label in revisions if _is_from(handout, reference, label)]
        shown = [label for label in revisions if entry.revision in (None, label.digest)]
        shown = [] if handout.is_package else shown
        known = imported + shown
        spill = shapely.Polygon() if counting in known else entry.spill
        same = [label for label in known if entry.now.same_outside(spill, grid, outlines_of(label))]
        if any(standings[id].standings[label.id] is Standing.COUNTS for label in same):
            continue
        may_revert = any(one is counting and one.reference == reference for one in imported)
        is_withdrawn = any(standings[id].standings[one.id] is Standing.WITHDRAWN for one in same)
        if same and (is_withdrawn or not (may_revert or id in named)):
            outdated.add(id)
        elif id not in named and any(one in shown and one not in imported for one in same):
            reverted[id] = entry.now
        elif handout.is_package or not _matches(counting, entry.now, grid):
            changed[id] = entry.now
    if changed:
        outdated.update(reverted)
    if outdated:
        log.info(
            "The file has nothing new on %s, whose labels were changed or withdrawn since. They "
            "stay as they are; `alearn labels restore` undoes a withdrawal.",
            chip_list(outdated),
        )
    return changed or reverted


def _is_from(handout: Handout, reference: str, label: Label) -> bool:
    """Return whether a revision came from a copy of this file. Old formats stored no key."""
    if label.handout or label.origin is not Origin.IMPORT:
        may_be_any_package = handout.is_package and not handout.has_record and label.handout
        return label.handout == handout.key or bool(may_be_any_package)
    is_theirs = handout.annotator is not None and label.annotator == handout.annotator
    return is_theirs or label.reference == reference


def _has_outlines(label: Label) -> bool:
    return label.status is LabelStatus.LABELLED and label.fields is not None


def _matches(label: Label | None, outlines: Outlines, grid: Grid) -> bool:
    return bool(label and _has_outlines(label) and outlines.same_on(grid, outlines_of(label)))
