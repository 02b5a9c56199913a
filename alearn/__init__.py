"""Active learning for field boundary models. `Workspace` is the public API."""

import os

from alearn import results
from alearn.errors import AlearnError
from alearn.workspace.api import Workspace

# huggingface_hub reads this when it is first imported, which none of the above does.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

__all__ = ["AlearnError", "Workspace", "results"]
