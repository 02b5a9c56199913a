"""Adds imagery, from files or from another workspace."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from alearn.errors import LabelError, WorkspaceError
from alearn.imagery.corrections import IncomingScenes
from alearn.imagery.gaps import Gaps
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
from alearn.progress import track
from alearn.selection.held_out_draws import warn_of_few_blocks
from alearn.states import HeldOutBy, Split
from alearn.store import OpenWorkspace, SceneRow, Store
from alearn.store.outputs import require_page, write_output
from alearn.store.workspace import SETTINGS_FILE
from alearn.words import percent
from alearn.workspace.options import AddOptions
from alearn.workspace.pooling import count_by_split, pool_workspace
from connectors.errors import RasterError
from connectors.locations import public_name
from strategies import shuffled

log = logging.getLogger(__name__)

MAX_ON_SHEET = 24
MAX_WARNINGS = 5
LARGE_GAP = 0.1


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
    gaps = _gaps(chips, named, with_masks=bool(options.sheet))
    shares = _shares(chips, gaps)
    if options.sheet:
        _write_sheet(workspace, chips, gaps, shares, options.sheet)
    return Added(len(new), counts, labelled, *shares)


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


def _gaps(chips: Chips, rows: Sequence[SceneRow], with_masks: bool) -> dict[int, Gaps]:
    """Return the gaps by scene id, the largest first. An FTW folder's chips may be left out."""
    found = {}
    for row in track(rows, "Looking for gaps") if rows[1:] else rows:
        if with_masks or not chips.scene(row.id).mask:
            with suppress(RasterError):  # A damaged chip is named when it is first used.
                found[row.id] = Gaps.of(chips.reader, chips.scene(row.id))
    return dict(sorted(found.items(), key=lambda item: -item[1].missing[2] - item[1].cloudy[2]))


def _shares(chips: Chips, gaps: dict[int, Gaps]) -> tuple[float, float]:
    """Return the missing and the cloudy share of all the scenes, and name the worst ones."""
    if not gaps:
        return 0, 0
    scenes = [chips.scene(id) for id in gaps]
    for scene, found in list(zip(scenes, gaps.values(), strict=True))[:MAX_WARNINGS]:
        if found.missing[2] >= LARGE_GAP:
            log.warning(
                "%s lacks %s of window A and %s of window B. No field is mapped where either is "
                "missing.",
                public_name(scene.name),
                *map(percent, found.missing[:2]),
            )
    sizes = [scene.width * scene.height for scene in scenes]
    either = [(found.missing[2], found.cloudy[2]) for found in gaps.values()]
    missing, cloudy = np.average(either, axis=0, weights=sizes).round(4).tolist()
    return missing, cloudy


def _write_sheet(
    workspace: OpenWorkspace,
    chips: Chips,
    gaps: dict[int, Gaps],
    shares: tuple[float, float],
    path: Path,
) -> None:
    from alearn.imagery.quick_look import Shown, render_quick_look

    shown = []
    for scene_id in list(gaps)[:MAX_ON_SHEET]:
        ids = np.array(workspace.store.chips.of_scene(scene_id))
        candidates = (chips.read(int(id)) for id in ids[shuffled(ids, 0)][:MAX_ON_SHEET])
        chip = max(candidates, key=lambda chip: chip.valid.sum())
        shown.append(Shown(chips.scene(scene_id), gaps[scene_id], chip))
    others = {chips.scene(id).name: gaps[id] for id in list(gaps)[MAX_ON_SHEET:]}
    page = render_quick_look(workspace.settings, chips.reader, shown, others, shares)
    write_output(workspace, path, page)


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
