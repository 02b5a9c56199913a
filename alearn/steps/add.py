"""Adds imagery, from files or from another workspace."""

import logging
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from alearn.campaign.campaign import Campaign
from alearn.campaign.chips import Chips
from alearn.campaign.corrections import Arrivals
from alearn.campaign.held_out import set_aside_overlaps
from alearn.campaign.indexing import index_scenes, remember_layer
from alearn.campaign.layers import update_label_files
from alearn.campaign.opening import open_other
from alearn.campaign.outputs import require_page, write_output
from alearn.campaign.sampling import warn_of_few_blocks
from alearn.campaign.small_areas import hold_out_chips
from alearn.campaign.sources import SceneIndex
from alearn.campaign.supplied import area_around, label_from_masks, label_from_survey
from alearn.campaign.transfer import bring
from alearn.chips.opening import Imagery, Reading
from alearn.chips.scenes import Scene
from alearn.chips.splits import SplitLayer
from alearn.errors import LabelError, WorkspaceError
from alearn.labels.surveys import Survey
from alearn.results import Added
from alearn.states import HeldOutBy, Split
from alearn.store.tables import Source
from connectors.locations import public_name
from strategies import shuffled

log = logging.getLogger(__name__)

ON_SHEET = 24


@dataclass(frozen=True)
class AddOptions:
    splits: Path | None = None
    fields: Path | None = None
    unknown: Path | None = None
    retain: bool = False
    presence_only: bool = False
    sheet: Path | None = None
    complete: bool = False
    correct: bool = False


def add(
    campaign: Campaign, scenes: Sequence[Scene], reading: Reading, options: AddOptions
) -> Added:
    """Index the scenes, which were opened with this `reading`."""
    _check(options)
    _require_a_base_for_bare_imagery(campaign, scenes, options)
    chips = Chips(campaign)
    layer = SplitLayer.read(options.splits, scenes) if options.splits else None
    arrivals = Arrivals(campaign, reading, options.correct)
    new = index_scenes(chips, arrivals, scenes, layer, options.retain)
    named = arrivals.known + new
    hold_out_chips(chips, new, options.retain)
    tally = Counter(
        split
        for source in new
        for (split,) in chips.store.chips.columns("split", source_id=source.id)
    )
    chips.landcover.warn_of_other_years(source.year for source in named if not source.retain)
    if layer:
        remember_layer(chips.store, layer, HeldOutBy.USER)
        if new and not tally[Split.VAL] + tally[Split.TEST]:
            log.warning("No chip's centre lies in a val or test polygon of %s.", options.splits)
    if options.fields:
        survey = Survey.read(
            options.fields, options.unknown, options.presence_only, area_around(scenes)
        )
        labelled = label_from_survey(chips, named, survey, options.complete)
    else:
        labelled = label_from_masks(chips, new)
    set_aside_overlaps(chips, [source.id for source in new])
    campaign.save()
    update_label_files(chips)
    if any(source.retain for source in new) and not labelled:
        log.info("Unless retained chips have labels, the base's predictions on these are replayed.")
    if not all(source.retain for source in new):
        _warn_of_small_splits(chips)
    if options.sheet:
        _write_sheet(chips, named, options.sheet)
    return Added(len(new), {split.value: tally[split] for split in Split}, labelled)


def add_imagery(campaign: Campaign, imagery: Imagery, options: AddOptions) -> Added:
    known = SceneIndex(campaign.store.sources.all(), campaign.root).as_added
    return add(campaign, imagery.knowing(known).scenes(), imagery.reading, options)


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
    advice = "Add more imagery, or use a smaller --chip-size in a new workspace."
    if chips.store.properties.get("split_layers"):
        advice = "Add more imagery, or hold more out with --splits in a new workspace."
    for split in (Split.VAL, Split.TEST):
        warn_of_few_blocks(chips, split, chips.store.chips.of_region(split), advice)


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


def _check(options: AddOptions) -> None:
    if options.sheet:
        require_page(options.sheet)
    if options.unknown and not options.fields:
        raise LabelError("--unknown marks gaps in --fields. Give both, or neither.")
    if options.presence_only and not options.fields:
        raise LabelError("--presence-only says that --fields is partial. Give both, or neither.")
    if options.complete and (options.presence_only or not options.fields):
        raise LabelError(
            "--complete says that --fields holds every field. Give it with --fields, and without "
            "--presence-only."
        )


def _require_a_base_for_bare_imagery(
    campaign: Campaign, scenes: Sequence[Scene], options: AddOptions
) -> None:
    is_bare = options.retain and not options.fields and not all(scene.mask for scene in scenes)
    if is_bare and campaign.store.models.given_base() is None:
        raise LabelError(
            "--retain needs labels here, since an ImageNet start knows no region whose fields it "
            "could predict. Give --fields, or an FTW folder with its masks."
        )
