"""Telling a `serve` on another machine of a deploy, and waiting for its verdict."""

import os
import time
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

import httpx

from coalmine.core.errors import CannotMeasure, InputError
from coalmine.core.words import quote as shorten

POLL_SECONDS = 1.0
# How long the server may be away: briefly before it has the deploy, and afterwards for long enough to restart.
FIRST_PATIENCE, LATER_PATIENCE = 10.0, 300.0


def announce_deploy(url: str, deploy: Mapping[str, str | None], wait: bool) -> dict[str, Any]:
    """Post a deploy, and return the server's answer. With `wait`, return it once it has a verdict."""
    if not url.startswith(("http://", "https://")):
        raise InputError("--url is the address of `coalmine serve`, such as http://127.0.0.1:8450")
    token = os.environ.get("COALMINE_TOKEN", "").strip()
    address = f"{url.rstrip('/')}/api/v1/deploys"
    with httpx.Client(headers={"Authorization": f"Bearer {token}"} if token else {}, timeout=30) as client:
        found = _ask(client, "POST", address, deploy, FIRST_PATIENCE)
        while wait and found["verdict"] == "pending":
            time.sleep(POLL_SECONDS)
            found = _ask(client, "GET", f"{address}/{quote(str(found['id']), safe='')}", None, LATER_PATIENCE)
    return found


def _ask(client: httpx.Client, method: str, address: str, body: object, patience: float) -> dict[str, Any]:
    """Make a request, and repeat it while the server is away or busy."""
    deadline = time.monotonic() + patience
    while True:
        try:
            answer = client.request(method, address, json=body)
            if answer.status_code < 500 and answer.status_code != 429:
                return _read_deploy(answer)
            cause = f"HTTP {answer.status_code}"
        except httpx.InvalidURL as error:
            raise InputError(f"--url: {error}") from None
        except httpx.HTTPError as error:
            cause = str(error) or type(error).__name__
        if time.monotonic() > deadline:
            raise CannotMeasure(f"the server at --url does not answer: {cause}")
        time.sleep(POLL_SECONDS)


def _read_deploy(answer: httpx.Response) -> dict[str, Any]:
    try:
        body = answer.json()
    except ValueError:
        body = None
    if isinstance(body, dict) and answer.is_success and body.keys() >= {"id", "verdict", "reason", "runs"}:
        return body
    cause = body.get("error") if isinstance(body, dict) else None
    raise InputError(f"the server answered HTTP {answer.status_code}: {shorten(str(cause or 'this is not Coalmine'))}")
