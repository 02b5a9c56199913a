"""A workspace as it was before its first round, in another folder, for a simulation."""

import sqlite3
from contextlib import closing
from pathlib import Path

from sqlmodel import Session, col, delete, select, update

from alearn.files import atomic
from alearn.store import database
from alearn.store.models import base_round
from alearn.store.store import DATABASE_FILE, Store
from alearn.store.tables import ChipRow, File, Label, Metric, Model, Pick, Round, Source
from connectors.locations import locate


def clone_unlabelled(store: Store, folder: Path) -> None:
    """Imagery, splits, a trained base and retained chips stay. Every other label and round goes."""
    with atomic(folder / DATABASE_FILE) as path:
        with (
            closing(sqlite3.connect(store.root / DATABASE_FILE)) as original,
            closing(sqlite3.connect(path)) as copy,
        ):
            original.backup(copy)
        with Session(database.connect(path)) as session:
            _forget_rounds(session, keep_base=not base_round(store))
            _anchor(session, store.root)
            session.commit()


def _forget_rounds(session: Session, keep_base: bool) -> None:
    region = select(ChipRow.id).join(Source).where(~col(Source.retain))
    session.exec(update(ChipRow).where(col(ChipRow.id).in_(region)).values(label_id=None))
    session.exec(delete(Label).where(col(Label.chip_id).in_(region)))
    session.exec(delete(Model).where(col(Model.round) >= (1 if keep_base else 0)))
    for table in (Metric, Pick, Round):
        session.exec(delete(table))


def _anchor(session: Session, root: Path) -> None:
    """Make the paths that are relative to the original absolute."""

    def absolute(file: File) -> File:
        return {**file, "path": str(locate(file["path"], root))}

    for source in session.exec(select(Source)):
        source.files = [absolute(file) for file in source.files]
        source.mask = absolute(source.mask) if source.mask else None
    for model in session.exec(select(Model)):
        model.path = str(root / model.path)
