"""Adds head.html to Streamlit's one HTML document, since it must work before a page is drawn and when none can be."""

from dataclasses import dataclass
from importlib.resources import files

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

HEAD = (files(__package__) / "head.html").read_bytes()
# With these, the document could come compressed, in part, or from the browser's cache.
_DROPPED_HEADERS = (b"accept-encoding", b"range", b"if-none-match", b"if-modified-since")


@dataclass(frozen=True)
class AddHead:
    """ASGI middleware that puts `HEAD` into the document that a browser opens."""

    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_visit = scope.get("method") == "GET" and "text/html" in Headers(scope=scope).get("accept", "")
        if not is_visit or scope["path"].startswith("/media/"):  # a download may be HTML too
            await self.app(scope, receive, send)
            return
        messages: list[Message] = []

        async def keep(message: Message) -> None:
            messages.append(message)

        plain = [(name, value) for name, value in scope["headers"] if name not in _DROPPED_HEADERS]
        await self.app({**scope, "headers": plain}, receive, keep)
        start, *chunks = messages
        body = b"".join(chunk.get("body", b"") for chunk in chunks)
        headers = MutableHeaders(scope=start)
        if headers.get("content-type", "").startswith("text/html"):
            body = body.replace(b"</head>", HEAD + b"</head>", 1)
            headers["content-length"] = str(len(body))
        await send(start)
        await send({"type": "http.response.body", "body": body})
