"""Taking in runs that happened elsewhere: place each in its agent and round, grade it, store it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from uuid import uuid4

from ..evals.errors import InputError
from ..evals.grading import grade_run
from ..evals.run import AgentRun
from ..store import runs as stored_runs
from ..store.spending import Origin
from .context import Monitor
from .graders import graders_for

CLOCK_SKEW = timedelta(minutes=5)


@dataclass
class Receipt:
    stored: int = 0
    duplicates: int = 0
    refused: list[str] = field(default_factory=list)


def ingest(monitor: Monitor, runs: Iterable[AgentRun]) -> Receipt:
    """Store live runs. They are on disk when this returns, or when the caller's own transaction ends."""
    now, receipt = monitor.now(), Receipt()
    by_agent: dict[str, list[AgentRun]] = defaultdict(list)
    for run in runs:
        if run.started_at and run.started_at > now + CLOCK_SKEW:  # the sender's clock is wrong
            claimed = {"claimed_started_at": run.started_at.isoformat()}
            run = replace(run, started_at=now, metadata={**run.metadata, **claimed})
        try:
            agent = monitor.config.agent_named(run.agent)
        except InputError as error:
            receipt.refused.append(f"run {run.id}: {error}" if run.id else str(error))
        else:
            by_agent[agent].append(placed(monitor, agent, run, now))
    ready = [run for agent, batch in by_agent.items() for run in prepared(monitor, agent, batch)]

    def closes_at(run: AgentRun) -> datetime:
        settings = monitor.config.agents[str(run.agent)]
        return max(now, settings.schedule.next_after(run.started_at or now)) + settings.traffic.settle

    receipt.stored = len(keep(monitor, ready, closes_at, "traffic"))
    receipt.duplicates = len(ready) - receipt.stored
    return receipt


def placed(monitor: Monitor, agent: str, run: AgentRun, now: datetime) -> AgentRun:
    """The run with what the store knows it by: agent, id, source, start and round."""
    started_at = run.started_at or now
    return replace(
        run,
        agent=agent,
        id=run.id or uuid4().hex,
        source=run.source or "traffic",
        started_at=started_at,
        round_id=run.round_id or round_id_at(monitor.config.agents[agent].schedule.slot_at(started_at)),
    )


def round_id_at(slot: datetime) -> str:
    return f"{slot:%Y-%m-%dT%H:%M:%SZ}"


def prepared(monitor: Monitor, agent: str, runs: Sequence[AgentRun]) -> list[AgentRun]:
    """Priced and graded, fit to be stored or shown to a judge. Every run passes through here."""
    graders = graders_for(monitor.config, agent)
    cases = {case.task_id: case for case in monitor.cases(agent)}
    return [grade_run(monitor.prices.priced(run), cases.get(run.task_id or ""), graders) for run in runs]


def keep(
    monitor: Monitor, runs: Sequence[AgentRun], closes_at: Callable[[AgentRun], datetime], origin: Origin
) -> list[AgentRun]:
    """Store placed and prepared runs, and return the new ones."""
    with monitor.store.write() as tx:
        return stored_runs.add(tx, runs, closes_at, origin)
