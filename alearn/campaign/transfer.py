"""Brings another workspace's imagery, splits and label histories into this one."""

import logging
import shutil
from collections import Counter
from pathlib import Path
from typing import Any

from alearn.campaign.campaign import Campaign
from alearn.campaign.chips import Chips
from alearn.campaign.held_out import set_aside_overlaps
from alearn.campaign.imagery import Likeness, is_missing, likeness
from alearn.campaign.indexing import LAYERS, remember_layer
from alearn.campaign.labelling import settle
from alearn.campaign.sources import SceneIndex, files_of, stamp
from alearn.chips.splits import SplitLayer
from alearn.digests import digest
from alearn.errors import WorkspaceError
from alearn.results import Added
from alearn.states import Aside, HeldOutBy, Origin, Split, Stratum
from alearn.store.store import Store
from alearn.store.tables import File, Label, LabelDecision, Source, TaskListing
from alearn.words import chip_list
from connectors.locations import locate, portable

log = logging.getLogger(__name__)

CHIP_COLUMNS = ("id", "row", "col", "x", "y", "split", "aside", "drawn", "stratum")


def bring(campaign: Campaign, other: Campaign) -> Added:
    """Add all that `other` holds and this lacks, but not its rounds or models. It is not saved."""
    _require_same_chips(campaign, other)
    chips = Chips(campaign)
    chip_ids, new_sources = _bring_scenes(campaign, other)
    had_label = {id for id in campaign.store.labels.chips() if campaign.store.labels.counting(id)}
    relabelled = _bring_histories(campaign, other, chip_ids)
    if replaced := had_label.intersection(relabelled):
        log.warning(
            "What %s says of %s now counts in place of the labels here. To undo that: `alearn "
            "labels withdraw --from %s`, with --chip for only some.",
            other.root,
            chip_list(replaced),
            other.root,
        )
    _bring_properties(campaign.store, other.store)
    arrived = {id for (id,) in campaign.store.chips.columns("source_id", ids=chip_ids.values())}
    set_aside_overlaps(chips, arrived, Aside.LEARNED)
    tally = Counter(
        split
        for source in new_sources
        for (split,) in campaign.store.chips.columns("split", source_id=source.id)
    )
    return Added(len(new_sources), {split.value: tally[split] for split in Split}, len(relabelled))


def _require_same_chips(campaign: Campaign, other: Campaign) -> None:
    ours = campaign.settings.model.chip_size
    theirs = other.settings.model.chip_size
    if ours != theirs:
        raise WorkspaceError(
            f"{other.root} has chips of {theirs} px, and this workspace of {ours}, so its labels "
            f"fit no chip here. Make a workspace with --chip-size {theirs} for them."
        )


def _bring_scenes(campaign: Campaign, other: Campaign) -> tuple[dict[int, int], list[Source]]:
    """Return our id for each of their chips, and the scenes that are new here."""
    store = campaign.store
    known = SceneIndex(store.sources.all(), campaign.root)
    offset = store.chips.last_id()  # so that chips keep their ids in a workspace that was empty
    chip_ids: dict[int, int] = {}
    new_sources = []
    for theirs in other.store.sources.all():
        rows = other.store.chips.columns(*CHIP_COLUMNS, source_id=theirs.id)
        their_chips = [dict(zip(CHIP_COLUMNS, row, strict=True)) for row in rows]
        if ours := known.same_as(theirs):
            _require_same_role(ours, theirs, other)
            if theirs.mask and not ours.mask:
                ours.mask = _our_file(campaign, other, theirs.mask)
            ours.year = ours.year or theirs.year
            our_ids = store.chips.of_source(ours.id)
            _take_held_out(store, ours, theirs, dict(zip(our_ids, their_chips, strict=True)))
        else:
            _require_their_pixels(other, theirs)
            ours = _our_source(campaign, other, theirs)
            store.sources.add(ours)
            new_sources.append(ours)
            our_ids = [chip["id"] + offset for chip in their_chips]
            store.chips.add(
                chip | {"id": chip["id"] + offset, "source_id": ours.id} for chip in their_chips
            )
        chip_ids.update(zip((chip["id"] for chip in their_chips), our_ids, strict=True))
    return chip_ids, new_sources


def _require_same_role(ours: Source, theirs: Source, other: Campaign) -> None:
    name = locate(theirs.files[0]["path"], other.root)
    if ours.retain != theirs.retain:
        raise WorkspaceError(
            f"{other.root} holds {name} too, but with --retain on one side only, so the two cannot "
            "be pooled. Move its labels with `alearn export` there, and `alearn add IMAGERY "
            "--fields labels.gpkg` here."
        )
    if ours.year and theirs.year and ours.year != theirs.year:
        raise WorkspaceError(
            f"{other.root} has {name} as {theirs.year}, and this workspace has the same pixels as "
            f"{ours.year}. Where the year is wrong, run `alearn add IMAGERY --year YEAR --correct`."
        )


def _require_their_pixels(other: Campaign, theirs: Source) -> None:
    """Refuse a scene whose path holds other imagery now. A missing one can be relinked here."""
    for file in files_of(theirs):
        location = locate(file["path"], other.root)
        if not is_missing(location) and likeness(other, theirs, file, location) < Likeness.CLOSE:
            raise WorkspaceError(
                f"{location} no longer holds the imagery that {other.root} added, so its labels do "
                "not fit it. Run `alearn relink FOLDER` there, with the folder of the original."
            )


def _take_held_out(
    store: Store, ours: Source, theirs: Source, their_chips: dict[int, dict[str, Any]]
) -> None:
    """What either team holds out of a scene that both have stays held out, and drawn if it was."""
    moved: dict[Split, set[int]] = {Split.VAL: set(), Split.TEST: set()}
    drawn = []
    strata: dict[Stratum, list[int]] = {stratum: [] for stratum in Stratum}
    rows = store.chips.columns("id", "split", "drawn", "stratum", ids=their_chips)
    for id, split, is_drawn, stratum in list(rows):
        chip = their_chips[id]
        is_held_out = chip["aside"] is not Aside.OVERLAPS_TRAINING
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
    draws = {key for source in (ours, theirs) for key in (source.cohort or "").split()}
    ours.cohort = " ".join(sorted(draws)) or None


def _our_source(campaign: Campaign, other: Campaign, theirs: Source) -> Source:
    return Source(
        **theirs.model_dump(exclude={"id", "files", "mask"}),
        files=[_our_file(campaign, other, file) for file in theirs.files],
        mask=_our_file(campaign, other, theirs.mask) if theirs.mask else None,
    )


def _our_file(campaign: Campaign, other: Campaign, file: File) -> File:
    """Imagery inside the other workspace is linked or copied in, so that it outlives that too."""
    location = locate(file["path"], other.root)
    if not isinstance(location, Path) or not _can_be_taken(location, other.root):
        return {**file, "path": portable(location, campaign.root)}
    ours = campaign.root / "imagery" / digest(file["sample"], file.get("pixels")) / location.name
    ours.parent.mkdir(parents=True, exist_ok=True)
    ours.unlink(missing_ok=True)
    try:
        ours.hardlink_to(location)
    except OSError:  # another disk
        shutil.copy2(location, ours)
    is_unchanged = stamp(location) == file["stamp"]
    written = stamp(ours) if is_unchanged else file["stamp"]
    return {**file, "path": portable(ours, campaign.root), "stamp": written}


def _can_be_taken(path: Path, root: Path) -> bool:
    """A VRT stays where it is, since it leans on its neighbours."""
    return path.is_relative_to(root) and path.exists() and path.suffix.lower() != ".vrt"


def _bring_histories(campaign: Campaign, other: Campaign, chip_ids: dict[int, int]) -> list[int]:
    def adapt(label: Label) -> dict[str, Any]:
        columns: dict[str, Any] = {"round": None}
        columns["brought_from"] = [*label.brought_from, str(other.root)]
        if label.origin is not Origin.LABEL_STUDIO:
            columns["reference"] = portable(locate(label.reference, other.root), campaign.root)
        return columns

    labels = {label.id: adapt(label) for label in other.store.labels.revisions()}
    return merge_histories(campaign.store, other.store, chip_ids, labels)


def merge_histories(
    store: Store, other: Store, chip_ids: dict[int, int], changes: dict[int, dict[str, Any]]
) -> list[int]:
    """Add what `other` knows of the chips that `chip_ids` maps, once however often it is asked.

    `changes` has columns to alter, by their label's id. Return the chips with another label now.
    """
    known = {_label_key(label): label for label in store.labels.revisions()}
    ours_of: dict[int, Label] = {}
    not_theirs_to_judge = set()
    for theirs in other.labels.revisions():
        if theirs.chip_id in chip_ids:
            columns = theirs.model_dump(exclude={"id", "chip_id"}) | changes.get(theirs.id, {})
            label = Label(chip_id=chip_ids[theirs.chip_id], **columns)
            ours = ours_of[theirs.id] = known.setdefault(_label_key(label), label)
            if len(theirs.brought_from) > len(ours.brought_from):
                not_theirs_to_judge.add(theirs.id)  # it is ours, or reached us more directly
    store.labels.add(ours_of.values())
    listings = [
        TaskListing(chip_id=chip_ids[row.chip_id], **row.model_dump(exclude={"id", "chip_id"}))
        for row in other.labels.listings()
        if row.chip_id in chip_ids
    ]
    decisions = [
        LabelDecision(label_id=ours_of[row.label_id].id, action=row.action, made_at=row.made_at)
        for row in other.labels.decisions()
        if row.label_id in ours_of and row.label_id not in not_theirs_to_judge
    ]
    had: list[TaskListing | LabelDecision] = [*store.labels.listings(), *store.labels.decisions()]
    arriving: list[TaskListing | LabelDecision] = [*listings, *decisions]
    keys = set(map(_row_key, had))
    store.labels.add([row for row in arriving if _row_key(row) not in keys])
    return settle(store, store.labels.chips())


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


def _bring_properties(store: Store, other: Store) -> None:
    if store.properties.get("blocks") is None and other.properties.get("blocks"):
        store.properties.set("blocks", other.properties.get("blocks"))
    for how, name in LAYERS.items():
        for layer in other.properties.get(name, []):
            remember_layer(store, SplitLayer.from_json(layer), how)
    if emails := other.properties.get("annotators"):
        store.properties.set("annotators", emails | store.properties.get("annotators", {}))
