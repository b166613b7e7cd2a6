"""Who may read and who may write. It stands in front of every route, the dashboard's included."""

import hmac
import os
import time
from base64 import b64decode
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_address
from itertools import combinations
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from coalmine.core.errors import InputError

from .login import LOGIN_PATH, LOGOUT_PATH, is_logged_in, log_in, log_out, show_login_form

INGEST_PATHS = frozenset(
    {
        "/api/v1/runs",
        "/v1/traces",
        "/v1/logs",
        "/v1/metrics",
        "/api/v1/litellm",
        "/api/public/otel/v1/traces",
        "/api/public/scores",
        "/api/public/ingestion",
    }
)
READ_PATHS = ("/api/", "/v1/", "/metrics")  # not the dashboard, whose buttons write
HEADERS = {
    # Even if an agent's text were rendered, it could load nothing from another site. Streamlit needs what is allowed.
    "Content-Security-Policy": "default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'; "
    "object-src 'none'; base-uri 'self'; form-action 'self'; frame-ancestors 'self'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def check_listen(host: str) -> None:
    """Raise `InputError` if listening on `host` would open Coalmine to the network without a token."""
    token, *_ = _read_tokens()
    if not token and not _is_loopback(host):
        raise InputError(
            f"listening on {host!r} lets other machines in, so it needs a token: "
            "set COALMINE_TOKEN, for example to the output of `openssl rand -hex 32`"
        )


def name_token_for_runs() -> str | None:
    """Return the name of the variable whose token a sender of runs should show, or None if it needs none."""
    token, ingest_token, _ = _read_tokens()
    return "COALMINE_INGEST_TOKEN" if ingest_token else "COALMINE_TOKEN" if token else None


def guard(app: ASGIApp, public_url: str | None = None) -> ASGIApp:
    """Return the app behind a `Guard` that has the tokens from the environment."""
    return Guard(app, *_read_tokens(), public_host=_parse_host(public_url or ""))


@dataclass(frozen=True)
class Refusal:
    """The HTTP status and the cause with which a request is refused."""

    status: int
    cause: str


@dataclass(frozen=True, repr=False)
class Guard:
    """ASGI middleware that lets only permitted requests through, and adds the security headers to each response."""

    app: ASGIApp
    token: str
    ingest_token: str
    read_token: str
    public_host: str

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message.setdefault("headers", [])
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        if scope["type"] == "lifespan":
            await self.app(scope, receive, send)
        elif scope["type"] == "websocket":
            await self._guard_websocket(scope, receive, send)
        else:
            answer = await self._choose_responder(Request(scope, receive))
            await answer(scope, receive, send_with_headers)

    async def _guard_websocket(self, scope: Scope, receive: Receive, send: Send) -> None:
        connection = HTTPConnection(scope)
        if self._refuse_other_site(connection) or self._refuse_without_token(connection):
            await WebSocketClose(code=1008)(scope, receive, send)
            return
        # Behind a proxy, Streamlit would check the origin again, and ask an outside service for our address.
        headers = [(name, value) for name, value in scope["headers"] if name != b"origin"]
        await self.app({**scope, "headers": headers}, receive, send)

    async def _choose_responder(self, request: Request) -> ASGIApp:
        """Return what answers the request: the app, a step of the login, or a refusal."""
        refusal = self._refuse_other_site(request)
        if not refusal and self.token and (request.method, request.scope["path"]) == ("POST", LOGIN_PATH):
            return await log_in(request, self.token, time.time())
        if not refusal and (request.method, request.scope["path"]) == ("POST", LOGOUT_PATH):
            return log_out()
        refusal = refusal or self._refuse_without_token(request)
        if not refusal:
            return self.app
        if refusal.status == 401 and request.method == "GET" and "text/html" in request.headers.get("accept", ""):
            return show_login_form(request)
        challenge = {"WWW-Authenticate": "Bearer"} if refusal.status == 401 else None
        return JSONResponse({"error": refusal.cause}, refusal.status, challenge)

    def _refuse_other_site(self, request: HTTPConnection) -> Refusal | None:
        """Return a refusal if another site may have made the request.

        A browser sends its cookie, and reaches this machine's own ports, for any page that it has open.
        """
        headers = request.headers
        host = _parse_host("//" + headers.get("host", ""))
        name = _strip_port(host)
        ours = {host, self.public_host} - {""}
        # Any site can point its own name at 127.0.0.1, so without a token the name itself must be ours.
        if not (self.token or _is_loopback(name) or (name and name == _strip_port(self.public_host))):
            return Refusal(403, "without COALMINE_TOKEN, Coalmine answers only as localhost or as its public_url")
        if "origin" in headers and _parse_host(headers["origin"]) not in ours:
            return Refusal(403, "the request comes from a page of another site; behind a proxy, set public_url")
        follows_link = request.scope.get("method") == "GET" and headers.get("sec-fetch-dest") == "document"
        if headers.get("sec-fetch-site") in ("cross-site", "same-site") and not follows_link:
            return Refusal(403, "the request comes from a page of another site")
        return None

    def _refuse_without_token(self, request: HTTPConnection) -> Refusal | None:
        """Return a refusal if the request needs a token or a login that it does not have."""
        path = request.scope["path"]
        shown = _parse_token(request.headers.get("authorization", ""))
        writes_runs = request.scope.get("method") == "POST" and path in INGEST_PATHS
        if path == "/healthz" or _is_token(shown, self.token):
            return None
        if _is_token(shown, self.ingest_token):
            return None if writes_runs else Refusal(403, "the ingest token can only write runs")
        if _is_token(shown, self.read_token):
            reads = request.scope.get("method") in ("GET", "HEAD") and path.startswith(READ_PATHS)
            return None if reads else Refusal(403, "the read token can only read the API and /metrics")
        if self.token:
            admitted = is_logged_in(request, self.token, time.time())
        else:
            admitted = not (writes_runs and self.ingest_token)
        cause = "the token is wrong" if shown else "send the token in the header `Authorization: Bearer TOKEN`"
        return None if admitted else Refusal(401, cause)


def _read_tokens() -> tuple[str, str, str]:
    """Return the main token, the ingest token and the read token. One that is not set is empty."""
    names = ("COALMINE_TOKEN", "COALMINE_INGEST_TOKEN", "COALMINE_READ_TOKEN")
    tokens = {name: os.environ.get(name, "").strip() for name in names}
    for first, second in combinations(names, 2):
        if tokens[first] and tokens[first] == tokens[second]:
            raise InputError(f"{second} must differ from {first}, which has other rights")
    token, ingest_token, read_token = tokens.values()
    return token, ingest_token, read_token


def _parse_token(authorization: str) -> bytes:
    scheme, _, value = authorization.partition(" ")
    if scheme.lower() == "basic":  # all that some exporters can send; the token is the password
        with suppress(ValueError):
            return b64decode(value).partition(b":")[2]
    return value.strip().encode("latin-1") if scheme.lower() == "bearer" else b""


def _is_token(shown: bytes, token: str) -> bool:
    return bool(token) and hmac.compare_digest(shown, token.encode())


def _parse_host(url: str) -> str:
    """Return the host and its port, or "" if there is none."""
    try:
        return urlsplit(url).netloc.lower()
    except ValueError:
        return ""


def _strip_port(host: str) -> str:
    return urlsplit(f"//{host}").hostname or ""


def _is_loopback(name: str) -> bool:
    try:
        return ip_address(name).is_loopback
    except ValueError:
        return name.lower() == "localhost"
