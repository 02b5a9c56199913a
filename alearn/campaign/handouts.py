"""The files that alearn hands out for editing: a `qgis` package, and a `labels.gpkg`.

Each carries a layer with a row for each of its chips: the ground, the year, the scene, and the
outlines that the chip had. So wherever the file has been copied, an import can apply what someone
changed in it, and nothing else.
"""

import logging
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import shapely

from alearn.campaign.chips import Chips
from alearn.campaign.labelling import outlines_of, rulings
from alearn.campaign.sources import pixels_key
from alearn.chips.chip import Grid
from alearn.errors import LabelError
from alearn.labels.outlines import Outlines, polygons_of
from alearn.labels.patches import Patch
from alearn.labels.surveys import LABELLED_CHIPS, PACKAGE_CHIPS, Layer, Survey
from alearn.progress import track
from alearn.states import LabelStatus, Origin, Standing
from alearn.store.tables import Label
from alearn.words import chip_list

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Entry:
    """What a file says of one chip `now`, and the ground where neighbours' shapes `spill` onto it.

    A package knows the outlines that it `offered`, and a `labels.gpkg` the digest of the `revision`
    that it showed. `file_id` is the chip's id in the workspace that wrote the file.
    """

    file_id: float
    now: Outlines
    spill: shapely.Geometry
    offered: Outlines | None = None
    revision: str | None = None

    def is_as_offered(self, grid: Grid) -> bool:
        return self.offered is not None and self.now.same_beside(self.spill, grid, self.offered)


@dataclass(frozen=True)
class Handout:
    """A file of alearn's, with the `record` of its chips. All its copies have one `key`.

    A file that lacks its own record, or the layer of patches, has lost it or is from before it.
    """

    survey: Survey
    record: Layer
    is_package: bool
    key: str
    lists_patches: bool = True
    has_record: bool = True

    @classmethod
    def of(cls, survey: Survey) -> "Handout | None":
        """Return the handout that a file says it is, if it says so."""
        for name in survey.layer_names & {PACKAGE_CHIPS, LABELLED_CHIPS}:
            record = Layer.read(survey.fields.path, name)
            if "handout" in record.table and len(record.table):
                return cls(survey, record, name == PACKAGE_CHIPS, record.value(0, "handout"))
        return None

    @property
    def annotator(self) -> str | None:
        return self.record.value(0, "annotator") if len(self.record.table) else None

    def rows_for(self, chips: Chips, candidates: Iterable[int]) -> dict[int, int]:
        """Return the row of the record that is about each of some chips, where one is.

        A row is about the chip on its ground in its own scene. Where there is none, as in another
        workspace, it is about those on its ground that are not of another year.
        """
        exact: dict[int, int] = {}
        alike: dict[int, list[int]] = {}
        for id in candidates:
            for row in self.record.covering(chips.grid(id)):
                scene, year = (self.record.value(row, name) for name in ("scene", "year"))
                is_its_year = not year or chips.year(id) in (None, year)
                is_named = scene is None and is_its_year and self.record.value(row, "chip_id") == id
                if is_named or scene in scene_keys(chips, id):
                    exact[id] = row
                elif is_its_year:
                    alike.setdefault(id, []).append(row)
        taken = set(exact.values())
        for id, rows in alike.items():
            free = [row for row in rows if row not in taken]
            if len({self.record.value(row, "year") for row in free}) > 1 and id not in exact:
                raise LabelError(
                    f"{self.record.path} has labels of several years on the ground of chip {id}, "
                    "which has no year. Give it one with `alearn add IMAGERY --year`."
                )
            if free:
                exact.setdefault(id, free[0])
        return exact

    def is_surely_about(self, chips: Chips, id: int, row: int) -> bool:
        """Whether a row is of a chip's own scene, or at least both are known to be of one year."""
        scene, year = (self.record.value(row, name) for name in ("scene", "year"))
        return scene in (None, *scene_keys(chips, id)) or (year and year == chips.year(id))

    def entries(self, chips: Chips, rows: dict[int, int]) -> dict[int, Entry]:
        return {
            id: self._entry(chips.grid(id), row)
            for id, row in track(rows.items(), "Cutting out fields")
        }

    def _entry(self, grid: Grid, row: int) -> Entry:
        twins = self.record.chip_ids()[self._twins(grid, row)].tolist()
        is_partial = self.survey.presence_only or bool(self.record.value(row, "presence_only"))
        now = replace(self.survey, presence_only=is_partial).on(grid, twins)
        offered = None
        if written := self.record.value(row, "offered"):
            offered = Outlines(tuple(polygons_of([shapely.from_wkb(written)])), (), is_partial)
            patch = self.survey.patch_on(grid, twins)
            offered = patch.label(offered, grid) if patch else offered
        file_id = self.record.chip_ids()[row]
        revision = self.record.value(row, "revision")
        return Entry(file_id, now, self.survey.spill_on(grid, file_id), offered, revision)

    def _twins(self, grid: Grid, row: int) -> list[int]:
        """Return the other rows on a chip's ground, whose shapes are not this chip's."""
        frame = grid.footprint
        near = self.record.near(grid)
        return [one for one in near if one != row and (near[one] & frame).area > 0.01 * frame.area]

    def require_named_on_shared_ground(
        self, chips: Chips, rows: dict[int, int], listed: dict[int, int]
    ) -> None:
        """Refuse a new field, which names no chip, where it could be of either of two years.

        That is so where both are among the `rows` to import, or one of those `listed` came earlier.
        """
        is_unnamed = np.isnan(self.survey.fields.chip_ids())
        if not is_unnamed.any():
            return
        earlier = {
            one.chip_id for one in chips.store.labels.revisions(listed) if one.handout == self.key
        }
        chip_of = {row: id for id, row in listed.items() if id in rows or id in earlier}
        for id, row in rows.items():
            grid = chips.grid(id)
            twins = [chip_of[twin] for twin in self._twins(grid, row) if twin in chip_of]
            other = next((twin for twin in twins if chips.year(twin) != chips.year(id)), None)
            if other and is_unnamed[self.survey.fields.lying_on(grid)].any():
                raise LabelError(
                    f"{self.record.path} has a new field on the ground of chips {id} and {other}, "
                    "which are of different years. Fill in its `chip_id` in the attribute table."
                )


def scene_keys(chips: Chips, id: int) -> list[str]:
    """Return the key of a chip's pixels, and then those that it had before any correction."""
    source = chips.store.sources.get(chips.store.chips.get(id).source_id)
    return [pixels_key(source), *source.earlier_pixels]


def record_of(chips: Chips, id: int, key: str) -> dict[str, Any]:
    """Return the columns that any handout has for one of its chips."""
    year = {"year": chips.year(id)} if chips.year(id) else {}
    return year | {"scene": scene_keys(chips, id)[0], "handout": key}


def with_earlier_unknown(
    chips: Chips, handout: Handout, entries: dict[int, Entry]
) -> dict[int, Entry]:
    """Keep the unknown ground that a package last had, where its fields have come without it."""
    kept = dict(entries)
    for label in chips.store.labels.revisions(entries):
        if label.handout == handout.key:
            entry = entries[label.chip_id]
            now = replace(entry.now, unknown=outlines_of(label).unknown)
            patch = Patch.stored(now.patch)
            now = patch.label(now, chips.grid(label.chip_id)) if patch else now
            kept[label.chip_id] = replace(entry, now=now)
    return kept


def changes_in(
    chips: Chips,
    handout: Handout,
    entries: dict[int, Entry],
    reference: str,
    named: Collection[int] = (),
) -> dict[int, Outlines]:
    """Return what is new in the entries, since the file was written and since it was last imported.

    So a copy that comes late, or twice, undoes neither a correction nor a withdrawal. A chip goes
    back to what the file once said only if it is `named`, or if this very file had changed it.
    Reviewers' copies of a `labels.gpkg` may be saved over each other, so there that must also be
    all that the file changes.
    """
    store = chips.store
    ruled = rulings(store, entries)
    changed = {}
    held_back = set()
    undone = {}
    for id, entry in entries.items():
        grid = chips.grid(id)
        counting = store.labels.counting(id)
        tracings = [label for label in store.labels.revisions([id]) if _has_outlines(label)]
        imported = [label for label in tracings if _came_in(handout, reference, label)]
        shown = [label for label in tracings if entry.revision in (None, label.digest)]
        shown = [] if handout.is_package else shown
        known = imported + shown
        is_current = counting in known
        spill = shapely.Polygon() if is_current else entry.spill
        same = [label for label in known if entry.now.same_beside(spill, grid, outlines_of(label))]
        if counting in same:
            continue
        goes_back = any(one is counting and one.reference == reference for one in imported)
        is_withdrawn = any(ruled[id].standings[one.id] is Standing.WITHDRAWN for one in same)
        if same and (is_withdrawn or not (goes_back or id in named)):
            held_back.add(id)
        elif id not in named and any(one in shown and one not in imported for one in same):
            undone[id] = entry.now
        elif handout.is_package or not _says(counting, entry.now, grid):
            changed[id] = entry.now
    if changed:
        held_back.update(undone)
    if held_back:
        log.info(
            "The file has nothing new on %s, whose labels were changed or withdrawn since. They "
            "stay as they are; `alearn labels restore` undoes a withdrawal.",
            chip_list(held_back),
        )
    return changed or undone


def _came_in(handout: Handout, reference: str, label: Label) -> bool:
    """Whether a label was imported from a copy of this file. Older formats did not record it."""
    if label.handout or label.origin is not Origin.IMPORT:
        may_be_any_package = handout.is_package and not handout.has_record and label.handout
        return label.handout == handout.key or bool(may_be_any_package)
    is_theirs = handout.annotator is not None and label.annotator == handout.annotator
    return is_theirs or label.reference == reference


def _has_outlines(label: Label) -> bool:
    return label.status is LabelStatus.LABELLED and label.fields is not None


def _says(label: Label | None, outlines: Outlines, grid: Grid) -> bool:
    return bool(label and _has_outlines(label) and outlines.same_on(grid, outlines_of(label)))
