"""Brings a workspace of an earlier format to today's."""

import logging
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np

from alearn.campaign import backups
from alearn.campaign.campaign import DATABASE_FILE, Campaign
from alearn.campaign.chips import Chips
from alearn.campaign.held_out import record_learned, set_aside_overlaps
from alearn.campaign.imagery import forget_measurements
from alearn.campaign.labelling import settle
from alearn.campaign.layers import note_existing_label_files, update_label_files
from alearn.campaign.outputs import note
from alearn.campaign.sampling import complete_draws
from alearn.campaign.sources import file_of, part_of, pixels_key, sample
from alearn.chips.chip import ground_under
from alearn.chips.learned import LearnedGround
from alearn.chips.splits import SplitLayer, by_blocks
from alearn.digests import file_digest
from alearn.files import atomic
from alearn.settings import Settings
from alearn.states import HeldOutBy, Split
from alearn.store import database
from alearn.store.store import open_store
from alearn.store.tables import File
from alearn.words import chip_list
from connectors.errors import ConnectorError
from connectors.locations import locate

log = logging.getLogger(__name__)


def upgrade_workspace(root: Path, settings: Settings) -> None:
    """Keep a backup, upgrade a copy, and only then let that take the database's place."""
    path = root / DATABASE_FILE
    revision = database.revision_of(path)
    if revision == database.REVISION:  # another command got there first
        return
    backup = backups.keep_for_good(path, f"format-{revision}")
    with atomic(path) as copy:
        database.copy(path, copy)
        if changed := upgrade_database(root, settings, copy):
            log.warning(
                "Today's rules count another label for %s. Nothing is lost: `alearn labels --chip "
                "ID` shows each history, and `alearn labels withdraw` overrules it.",
                chip_list(changed),
            )
    with ExitStack() as resources, open_store(path) as store:
        update_label_files(Chips(Campaign(root, settings, store, resources)))
    log.info("The workspace is upgraded. Its database as it was is in %s.", backup)


def upgrade_database(root: Path, settings: Settings, path: Path) -> list[int]:
    """Migrate a database and apply today's rules to it. Return the chips whose label changed."""
    revision = database.revision_of(path)
    database.migrate(path)
    with ExitStack() as resources, open_store(path) as store:
        campaign = Campaign(root, settings, store, resources, keeps_backups=False)
        note_existing_label_files(campaign)
        if (report := root / "report.html").exists():  # a page that nobody edits
            note(campaign, report, file_digest(report), "")
        for source in store.sources.all():
            if (
                revision < "0003"
                and source.year
                and settings.landcover.year not in (None, source.year)
            ):
                forget_measurements(store, source)  # they rest on another year's land cover
        changed = settle(store, store.labels.chips())
        chips = Chips(campaign)
        set_aside_overlaps(chips, [source.id for source in store.sources.all()])
        if revision < "0005":
            _record_how_held_out(chips)
            _record_learned_ground(chips)
        files = (file["path"] for source in store.sources.all() for file in source.files)
        is_local = all(isinstance(locate(file, root), Path) for file in files)
        with suppress(ConnectorError):  # what is out of reach now is done when it is next read
            _fingerprint(campaign, remote=False)
            if is_local:
                complete_draws(chips)
        store.commit()
    return changed


def complete_records(campaign: Campaign) -> None:
    """Record what an upgrade had to leave, since it takes imagery that was not at hand then."""
    _fingerprint(campaign, remote=True)
    with suppress(ConnectorError):  # a command that needs the land cover says what is wrong
        complete_draws(Chips(campaign))
    campaign.store.commit()


def _fingerprint(campaign: Campaign, remote: bool) -> None:
    """Give a fingerprint to each file that lacks one, and still has the bytes that were added."""

    def renewed(file: File) -> File:
        part = part_of(file, campaign.root)
        is_at_hand = part.location.exists() if isinstance(part.location, Path) else remote
        if part.fingerprint or not is_at_hand or sample(part.location) != file["sample"]:
            return file
        return file_of(part.fingerprinted(), campaign.root)

    for source in campaign.store.sources.all():
        if not pixels_key(source):
            source.files = list(map(renewed, source.files))


def _record_how_held_out(chips: Chips) -> None:
    """A scene's held-out ground was chosen by a user, unless it is just what its blocks give."""
    blocks = chips.store.properties.get("blocks")
    layers = list(map(SplitLayer.from_json, chips.store.properties.get("split_layers", [])))
    for source in chips.store.sources.all():
        rows = list(chips.store.chips.columns("x", "y", "split", source_id=source.id))
        centres = np.array([row[:2] for row in rows])
        is_as_drawn = blocks and by_blocks(centres, **blocks).tolist() == [row[2] for row in rows]
        if not is_as_drawn or source.mask or any(layer.reaches(centres).any() for layer in layers):
            source.held_out_by = HeldOutBy.USER


def _record_learned_ground(chips: Chips) -> None:
    """Any training or val chip with a label may have been learned, and so may retained ones."""
    store = chips.store
    if not store.rounds.trained() and not store.properties.get("base_learned_here"):
        return
    rows = list(store.chips.columns("id", "split", ids=store.labels.chips(), aside=None))
    train, val = (
        [id for id, its in rows if its is split] + store.chips.bare_retained(split)
        for split in (Split.TRAIN, Split.VAL)
    )
    grounds = (ground_under(map(chips.grid, ids)) for ids in (train, val))
    record_learned(store, LearnedGround(*grounds))
