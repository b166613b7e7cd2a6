"""Turning the traces that are due into graded runs."""

import logging
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import accumulate
from typing import NamedTuple

from coalmine.alerts.alert import Topic
from coalmine.collectors.files.limits import claim_memory
from coalmine.collectors.records import parse_record
from coalmine.collectors.traces.trace_records import TraceGroup, group_traces
from coalmine.core.errors import CannotMeasure, InputError
from coalmine.core.run import CONTENT_MISSING, AgentRun
from coalmine.monitor.notify import transitions
from coalmine.monitor.project.context import Monitor
from coalmine.store.checkpoints import Checkpoint
from coalmine.store.database import Tx
from coalmine.store.sql import lock_agent
from coalmine.store.traffic import flow, traces, unassessed
from coalmine.store.traffic.traces import Trace

from . import pipeline, refusals
from .environments import note_environments
from .spans import choose_quiet_period

log = logging.getLogger(__name__)

BATCH = 200  # traces
BATCH_BYTES = 8 * 2**20
MOST_LINKED = 4000  # mocks and local models reuse their ids, which links everything to everything
MOST_LINKED_BYTES = 64 * 2**20
CONTENT_IS_BACK_AFTER = timedelta(hours=1)
CONTENT_LAST_MISSING = Checkpoint("content missing {}", datetime)


class Assembled(NamedTuple):
    """What became of one group of traces."""

    traces: list[Trace]  # as they are to be saved
    runs: Sequence[AgentRun] = ()
    dropped: int = 0
    spans: int = 0  # a run's spans that were not read before; they count as late unless one of `runs` is new


def list_agents_to_assemble(monitor: Monitor) -> list[str]:
    """Return the agents that have traces which are due."""
    with monitor.store.read() as tx:
        return traces.list_agents_with_due(tx, list(monitor.config.agents), monitor.now())


def assemble_batch(monitor: Monitor, agent: str) -> bool:
    """Make runs of one batch of the agent's due traces, and say whether more are due.

    If the batch fails, its traces are tried one by one.
    """
    with monitor.store.read() as tx:
        found = traces.list_due(tx, agent, monitor.now(), BATCH + 1)
    due = _take_within(found[:BATCH], BATCH_BYTES)
    try:
        _assemble(monitor, agent, due)
    except (CannotMeasure, InputError):  # a fault of the database or the user's files: the traces wait
        raise
    except Exception:  # one trace must not hold up the others for ever
        for trace in due:
            _assemble_or_drop(monitor, agent, trace)
    return len(found) > len(due)


def _assemble_or_drop(monitor: Monitor, agent: str, trace: Trace) -> None:
    try:
        _assemble(monitor, agent, [trace])
    except (CannotMeasure, InputError):
        raise
    except Exception:
        log.exception("dropped a trace", extra={"agent": agent, "trace": trace.id})
        _store(monitor, agent, [Assembled([_mark_assembled(trace, trace.runs)], dropped=1)])


def _assemble(monitor: Monitor, agent: str, due: Sequence[Trace]) -> None:
    if not due:
        return
    now, settle = monitor.now(), monitor.config.agents[agent].traffic.settle
    with monitor.store.read() as tx:
        near = _add_linked(tx, due)
    with claim_memory(sum(trace.size for trace in near.values())):
        with monitor.store.read() as tx:
            pieces = traces.read_pieces(tx, near.values())
        due_ids = {trace.id for trace in due}
        outcomes = [
            _assemble_group(group, [near[trace_id] for trace_id in group.trace_ids], now, settle)
            for group in group_traces(pieces)
            if not due_ids.isdisjoint(group.trace_ids)
        ]
        _store(monitor, agent, outcomes)


def _add_linked(tx: Tx, due: Sequence[Trace]) -> dict[str, Trace]:
    """Return these traces by id, with all that are linked to them, up to the limits on number and size."""
    near = {trace.id: trace for trace in due}
    edge, room = due, MOST_LINKED_BYTES - sum(trace.size for trace in due)
    while edge and len(near) < MOST_LINKED and room > 0:
        edge = _take_within(
            [trace for trace in traces.list_linked(tx, edge, MOST_LINKED) if trace.id not in near], room
        )
        near |= {trace.id: trace for trace in edge}
        room -= sum(trace.size for trace in edge)
    return near


def _take_within(these: list[Trace], size: int) -> list[Trace]:
    """Return the first of these traces, and as many more as fit into `size` bytes."""
    return these[: max(1, sum(total <= size for total in accumulate(trace.size for trace in these)))]


def _assemble_group(group: TraceGroup, members: list[Trace], now: datetime, settle: timedelta) -> Assembled:
    """Make runs of a group of traces, or postpone it if it has not been quiet for long enough."""
    waiting = [trace for trace in members if trace.due_at]
    ready_at = max(
        trace.heard_at + choose_quiet_period(trace.has_ended and not group.is_open, settle) for trace in waiting
    )
    if ready_at > now:
        return Assembled([trace._replace(due_at=ready_at) for trace in waiting])
    made = max(trace.runs for trace in members)
    saved = [_mark_assembled(trace, max(made, len(group.records))) for trace in members]
    spans = sum(trace.pieces - trace.assembled for trace in waiting) if made or group.records else 0
    # Runs are counted and not compared by id, since a first call that arrives late gives the same run another id.
    if len(group.records) <= made:
        return Assembled(saved, spans=spans)
    runs = list(_parse_readable(group))
    return Assembled(saved, runs, len(group.records) - len(runs), spans if runs else 0)


def _mark_assembled(trace: Trace, runs: int) -> Trace:
    return trace._replace(due_at=None, assembled=trace.pieces, runs=runs)


def _parse_readable(group: TraceGroup) -> Iterator[AgentRun]:
    for record in group.records:
        try:
            yield parse_record(record)
        except InputError as error:
            log.warning("dropped a run", extra={"trace": group.trace_ids[0], "cause": str(error)})


def _store(monitor: Monitor, agent: str, outcomes: Sequence[Assembled]) -> None:
    """Store the runs and the traces' state in one transaction, so that a crash neither loses nor repeats a run."""
    runs = [run for outcome in outcomes for run in outcome.runs]
    ready = pipeline.prepare(monitor, agent, runs, pipeline.Live(monitor.now()))
    with monitor.store.write() as tx:
        lock_agent(tx, agent)
        new = pipeline.store(monitor, ready).new
        traces.save(tx, [trace for outcome in outcomes for trace in outcome.traces])
        new_ids = {run.id for run in new}
        late = sum(outcome.spans for outcome in outcomes if new_ids.isdisjoint(run.id for run in outcome.runs))
        dropped = sum(outcome.dropped for outcome in outcomes)
        flow.count(tx, agent, dropped=dropped, late_spans=late)
        unassessed.count(tx, agent, "late_spans", late)
        unassessed.count(tx, agent, "unreadable", dropped)
        if dropped:
            refusals.report_refusal(monitor, tx, agent, "a trace did not make a valid run; the log says why")
        _report_missing_content(monitor, tx, agent, new)
        note_environments(monitor, tx, agent, new)


def _report_missing_content(monitor: Monitor, tx: Tx, agent: str, runs: Sequence[AgentRun]) -> None:
    topic = Topic(agent, "monitor", "content")
    if remedies := {run.metadata[CONTENT_MISSING] for run in runs if CONTENT_MISSING in run.metadata}:
        details = [
            *(f"In the agent's environment, {remedy}." for remedy in sorted(remedies)),
            "Cost, latency and errors are counted. Rules and the judge need the messages.",
        ]
        transitions.fire(monitor, tx, topic, f"{agent}: its traces arrive without their messages", details=details)
        CONTENT_LAST_MISSING.put(tx, agent, value=monitor.now())
        return
    last = CONTENT_LAST_MISSING.get(tx, agent) if runs else None
    if last and monitor.now() - last >= CONTENT_IS_BACK_AFTER:
        transitions.resolve(monitor, tx, topic)
        CONTENT_LAST_MISSING.remove(tx, agent)
