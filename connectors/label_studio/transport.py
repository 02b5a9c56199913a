"""Sends HTTP requests to Label Studio, on this machine or behind a rate-limiting gateway."""

import ipaddress
import time
from contextlib import suppress
from typing import Any

import httpx

PAUSES = (1, 2, 4, 8, 15, 30)  # seconds to wait after each HTTP 429 that has no Retry-After
LONGEST_PAUSE = 60


class RetryingClient(httpx.Client):
    """This client bypasses proxies for localhost, where they would fail and see the token."""

    def __init__(self, url: str, timeout: float) -> None:
        parts = httpx.URL(url)
        super().__init__(
            base_url=url,
            timeout=httpx.Timeout(timeout, connect=min(timeout, 10)),
            follow_redirects=True,
            mounts={f"all://{parts.netloc.decode()}": None} if _is_local(parts.host) else None,
        )

    def send(self, request: httpx.Request, **options: Any) -> httpx.Response:
        """Send a request, and wait and retry while the server answers HTTP 429."""
        for pause in PAUSES:
            response = super().send(request, **options)
            if response.status_code != httpx.codes.TOO_MANY_REQUESTS:
                return response
            response.close()
            asked = response.headers.get("Retry-After", "")
            time.sleep(min(int(asked), LONGEST_PAUSE) if asked.isdecimal() else pause)
        return super().send(request, **options)


def _is_local(host: str) -> bool:
    with suppress(ValueError):
        address = ipaddress.ip_address(host)
        return address.is_loopback or address.is_unspecified
    return host == "localhost" or host.endswith(".localhost")
