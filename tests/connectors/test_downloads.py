"""Tests downloads against a local server that imitates Hugging Face and a release page."""

import hashlib
import json
import os
import subprocess
import sys

import pytest

from alearn.model import checkpoint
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
        if "/tree/" in path:
            listing = [
                {"type": "file", "path": name, "size": len(content), "oid": COMMIT}
                for name, content in files.items()
            ]
            body = json.dumps(listing).encode()
        elif path.startswith("/api/models/"):
            siblings = [{"rfilename": name} for name in files]
            body = json.dumps({"id": "a/b", "sha": COMMIT, "siblings": siblings}).encode()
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


def test_a_published_model_is_its_repositorys_one_checkpoint(hub, tmp_path, base):
    hub.files = {"README.md": b"card", "any_name.ckpt": base.read_bytes()}
    init = "import alearn; alearn.Workspace.init('w', base='trazo2')"
    first = python(hub, tmp_path, f"{init}; {ASSERT_NO_TELEMETRY}")
    assert first.returncode == 0, first.stderr
    kept = checkpoint.load(tmp_path / "w/rounds/000/base.ckpt")
    assert (kept.preprocessing.upsample, kept.preprocessing.boundary_width) == (1, 2)
    hub.requests.clear()
    again = f"{IMPORT}; from_hugging_face('worldresourcesinstitute/Trazo2')"
    assert (python(hub, tmp_path, again).returncode, hub.requests) == (0, [])


def test_a_repository_with_two_checkpoints_is_refused(hub, tmp_path):
    hub.files = {"a.ckpt": b"1", "b.ckpt": b"2"}
    result = python(hub, tmp_path, f"{IMPORT}; from_hugging_face('a/b')")
    assert "found: a.ckpt, b.ckpt" in result.stderr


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
