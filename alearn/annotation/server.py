"""Finds the workspace's Label Studio, and a round's project on it."""

from contextlib import closing

from alearn.store import OpenWorkspace, Round
from connectors.errors import LabelStudioError, ProjectGoneError
from connectors.label_studio.address import find_address
from connectors.label_studio.client import Client


def connect(workspace: OpenWorkspace, timeout: float | None = None) -> closing[Client]:
    """Return a client of the configured Label Studio, for use in a `with` block."""
    address = find_address(workspace.studio_folder)
    if address is None:
        raise LabelStudioError(
            "No Label Studio is configured. Start one with `alearn studio`, or set "
            "LABEL_STUDIO_URL and LABEL_STUDIO_API_KEY for your team's."
        )
    return closing(Client(address, timeout))


def project_of(client: Client, round: Round) -> int:
    """Return the id of a round's project, or raise an error if the server lacks it."""
    project = client.find_project(round.key, round.project_id)
    if project is None:
        raise ProjectGoneError(
            f"The project of round {round.number} is not on {client.url}: it was deleted, or is on "
            "another server. Labels already pulled are safe. `alearn push` makes a new project "
            "for the chips that are still waiting."
        )
    return project
