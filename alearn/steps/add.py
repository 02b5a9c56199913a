"""Adds imagery, from files or from another workspace."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from alearn.campaign.campaign import Campaign
from alearn.campaign.chips import Chips
from alearn.campaign.held_out import learned_chips, set_aside_overlaps
from alearn.campaign.imagery import forget_measurements
from alearn.campaign.indexing import index_scenes, remember_layer
from alearn.campaign.layers import update_label_files
from alearn.campaign.opening import open_other
from alearn.campaign.outputs import require_page, write_output
from alearn.campaign.sampling import record_census
from alearn.campaign.sets import LabelledSets
from alearn.campaign.supplied import area_around, label_from_masks, label_from_survey
from alearn.campaign.transfer import bring
from alearn.chips.scenes import Scene
from alearn.chips.splits import SplitLayer
from alearn.errors import LabelError, WorkspaceError
from alearn.labels.surveys import Survey
from alearn.results import Added
from alearn.states import Split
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
    year: int | None = None
    sheet: Path | None = None


def add(campaign: Campaign, scenes: Sequence[Scene], options: AddOptions) -> Added:
    _check(options)
    _require_a_base_for_bare_imagery(campaign, scenes, options)
    chips = Chips(campaign)
    learned = learned_chips(chips)
    layer = SplitLayer.read(options.splits, scenes) if options.splits else None
    old, new, tally = index_scenes(chips, scenes, layer, options.retain)
    if options.year:
        _give_year(chips, old, options.year)
    chips.landcover.warn_of_other_years(source.year for source in old + new if not source.retain)
    if layer:
        remember_layer(chips, layer)
        if new and not tally[Split.VAL] + tally[Split.TEST]:
            log.warning("No chip's centre lies in a val or test polygon of %s.", options.splits)
    if options.fields:
        survey = Survey.read(
            options.fields, options.unknown, options.presence_only, area_around(scenes)
        )
        labelled = label_from_survey(chips, old + new, survey)
        if not survey.presence_only and not survey.is_ours:
            record_census(chips, old + new)
    else:
        labelled = label_from_masks(chips, new)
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
