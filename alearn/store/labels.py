"""Keeps labels: every revision, and for each chip the one that counts."""

from collections.abc import Sequence
from typing import Any

import shapely
from sqlmodel import Session, col, select

from alearn.labels.outlines import Outlines
from alearn.store.store import digest
from alearn.store.tables import ChipRow, Label


def new_label(chip_id: int, outlines: Outlines, status: str = "labelled", **about: Any) -> Label:
    fields, unknown = (
        shapely.GeometryCollection(shapes).wkb for shapes in (outlines.fields, outlines.unknown)
    )
    content = digest(status, fields.hex(), unknown.hex())
    return Label(
        chip_id=chip_id, status=status, fields=fields, unknown=unknown, digest=content, **about
    )


def outlines_of(label: Label) -> Outlines:
    fields, unknown = (
        tuple(shapely.get_parts(shapely.from_wkb(shapes)))
        for shapes in (label.fields, label.unknown)
    )
    return Outlines(fields, unknown)


def current(session: Session, chip_id: int) -> Label | None:
    query = select(Label).join(ChipRow, col(ChipRow.label_id) == Label.id)
    return session.exec(query.where(ChipRow.id == chip_id)).first()


def annotations(session: Session, chip_id: int) -> list[Label]:
    """The newest revision of each annotation made on a chip in Label Studio, oldest first."""
    query = select(Label).where(Label.chip_id == chip_id, Label.origin == "label-studio")
    newest = {label.reference: label for label in session.exec(query.order_by(col(Label.id)))}
    return sorted(newest.values(), key=lambda label: label.made_at)


def record_import(session: Session, label: Label) -> bool:
    """Make `label` the one that counts, unless the same file has said the same already."""
    last = current(session, label.chip_id)
    if last and (last.digest, last.reference) == (label.digest, label.reference):
        return False
    session.add(label)
    _make_current(session, label)
    return True


def record_annotations(session: Session, revisions: Sequence[Label]) -> None:
    """Keep new revisions of one chip's annotations, and decide which label counts.

    That is the annotation submitted or updated last, so a reviewer's correction wins. A skip
    counts only while there is nothing else.
    """
    session.add_all(revisions)
    chip_id = revisions[0].chip_id
    chosen = max(
        annotations(session, chip_id), key=lambda label: (label.status != "skipped", label.made_at)
    )
    last = current(session, chip_id)
    is_news = chosen.status != "skipped" and any(chosen is each for each in revisions)
    if last is None or last.origin == "label-studio" or is_news:
        _make_current(session, chosen)


def _make_current(session: Session, label: Label) -> None:
    session.flush()
    session.get_one(ChipRow, label.chip_id).label_id = label.id
