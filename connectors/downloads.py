"""Downloads published checkpoints, and reuses those that are already in the cache."""

import os
import sys
from pathlib import Path

import httpx
import huggingface_hub
import pooch
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError
from platformdirs import user_cache_path

from connectors.errors import DownloadError

pooch.get_logger().setLevel("WARNING")  # its notes on each download are meant for programmers


def from_hugging_face(repository: str) -> Path:
    """Return the cached copy of the only `.ckpt` file in a Hugging Face repository."""
    found = _snapshot(repository, offline=True) or _snapshot(repository, offline=False)
    if len(found) != 1:
        names = ", ".join(path.name for path in found) or "none"
        raise DownloadError(
            f"Expected one .ckpt in huggingface.co/{repository}, and found: {names}. "
            "Download the checkpoint that you want and give its path as --base."
        )
    return found[0]


def from_url(url: str, known_hash: str | None = None) -> Path:
    """Return the cached copy of a file, checked against a hash such as "sha256:..." if given."""
    certificates = os.environ.get("SSL_CERT_FILE") or True  # requests does not read it by itself
    downloader = pooch.HTTPDownloader(sys.stderr.isatty(), 2**16, timeout=60, verify=certificates)
    folder = user_cache_path("alearn") / "models"
    try:
        return Path(pooch.retrieve(url, known_hash, Path(url).name, folder, downloader=downloader))
    except (OSError, ValueError) as error:
        raise _download_error(url, error) from error


def _snapshot(repository: str, offline: bool) -> list[Path]:
    try:
        folder = huggingface_hub.snapshot_download(
            repository, allow_patterns="*.ckpt", local_files_only=offline
        )
    except (HfHubHTTPError, LocalEntryNotFoundError, httpx.HTTPError, OSError) as error:
        if offline:
            return []
        raise _download_error(repository, error) from error
    return sorted(Path(folder).rglob("*.ckpt"))


def _download_error(name: str, error: Exception) -> DownloadError:
    cause = str(error).strip().partition("\n")[0]
    return DownloadError(
        f"{name} could not be downloaded ({cause}). Check the connection, or download the "
        "checkpoint yourself and give its path as --base."
    )
