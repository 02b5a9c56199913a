"""Adds imagery, from files or from another workspace."""

import logging
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from alearn.errors import LabelError, WorkspaceError
from alearn.imagery.corrections import IncomingScenes
from alearn.imagery.held_out import exclude_overlaps
from alearn.imagery.indexing import index_scenes, remember_layer
from alearn.imagery.opening import Imagery, Reading
from alearn.imagery.results import Added
from alearn.imagery.scenes import Scene
from alearn.imagery.small_areas import hold_out_chips
from alearn.imagery.splits import SplitLayer
from alearn.imagery.stored_scenes import SceneIndex
from alearn.imagery.workspace_chips import Chips
from alearn.labels.importing.with_imagery import area_around, label_from_masks, label_from_survey
from alearn.labels.label_files import update_label_files
from alearn.labels.surveys import Survey
from alearn.migrations.handouts import read_handout
from alearn.migrations.opening import open_read_only
from alearn.selection.held_out_draws import warn_of_few_blocks
from alearn.states import HeldOutBy, Split
from alearn.store import OpenWorkspace, SceneRow, Store
from alearn.store.outputs import require_page, write_output
from alearn.store.workspace import SETTINGS_FILE
from alearn.workspace.options import AddOptions
from alearn.workspace.pooling import count_by_split, pool_workspace
from connectors.locations import public_name
from strategies import shuffled

log = logging.getLogger(__name__)

MAX_ON_SHEET = 24


def add(workspace: OpenWorkspace, options: AddOptions) -> Added:
    """Add the named imagery, or pool the named workspaces with this one."""
    others = [path for path in options.paths if Path(path, SETTINGS_FILE).is_file()]
    if others and options != AddOptions(tuple(others)):
        raise WorkspaceError(
            f"{others[0]} is a workspace, which has its own splits and labels. Add it "
            "alone, with no imagery or options."
        )
    if others:
        return _add_workspaces(workspace, list(map(Path, others)))
    known = SceneIndex(workspace.store.scenes.all(), workspace.root).as_added
    imagery = Imagery.of(options, options.year)
    return add_scenes(workspace, imagery.with_lookup(known).scenes(), imagery.reading, options)


def add_scenes(
    workspace: OpenWorkspace, scenes: Sequence[Scene], reading: Reading, options: AddOptions
) -> Added:
    """Divide scenes that were opened with `reading` into chips, and store any labels they have."""
    store = workspace.store
    _check_options(store, scenes, options)
    chips = Chips(workspace)
    layer = SplitLayer.read(options.splits, scenes) if options.splits else None
    arrivals = IncomingScenes(workspace, reading, options.correct)
    new = index_scenes(workspace, chips, arrivals, scenes, layer, options.retain)
    named = arrivals.known + new
    hold_out_chips(workspace, chips, new, options.retain)
    counts = count_by_split(store, new)
    chips.landcover.warn_of_other_years(scene.year for scene in named if not scene.retain)
    if layer:
        remember_layer(store, layer, HeldOutBy.USER)
        if new and not counts[Split.VAL] + counts[Split.TEST]:
            log.warning("No chip's centre lies in a val or test polygon of %s.", options.splits)
    if options.fields:
        area = area_around(scenes)
        survey = Survey.read(options.fields, options.unknown, options.presence_only, area)
        labelled = label_from_survey(
            workspace, chips, named, survey, read_handout, options.complete
        )
    else:
        labelled = label_from_masks(store, new)
    exclude_overlaps(store, chips, [scene.id for scene in new])
    workspace.save()
    update_label_files(workspace, chips)
    if any(scene.retain for scene in new) and not labelled:
        log.info("If no --retain chip has a label, training uses the base's predictions on them.")
    if not all(scene.retain for scene in new):
        _warn_of_small_splits(store, chips)
    if options.sheet:
        _write_sheet(workspace, chips, named, options.sheet)
    return Added(len(new), counts, labelled)


def _add_workspaces(workspace: OpenWorkspace, folders: Sequence[Path]) -> Added:
    results = []
    for folder in folders:
        if folder.resolve() == workspace.root:
            raise WorkspaceError(f"{folder} is this workspace. Name another one, or imagery.")
        with open_read_only(folder) as other:
            results.append(pool_workspace(workspace, other))
    workspace.save()
    update_label_files(workspace, Chips(workspace))
    return Added(
        sum(added.scenes for added in results),
        {split.value: sum(added.chips[split] for added in results) for split in Split},
        sum(added.labelled for added in results),
    )


def _warn_of_small_splits(store: Store, chips: Chips) -> None:
    if not store.chips.count(Split.TRAIN):
        log.warning("Every chip is held out, so none can be trained on. Add more imagery.")
    advice = "Add more imagery, or use a smaller --chip-size in a new workspace."
    if store.properties.get("split_layers"):
        advice = "Add more imagery, or hold more out with --splits in a new workspace."
    for split in (Split.VAL, Split.TEST):
        warn_of_few_blocks(chips, split, store.chips.of_region(split), advice)


def _write_sheet(
    workspace: OpenWorkspace, chips: Chips, rows: Sequence[SceneRow], path: Path
) -> None:
    from alearn.imagery.quick_look import render_quick_look

    shown = []
    for row in rows[:: math.ceil(len(rows) / MAX_ON_SHEET)]:
        scene = chips.scene(row.id)
        ids = np.array(workspace.store.chips.of_scene(row.id))
        candidates = (chips.read(int(id)) for id in ids[shuffled(ids, 0)][:MAX_ON_SHEET])
        chip = max(candidates, key=lambda chip: chip.valid.sum())
        shown.append((public_name(scene.name), scene.description, chip))
    write_output(workspace, path, render_quick_look(workspace.settings, shown, len(rows)))


def _check_options(store: Store, scenes: Sequence[Scene], options: AddOptions) -> None:
    if options.sheet:
        require_page(options.sheet)
    if options.unknown and not options.fields:
        raise LabelError("--unknown marks the gaps in --fields. Give both, or neither.")
    if options.presence_only and not options.fields:
        raise LabelError("--presence-only says that --fields is partial. Give both, or neither.")
    if options.complete and (options.presence_only or not options.fields):
        raise LabelError(
            "--complete says that --fields has every field. Give it with --fields, and without "
            "--presence-only."
        )
    has_labels = options.fields or all(scene.mask for scene in scenes)
    if options.retain and not has_labels and store.models.given_base() is None:
        raise LabelError(
            "--retain needs labels here, because an ImageNet base cannot predict fields to use "
            "instead. Give --fields, or an FTW folder with its masks."
        )
