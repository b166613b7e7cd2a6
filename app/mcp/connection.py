"""Asking the JSON API, of a running server or of the local database. Only GET is offered."""

import os
from pathlib import Path
from typing import Any

import httpx
from mcp.server.mcpserver.exceptions import ToolError

from coalmine.core.errors import InputError
from coalmine.core.words import quote

PATIENCE_SECONDS = 60


class ApiConnection:
    """The read routes of one installation."""

    def __init__(self, client: httpx.AsyncClient) -> None:
        self._client = client

    async def get(self, path: str, **parameters: Any) -> Any:
        """Return a route's JSON. Raises ToolError with the cause, which the assistant then reads."""
        given = {name: value for name, value in parameters.items() if value is not None}
        try:
            response = await self._client.get(f"/api/v1/{path}", params=given)
            value = response.json()
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise ToolError(f"Coalmine cannot be reached: {error or type(error).__name__}") from None
        except ValueError:
            raise ToolError(f"the answer, with status {response.status_code}, is not Coalmine's; check --url") from None
        if response.status_code in (401, 403):
            raise ToolError("the server refused access; start `coalmine mcp` with its COALMINE_READ_TOKEN")
        if not response.is_success:
            raise ToolError(quote(str(value.get("error", value) if isinstance(value, dict) else value)))
        return value


def connect_to_server(url: str) -> ApiConnection:
    """Return a connection to a running server, with the token from the environment."""
    if not url.startswith(("http://", "https://")):
        raise InputError("--url must begin with http:// or https://")
    token = (os.environ.get("COALMINE_READ_TOKEN") or os.environ.get("COALMINE_TOKEN") or "").strip()
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    try:
        return ApiConnection(httpx.AsyncClient(base_url=url, headers=headers, timeout=PATIENCE_SECONDS))
    except httpx.InvalidURL as error:
        raise InputError(f"--url: {error}") from None


def connect_to_database(config_file: Path | None) -> ApiConnection:
    """Return a connection to the project's own database. It opens no port."""
    from coalmine.app.server.api import create_api
    from coalmine.monitor.intake.old_failures import sort_old_failures
    from coalmine.monitor.project.context import Monitor

    monitor = Monitor.open(config_file, notifies=False)
    sort_old_failures(monitor)
    transport = httpx.ASGITransport(create_api(monitor))
    return ApiConnection(httpx.AsyncClient(transport=transport, base_url="http://localhost"))
