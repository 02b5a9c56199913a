"""Repairs a damaged or outdated database from its backups and the rounds' files."""

from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from alearn.digests import file_digest
from alearn.errors import ModelError, WorkspaceError
from alearn.files import atomic, rename_to_keep
from alearn.imagery.stored_scenes import SceneIndex
from alearn.imagery.workspace_chips import Chips
from alearn.labels.label_files import update_label_files
from alearn.migrations.opening import open_copy
from alearn.migrations.upgrade import upgrade_database, upgrade_workspace
from alearn.model import catalogue
from alearn.model.checkpoint import Checkpoint
from alearn.model.workspace_models import file_problem, load_model
from alearn.selection.held_out_draws import complete_draws
from alearn.settings import Settings
from alearn.states import ModelKind
from alearn.store import Model, OpenWorkspace, backups, database
from alearn.store.lock import locked
from alearn.store.outputs import output
from alearn.store.store import open_store
from alearn.store.workspace import DATABASE_FILE, SETTINGS_FILE
from alearn.training.scales import merge_checkpoints
from alearn.words import counted
from alearn.workspace.pooling import merge_histories, same_chips
from alearn.workspace.restoring import restore_labels, restore_rounds
from alearn.workspace.results import Recovered
from connectors.errors import ConnectorError


def recover(root: Path) -> Recovered:
    """Repair a workspace without deleting anything. One that needs no repair stays as it is."""
    settings = Settings.read(root / SETTINGS_FILE)
    with locked(root, "`alearn recover`"), ExitStack() as resources:
        repairs = _restore_newest_database(root, settings)
        store = resources.enter_context(open_store(root / DATABASE_FILE))
        workspace = OpenWorkspace(root, settings, store, resources)
        repairs += _merge_backups(workspace)
        chips = Chips(workspace)
        repairs += restore_rounds(workspace, chips)
        repairs += restore_labels(workspace, chips)
        with suppress(ConnectorError):  # if imagery is missing, a later command does this
            complete_draws(store, chips)
        newest = backups.newest_generation(root)
        if workspace.generation < newest:  # that backup is damaged, and must not stop later work
            store.properties.set("generation", newest)
            repairs.append("The newest backup is damaged, so the very last changes may be lost.")
        workspace.save()
        repairs += _rebuild_checkpoints(workspace)
        update_label_files(workspace, chips)
        store.commit()
        faults = {model.name: file_problem(workspace, model) for model in store.models.all()}
    problems = [f"The model {name} {fault}." for name, fault in faults.items() if fault]
    return Recovered(repairs, problems)


def _restore_newest_database(root: Path, settings: Settings) -> list[str]:
    path = root / DATABASE_FILE
    intact = [copy for copy in (path, *backups.all_of(root)) if database.is_sound(copy)]
    if not intact:
        raise WorkspaceError(
            f"{path} is missing or damaged, and {root / backups.FOLDER} has no intact backup. Make "
            "a new workspace, and give it each round's labels with `alearn add IMAGERY --fields "
            "rounds/NNN/labels.gpkg`."
        )
    newest = max(intact, key=lambda copy: _recency(root, settings, copy))
    if newest == path:
        upgrade_workspace(root, settings)
        return []
    with atomic(path) as scratch:
        database.copy(newest, scratch)
        if database.revision_of(scratch) != database.REVISION:
            upgrade_database(root, settings, scratch)
        kept = None
        if path in intact:
            kept = backups.keep_permanently(path, "replaced")
        elif path.exists():
            kept = rename_to_keep(path)
    repairs = [f"Restored the database from {newest}."]
    return [*repairs, f"The one that it replaces is kept as {kept}."] if kept else repairs


def _recency(root: Path, settings: Settings, path: Path) -> tuple[int, int]:
    """Return a key that sorts copies of a database by age. The first format has no generation."""
    with open_copy(root, settings, path) as copy:
        return copy.generation, len(copy.store.labels.revisions())


def _merge_backups(workspace: OpenWorkspace) -> list[str]:
    """Add the labels that only a backup has, as when work went on in an older copy."""
    store = workspace.store
    before = len(store.labels.revisions())
    numbers = {round.key: round.number for round in store.rounds.all()}
    for path in filter(database.is_sound, backups.all_of(workspace.root)):
        with open_copy(workspace.root, workspace.settings, path) as copy:
            rounds = {round.number: numbers.get(round.key) for round in copy.store.rounds.all()}
            changes = {
                label.id: {"round": rounds.get(label.round or 0)}
                for label in copy.store.labels.revisions()
            }
            merge_histories(store, copy.store, _matching_chip_ids(workspace, copy), changes)
    found = len(store.labels.revisions()) - before
    return [f"Restored {counted(found, 'revision')} from other backups."] if found else []


def _matching_chip_ids(workspace: OpenWorkspace, copy: OpenWorkspace) -> dict[int, int]:
    """Return our id for each of a copy's chips, in the scenes that both have."""
    store = workspace.store
    known = SceneIndex(store.scenes.all(), workspace.root)
    ids: dict[int, int] = {}
    for theirs in copy.store.scenes.all():
        if ours := known.same_as(theirs):
            ids |= same_chips(store, ours.id, copy.store, theirs.id)
    return ids


def _rebuild_checkpoints(workspace: OpenWorkspace) -> Iterator[str]:
    for model in workspace.store.models.all():
        if not file_problem(workspace, model):
            continue
        candidates = _rebuild_candidates(workspace, model)
        if checkpoint := next((each for each in candidates if each.digest == model.digest), None):
            path = workspace.root / model.path
            with output(workspace, path) as scratch:
                checkpoint.save(scratch)
            model.file_digest = file_digest(path)
            yield f"Rebuilt {path}."


def _rebuild_candidates(workspace: OpenWorkspace, model: Model) -> Iterator[Checkpoint]:
    """Yield what may equal a lost model: an identical model, a new merge, or the base's source."""
    store = workspace.store
    for other in store.models.all():
        if other.digest == model.digest and not file_problem(workspace, other):
            yield load_model(workspace, other)
    if model.kind is ModelKind.MERGED and len(model.parents) > 1:
        training = store.rounds.get(model.round).training
        with suppress(ModelError):
            base, *tuned = (load_model(workspace, store.models.named(n)) for n in model.parents)
            scale = (training and training["scale"]) or 0.0
            lineage = {**tuned[-1].lineage, "merge": {"method": "magmax", "scale": scale}}
            yield replace(merge_checkpoints(base, tuned, scale, "magmax"), lineage=lineage)
    if model.kind is ModelKind.BASE:
        settings = workspace.settings.model
        for name in (settings.base, str(workspace.root.parent / settings.base)):
            with suppress(ModelError, ConnectorError):
                yield catalogue.load_base(name).with_preprocessing(
                    settings.upsample, settings.boundary_width
                )
