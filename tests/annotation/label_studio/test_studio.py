import socket
import stat
from pathlib import Path

import httpx
import pytest

from alearn import AlearnError
from alearn.migrations.studio import move_server_data
from connectors.label_studio.address import find_address, server_folder
from tests.servers import free_port


def test_other_commands_find_the_workspaces_own_server(running, land):
    running.workspace.add(land.imagery)
    assert running.workspace.select("random", 1, holdout=0).project_url.startswith(running.url)


def test_only_the_owner_can_read_the_secrets(running):
    folder = running.login_file.parent
    assert [stat.S_IMODE(p.stat().st_mode) for p in (folder, folder / "login.json")] == [
        0o700,
        0o600,
    ]
    invite = running.call("GET", "/api/invite")
    httpx.get(running.url + invite["invite_url"]).raise_for_status()
    secrets = [running.login["token"], running.login["password"], invite["token"]]
    for path in (folder / "server.log", *filter(Path.is_file, running.workspace.root.rglob("*"))):
        assert not [secret for secret in secrets if secret.encode() in path.read_bytes()]


def test_sign_up_needs_the_invite(running):
    def sign_up(path, email):
        with httpx.Client(base_url=running.url) as browser:
            browser.get(path)
            form = {"email": email, "password": "a long password"}
            form["csrfmiddlewaretoken"] = browser.cookies["csrftoken"]
            return browser.post(path, data=form).status_code

    assert sign_up("/user/signup/", "stranger@example.com") == 403
    assert sign_up(running.invite_url, "guest@example.com") == 302


def test_a_busy_port_is_an_error(empty):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        with pytest.raises(AlearnError, match=f"port {port}.*--port"), empty.studio(port=port):
            pass
    assert not (empty.root / "studio").exists()


def test_a_second_server_on_the_same_data_is_refused(running):
    with (
        pytest.raises(AlearnError, match="running already"),
        running.workspace.studio(port=free_port()),
    ):
        pass


def test_an_earlier_versions_server_moves_out_of_the_workspace(empty):
    folder = empty.root / "studio"
    (folder / "data").mkdir(parents=True)
    (folder / "data/label_studio.sqlite3").write_text("annotations")
    (folder / "login.json").write_text('{"url": "http://127.0.0.1:1", "token": "secret"}')
    assert find_address(folder).token == "secret"
    move_server_data(folder)
    moved = server_folder(folder)
    move_server_data(folder)
    assert server_folder(folder) == moved
    assert (moved / "data/label_studio.sqlite3").read_text() == "annotations"
    assert find_address(folder).token == "secret"
    assert [path.name for path in folder.iterdir() if path.name != "lock"] == ["server-name.txt"]
