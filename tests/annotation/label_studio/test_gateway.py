"""A team's server: behind a gateway with a sub-path, a size limit, a page cap and a rate limit."""

import re
import ssl
import subprocess

import httpx
import pytest

from alearn import AlearnError
from connectors.errors import LabelStudioError
from connectors.label_studio import transport
from connectors.label_studio.address import Address
from connectors.label_studio.client import Client
from tests.servers import Quiet, serving


class Gateway(Quiet):
    def relay(self):
        gateway = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        gateway.requests += 1
        if gateway.requests % 5 == 0:
            return self.answer(429, Retry_After=0)
        if len(body) > gateway.limit:
            return self.answer(413, b"<html>Request Entity Too Large</html>")
        if not self.path.startswith("/studio/") or "/export" in self.path:
            return self.answer(504 if "/export" in self.path else 404)
        path = re.sub(r"page_size=\d+", "page_size=2", self.path.removeprefix("/studio"))
        request = httpx.Request(
            self.command, gateway.target + path, headers=dict(self.headers), content=body
        )
        answer = gateway.http.send(request)
        return self.answer(
            answer.status_code, answer.content, Content_Type=answer.headers.get("Content-Type", "")
        )

    do_GET = do_POST = do_PATCH = do_DELETE = relay


class Always(Quiet):
    def do_GET(self):
        self.server.asked.append(self.path)
        self.answer(self.server.status, b'{"id": 1}')


def test_a_round_through_the_gateway(workspace, server, monkeypatch):
    state = {"target": server.url, "requests": 0, "limit": 300}
    with httpx.Client(timeout=60) as http, serving(Gateway, http=http, **state) as gateway:
        monkeypatch.setenv("LABEL_STUDIO_URL", f"{gateway.url}/studio/")
        with pytest.raises(AlearnError, match="client_max_body_size"):
            workspace.select("random", 5, holdout=0)
        gateway.limit = 40_000
        assert [workspace.push().new_tasks for _ in "12"] == [5, 0]
        tasks = server.tasks(workspace)
        with transport.RetryingClient(gateway.url, 60) as browser:
            picture = browser.get(tasks[0]["data"]["image"], headers=server.http.headers)
        assert (len(tasks), picture.content[:4]) == (5, b"\x89PNG")
        for task in tasks:
            server.annotate(task)
        assert workspace.status().rounds[0].unpulled == 5
        assert workspace.pull().new_revisions == 5


def test_no_proxy_sees_a_call_to_this_machine(monkeypatch):
    with (
        serving(Always, status=200, asked=[]) as proxy,
        serving(Always, status=429, asked=[]) as own,
    ):
        for name in ("http_proxy", "all_proxy"):
            monkeypatch.setenv(name, proxy.url)
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setattr(transport, "PAUSES", (0, 0))
        with pytest.raises(LabelStudioError, match="keeps asking for fewer requests"):
            Client(Address(own.url, "token")).invite_path()
    assert (proxy.asked, own.asked) == ([], ["/api/invite"] * 3)


def test_a_private_certificate_authority(tmp_path, monkeypatch):
    pem, key = tmp_path / "ca.pem", tmp_path / "key.pem"
    subject = ["-subj", "/CN=studio", "-addext", "subjectAltName=IP:127.0.0.1"]
    command = [
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-keyout",
        key,
        "-out",
        pem,
    ]
    subprocess.run(command + subject, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem, key)
    with serving(Always, context, status=200, asked=[]) as secure:
        address = Address(secure.url.replace("http:", "https:"), "token")
        with pytest.raises(LabelStudioError, match="set SSL_CERT_FILE"):
            Client(address).check_image("/picture")
        monkeypatch.setenv("SSL_CERT_FILE", str(pem))
        Client(address).check_image("/picture")
    assert secure.asked == ["/picture"]
