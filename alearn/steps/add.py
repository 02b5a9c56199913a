"""Indexes imagery as chips, or pools another workspace's with this one's."""

import logging
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from alearn.campaign.campaign import Campaign
from alearn.campaign.chips import Chips
from alearn.campaign.held_out import learned_chips, set_aside_overlaps
from alearn.campaign.imagery import forget_measurements
from alearn.campaign.labelling import new_label, store_from_file
from alearn.campaign.layers import update_label_files
from alearn.campaign.opening import open_other
from alearn.campaign.outputs import require_page, write_output
from alearn.campaign.sampling import record_census
from alearn.campaign.sets import LabelledSets
from alearn.campaign.sources import identities, source_of
from alearn.campaign.surveying import (
    cut_out,
    edits_only,
    require_one_year,
    spoken_of,
    withdraw_empty_labels,
)
from alearn.campaign.transfer import bring
from alearn.chips import splits
from alearn.chips.scenes import Scene
from alearn.chips.splits import SplitLayer
from alearn.errors import ImageryError, LabelError, WorkspaceError
from alearn.labels.surveys import MARGIN, Survey
from alearn.progress import track
from alearn.results import Added
from alearn.states import Origin, Split
from alearn.store.tables import Label, Source
from alearn.words import counted
from connectors.locations import portable, public_name
from connectors.vectors import Area
from strategies import shuffled

log = logging.getLogger(__name__)

MAX_CHIPS = 10_000_000
"""Eight times Brazil, in chips of 256 px."""

ON_SHEET = 24

USUAL_PIXEL = (5, 20)
"""Metres. The published models learned from pixels of 6 to 10."""


@dataclass(frozen=True)
class AddOptions:
    splits: Path | None = None
    fields: Path | None = None
    unknown: Path | None = None
    retain: bool = False
    presence_only: bool = False
    year: int | None = None
    sheet: Path | None = None


def add(campaign: Campaign, scenes: Sequence[Scene], options: AddOptions) -> Added:
    _check(options)
    _require_a_base_for_bare_imagery(campaign, scenes, options)
    chips = Chips(campaign)
    learned = learned_chips(chips)
    layer = SplitLayer.read(options.splits, scenes) if options.splits else None
    old, new, tally = _index_scenes(chips, scenes, layer, options.retain)
    if options.year:
        _give_year(chips, old, options.year)
    chips.landcover.warn_of_other_years(source.year for source in old + new if not source.retain)
    if layer:
        _remember(chips, layer)
        if new and not tally[Split.VAL] + tally[Split.TEST]:
            log.warning("No chip's centre lies in a val or test polygon of %s.", options.splits)
    if options.fields:
        survey = Survey.read(options.fields, options.unknown, options.presence_only, _area(scenes))
        labelled = _label_from_survey(chips, old + new, survey)
        if not survey.presence_only and not survey.is_ours:
            record_census(chips, old + new)
    else:
        labelled = _label_from_masks(chips, new)
    set_aside_overlaps(chips, [source.id for source in new], learned)
    campaign.save()
    if any(source.retain for source in new) and not labelled:
        log.info("Unless retained chips have labels, the base's predictions on these are replayed.")
    if not all(source.retain for source in new):
        _warn_of_small_splits(chips)
    if options.sheet:
        _write_sheet(chips, old + new, options.sheet)
    return Added(len(new), {split.value: tally[split] for split in Split}, labelled)


def add_workspaces(campaign: Campaign, folders: Sequence[Path]) -> Added:
    """Pool other teams' imagery and labels with ours. Their workspaces stay as they are."""
    results = []
    for folder in folders:
        if folder.resolve() == campaign.root:
            raise WorkspaceError(f"{folder} is this workspace. Name another, or some imagery.")
        with open_other(folder) as other:
            results.append(bring(campaign, other))
    campaign.save()
    update_label_files(Chips(campaign))
    return Added(
        sum(added.scenes for added in results),
        {split.value: sum(added.chips[split] for added in results) for split in Split},
        sum(added.labelled for added in results),
    )


def _warn_of_small_splits(chips: Chips) -> None:
    if not chips.store.chips.count(Split.TRAIN):
        log.warning("Every chip is held out, so none can be trained on. Add more imagery.")
    advice = "Add more imagery, or hold more out with --splits in a new workspace."
    for split in (Split.VAL, Split.TEST):
        LabelledSets(chips).warn_of_few_blocks(split, chips.store.chips.of_region(split), advice)


def _write_sheet(chips: Chips, sources: Sequence[Source], path: Path) -> None:
    from alearn.report.sheet import render_quick_look

    shown = []
    for source in sources[:: math.ceil(len(sources) / ON_SHEET)]:
        scene = chips.scene(source.id)
        ids = np.array(chips.store.chips.of_source(source.id))
        looked_at = (chips.read(int(id)) for id in ids[shuffled(ids, 0)][:ON_SHEET])
        chip = max(looked_at, key=lambda chip: chip.valid.sum())
        shown.append((public_name(scene.name), scene.description, chip))
    write_output(
        chips.campaign, path, render_quick_look(chips.campaign.settings, shown, len(sources))
    )


def _give_year(chips: Chips, sources: Sequence[Source], year: int) -> None:
    for source in sources:
        if source.year != year:
            log.info("%s is now of %d.", source.files[0]["path"], year)
            source.year = year
            forget_measurements(chips.store, source)  # they rest on another year's land cover


def _area(scenes: Sequence[Scene]) -> Area:
    polygons = defaultdict(list)
    for scene in scenes:
        polygons[scene.crs].append(scene.extent.buffer(MARGIN * abs(scene.transform.a)))
    return Area(polygons)


def _check(options: AddOptions) -> None:
    if options.sheet:
        require_page(options.sheet)
    if options.unknown and not options.fields:
        raise LabelError("--unknown marks gaps in --fields. Give both, or neither.")
    if options.presence_only and not options.fields:
        raise LabelError("--presence-only says that --fields is partial. Give both, or neither.")


def _require_a_base_for_bare_imagery(
    campaign: Campaign, scenes: Sequence[Scene], options: AddOptions
) -> None:
    is_bare = options.retain and not options.fields and not all(scene.mask for scene in scenes)
    if is_bare and campaign.store.models.given_base() is None:
        raise LabelError(
            "--retain needs labels here, since an ImageNet start knows no region whose fields it "
            "could predict. Give --fields, or an FTW folder with its masks."
        )


def _index_scenes(
    chips: Chips, scenes: Sequence[Scene], layer: SplitLayer | None, retain: bool
) -> tuple[list[Source], list[Source], Counter[str]]:
    """Return the scenes that were known already, the new ones, and their chips by split."""
    root = chips.campaign.root
    known = {
        key: source for source in chips.store.sources.all() for key in identities(source, root)
    }
    remembered = list(map(SplitLayer.from_json, chips.store.properties.get("split_layers", [])))
    old = []
    new = []
    tally = Counter[str]()
    understood = Counter[str]()
    room = MAX_CHIPS - chips.store.chips.count()
    for scene in track(_large_enough(scenes, chips.size), "Indexing"):
        source = source_of(scene, root, retain)
        keys = identities(source, root)
        if earlier := next((known[key] for key in keys if key in known), None):
            old.append(_same_role(earlier, source))
            continue
        known |= dict.fromkeys(keys, source)
        _require_room(scene, chips.size, room - tally.total())
        tally.update(_index(chips, scene, source, layer, remembered))
        understood[scene.description] += 1
        new.append(source)
    for description, count in understood.items():
        log.info("Read %s as %s.", counted(count, "scene"), description)
    _check_resolution(chips, new)
    if old:
        log.warning(
            "%d of the scenes were added before, and keep their chips and splits.", len(old)
        )
    return old, new, tally


def _large_enough(scenes: Sequence[Scene], size: int) -> list[Scene]:
    large = [scene for scene in scenes if min(scene.width, scene.height) >= size]
    if not large:
        raise ImageryError(
            f"{scenes[0].name} is {scenes[0].width} x {scenes[0].height} px, less than one "
            f"chip of {size}. Add larger imagery, or make a workspace with a smaller --chip-size."
        )
    if len(large) < len(scenes):
        log.warning("Left out %s smaller than a chip.", counted(len(scenes) - len(large), "scene"))
    return large


def _same_role(earlier: Source, again: Source) -> Source:
    if earlier.retain != again.retain:
        raise ImageryError(
            f"{again.files[0]['path']} was added {'with' if earlier.retain else 'without'} "
            "--retain, and cannot be both the new region and the old. Give other imagery."
        )
    if any(
        getattr(earlier, how) != getattr(again, how) for how in ("offsets", "gains", "nodata")
    ) or _bands(earlier) != _bands(again):
        raise ImageryError(
            f"{again.files[0]['path']} was added with another offset, scale, fill or bands, and "
            "its scores and labels rest on that. To change it, `alearn init` a new workspace."
        )
    return earlier


def _bands(source: Source) -> list[list[int]]:
    return [file["bands"] for file in source.files]


def _require_room(scene: Scene, size: int, room: int) -> None:
    if (count := (scene.width // size) * (scene.height // size)) > room:
        raise ImageryError(
            f"{scene.name} makes {count:,} chips, and would take the workspace past its limit of "
            f"{MAX_CHIPS:,}. Use a workspace for each region, or a larger --chip-size."
        )


def _check_resolution(chips: Chips, sources: Sequence[Source]) -> None:
    for scene in (chips.scene(source.id) for source in sources):
        metres = scene.grid(0, 0, 1).pixel_area ** 0.5
        if chips.store.models.in_use() and not USUAL_PIXEL[0] <= metres <= USUAL_PIXEL[1]:
            log.warning(
                "%s has pixels of %.2g m, and the published models know 10 m. Unless the base "
                "learned from imagery like this, resample it to 10 m (gdalwarp -tr 10 10).",
                scene.name,
                metres,
            )
            return


def _index(
    chips: Chips,
    scene: Scene,
    source: Source,
    layer: SplitLayer | None,
    remembered: list[SplitLayer],
) -> list[str]:
    """Store the scene and its chips, and return their splits."""
    chips.store.sources.add(source)
    centres = splits.centres(scene, chips.size)
    if not np.isfinite(centres).all():
        raise ImageryError(f"{scene.name} lies nowhere on Earth in its CRS. Assign the right one.")
    assigned: list[str] = _splits(chips, scene, centres, layer, remembered).tolist()
    places = zip(*scene.origins(chips.size), *centres.T, assigned, strict=True)
    chips.store.chips.add(
        {"source_id": source.id, "row": int(row), "col": int(col), "x": x, "y": y, "split": split}
        for row, col, x, y, split in places
    )
    return assigned


def _splits(
    chips: Chips,
    scene: Scene,
    centres: splits.Points,
    layer: SplitLayer | None,
    remembered: list[SplitLayer],
) -> NDArray[np.str_]:
    if layer:
        return layer.at(centres)
    if scene.split:
        return splits.held_out_by(centres, remembered, np.full(len(centres), scene.split))
    properties = chips.store.properties
    if properties.get("blocks") is None:  # later imagery falls in with the first scene's grid
        width = splits.block_width(scene, chips.size)
        properties.set("blocks", {"width": width, "seed": chips.campaign.settings.seed})
    by_blocks = splits.by_blocks(centres, **properties.get("blocks"))
    return splits.by_layers(centres, remembered, elsewhere=by_blocks)


def _remember(chips: Chips, layer: SplitLayer) -> None:
    """So that later scenes of the same ground are split alike."""
    layers = chips.store.properties.get("split_layers", [])
    if layer.as_json() not in layers:
        chips.store.properties.set("split_layers", [*layers, layer.as_json()])


def _label_from_survey(chips: Chips, sources: Sequence[Source], survey: Survey) -> int:
    store = chips.store
    path = survey.fields.path
    reference = portable(path, chips.campaign.root)
    ids = [id for source in sources for id in store.chips.of_source(source.id)]
    told_apart: set[int] = set()
    if survey.is_ours:
        ids, told_apart = spoken_of(chips, survey, ids)
        if not ids:
            raise LabelError(
                f"{path} holds the labels of chips that this imagery does not have. Add the "
                "imagery that they were made on, to a workspace with the same --chip-size."
            )
    else:
        require_one_year(chips, survey, ids, "Add each year's imagery with its own fields.")
    outlines = cut_out(chips, survey, _not_spoken_for(chips, ids, survey, reference), told_apart)
    empty = {id for id, found in outlines.items() if not found.has_field_on(chips.grid(id))}
    if outlines and len(empty) == len(outlines) and not survey.is_ours:
        raise LabelError(f"No polygon of {path} touches this imagery. Check its CRS and its area.")
    if survey.presence_only:
        withdraw_empty_labels(chips, reference, empty)
        outlines = {id: found for id, found in outlines.items() if id not in empty}
        log.info("%s without a field of %s stay unlabelled.", counted(len(empty), "chip"), path)
    elif empty and not survey.is_ours:
        log.info(
            "%s has no field on %d of the chips, which are labelled as empty. If it is only a "
            "partial survey, run this again with --presence-only.",
            path,
            len(empty),
        )
    proposed = edits_only(chips, outlines, reference) if survey.is_ours else outlines
    labels = [
        new_label(id, found, origin=Origin.IMPORT, reference=reference)
        for id, found in proposed.items()
    ]
    store_from_file(store, labels, one_by_one=False)
    return len(outlines)


def _not_spoken_for(chips: Chips, ids: list[int], survey: Survey, reference: str) -> list[int]:
    """The chips, less those that were sent in a round, or that another file says as much of."""
    store = chips.store
    counting = {id for (id,) in store.chips.columns("label_id", ids=ids)}
    taken = {
        label.chip_id
        for label in store.labels.revisions(ids)
        if label.id in counting
        and label.reference != reference
        and (survey.presence_only or not label.presence_only)
    }
    taken |= {pick.chip_id for pick, _ in store.rounds.picks() if not pick.released}
    free = [id for id in ids if id not in taken]
    if len(free) < len(ids):
        log.warning(
            "%d chips were sent in a round or labelled from another file, and stay as they are.",
            len(ids) - len(free),
        )
    return free


def _label_from_masks(chips: Chips, sources: Sequence[Source]) -> int:
    labels = [
        Label(chip_id=id, origin=Origin.FTW, reference=source.mask["path"], digest="mask")
        for source in sources
        if source.mask
        for id in chips.store.chips.of_source(source.id)
    ]
    return len(store_from_file(chips.store, labels, one_by_one=False))
