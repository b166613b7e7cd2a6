"""An agent behind a URL."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from types import SimpleNamespace
from typing import Any

import aiohttp

from coalmine.core.case import Case
from coalmine.core.retry_after import parse_retry_after
from coalmine.core.run import AgentRun

from .agent import (
    MAX_REPLY_BYTES,
    TOO_LARGE,
    Attempt,
    encode,
    make_failed_run,
    make_skipped_run,
    make_timed_out_run,
    make_unreached_run,
    quote_output,
    read_reply,
)
from .conversation import Conversations
from .marks import mark_headers
from .shortage import find_shortage

ATTEMPTS = 4  # of a request that is answered with 429; nothing else is sent twice
_NOT_REACHED_STATUSES = {301, 302, 303, 307, 308, 401, 403, 404, 405}  # the URL or the credentials are wrong


@dataclass
class _Exchange:
    """What became known while one request was made."""

    sent: bool = False
    retry_after: float | None = None


@dataclass
class _RateLimit:
    """The pause that an agent asked for. One 429 holds back all of the round's trials."""

    lifts_at: float = 0.0


@dataclass(frozen=True)
class HttpAgent:
    """An agent to which each case is posted as JSON."""

    url: str = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    timeout: float
    source: str
    conversations: Conversations = field(default_factory=Conversations)

    @asynccontextmanager
    async def open_session(self, trials: int, concurrency: int) -> AsyncIterator[Attempt]:
        """Open one round's connections, and yield the function that runs a case."""
        # Servers drop a connection after a crash. Reused, it would fail the next trial too.
        async with aiohttp.TCPConnector(limit=0, force_close=True) as connector:
            yield partial(self._attempt, connector, _RateLimit())

    async def _attempt(self, connector: aiohttp.BaseConnector, limit: _RateLimit, case: Case) -> AgentRun:
        """Run a case with a client of its own, so that a conversation keeps its cookies to itself."""
        tracing = aiohttp.TraceConfig()
        tracing.on_request_headers_sent.append(_note_sent)
        async with aiohttp.ClientSession(
            connector=connector,
            connector_owner=False,
            # Without `unsafe`, the cookies of a host that is named by its address are dropped.
            cookie_jar=aiohttp.CookieJar(unsafe=True) if case.is_conversation else aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),
            trace_configs=[tracing],
        ) as client:
            return await self.conversations.hold(case, partial(self._take_turn, client, limit))

    async def _take_turn(
        self, client: aiohttp.ClientSession, limit: _RateLimit, request: Mapping[str, Any]
    ) -> AgentRun:
        """Post a request, and try again after a 429. The waiting may take as long as the timeout, on top of it."""
        patience = self.timeout  # the seconds that this trial may still spend waiting for the rate limit
        for number in range(1, ATTEMPTS + 1):
            while 0 < (wait := limit.lifts_at - time.monotonic()) <= patience:
                patience -= wait
                await asyncio.sleep(wait)
            if wait > 0:  # longer than it may wait
                break
            exchange = _Exchange()
            run = await self._send(client, request, exchange)
            if exchange.retry_after is None:
                return run
            limit.lifts_at = max(limit.lifts_at, time.monotonic() + exchange.retry_after * number)
        return make_skipped_run("the agent's rate limit stopped the run (HTTP 429)")

    async def _send(self, client: aiohttp.ClientSession, request: Mapping[str, Any], exchange: _Exchange) -> AgentRun:
        headers = {"Content-Type": "application/json", **self.headers, **mark_headers(self.source)}
        data = encode(request)
        post = client.post(self.url, data=data, headers=headers, allow_redirects=False, trace_request_ctx=exchange)
        body = bytearray()
        started = time.perf_counter()
        try:
            async with asyncio.timeout(self.timeout), post as response:
                async for chunk in response.content.iter_any():
                    body += chunk
                    if len(body) > MAX_REPLY_BYTES:
                        return make_failed_run(TOO_LARGE)
        except TimeoutError:
            return (
                make_timed_out_run(self.timeout)
                if exchange.sent
                else make_unreached_run(f"no connection within {self.timeout:g} s")
            )
        except aiohttp.ClientConnectorError as error:
            if find_shortage(error):
                raise
            return make_unreached_run(str(error))
        except aiohttp.ClientError as error:  # its text can hold the URL, and so a key
            return make_failed_run(f"the agent's reply broke off ({type(error).__name__})")
        latency_ms = (time.perf_counter() - started) * 1000
        if response.status == 429:
            wait = parse_retry_after(response.headers.get("Retry-After"), datetime.now(UTC))
            exchange.retry_after = 1.0 if wait is None else wait
        run = _read_answer(response.status, bytes(body), request)
        return run if run.latency_ms is not None else run.replace(latency_ms=latency_ms)


async def _note_sent(_: aiohttp.ClientSession, context: SimpleNamespace, __: object) -> None:
    context.trace_request_ctx.sent = True


def _read_answer(status: int, body: bytes, request: Mapping[str, Any]) -> AgentRun:
    if status >= 300:
        cause = f"HTTP {status}, with {quote_output(body)}"
        return make_unreached_run(cause) if status in _NOT_REACHED_STATUSES else make_failed_run(cause)
    try:
        return read_reply(json.loads(body), request)
    except (ValueError, RecursionError):
        return make_failed_run(f"the agent's reply is not JSON: {quote_output(body)}")
