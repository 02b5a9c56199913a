"""Writes files without ever replacing one that someone has edited."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from alearn.digests import file_digest
from alearn.errors import OutputError
from alearn.files import atomic, journals_of, rename_to_keep
from alearn.store.tables import Output
from alearn.store.workspace import OpenWorkspace
from connectors.locations import stored_location

log = logging.getLogger(__name__)


@contextmanager
def output(workspace: OpenWorkspace, path: Path, content: str = "") -> Iterator[Path]:
    """Yield a scratch path as `atomic` does, but rename a file in the way if someone edited it.

    `content` is a digest of the data that the file shows. This commits, because the file must be on
    record as alearn's own by the time that it appears.
    """
    with atomic(path) as scratch:
        yield scratch
        if path.exists() and as_written(workspace, path) is None:
            kept = rename_to_keep(path)
            log.warning("%s may hold someone's work, so it is kept as %s.", path, kept.name)
        note(workspace, path, file_digest(scratch), content)
        workspace.store.commit()


@contextmanager
def derived_output(workspace: OpenWorkspace, path: Path, content: str = "") -> Iterator[Path]:
    """Act like `output`, but only warn if another program has the file open, as on Windows.

    Use it for a file that can be written again from the database.
    """
    is_written = False
    try:
        with output(workspace, path, content) as scratch:
            yield scratch
            is_written = True
    except PermissionError:
        if not is_written:
            raise
        log.warning(
            "%s cannot be replaced, probably because another program has it open, so it is out of "
            "date. Nothing is lost. Close it, and a later command will bring it up to date.",
            path,
        )


def require_page(path: Path) -> None:
    """Refuse a name for a contact sheet that is not that of an HTML file."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise OutputError(f"The contact sheet is a web page. Name it {path.stem}.html.")


def write_output(workspace: OpenWorkspace, path: Path, text: str) -> Path:
    """Write a text file through `output`, and return its path."""
    with output(workspace, path) as scratch:
        scratch.write_text(text, encoding="utf-8")
    return path


def note(workspace: OpenWorkspace, path: Path, written: str, content: str) -> None:
    """Record that alearn wrote a file, with the digests of its bytes and of the data it shows."""
    name = stored_location(path, workspace.root)
    workspace.store.outputs.add(Output(path=name, file_digest=written, content=content))


def shows(workspace: OpenWorkspace, path: Path, content: str) -> bool:
    """Return whether a file was written from this content, even if it was edited afterwards."""
    versions = workspace.store.outputs.versions(stored_location(path, workspace.root))
    if not versions or not path.exists():
        return False
    return (as_written(workspace, path) or versions[-1]).content == content


def as_written(workspace: OpenWorkspace, path: Path) -> Output | None:
    """Return a file's record if it is unedited. A file with an SQLite journal counts as edited."""
    if journals_of(path):
        return None
    found = file_digest(path)
    versions = workspace.store.outputs.versions(stored_location(path, workspace.root))
    return next((version for version in reversed(versions) if version.file_digest == found), None)
