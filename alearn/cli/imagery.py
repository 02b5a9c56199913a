"""The commands `fetch` and `relink`."""

from alearn.cli.output import AFTER_DRY_RUN, show, show_result
from alearn.cli.workspace import describe_added, next_step
from alearn.imagery.options import FetchOptions, RelinkOptions
from alearn.words import counted
from alearn.workspace.api import Workspace


def fetch(workspace: Workspace, options: FetchOptions, as_json: bool) -> None:
    """Build both windows from Sentinel-2 as cloud-free medians, and add them."""
    fetched = workspace.fetch(options)
    if fetched.added is None:
        show_result(fetched, as_json, [], AFTER_DRY_RUN)
        return
    line = f"The imagery is in {fetched.folder}, as {counted(fetched.blocks, 'file')}."
    lines = [line, describe_added(fetched.added)]
    show_result(fetched, as_json, lines, next_step(workspace.status()))


def relink(workspace: Workspace, options: RelinkOptions) -> None:
    """Find imagery that has moved, and accept a new export of the same imagery."""
    files = counted(workspace.relink(options), "file")
    show([f"{'Forgot' if options.forget else 'Relinked'} {files}."], next_step(workspace.status()))
