"""Downloads published checkpoints, and reuses those that are already in the cache."""

import os
import sys
from functools import partial
from pathlib import Path

import huggingface_hub
import pooch
from platformdirs import user_cache_path

from connectors.errors import DownloadError

pooch.get_logger().setLevel("WARNING")  # its notes on each download are meant for programmers


def from_hugging_face(repository: str, file: str, revision: str, sha256: str) -> Path:
    """Return the cached copy of a file at one revision of a Hugging Face repository."""
    download = partial(huggingface_hub.hf_hub_download, repository, file, revision=revision)
    try:
        for is_damaged in (False, True):
            path = Path(download(force_download=is_damaged))
            if pooch.file_hash(path) == sha256:
                return path
        raise ValueError("its SHA-256 digest is not the published one")
    except Exception as error:  # huggingface_hub raises the errors of whichever HTTP library it has
        raise _download_error(f"{file} of huggingface.co/{repository}", error) from error


def from_url(url: str, known_hash: str | None = None) -> Path:
    """Return the cached copy of a file, checked against a hash such as "sha256:..." if given."""
    certificates = os.environ.get("SSL_CERT_FILE") or True  # requests does not read it by itself
    downloader = pooch.HTTPDownloader(sys.stderr.isatty(), 2**16, timeout=60, verify=certificates)
    folder = user_cache_path("alearn") / "models"
    try:
        return Path(pooch.retrieve(url, known_hash, Path(url).name, folder, downloader=downloader))
    except (OSError, ValueError) as error:
        raise _download_error(url, error) from error


def cause_of(error: Exception) -> str:
    """Return the first line of an error's message, or else its kind."""
    return str(error).strip().partition("\n")[0] or type(error).__name__


def _download_error(name: str, error: Exception) -> DownloadError:
    return DownloadError(
        f"{name} could not be downloaded ({cause_of(error)}). Check the connection, or download "
        "the checkpoint yourself and give its path as --base."
    )
