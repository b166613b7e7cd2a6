"""Retention: old runs lose their contents, and old traffic may be thinned. Assembled traces are removed much sooner."""

from collections.abc import Callable
from datetime import datetime, timedelta

from coalmine.monitor.project.context import Monitor
from coalmine.store.database import Tx
from coalmine.store.runs import early_feedback, failure_kinds, inbox
from coalmine.store.runs.retention import forget_contents, thin
from coalmine.store.sql import lock_agent
from coalmine.store.traffic import judge_queue, traces, unassessed

from . import refusals
from .feedback import WAITS_FOR

BATCH = 500  # rows in one transaction, so that intake never waits long
KEEP_TRACES = timedelta(minutes=30)  # to recognise late spans; exporters give up retrying well before
PAUSE_SECONDS = 0.02  # in which other processes can write


def prune(monitor: Monitor) -> None:
    """Remove old runs or their contents, old traces, and what has waited in vain for a run or for its agent."""
    now, retention = monitor.now(), monitor.config.retention
    write_in_batches(monitor, lambda tx: forget_contents(tx, now - retention, BATCH))
    with monitor.store.write() as tx:
        failure_kinds.forget_words(tx, now - retention)
    with monitor.store.read() as tx:
        agents = traces.list_agents(tx) | judge_queue.list_agents(tx) | inbox.list_agents(tx)
        without_runs = early_feedback.list_agents(tx, now - WAITS_FOR)
    for agent in sorted(agents):
        _prune_queues(monitor, agent)
    for agent in sorted(without_runs):
        _prune_feedback(monitor, agent)
    for agent, settings in monitor.config.agents.items():
        if settings.traffic.thin_after:
            _thin(monitor, agent, now - settings.traffic.thin_after)


def _thin(monitor: Monitor, agent: str, started_before: datetime) -> None:
    def forget(tx: Tx) -> int:
        lock_agent(tx, agent)
        return thin(tx, agent, started_before, BATCH)

    write_in_batches(monitor, forget)


def _prune_queues(monitor: Monitor, agent: str) -> None:
    now, retention = monitor.now(), monitor.config.retention
    has_left = agent not in monitor.config.agents  # then nothing will ever take its waiting traces and runs

    def forget(tx: Tx) -> int:
        lock_agent(tx, agent)
        if has_left:
            waited = traces.count_waiting(tx, agent)
            judge_queue.expire(tx, agent, now - retention)
            gone = traces.forget(tx, agent, now - retention, BATCH, waiting_too=True)
            lost = waited - traces.count_waiting(tx, agent) + inbox.expire(tx, agent, now - retention)
            unassessed.count(tx, agent, "agent_removed", lost)
            return gone
        return traces.forget(tx, agent, now - min(KEEP_TRACES, retention), BATCH)

    write_in_batches(monitor, forget)


def _prune_feedback(monitor: Monitor, agent: str) -> None:
    """Give up the feedback whose runs never came, and say so: its sender probably uses other ids than its runs."""
    with monitor.store.write() as tx:
        lock_agent(tx, agent)
        lost = early_feedback.expire(tx, agent, monitor.now() - WAITS_FOR)
        unassessed.count(tx, agent, "no_run", lost)
        if lost:
            refusals.report_feedback_without_run(monitor, tx, agent)


def write_in_batches(monitor: Monitor, write: Callable[[Tx], int]) -> None:
    """Call `write`, each time in a transaction of its own, until it has handled fewer than `BATCH` rows."""
    while True:
        with monitor.store.write() as tx:
            handled = write(tx)
        if handled < BATCH or monitor.stopping.wait(PAUSE_SECONDS):
            return
