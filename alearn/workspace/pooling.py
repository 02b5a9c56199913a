"""Copies another workspace's imagery, splits and label histories into this one."""

import logging
import shutil
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from alearn.digests import digest
from alearn.errors import WorkspaceError
from alearn.imagery.changed_files import Likeness, is_missing, likeness
from alearn.imagery.held_out import exclude_overlaps
from alearn.imagery.indexing import LAYERS, remember_layer
from alearn.imagery.results import Added
from alearn.imagery.splits import SplitLayer
from alearn.imagery.stamps import stamp
from alearn.imagery.stored_scenes import SceneIndex, files_of
from alearn.imagery.workspace_chips import Chips
from alearn.labels.revisions import update_counting_labels
from alearn.states import Exclusion, HeldOutBy, Origin, Split, Stratum
from alearn.store import Label, OpenWorkspace, SceneRow, Store
from alearn.store.tables import File, LabelDecision, TaskListing
from alearn.words import chip_list
from connectors.locations import locate, stored_location

log = logging.getLogger(__name__)

CHIP_COLUMNS = ("id", "row", "col", "x", "y", "split", "exclusion", "drawn", "stratum")

"""The values that identify a revision in any workspace. Its reference differs between them."""


def pool_workspace(workspace: OpenWorkspace, other: OpenWorkspace) -> Added:
    """Add the scenes, chips and labels that only `other` has, without saving the workspace."""
    store = workspace.store
    our_size = workspace.settings.model.chip_size
    if (size := other.settings.model.chip_size) != our_size:
        raise WorkspaceError(
            f"{other.root} has chips of {size} px, and this workspace has {our_size} px, so its "
            f"labels do not fit. Make a workspace with --chip-size {size} for them."
        )
    chips = Chips(workspace)
    chip_ids, new_scenes = _copy_scenes(workspace, other)
    had_label = {id for id in store.labels.chips() if store.labels.counting(id)}
    relabelled = _copy_histories(workspace, other, chip_ids)
    if replaced := had_label.intersection(relabelled):
        log.warning(
            f"The labels from {other.root} now replace yours on {chip_list(replaced)}. Undo that "
            f"with `alearn labels withdraw --from {other.root}`, adding --chip to undo only some."
        )
    _copy_properties(store, other.store)
    scene_ids = {id for (id,) in store.chips.columns("scene_id", ids=chip_ids.values())}
    exclude_overlaps(store, chips, scene_ids, Exclusion.LEARNED)
    return Added(len(new_scenes), count_by_split(store, new_scenes), len(relabelled))


def count_by_split(store: Store, scenes: Iterable[SceneRow]) -> dict[str, int]:
    """Return how many chips the scenes have in each split."""
    rows = (row for scene in scenes for row in store.chips.columns("split", scene_id=scene.id))
    counts = Counter(split for (split,) in rows)
    return {split.value: counts[split] for split in Split}


def _copy_scenes(
    workspace: OpenWorkspace, other: OpenWorkspace
) -> tuple[dict[int, int], list[SceneRow]]:
    """Return our id for each of their chips, and the scenes that are new here."""
    store = workspace.store
    known = SceneIndex(store.scenes.all(), workspace.root)
    offset = store.chips.last_id()  # so that chips keep their ids in a workspace that was empty
    chip_ids: dict[int, int] = {}
    new_scenes = []
    # New scenes come first, because a shared one may get edge chips with the next free ids.
    for theirs in sorted(other.store.scenes.all(), key=lambda row: bool(known.same_as(row))):
        rows = other.store.chips.columns(*CHIP_COLUMNS, scene_id=theirs.id)
        their_chips = [dict(zip(CHIP_COLUMNS, row, strict=True)) for row in rows]
        if ours := known.same_as(theirs):
            _require_same_retain_and_year(ours, theirs, other)
            if theirs.mask and not ours.mask:
                ours.mask = _link_file(workspace, other, theirs.mask)
            ours.year = ours.year or theirs.year
            our_ids = list(same_chips(store, ours.id, other.store, theirs.id).values())
            _merge_splits(store, ours, theirs, dict(zip(our_ids, their_chips, strict=True)))
        else:
            _require_unchanged_files(other, theirs)
            files = [_link_file(workspace, other, file) for file in theirs.files]
            mask = _link_file(workspace, other, theirs.mask) if theirs.mask else None
            columns = theirs.model_dump(exclude={"id", "files", "mask"})
            ours = SceneRow(**columns, files=files, mask=mask)
            store.scenes.add(ours)
            new_scenes.append(ours)
            our_ids = [chip["id"] + offset for chip in their_chips]
            store.chips.add(
                chip | {"id": chip["id"] + offset, "scene_id": ours.id} for chip in their_chips
            )
        chip_ids.update(zip((chip["id"] for chip in their_chips), our_ids, strict=True))
    return chip_ids, new_scenes


def same_chips(store: Store, ours: int, other: Store, theirs: int) -> dict[int, int]:
    """Return our id for each chip of their copy of a scene, adding any edge chips that we lack."""
    ids = store.chips.at(ours)
    pairs = {}
    for row in other.chips.columns(*CHIP_COLUMNS, scene_id=theirs):
        chip = dict(zip(CHIP_COLUMNS, row, strict=True))
        their_id = chip.pop("id")
        if (place := (chip["row"], chip["col"])) not in ids:
            store.chips.add([chip | {"scene_id": ours}])
        pairs[their_id] = ids.get(place) or store.chips.last_id()
    return pairs


def _require_same_retain_and_year(ours: SceneRow, theirs: SceneRow, other: OpenWorkspace) -> None:
    name = locate(theirs.files[0]["path"], other.root)
    if ours.retain != theirs.retain:
        raise WorkspaceError(
            f"{other.root} also has {name}, but only one of the workspaces added it with --retain, "
            "so they cannot be pooled. Move its labels with `alearn export` there, and `alearn add "
            "IMAGERY --fields labels.gpkg` here."
        )
    if ours.year and theirs.year and ours.year != theirs.year:
        raise WorkspaceError(
            f"{other.root} has {name} as {theirs.year}, and this workspace has the same pixels as "
            f"{ours.year}. Where the year is wrong, run `alearn add IMAGERY --year YEAR --correct`."
        )


def _require_unchanged_files(other: OpenWorkspace, theirs: SceneRow) -> None:
    """Refuse a scene whose files now hold other imagery. Missing files can be relinked later."""
    for file in files_of(theirs):
        location = locate(file["path"], other.root)
        if not is_missing(location) and likeness(other, theirs, file, location) < Likeness.CLOSE:
            raise WorkspaceError(
                f"{location} no longer holds the imagery that {other.root} added, so its labels do "
                "not fit it. Run `alearn relink FOLDER` there, with the folder of the original."
            )


def _merge_splits(
    store: Store, ours: SceneRow, theirs: SceneRow, their_chips: dict[int, dict[str, Any]]
) -> None:
    """Hold out the chips of a shared scene that either workspace holds out, and merge the draws."""
    moved: dict[Split, set[int]] = {Split.VAL: set(), Split.TEST: set()}
    drawn = []
    strata: dict[Stratum, list[int]] = {stratum: [] for stratum in Stratum}
    rows = store.chips.columns("id", "split", "drawn", "stratum", ids=their_chips)
    for id, split, is_drawn, stratum in list(rows):
        chip = their_chips[id]
        is_held_out = chip["exclusion"] is not Exclusion.OVERLAPS_TRAINING
        if is_held_out and chip["split"].strictness > split.strictness:
            moved[chip["split"]].add(id)
        if chip["drawn"] and not is_drawn:
            drawn.append(id)
        if chip["stratum"] and stratum in (None, Stratum.ANY):
            strata[chip["stratum"]].append(id)
    for split, ids in moved.items():
        store.chips.set_split(ids, split)
    for stratum, members in strata.items():
        store.chips.set_stratum(members, stratum)
    store.chips.set_drawn(drawn)
    if any(moved.values()):
        is_chosen = HeldOutBy.USER in (ours.held_out_by, theirs.held_out_by)
        ours.held_out_by = HeldOutBy.USER if is_chosen else HeldOutBy.POOLING
    draws = {key for scene in (ours, theirs) for key in (scene.cohort or "").split()}
    ours.cohort = " ".join(sorted(draws)) or None


def _link_file(workspace: OpenWorkspace, other: OpenWorkspace, file: File) -> File:
    """Return our record of a file. One inside `other` is copied, in case `other` is deleted."""
    path = locate(file["path"], other.root)
    if not isinstance(path, Path) or not _can_be_copied(path, other.root):
        return {**file, "path": stored_location(path, workspace.root)}
    ours = workspace.root / "imagery" / digest(file["sample"], file.get("pixels")) / path.name
    ours.parent.mkdir(parents=True, exist_ok=True)
    ours.unlink(missing_ok=True)
    try:
        ours.hardlink_to(path)
    except OSError:  # it is on another disk
        shutil.copy2(path, ours)
    written = stamp(ours) if stamp(path) == file["stamp"] else file["stamp"]
    return {**file, "path": stored_location(ours, workspace.root), "stamp": written}


def _can_be_copied(path: Path, root: Path) -> bool:
    # A VRT stays where it is, because it refers to the files beside it.
    return path.is_relative_to(root) and path.exists() and path.suffix.lower() != ".vrt"


def _copy_histories(
    workspace: OpenWorkspace, other: OpenWorkspace, chip_ids: dict[int, int]
) -> list[int]:
    changes: dict[int, dict[str, Any]] = {}
    for label in other.store.labels.revisions():
        changes[label.id] = {"round": None, "brought_from": [*label.brought_from, str(other.root)]}
        if label.origin is not Origin.LABEL_STUDIO:
            location = locate(label.reference, other.root)
            changes[label.id]["reference"] = stored_location(location, workspace.root)
    return merge_histories(workspace.store, other.store, chip_ids, changes)


def merge_histories(
    store: Store, other: Store, chip_ids: dict[int, int], changes: dict[int, dict[str, Any]]
) -> list[int]:
    """Add the missing history of the chips in `chip_ids`, and return those whose label changed.

    `chip_ids` maps their ids to ours. `changes` has the columns to replace, by their revision's id.
    """
    known = {_label_key(label): label for label in store.labels.revisions()}
    ours_of: dict[int, Label] = {}
    ignored_decisions = set()
    for theirs in other.labels.revisions():
        if theirs.chip_id in chip_ids:
            names = Label.model_fields.keys() - {"id", "chip_id"}
            columns = {name: getattr(theirs, name) for name in names} | changes.get(theirs.id, {})
            label = Label(chip_id=chip_ids[theirs.chip_id], **columns)
            ours = ours_of[theirs.id] = known.setdefault(_label_key(label), label)
            if len(theirs.brought_from) > len(ours.brought_from):
                ignored_decisions.add(theirs.id)  # it is ours, or we got it more directly
    store.labels.add(ours_of.values())
    listings = [
        TaskListing(chip_id=chip_ids[row.chip_id], **row.model_dump(exclude={"id", "chip_id"}))
        for row in other.labels.listings()
        if row.chip_id in chip_ids
    ]
    decisions = [
        LabelDecision(label_id=ours_of[row.label_id].id, action=row.action, made_at=row.made_at)
        for row in other.labels.decisions()
        if row.label_id in ours_of and row.label_id not in ignored_decisions
    ]
    had: list[TaskListing | LabelDecision] = [*store.labels.listings(), *store.labels.decisions()]
    arriving: list[TaskListing | LabelDecision] = [*listings, *decisions]
    keys = set(map(_row_key, had))
    store.labels.add([row for row in arriving if _row_key(row) not in keys])
    return update_counting_labels(store, store.labels.chips())


def _label_key(label: Label) -> tuple[object, ...]:
    """The same in every workspace that a label passes through, which its reference is not."""
    return (
        label.chip_id,
        label.origin,
        label.made_at,
        label.digest,
        label.round_key,
        label.annotator,
    )


def _row_key(row: TaskListing | LabelDecision) -> str:
    return str(sorted(row.model_dump(exclude={"id"}).items()))


def _copy_properties(store: Store, other: Store) -> None:
    if store.properties.get("blocks") is None and other.properties.get("blocks"):
        store.properties.set("blocks", other.properties.get("blocks"))
    for how, name in LAYERS.items():
        for layer in other.properties.get(name, []):
            remember_layer(store, SplitLayer.from_json(layer), how)
    if emails := other.properties.get("annotators"):
        store.properties.set("annotators", emails | store.properties.get("annotators", {}))
