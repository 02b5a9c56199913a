"""HTTP to a Label Studio, which may be on this machine or behind a gateway that limits its pace."""

import ipaddress
import time
from contextlib import suppress
from typing import Any

import httpx

PAUSES = (1, 2, 4, 8, 15, 30)
"""Seconds to wait after each refusal for too many requests, unless the server names a time."""

LONGEST_PAUSE = 60


class PatientClient(httpx.Client):
    """No proxy gets a request to this machine: it could not pass it on, and would see the token."""

    def __init__(self, url: str, timeout: float) -> None:
        host = httpx.URL(url).host
        super().__init__(
            base_url=url,
            timeout=httpx.Timeout(timeout, connect=min(timeout, 10)),
            follow_redirects=True,
            mounts={f"all://{httpx.URL(url).netloc.decode()}": None} if _is_here(host) else None,
        )

    def send(self, request: httpx.Request, **options: Any) -> httpx.Response:
        for pause in PAUSES:
            response = super().send(request, **options)
            if response.status_code != httpx.codes.TOO_MANY_REQUESTS:
                return response
            response.close()
            asked = response.headers.get("Retry-After", "")
            time.sleep(min(int(asked), LONGEST_PAUSE) if asked.isdecimal() else pause)
        return super().send(request, **options)


def _is_here(host: str) -> bool:
    with suppress(ValueError):
        address = ipaddress.ip_address(host)
        return address.is_loopback or address.is_unspecified
    return host == "localhost" or host.endswith(".localhost")
