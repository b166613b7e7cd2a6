"""History in and out: importing recorded runs with the alerts that they would have raised, and exporting runs."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from itertools import islice

from coalmine.core.errors import InputError, NotFound
from coalmine.core.run import AgentRun, Source
from coalmine.monitor.alerting.assess import assess
from coalmine.monitor.intake import pipeline
from coalmine.monitor.intake.records import Receipt
from coalmine.monitor.intake.routing import route_record
from coalmine.monitor.judge.ask import judge_stored
from coalmine.monitor.project.context import Monitor
from coalmine.monitor.views.lookup import OUTCOME_NAMES
from coalmine.store.runs import rounds
from coalmine.store.runs import runs as stored_runs
from coalmine.store.runs.search import Wanted, list_conditions

BATCH = 2000
DAY = timedelta(days=1)


def import_runs(monitor: Monitor, runs: Iterable[AgentRun], agent: str | None = None, judge: bool = False) -> Receipt:
    """Store recorded runs, and raise the alerts that they would have raised. Nobody is notified.

    With `agent`, every run is that agent's, whatever its record says.
    """
    now, receipt, rest = monitor.now(), Receipt(), iter(runs)
    imported: set[str] = set()
    while batch := list(islice(rest, BATCH)):
        by_agent: dict[str, list[AgentRun]] = defaultdict(list)
        for run in batch:
            try:
                if run.started_at and run.started_at > now + DAY:
                    raise InputError(f"started_at: {run.started_at:%Y-%m-%d} is in the future")
                by_agent[monitor.config.resolve_agent(agent) if agent else route_record(monitor.config, run)].append(
                    run
                )
            except InputError as error:
                receipt.refused.append(f"run {run.id}: {error}")
        for name, own in by_agent.items():
            ready = pipeline.prepare(monitor, name, own, pipeline.Imported(now))
            stored = pipeline.store(monitor, ready)
            if judge:
                judge_stored(monitor, name, stored.new, "trial")
            receipt.add(ready, stored)
        imported |= by_agent.keys()
    for name in sorted(imported):
        with monitor.store.write() as tx:
            rounds.close_imported(tx, name, monitor.now())
        assess(monitor, name, notify=False)
    return receipt


def export_runs(
    monitor: Monitor,
    agent: str | None,
    source: Source | None,
    since: datetime | None,
    until: datetime | None,
    *,
    ids: Sequence[str] = (),
    outcome: str | None = None,
) -> Iterator[AgentRun]:
    """Return the stored runs, oldest first.

    Agents that have left the config are included, since their runs are still the user's.
    """
    with monitor.store.read() as tx:
        stored = rounds.list_sources(tx)
    if agent and agent not in {name for name, _ in stored}:
        monitor.config.resolve_agent(agent)
    if missing := _find_missing_ids(monitor, {name for name, _ in stored if agent in (None, name)}, ids):
        raise NotFound(f"no run has the id {missing[0]!r}")
    wanted = Wanted(outcome=OUTCOME_NAMES[outcome] if outcome else None, ids=tuple(ids))
    streams = [
        stored_runs.scan(monitor.store, name, kind, since, until, list_conditions(wanted, kind))
        for name, kind in stored
        if agent in (None, name) and source in (None, kind)
    ]
    return heapq.merge(*streams, key=lambda run: run.started_at or monitor.now())


def _find_missing_ids(monitor: Monitor, agents: Iterable[str], ids: Sequence[str]) -> list[str]:
    with monitor.store.read() as tx:
        known = {run_id for agent in agents for run_id in stored_runs.find_known_ids(tx, agent, ids)}
    return [run_id for run_id in ids if run_id not in known]
