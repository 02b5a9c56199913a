"""Lets one command at a time write to a workspace. The system frees the lock if it is killed."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from filelock import FileLock, Timeout

from alearn.errors import WorkspaceError

LOCK_FILE = ".lock"


@contextmanager
def locked(root: Path, writer: str, patience: float = 0.5) -> Iterator[None]:
    """Lock a workspace for the command `writer`, waiting at most `patience` seconds for it."""
    note = root / ".holder"
    try:
        lock = FileLock(root / LOCK_FILE, timeout=patience).acquire()
    except Timeout:
        holder = note.read_text("utf-8") if note.exists() else "another command"
        raise WorkspaceError(
            f"{root} is in use by {holder}. Wait for it to end; `alearn status` works meanwhile."
        ) from None
    with lock:
        where = f"process {os.getpid()} on {socket.gethostname()}"
        note.write_text(f"{writer} ({where}, since {datetime.now():%d %b %H:%M})", "utf-8")
        try:
            yield
        finally:
            note.unlink(missing_ok=True)
