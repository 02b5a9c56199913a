"""Runs the workspace's own Label Studio."""

import ipaddress
import logging
import socket
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from alearn.annotation.results import Studio
from alearn.gestures.screen import server_pages
from connectors.label_studio.address import Address
from connectors.label_studio.client import Client
from connectors.label_studio.server import serve

log = logging.getLogger(__name__)


@contextmanager
def studio(folder: Path, host: str, port: int, language: str) -> Iterator[tuple[Studio, Address]]:
    """Run the server during a `with` block, and yield its links and its address."""
    log.info("Starting Label Studio. The first start takes a minute or so.")
    with serve(folder, host, port, server_pages(language)) as server:
        name = socket.gethostname() if host == "0.0.0.0" else host
        with closing(Client(server.address)) as client:
            invite = f"http://{name}:{port}{client.invite_path()}"
        if not ipaddress.ip_address(socket.gethostbyname(host)).is_loopback:
            log.warning(
                "This is plain HTTP: passwords and labels cross the network unencrypted, and "
                "whoever has the invite link can change or delete any project. Use it only on a "
                "network that you trust, or behind a VPN or an HTTPS proxy."
            )
        yield Studio(server.address.url, server.login_file, invite, server.wait), server.address
