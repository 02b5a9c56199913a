"""The command `report`."""

from alearn.cli.output import show
from alearn.evaluation.options import ZonesOption
from alearn.workspace.api import Workspace


def report(workspace: Workspace, options: ZonesOption) -> None:
    """Write report.html and metrics.csv."""
    show([], f"open {workspace.report(options)}; alearn status shows what to do after that")
