"""Mends a damaged or outdated database from its backups and the rounds' files."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from alearn.campaign import backups
from alearn.campaign.campaign import DATABASE_FILE, SETTINGS_FILE, Campaign
from alearn.campaign.chips import Chips
from alearn.campaign.layers import update_label_files
from alearn.campaign.lock import held
from alearn.campaign.models import fault_of, load_model
from alearn.campaign.opening import open_copy
from alearn.campaign.outputs import output
from alearn.campaign.restoring import restore_labels, restore_rounds
from alearn.campaign.sampling import complete_draws
from alearn.campaign.sources import SceneIndex
from alearn.campaign.transfer import merge_histories
from alearn.campaign.upgrade import upgrade_database, upgrade_workspace
from alearn.digests import file_digest
from alearn.errors import ModelError, WorkspaceError
from alearn.files import atomic, keep_aside
from alearn.model import catalogue
from alearn.model.checkpoint import Checkpoint
from alearn.results import Recovered
from alearn.settings import Settings
from alearn.states import ModelKind
from alearn.store import database
from alearn.store.store import open_store
from alearn.store.tables import Model
from alearn.training.scales import merge_checkpoints
from alearn.words import counted
from connectors.errors import ConnectorError

log = logging.getLogger(__name__)


def recover(root: Path) -> Recovered:
    """Nothing is thrown away, and a workspace that needs nothing stays as it is."""
    settings = Settings.read(root / SETTINGS_FILE)
    path = root / DATABASE_FILE
    with held(root, "`alearn recover`"), ExitStack() as resources:
        repairs = _take_newest_database(root, settings)
        campaign = Campaign(root, settings, resources.enter_context(open_store(path)), resources)
        repairs += _merge_backups(campaign)
        chips = Chips(campaign)
        repairs += restore_rounds(chips)
        repairs += restore_labels(chips)
        with suppress(ConnectorError):  # without the imagery, the next command that reads it does
            complete_draws(chips)
        newest = backups.newest_generation(root)
        if campaign.generation < newest:  # that backup is damaged, and must not stop later work
            campaign.store.properties.set("generation", newest)
            repairs.append("The newest backup is damaged, so the very last changes may be lost.")
        campaign.save()
        repairs += _rebuild_checkpoints(campaign)
        update_label_files(chips)
        campaign.store.commit()
        faults = {model.name: fault_of(campaign, model) for model in campaign.store.models.all()}
    problems = [f"The model {name} {fault}." for name, fault in faults.items() if fault]
    return Recovered(repairs, problems)


def _take_newest_database(root: Path, settings: Settings) -> list[str]:
    """Put the newest sound copy in the database's place, unless that is the database itself."""
    path = root / DATABASE_FILE
    sound = [copy for copy in (path, *backups.all_of(root)) if database.is_sound(copy)]
    if not sound:
        raise WorkspaceError(
            f"{path} is missing or damaged, and {root / backups.FOLDER} holds no sound copy. Make "
            "a new workspace, and give it each round's labels with `alearn add IMAGERY --fields "
            "rounds/NNN/labels.gpkg`."
        )
    newest = max(sound, key=lambda copy: _progress(root, settings, copy))
    if newest == path:
        upgrade_workspace(root, settings)
        return []
    with atomic(path) as scratch:
        database.copy(newest, scratch)
        if database.revision_of(scratch) != database.REVISION:
            upgrade_database(root, settings, scratch)
        kept = None
        if path in sound:
            kept = backups.keep_for_good(path, "replaced")
        elif path.exists():
            kept = keep_aside(path)
    repairs = [f"The database is back from {newest}."]
    return [*repairs, f"The one that it replaces is kept as {kept}."] if kept else repairs


def _progress(root: Path, settings: Settings, path: Path) -> tuple[int, int]:
    """Sorts copies of a database by age. Those of the first format have no generation."""
    with open_copy(root, settings, path) as copy:
        return copy.generation, len(copy.store.labels.revisions())


def _merge_backups(campaign: Campaign) -> list[str]:
    """Take in the labels of copies that went another way, as when an older one was worked on."""
    store = campaign.store
    before = len(store.labels.revisions())
    numbers = {round.key: round.number for round in store.rounds.all()}
    for path in filter(database.is_sound, backups.all_of(campaign.root)):
        with open_copy(campaign.root, campaign.settings, path) as copy:
            rounds = {round.number: numbers.get(round.key) for round in copy.store.rounds.all()}
            changes = {
                label.id: {"round": rounds.get(label.round or 0)}
                for label in copy.store.labels.revisions()
            }
            merge_histories(store, copy.store, _same_chips(campaign, copy), changes)
    found = len(store.labels.revisions()) - before
    return [f"Took {counted(found, 'label')} from other copies of the database."] if found else []


def _same_chips(campaign: Campaign, copy: Campaign) -> dict[int, int]:
    """Our id for each of a copy's chips, in the scenes that both hold."""
    store = campaign.store
    known = SceneIndex(store.sources.all(), campaign.root)
    ids: dict[int, int] = {}
    for theirs in copy.store.sources.all():
        if ours := known.same_as(theirs):
            pairs = copy.store.chips.of_source(theirs.id), store.chips.of_source(ours.id)
            ids.update(zip(*pairs, strict=False))
    return ids


def _rebuild_checkpoints(campaign: Campaign) -> Iterator[str]:
    for model in campaign.store.models.all():
        if not fault_of(campaign, model):
            continue
        remade = (remake for remake in _remakes(campaign, model) if remake.digest == model.digest)
        if checkpoint := next(remade, None):
            path = campaign.root / model.path
            with output(campaign, path) as scratch:
                checkpoint.save(scratch)
            model.file_digest = file_digest(path)
            yield f"{path} is rebuilt."


def _remakes(campaign: Campaign, model: Model) -> Iterator[Checkpoint]:
    """What may be a lost model: another's equal weights, its merge again, or the base's source."""
    store = campaign.store
    for twin in store.models.all():
        if twin.digest == model.digest and not fault_of(campaign, twin):
            yield load_model(campaign, twin)
    if model.kind is ModelKind.MERGED and len(model.parents) > 1:
        training = store.rounds.get(model.round).training
        with suppress(ModelError):
            base, *tuned = (load_model(campaign, store.models.named(n)) for n in model.parents)
            scale = (training and training["scale"]) or 0.0
            lineage = {**tuned[-1].lineage, "merge": {"method": "magmax", "scale": scale}}
            yield replace(merge_checkpoints(base, tuned, scale, "magmax"), lineage=lineage)
    if model.kind is ModelKind.BASE:
        settings = campaign.settings.model
        for name in (settings.base, str(campaign.root.parent / settings.base)):
            with suppress(ModelError, ConnectorError):
                yield catalogue.load_base(name).fed(settings.upsample, settings.boundary_width)
