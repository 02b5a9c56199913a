"""Moves Label Studio's data out of the workspace, where earlier versions kept it."""

import logging
import shutil
from pathlib import Path

from connectors.label_studio.address import LOGIN_FILE, NAME_FILE, server_folder
from connectors.label_studio.server import link_server_folder, new_server_folder, server_lock

log = logging.getLogger(__name__)


def move_server_data(studio_folder: Path) -> None:
    """Copy the data and login to the server's private folder, and only then delete them."""
    if not (studio_folder / LOGIN_FILE).exists():
        return
    if not (studio_folder / NAME_FILE).exists():
        with server_lock(studio_folder):
            folder = new_server_folder()
            without_lock = shutil.ignore_patterns("lock")
            shutil.copytree(studio_folder, folder, ignore=without_lock, dirs_exist_ok=True)
            folder.chmod(0o700)
            link_server_folder(studio_folder, folder)
    folder = server_folder(studio_folder)
    if (folder / LOGIN_FILE).exists():
        shutil.rmtree(studio_folder / "data", ignore_errors=True)
        (studio_folder / "server.log").unlink(missing_ok=True)
        (studio_folder / LOGIN_FILE).unlink()
        log.info("Label Studio's data and login have moved out of the workspace, to %s.", folder)
