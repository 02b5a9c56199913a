"""Writes files without ever replacing one that someone has edited."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from alearn.campaign.campaign import Campaign
from alearn.digests import file_digest
from alearn.errors import OutputError
from alearn.files import atomic, journals_of, keep_aside
from alearn.store.tables import Output
from connectors.locations import portable

log = logging.getLogger(__name__)


@contextmanager
def output(campaign: Campaign, path: Path, content: str = "") -> Iterator[Path]:
    """As `atomic`, but a file in the way that is not as alearn wrote it gets another name first.

    This commits, since the file must be known as ours by the time that it appears. `content` is
    a digest of what it shows, for `shows`.
    """
    with atomic(path) as scratch:
        yield scratch
        if path.exists() and as_written(campaign, path) is None:
            kept = keep_aside(path)
            log.warning("%s may hold someone's work, so it is kept as %s.", path, kept.name)
        note(campaign, path, file_digest(scratch), content)
        campaign.store.commit()


@contextmanager
def derived_output(campaign: Campaign, path: Path, content: str = "") -> Iterator[Path]:
    """As `output`, for a file that only shows what the database holds, and can wait.

    Windows lets nobody replace a file that another program has open.
    """
    is_written = False
    try:
        with output(campaign, path, content) as scratch:
            yield scratch
            is_written = True
    except PermissionError:
        if not is_written:
            raise
        log.warning(
            "%s cannot be replaced, as if another program had it open, so it is out of date. "
            "Nothing is lost: close it, and the next command that writes it will.",
            path,
        )


def require_page(path: Path) -> None:
    if path.suffix.lower() not in (".html", ".htm"):
        raise OutputError(f"The contact sheet is a web page. Name it {path.stem}.html.")


def write_output(campaign: Campaign, path: Path, text: str) -> Path:
    with output(campaign, path) as scratch:
        scratch.write_text(text, encoding="utf-8")
    return path


def note(campaign: Campaign, path: Path, written: str, content: str) -> None:
    name = portable(path, campaign.root)
    campaign.store.outputs.add(Output(path=name, file_digest=written, content=content))


def shows(campaign: Campaign, path: Path, content: str) -> bool:
    """Whether a file was written from this content, edited since or not."""
    versions = campaign.store.outputs.versions(portable(path, campaign.root))
    if not versions or not path.exists():
        return False
    return (as_written(campaign, path) or versions[-1]).content == content


def as_written(campaign: Campaign, path: Path) -> Output | None:
    """Return the record of a file that is as alearn wrote it. One with a journal may hold edits."""
    if journals_of(path):
        return None
    found = file_digest(path)
    versions = campaign.store.outputs.versions(portable(path, campaign.root))
    return next((version for version in reversed(versions) if version.file_digest == found), None)
