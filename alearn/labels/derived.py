"""Keeps what was worked out from labels between commands, since a label never changes."""

from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from alearn.digests import code_digest
from alearn.store import OpenWorkspace
from alearn.store.records import Name


@contextmanager
def stored_by_label(
    workspace: OpenWorkspace, name: Name, *code: ModuleType
) -> Iterator[dict[int, Any]]:
    """Yield JSON values by label id, and store any that are added. New `code` discards them."""
    basis = code_digest(*code)
    stored = workspace.store.properties.get(name, {})
    values = dict(stored["values"]) if stored.get("basis") == basis else {}
    count = len(values)
    yield values
    if workspace.is_writer and len(values) > count:
        workspace.store.properties.set(name, {"basis": basis, "values": sorted(values.items())})
        workspace.store.commit()
