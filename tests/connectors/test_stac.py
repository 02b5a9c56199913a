import socket

import pytest
from planetary_computer.settings import Settings

from connectors import stac
from connectors.errors import CatalogueError


def test_a_token_server_that_never_answers_is_given_up(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        monkeypatch.setattr(Settings.get(), "sas_url", url)
        monkeypatch.setattr(stac, "TIMEOUT", 0.2)
        with pytest.raises(CatalogueError, match=r"no token came in 0\.2 s"):
            stac.Catalogue(url, "l2a")._sign("https://account.blob.core.windows.net/l2a/red.tif")
