"""The command `use`."""

from alearn.cli.output import show_result
from alearn.model.options import UseOptions
from alearn.workspace.api import Workspace


def use(workspace: Workspace, options: UseOptions, as_json: bool) -> None:
    """Score and map with another model, and start the next round from it."""
    used = workspace.use(options)
    before = "as before" if used.before == used.name else f"instead of {used.before}"
    line = f"The model in use is {used.name}, {before}: {used.model}"
    show_result(used, as_json, [line], "alearn select, or alearn predict")
