"""Installs and runs a private Label Studio. Its pinned packages need their own environment."""

import json
import logging
import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import httpx
from filelock import FileLock, Timeout
from platformdirs import user_data_path

from connectors.errors import LabelStudioError
from connectors.label_studio.address import (
    LOGIN_FILE,
    NAME_FILE,
    Address,
    server_folder,
    servers_folder,
)

log = logging.getLogger(__name__)

VERSION = "1.23.2"
NEWEST_PYTHON = (3, 13)
PROGRAM = "ALEARN_LABEL_STUDIO"
"""This environment variable names a `label-studio` program to run, instead of installing one."""

START_SECONDS = 600
LOCK_SECONDS = 3600
"""A task that an annotator opened and left is locked for this long. The default is a day."""

KEYMAP = {
    "annotation:skip": {"key": "alt+shift+s", "description": "Skip the task"},
    "region:delete-all": {"key": "alt+shift+backspace", "description": "Delete all regions"},
}
"""By default these are Ctrl+Space and Ctrl+Backspace, and Ctrl is held for drawing."""

SETTINGS = """\
import os
from pathlib import Path

# Label Studio's settings look themselves up by this name while they are being imported.
os.environ["DJANGO_SETTINGS_MODULE"] = "label_studio.core.settings.label_studio"

from label_studio.core.settings.label_studio import *

TEMPLATES[0]["DIRS"].insert(0, str(Path(__file__).parent))
"""
"""These are the server's own Django settings, with a folder of templates that extend its pages."""

PRIVACY_SETTINGS = {
    "COLLECT_ANALYTICS": "false",
    "SENTRY_DSN": "",
    "FRONTEND_SENTRY_DSN": "",
    "LATEST_VERSION_CHECK": "false",
    "FEATURE_FLAGS_OFFLINE": "true",
    "DISABLE_SIGNUP_WITHOUT_LINK": "true",
    # The server fetches its tips from GitHub, with no switch. A proxy address without a host
    # makes that request fail before it opens a socket.
    "https_proxy": "http://",
    "no_proxy": "127.0.0.1,localhost",  # so that click to outline can be reached
}


@dataclass(frozen=True)
class Server:
    """A running Label Studio process."""

    address: Address
    login_file: Path
    log_file: Path
    process: subprocess.Popen[bytes]

    def wait(self) -> None:
        """Block until interrupted, and raise an error if the server stops by itself."""
        while self.process.poll() is None:
            time.sleep(0.5)  # which Ctrl-C interrupts on Windows too
        raise LabelStudioError(f"Label Studio has stopped. See {self.log_file} for the cause.")


@contextmanager
def serve(
    studio_folder: Path, host: str, port: int, templates: Mapping[str, str]
) -> Iterator[Server]:
    """Run the server that a workspace's `studio_folder` names, during a `with` block.

    `templates` are Django templates by file name, which are used before the server's own.
    """
    _require_free_port(host, port)
    program = os.environ.get(PROGRAM) or _install_if_missing()
    if not (studio_folder / NAME_FILE).exists():
        link_server_folder(studio_folder, new_server_folder())
    folder = server_folder(studio_folder)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with server_lock(folder):
        login = _login(folder, f"http://{'127.0.0.1' if host == '0.0.0.0' else host}:{port}")
        (folder / "pages").mkdir(exist_ok=True)
        for name, text in {**templates, "alearn_settings.py": SETTINGS}.items():
            (folder / "pages" / name).write_text(text, "utf-8")
        process = _start(program, folder, login, host, port)
        address = Address(login["url"], login["token"])
        server = Server(address, folder / LOGIN_FILE, folder / "server.log", process)
        try:
            _await_health(server)
            yield server
        finally:
            process.terminate()
            process.wait()


def server_lock(folder: Path) -> AbstractContextManager[object]:
    """Lock a server's folder, or raise an error if that server is running."""
    try:
        return FileLock(folder / "lock", timeout=0).acquire()
    except Timeout:
        raise LabelStudioError(
            f"This workspace's Label Studio is running already; {folder / LOGIN_FILE} has its "
            "address. Stop it with Ctrl-C before you start another."
        ) from None


def new_server_folder() -> Path:
    """Make a folder for a server's data and secrets, which only its owner can read."""
    folder = servers_folder() / secrets.token_hex(8)
    folder.mkdir(mode=0o700, parents=True)
    return folder


def link_server_folder(studio_folder: Path, folder: Path) -> None:
    """Record in a workspace's `studio_folder` which folder its server uses."""
    studio_folder.mkdir(exist_ok=True)
    _write_privately(studio_folder / NAME_FILE, f"{folder.name}\n")


def _write_privately(path: Path, text: str) -> None:
    """Write a file atomically, so that only its owner can read it."""
    with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as private:
        private.write(text)
    Path(private.name).replace(path)


def _require_free_port(host: str, port: int) -> None:
    """Label Studio would silently use the next port, and alearn would call another program."""
    try:
        socket.create_server((host, port)).close()
    except OSError as error:
        raise LabelStudioError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Stop what is using the "
            "port, or choose another with --port."
        ) from None


def _install_if_missing() -> str:
    environment = user_data_path("alearn") / f"label-studio-{VERSION}"
    scripts = environment / ("Scripts" if sys.platform == "win32" else "bin")
    finished = environment / "installed"
    if not finished.exists():
        python = suitable_python()
        log.info(
            "Installing Label Studio %s in an environment of its own, %s. This downloads about "
            "1 GB and takes a few minutes, once.",
            VERSION,
            environment,
        )
        for command in (
            [python, "-m", "venv", "--clear", str(environment)],
            [str(scripts / "python"), "-m", "pip", "install", f"label-studio=={VERSION}"],
        ):
            done = subprocess.run(command, capture_output=True, text=True, check=False)
            if done.returncode:
                cause = (done.stderr or done.stdout).strip().rpartition("\n")[2]
                raise LabelStudioError(
                    f"Label Studio could not be installed ({cause}). Check the connection and try "
                    f"again, or install it yourself and set {PROGRAM} to its program."
                )
        finished.touch()
    return str(scripts / "label-studio")


def suitable_python() -> str:
    """Return a Python on which Label Studio installs: this one, or else one on the PATH."""
    if sys.version_info[:2] <= NEWEST_PYTHON:
        return sys.executable
    for minor in range(NEWEST_PYTHON[1], 9, -1):
        for command in ([f"python3.{minor}"], ["py", f"-3.{minor}"]):  # the second is Windows'
            if shutil.which(command[0]):
                asked = [*command, "-c", "import sys; print(sys.executable)"]
                done = subprocess.run(asked, capture_output=True, text=True, check=False)
                if not done.returncode:
                    return done.stdout.strip()
    raise LabelStudioError(
        f"Label Studio {VERSION} cannot be installed on this Python, and needs 3.10 to "
        f"3.{NEWEST_PYTHON[1]}. Install one beside it, as with `uv python install "
        f"3.{NEWEST_PYTHON[1]}`, and try again; or set {PROGRAM} to a `label-studio` program."
    )


def _login(folder: Path, url: str) -> dict[str, str]:
    """Return the admin's login, which is made on first use and stored privately."""
    path = folder / LOGIN_FILE
    login = {
        "email": "admin@example.com",
        "password": secrets.token_urlsafe(15),
        "token": secrets.token_hex(20),
    }
    login |= (json.loads(path.read_bytes()) if path.exists() else {}) | {"url": url}
    _write_privately(path, json.dumps(login, indent=2))
    return login


def _start(
    program: str, folder: Path, login: dict[str, str], host: str, port: int
) -> subprocess.Popen[bytes]:
    if not shutil.which(program):
        raise LabelStudioError(f"{program} is not a program. Correct or unset {PROGRAM}.")
    # The server reads each setting with this prefix before it reads the bare name.
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("LABEL_STUDIO_")}
    admin = {
        "DJANGO_SETTINGS_MODULE": "alearn_settings",
        "PYTHONPATH": str(folder / "pages"),
        "LABEL_STUDIO_USERNAME": login["email"],
        "LABEL_STUDIO_PASSWORD": login["password"],
        "LABEL_STUDIO_USER_TOKEN": login["token"],
        "LABEL_STUDIO_BASE_DATA_DIR": str(folder / "data"),
        "LABEL_STUDIO_TASK_LOCK_TTL": str(LOCK_SECONDS),
        "LABEL_STUDIO_EDITOR_KEYMAP": json.dumps(KEYMAP),
        "LABEL_STUDIO_ML_BLOCK_LOCAL_IP": "false",  # outlines are proposed from this machine
    }
    command = [program, "start", "--no-browser", "--enable-legacy-api-token"]
    command += ["--internal-host", host, "--port", str(port), "--log-level", "ERROR"]
    descriptor = os.open(folder / "server.log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
    process = subprocess.Popen(
        command,
        env=inherited | PRIVACY_SETTINGS | admin,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        umask=-1 if sys.platform == "win32" else 0o077,
    )
    threading.Thread(target=_write_log, args=(process.stdout, descriptor), daemon=True).start()
    return process


def _write_log(output: IO[bytes], descriptor: int) -> None:
    """Write the server's log without tokens, since it logs every URL, including invite links."""
    with output, os.fdopen(descriptor, "wb", buffering=0) as file:
        for line in output:
            file.write(re.sub(rb"(token(?:=|%3D))[\w-]+", rb"\1...", line))


def _await_health(server: Server) -> None:
    deadline = time.monotonic() + START_SECONDS
    while server.process.poll() is None and time.monotonic() < deadline:
        try:
            health = f"{server.address.url}/health"
            httpx.get(health, follow_redirects=True, trust_env=False).raise_for_status()
        except httpx.HTTPError:
            time.sleep(0.5)
        else:
            return
    raise LabelStudioError(f"Label Studio did not start. See {server.log_file} for the cause.")
