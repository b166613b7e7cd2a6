"""Sends production runs to a Coalmine server from inside an agent's own process."""

import http.client
import json
import logging
import os
import threading
import time
import weakref
from collections import deque
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from urllib.parse import urlsplit
from uuid import uuid4

from coalmine.core.retry_after import parse_retry_after

from .agents.marks import VARIABLE
from .records import parse_record, to_record

_CONNECTIONS = {"http": http.client.HTTPConnection, "https": http.client.HTTPSConnection}
_PATH = "/api/v1/runs"
_MAX_WAITING_BYTES = 32 * 2**20
_BATCH_BYTES = 2**20
_GATHER_SECONDS = 0.5
_MAX_RETRY_SECONDS = 30.0
_TIMEOUT_SECONDS = 5.0  # for the server's answer, and for the last tries when the program ends
_WARN_EVERY_SECONDS = 60.0

_log = logging.getLogger("coalmine")
_clients: "weakref.WeakSet[Client]" = weakref.WeakSet()


class Client:
    """Sends an agent's production runs to a Coalmine server.

    `record` returns at once and never raises. A background thread sends in batches, and finishes at exit.

    `agent` is for runs that name none. `token` defaults to COALMINE_INGEST_TOKEN, then COALMINE_TOKEN. Problems are
    logged to the logger `coalmine`, and `dropped` counts the runs that were given up.
    """

    _sender: threading.Thread | None

    def __init__(self, url: str = "http://127.0.0.1:8450", *, agent: str | None = None, token: str | None = None):
        self._url = url
        self._agent = agent
        self._token = token or os.environ.get("COALMINE_INGEST_TOKEN") or os.environ.get("COALMINE_TOKEN")
        self._reset()
        _clients.add(self)
        _watch_for_forks()

    def record(self, run: object) -> None:
        """Queue an AgentRun, a run record or a transcript to be sent.

        In a process that Coalmine started for a trial it does nothing, because a trial is not traffic.
        """
        if os.environ.get(VARIABLE):
            return
        try:
            line = self._encode_run(run)
            with self._changed:
                if self._waiting_bytes + len(line) > _MAX_WAITING_BYTES:
                    self._drop(1, "too many runs are waiting to be sent")
                    return
                if self._sender is None:
                    # Not a daemon, so that Python waits for it at exit, in multiprocessing's children too.
                    sender = threading.Thread(target=self._send_all, name="coalmine-client", daemon=False)
                    sender.start()
                    self._sender = sender
                self._waiting.append(line)
                self._waiting_bytes += len(line)
        except Exception as error:
            self._drop(1, str(error))

    def flush(self, timeout: float = _TIMEOUT_SECONDS) -> bool:
        """Wait until nothing is left to send, and return whether that happened in time."""
        with self._changed:
            self._changed.notify_all()
            return self._changed.wait_for(lambda: self._sender is None, timeout)

    def _reset(self) -> None:
        self.dropped = 0
        self._changed = threading.Condition()
        self._waiting: deque[bytes] = deque()
        self._waiting_bytes = 0
        self._sender = None
        self._warned_at: float | None = None

    def _encode_run(self, value: object) -> bytes:
        """Return the run as a line of JSON, with an id so that sending it twice is harmless.

        It is encoded at once, because the caller may go on to change its messages.
        """
        run = parse_record(value)
        started_at = run.started_at or datetime.now(UTC)
        run = replace(run, id=run.id or uuid4().hex, agent=run.agent or self._agent, started_at=started_at)
        return json.dumps(to_record(run), ensure_ascii=False).encode() + b"\n"

    def _send_all(self) -> None:
        """Send batches until none is left, pausing longer after each failure."""
        pause = retry_pause = _GATHER_SECONDS
        give_up_at = float("inf")
        while batch := self._take_batch(pause):
            if not threading.main_thread().is_alive():
                give_up_at = min(give_up_at, time.monotonic() + _TIMEOUT_SECONDS)
            wait = self._send(batch)
            with self._changed:
                if wait is None:
                    self._waiting_bytes -= sum(map(len, batch))
                    pause = 0
                    retry_pause = _GATHER_SECONDS
                elif time.monotonic() >= give_up_at:
                    self._drop(len(batch) + len(self._waiting), "the program ended before the server took them")
                    self._waiting.clear()
                    self._waiting_bytes = 0
                    pause = 0
                else:
                    self._waiting.extendleft(reversed(batch))
                    retry_pause = min(retry_pause * 2, _MAX_RETRY_SECONDS)
                    pause = min(max(wait, retry_pause), _MAX_RETRY_SECONDS)

    def _take_batch(self, pause: float) -> list[bytes]:
        """Pause, then take the next batch. An empty one means that the sending thread is done.

        A flush, or the end of the program, cuts the pause short.
        """
        until = time.monotonic() + pause
        with self._changed:
            while time.monotonic() < until:
                if self._changed.wait(_GATHER_SECONDS) or not threading.main_thread().is_alive():
                    break
            batch: list[bytes] = []
            size = 0
            while self._waiting and size < _BATCH_BYTES:
                batch.append(self._waiting.popleft())
                size += len(batch[-1])
            if not batch:
                self._sender = None
                self._changed.notify_all()
            return batch

    def _send(self, batch: list[bytes]) -> float | None:
        """Send a batch. Return the fewest seconds to wait before trying again, or None if it needs no other try."""
        if str(self._url).strip().partition("://")[0].lower() not in _CONNECTIONS:
            self._drop(len(batch), "the URL must begin with http:// or https://")
            return None
        try:
            status, retry_after, answer = self._post(b"".join(batch))
        except (OSError, http.client.HTTPException) as error:
            self._warn(f"cannot reach the server, and will try again: {error}")
            return 0
        except Exception as error:
            self._drop(len(batch), f"the URL or the token is not valid ({type(error).__name__})")
            return None
        if status in (408, 429) or status >= 500:
            self._warn(f"the server answered {status}; will try again")
            return parse_retry_after(retry_after, datetime.now(UTC)) or 0
        refused = _count_refused(answer)
        if not refused and status >= 300:
            refused = len(batch)
        if refused:
            self._drop(refused, f"the server answered {status}: {answer[:300].decode(errors='replace')}")
        return None

    def _post(self, body: bytes) -> tuple[int, str | None, bytes]:
        url = urlsplit(self._url)
        connect = _CONNECTIONS[url.scheme]
        headers = {"Content-Type": "application/x-ndjson"}
        if self._token:
            headers["Authorization"] = f"Bearer {self._token}"
        connection = connect(url.hostname or "", url.port, timeout=_TIMEOUT_SECONDS)
        try:
            connection.request("POST", url.path.rstrip("/").removesuffix(_PATH) + _PATH, body, headers)
            response = connection.getresponse()
            return response.status, response.getheader("Retry-After"), response.read(_BATCH_BYTES)
        finally:
            connection.close()

    def _drop(self, runs: int, cause: str) -> None:
        with self._changed:
            if not self.dropped:
                self._warned_at = None  # the first loss is always logged
            self.dropped += runs
        self._warn(f"{self.dropped} run(s) dropped so far: {cause}")

    def _warn(self, message: str) -> None:
        if self._warned_at is None or time.monotonic() - self._warned_at >= _WARN_EVERY_SECONDS:
            self._warned_at = time.monotonic()
            _log.warning("Coalmine client: %s", message)


def _count_refused(answer: bytes) -> int:
    try:
        return int(json.loads(answer)["rejected"])
    except (ValueError, LookupError, TypeError):
        return 0


@cache  # once is enough
def _watch_for_forks() -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_reset_clients)


def _reset_clients() -> None:
    """Start afresh in a forked child. It has no sending thread, and the parent sends what was waiting."""
    for client in _clients:
        client._reset()
