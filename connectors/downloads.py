"""Fetches published checkpoints once, and finds them in the cache after that."""

import tempfile
from pathlib import Path

import httpx
import huggingface_hub
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError
from platformdirs import user_cache_path
from rich.console import Console
from rich.progress import Progress

from connectors.errors import DownloadError

BY_HAND = "Check the connection, or download the checkpoint yourself and give its path as --base."


def from_hugging_face(repository: str) -> Path:
    """The one `.ckpt` in a Hugging Face repository, whatever it is called."""
    found = _snapshot(repository, offline=True) or _snapshot(repository, offline=False)
    if len(found) != 1:
        names = ", ".join(path.name for path in found) or "none"
        raise DownloadError(
            f"Expected one .ckpt in huggingface.co/{repository}, and found: {names}. "
            "Download the checkpoint that you want and give its path as --base."
        )
    return found[0]


def _snapshot(repository: str, offline: bool) -> list[Path]:
    try:
        folder = huggingface_hub.snapshot_download(
            repository, allow_patterns="*.ckpt", local_files_only=offline
        )
    except (HfHubHTTPError, LocalEntryNotFoundError, httpx.HTTPError, OSError) as error:
        if offline:
            return []
        cause = str(error).strip().splitlines()[0]
        raise DownloadError(f"{repository} could not be downloaded ({cause}). {BY_HAND}") from error
    return sorted(Path(folder).rglob("*.ckpt"))


def from_url(url: str) -> Path:
    """The file at `url`, kept in the user's cache under its own name."""
    cached = user_cache_path("alearn") / "models" / url.rpartition("/")[2]
    if cached.exists():
        return cached
    cached.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cached.parent) as scratch:
        partial = Path(scratch, cached.name)
        try:
            _stream(url, partial)
        except httpx.HTTPError as error:
            cause = str(error).strip().splitlines()[0]
            raise DownloadError(f"{url} could not be downloaded ({cause}). {BY_HAND}") from error
        partial.replace(cached)
    return cached


def _stream(url: str, path: Path) -> None:
    with httpx.stream("GET", url, follow_redirects=True, timeout=60) as response:
        response.raise_for_status()
        size = int(response.headers.get("content-length", 0)) or None
        with Progress(console=Console(stderr=True), transient=True) as bar, path.open("wb") as file:
            task = bar.add_task(f"Downloading {path.name}", total=size)
            for block in response.iter_bytes():
                bar.advance(task, file.write(block))
