"""Taking in spans, log records and proxy entries: redacted, given to an agent and put on disk until they are due."""

from collections import defaultdict
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import cache, partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

from coalmine.alerts.alert import Topic
from coalmine.collectors.second_core import SecondCore
from coalmine.collectors.traces.litellm_logs import read_litellm
from coalmine.collectors.traces.otlp import OtlpSignal, read_weighed, weigh_otlp
from coalmine.collectors.traces.pieces import Export, HideUser, Piece, Redact, unpack
from coalmine.monitor.notify import transitions
from coalmine.monitor.project.context import Monitor
from coalmine.monitor.project.redaction import make_redactor
from coalmine.store.checkpoints import Checkpoint
from coalmine.store.database import StoreUnavailable, Tx
from coalmine.store.sql import lock_agent
from coalmine.store.traffic import flow, traces, unassessed

from . import refusals, routing
from .scores import receive_scores

AFTER_ROOT = timedelta(seconds=5)  # for spans and logs that were exported in another batch
MOST_PIECES = 20_000  # of one trace
MOST_BYTES = 64 * 2**20  # of one trace
MOST_BEHIND = 100_000  # traces that are due
COUNT_EVERY = timedelta(seconds=1)
MOST_UNKNOWN_SERVICES = 10  # that get a notice each
REPORTED_SERVICES = Checkpoint("unknown services", list[str])
SECOND_CORE_BYTES = range(100_000, 8 * 2**20)  # a smaller request gains little, and a larger one is costly to copy
_SECOND_CORE = SecondCore()
_KEPT_UP_AT: WeakKeyDictionary[Monitor, datetime] = WeakKeyDictionary()


class Taken(NamedTuple):
    """What became of the records of one request."""

    stored: int
    rejected: list[str]  # the cause, for each record


def receive_otlp(monitor: Monitor, body: bytes, signal: OtlpSignal, *, is_json: bool) -> Taken:
    """Store the spans or log records of an OTLP request. They are on disk when this returns.

    Raises InputError for a body that is wrong as a whole.
    """

    def read(redact: Redact | None, hide_user: HideUser | None) -> Export:
        plain = weigh_otlp(body, signal, is_json=is_json)
        work = partial(read_weighed, plain, signal, is_json, redact, hide_user)
        return _SECOND_CORE.call_if_frequent(work) if len(plain) in SECOND_CORE_BYTES else work()

    return _receive(monitor, read, has_roots=True)


def receive_litellm(monitor: Monitor, body: bytes) -> Taken:
    """Store the entries that a litellm proxy has sent. They are on disk when this returns."""
    return _receive(monitor, partial(read_litellm, body), has_roots=False)


def choose_quiet_period(has_ended: bool, settle: timedelta) -> timedelta:
    """Return how long a trace must get no new spans before it is assembled."""
    return min(AFTER_ROOT, settle) if has_ended else settle


def _receive(monitor: Monitor, read: Callable[[Redact | None, HideUser | None], Export], has_roots: bool) -> Taken:
    """Read and redact a request, and store its pieces under their agents. Refuse it if assembly is far behind."""
    _refuse_if_far_behind(monitor)
    redactor = make_redactor(monitor)
    batch = read(redactor.redact_value, redactor.redact_user_id) if redactor else read(None, None)
    by_agent: dict[str, dict[str, list[Piece]]] = defaultdict(lambda: defaultdict(list))
    strays, only = [], monitor.config.only_agent
    choose_agent = cache(partial(routing.choose_agent, monitor.config))
    environments = {piece.trace_id: piece.environment for piece in batch.pieces if piece.environment}
    for piece in batch.pieces:
        sender = piece.service, environments.get(piece.trace_id)
        if agent := choose_agent(*sender):
            by_agent[agent][piece.trace_id].append(piece)
        elif (kind := unpack(piece.trace_id, piece.payload).kind) != "ours":
            strays.append((sender, kind))
    rejected = batch.rejected + [routing.explain_no_agent(monitor.config, *sender) for sender, _ in strays]
    stored, unplaced = 0, len(rejected)
    causes = {only or "": batch.rejected[-1]} if batch.rejected else {}  # by agent
    with monitor.store.write() as tx:
        for agent in sorted(by_agent):
            taken = _add(monitor, tx, agent, by_agent[agent], has_roots)
            stored += taken.stored
            rejected += taken.rejected
            causes |= {agent: taken.rejected[-1]} if taken.rejected else {}
        flow.count(tx, only or "", dropped=unplaced)
        unassessed.count(tx, "", "unknown_agent", len(strays))
        unassessed.count(tx, only or "", "unreadable", len(batch.rejected))
        for agent, cause in causes.items():
            refusals.report_refusal(monitor, tx, agent, cause)
        _report_unknown_services(monitor, tx, {sender for sender, kind in strays if kind == "model"})
    refused = list(filter(None, receive_scores(monitor, batch.scores)))
    return Taken(stored + len(batch.scores) - len(refused), rejected + refused)


def _refuse_if_far_behind(monitor: Monitor) -> None:
    """Raise StoreUnavailable if too many traces are due. Counting them is slow when they are many, so it is rare."""
    now, last = monitor.now(), _KEPT_UP_AT.get(monitor)
    if last and last <= now < last + COUNT_EVERY:
        return
    with monitor.store.read() as tx:
        if traces.has_more_due_than(tx, list(monitor.config.agents), now, MOST_BEHIND):
            raise StoreUnavailable("traces are arriving faster than they can be graded; send them again shortly")
    _KEPT_UP_AT[monitor] = now


def _add(monitor: Monitor, tx: Tx, agent: str, by_trace: dict[str, list[Piece]], has_roots: bool) -> Taken:
    """Add pieces to an agent's traces, and set when each trace is due. A trace that would grow too large gets none."""
    lock_agent(tx, agent)
    now, settle = monitor.now(), monitor.config.agents[agent].traffic.settle
    known = traces.find_known(tx, agent, list(by_trace))
    parts, rejected = {}, []
    for trace_id, pieces in by_trace.items():
        before = known.get(trace_id)
        is_lone = any(piece.is_lone for piece in pieces)
        has_ended = has_roots and (is_lone or any(piece.is_root for piece in pieces))
        if before:
            is_lone |= before.is_lone
            # What follows an assembled trace may be its next turn, which has a root of its own to wait for.
            has_ended |= before.has_ended and before.due_at is not None
        part = traces.Part(
            pieces=[(piece.id, piece.payload) for piece in pieces],
            size=sum(piece.weight for piece in pieces),
            links={link for piece in pieces for link in piece.links},
            is_lone=is_lone,
            has_ended=has_ended,
            due_at=now + choose_quiet_period(has_ended, settle),
        )
        count, size = (before.pieces, before.size) if before else (0, 0)
        if count + len(pieces) > MOST_PIECES or size + part.size > MOST_BYTES:
            rejected += [f"trace {trace_id} is over {MOST_PIECES:,} spans or {MOST_BYTES // 2**20} MiB"] * len(pieces)
        else:
            parts[trace_id] = part
    traces.add(tx, agent, parts, now)
    stored = sum(len(part.pieces) for part in parts.values())
    flow.count(tx, agent, spans=stored, dropped=len(rejected))
    unassessed.count(tx, agent, "trace_too_large", len(rejected))
    return Taken(stored, rejected)


def _report_unknown_services(monitor: Monitor, tx: Tx, senders: set[tuple[str | None, str | None]]) -> None:
    """Raise one notice for each service and environment that no agent takes. Exporters rarely show our answer."""
    services = {routing.name_stray(monitor.config, *sender): sender for sender in senders}
    if not services:
        return
    told = REPORTED_SERVICES.get(tx) or []
    new = sorted(services.keys() - told)[: MOST_UNKNOWN_SERVICES - len(told)]
    for service in new:
        sender = f"the service {service!r}" if service else "a service with no name"
        summary = f"Model calls from {sender} are dropped, because no agent has that name"
        advice = f"Set OTEL_SERVICE_NAME to one of {', '.join(monitor.config.agents)}, or add it to `agents`."
        if routing.list_takers(monitor.config, services[service][0]):
            summary = f"Model calls are dropped: {routing.explain_no_agent(monitor.config, *services[service])}"
            advice = "To watch them, add an agent whose `traffic` names that service and environment."
        transitions.announce(monitor, tx, Topic("", "monitor", "unknown_service", service), summary, details=[advice])
    if new:
        REPORTED_SERVICES.put(tx, value=told + new)
