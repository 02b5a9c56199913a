"""Tests downloads against a local server that imitates Hugging Face and a release page."""

import hashlib
import os
import shutil
import subprocess
import sys

import pytest

from alearn import AlearnError, Workspace
from alearn.model import checkpoint
from alearn.model.published import PUBLISHED
from connectors import downloads
from connectors.errors import DownloadError
from tests.servers import Quiet, serving

COMMIT = "1" * 40
ASSERT_NO_TELEMETRY = "import huggingface_hub.constants as c; assert c.HF_HUB_DISABLE_TELEMETRY"
IMPORT = "from connectors.downloads import from_hugging_face"


class Hub(Quiet):
    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def do_HEAD(self):
        files, path = self.server.files, self.path.partition("?")[0]
        self.server.requests.append(path)
        body = files.get(path.rpartition("/")[2])
        self.send_response(404 if body is None else 200)
        body = body or b""
        self.send_header("Content-Length", str(len(body) + ("cut-off" in path)))
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.end_headers()
        return body


@pytest.fixture
def hub(tmp_path, monkeypatch):
    monkeypatch.setattr(downloads, "user_cache_path", lambda name: tmp_path / "cache")
    with serving(Hub, files={}, requests=[]) as server:
        yield server


def python(hub, tmp_path, code):
    """Run code in a new process, because huggingface_hub reads its address on import."""
    env = os.environ | {"HF_ENDPOINT": hub.url, "HF_HOME": str(tmp_path / "hf")}
    command = [sys.executable, "-c", code]
    return subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True)


def test_a_published_model_is_pinned_checked_and_cached(hub, tmp_path, base):
    hub.files = {"Trazo2.ckpt": base.read_bytes()}
    init = "import alearn; alearn.Workspace.init('w', base='trazo2')"
    assert "digest is not the published one" in python(hub, tmp_path, init).stderr
    assert PUBLISHED["trazo2"].revision in hub.requests[-1]
    digest = hashlib.sha256(base.read_bytes()).hexdigest()
    download = f"{IMPORT}; from_hugging_face('a/b', 'Trazo2.ckpt', '{COMMIT}', '{digest}')"
    assert (
        python(hub, tmp_path, f"import alearn; {download}; {ASSERT_NO_TELEMETRY}").returncode == 0
    )
    hub.requests.clear()
    assert (python(hub, tmp_path, download).returncode, hub.requests) == (0, [])


def test_any_error_of_the_hubs_http_library_is_explained(monkeypatch, tmp_path):
    class UnheardOfError(Exception):
        pass

    def fail(*_arguments, **_options):
        raise UnheardOfError

    monkeypatch.setattr("huggingface_hub.hf_hub_download", fail)
    with pytest.raises(AlearnError, match=r"Trazo2.*not be downloaded \(UnheardOfError\)"):
        Workspace.init(tmp_path / "w", base="trazo2")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Trazo3 (1)", (1, 2)),
        ("prue_efnet3_checkpoint", (2, 1)),
        ("renamed", (1, 2)),
        ("other", (1, 1)),
    ],
)
def test_a_file_that_was_downloaded_by_hand_is_recognised(
    base, tmp_path, monkeypatch, name, expected
):
    path = shutil.copy(base, tmp_path / f"{name}.ckpt")
    if name == "renamed":
        digest = hashlib.sha256(base.read_bytes()).hexdigest()
        monkeypatch.setitem(PUBLISHED, "trazo1", PUBLISHED["trazo1"]._replace(sha256=digest))
    Workspace.init(tmp_path / "w", base=path)
    kept = checkpoint.load(tmp_path / "w/rounds/000/base.ckpt").preprocessing
    assert (kept.upsample, kept.boundary_width) == expected


def test_a_url_is_downloaded_once_and_again_if_the_cached_file_is_damaged(hub, tmp_path, capfd):
    hub.files = {"m.ckpt": b"weights"}
    url, cached = f"{hub.url}/m.ckpt", tmp_path / "cache/models/m.ckpt"
    assert [downloads.from_url(url) for _ in range(2)] == [cached] * 2
    assert (len(hub.requests), capfd.readouterr().err) == (1, "")
    cached.write_bytes(b"damaged")
    assert downloads.from_url(url, hashlib.sha256(b"weights").hexdigest()).read_text() == "weights"


@pytest.mark.parametrize(("name", "md5"), [("absent", None), ("cut-off", None), ("other", "md5:0")])
def test_a_failed_download_leaves_nothing(hub, tmp_path, name, md5):
    hub.files = {"cut-off": b"wei", "other": b"weights"}
    with pytest.raises(DownloadError, match=f"{name} could not be downloaded"):
        downloads.from_url(f"{hub.url}/{name}", md5)
    assert not list((tmp_path / "cache/models").iterdir())
