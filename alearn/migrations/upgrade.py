"""Upgrades a workspace of an earlier format to the current one."""

import logging
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np

from alearn.digests import file_digest
from alearn.files import atomic
from alearn.imagery.changed_files import forget_measurements
from alearn.imagery.chip import area_of_grids
from alearn.imagery.held_out import exclude_overlaps, record_trained_area
from alearn.imagery.learned import TrainedArea
from alearn.imagery.splits import SplitLayer, by_blocks
from alearn.imagery.stamps import sample
from alearn.imagery.stored_scenes import file_of, part_of, pixels_key
from alearn.imagery.workspace_chips import Chips
from alearn.labels.label_files import content_digest, labels_of_round, update_label_files
from alearn.labels.revisions import update_counting_labels
from alearn.migrations.recipes import record_recipes
from alearn.migrations.schema import migrate
from alearn.selection.held_out_draws import complete_draws
from alearn.settings import Settings
from alearn.states import HeldOutBy, Split
from alearn.store import OpenWorkspace, Store, backups, database, outputs
from alearn.store.store import open_store
from alearn.store.tables import File
from alearn.store.workspace import DATABASE_FILE, LABELS_FILE
from alearn.words import chip_list
from connectors.errors import ConnectorError
from connectors.locations import locate

log = logging.getLogger(__name__)


def upgrade_workspace(root: Path, settings: Settings) -> None:
    """Back up the database, upgrade a copy, and only then replace the database with the copy."""
    path = root / DATABASE_FILE
    revision = database.revision_of(path)
    if revision == database.REVISION:  # another command got there first
        return
    backup = backups.keep_permanently(path, f"format-{revision}")
    with atomic(path) as copy:
        database.copy(path, copy)
        if changed := upgrade_database(root, settings, copy):
            log.warning(
                "This version of alearn uses a different revision of the label for %s. Nothing is "
                "lost: `alearn labels --chip ID` lists the revisions, and `alearn labels withdraw` "
                "withdraws one.",
                chip_list(changed),
            )
    with ExitStack() as resources, open_store(path) as store:
        workspace = OpenWorkspace(root, settings, store, resources)
        update_label_files(workspace, Chips(workspace))
    log.info("The workspace was upgraded. A backup of its old database is in %s.", backup)


def upgrade_database(root: Path, settings: Settings, path: Path) -> list[int]:
    """Migrate a database and apply the current rules. Return the chips whose label changed."""
    revision = database.revision_of(path)
    migrate(path)
    with ExitStack() as resources, open_store(path) as store:
        workspace = OpenWorkspace(root, settings, store, resources, keeps_backups=False)
        _record_label_files(workspace)
        if (report := root / "report.html").exists():  # Nobody edits it, so it can be replaced.
            outputs.note(workspace, report, file_digest(report), "")
        if revision < "0003":
            for scene in store.scenes.all():
                if scene.year and settings.landcover.year not in (None, scene.year):
                    forget_measurements(store, scene)  # They used another year's land cover.
        changed = update_counting_labels(store, store.labels.chips())
        chips = Chips(workspace)
        exclude_overlaps(store, chips, [scene.id for scene in store.scenes.all()])
        if revision < "0005":
            _record_how_held_out(store)
            _record_trained_area(store, chips)
        if revision < "0006":
            record_recipes(workspace)
        files = (file["path"] for scene in store.scenes.all() for file in scene.files)
        is_local = all(isinstance(locate(file, root), Path) for file in files)
        with suppress(ConnectorError):  # `finish_upgrade` retries what cannot be read now.
            _fingerprint(workspace, remote=False)
            if is_local:
                complete_draws(store, chips)
        store.commit()
    return changed


def finish_upgrade(workspace: OpenWorkspace) -> None:
    """Record what an upgrade had to skip because the imagery could not be read then."""
    _fingerprint(workspace, remote=True)
    with suppress(ConnectorError):  # a command that needs the land cover says what is wrong
        complete_draws(workspace.store, Chips(workspace))
    workspace.store.commit()


def _fingerprint(workspace: OpenWorkspace, remote: bool) -> None:
    """Fingerprint each file that has no fingerprint and is unchanged since it was added."""

    def fingerprinted(file: File) -> File:
        part = part_of(file, workspace.root)
        is_reachable = part.location.exists() if isinstance(part.location, Path) else remote
        if part.fingerprint or not is_reachable or sample(part.location) != file["sample"]:
            return file
        return file_of(part.fingerprinted(), workspace.root)

    for scene in workspace.store.scenes.all():
        if not pixels_key(scene):
            scene.files = list(map(fingerprinted, scene.files))


def _record_how_held_out(store: Store) -> None:
    """Mark a scene's split as chosen by a user, unless its blocks give exactly that split."""
    blocks = store.properties.get("blocks")
    layers = list(map(SplitLayer.from_json, store.properties.get("split_layers", [])))
    for scene in store.scenes.all():
        rows = list(store.chips.columns("x", "y", "split", scene_id=scene.id))
        centres = np.array([row[:2] for row in rows])
        from_blocks = blocks and by_blocks(centres, **blocks).tolist() == [row[2] for row in rows]
        if not from_blocks or scene.mask or any(layer.reaches(centres).any() for layer in layers):
            scene.held_out_by = HeldOutBy.USER


def _record_trained_area(store: Store, chips: Chips) -> None:
    """Assume that every labelled or retained chip of train and val was used in training."""
    if not store.rounds.trained() and not store.properties.get("base_learned_here"):
        return
    rows = list(store.chips.columns("id", "split", ids=store.labels.chips(), exclusion=None))
    train, val = (
        [id for id, chip_split in rows if chip_split is split] + store.chips.bare_retained(split)
        for split in (Split.TRAIN, Split.VAL)
    )
    areas = (area_of_grids(map(chips.grid, ids)) for ids in (train, val))
    record_trained_area(store, TrainedArea(*areas))


def _record_label_files(workspace: OpenWorkspace) -> None:
    """Record older label files as current, so that one that may have edits is not replaced."""
    for round in workspace.store.rounds.all():
        path = workspace.round_folder(round.number) / LABELS_FILE
        if path.exists() and outputs.as_written(workspace, path) is None:
            content = content_digest(labels_of_round(workspace.store, round), Chips(workspace))
            outputs.note(workspace, path, "", content)
