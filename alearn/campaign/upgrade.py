"""Brings a workspace of an earlier format to today's."""

import logging
from contextlib import ExitStack
from pathlib import Path

from alearn.campaign import backups
from alearn.campaign.campaign import DATABASE_FILE, Campaign
from alearn.campaign.chips import Chips
from alearn.campaign.held_out import set_aside_overlaps
from alearn.campaign.imagery import forget_measurements
from alearn.campaign.labelling import settle
from alearn.campaign.layers import note_existing_label_files, update_label_files
from alearn.campaign.outputs import note
from alearn.digests import file_digest
from alearn.files import atomic
from alearn.settings import Settings
from alearn.store import database
from alearn.store.store import open_store
from alearn.words import chip_list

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
    database.migrate(path)
    with ExitStack() as resources, open_store(path) as store:
        campaign = Campaign(root, settings, store, resources, keeps_backups=False)
        note_existing_label_files(campaign)
        if (report := root / "report.html").exists():  # a page that nobody edits
            note(campaign, report, file_digest(report), "")
        for source in store.sources.all():
            if source.year and settings.landcover.year not in (None, source.year):
                forget_measurements(store, source)  # they rest on another year's land cover
        changed = settle(store, store.labels.chips())
        set_aside_overlaps(Chips(campaign), [source.id for source in store.sources.all()])
        store.commit()
    return changed
