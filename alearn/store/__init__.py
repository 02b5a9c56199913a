"""The workspace's database, its backups and its lock. No other package writes a query."""

from alearn.store.store import Store
from alearn.store.tables import Label, Model, Pick, ReviewRequest, Round, SceneRow
from alearn.store.workspace import OpenWorkspace

__all__ = ["Label", "Model", "OpenWorkspace", "Pick", "ReviewRequest", "Round", "SceneRow", "Store"]
