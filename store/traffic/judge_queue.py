"""Production runs that wait for the judge. An entry stays until its verdict is stored, so a crash loses none."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import ColumnElement, delete, func, or_, select, update

from coalmine.core.grade import JUDGE
from coalmine.core.run import AgentRun
from coalmine.store.database import Tx
from coalmine.store.sql import insert_rows
from coalmine.store.tables.traffic import judge_queue

c = judge_queue.c

FRESH = timedelta(minutes=5)
# An agent's entries are dealt into lanes, with one job for each. So several workers can share an agent.
LANES = 64


class QueuedRun(NamedTuple):
    """One entry of the queue. `grade` is the name that its verdict gets."""

    pk: int
    run_id: str
    grade: str
    queued_at: datetime
    attempts: int


def add(tx: Tx, runs: Sequence[AgentRun], grade: str, now: datetime, wait: timedelta | None = None) -> None:
    """Queue runs for the judge, whose verdicts will be stored under the name `grade`. They are due after `wait`."""
    same = {"grade": grade, "queued_at": now, "retry_at": now + wait if wait else None, "attempts": 0}
    rows = [{"agent": run.agent, "run_id": run.id, "round_id": run.round_id, **same} for run in runs]
    insert_rows(tx, judge_queue, rows)


def list_due(tx: Tx, agent: str, now: datetime, limit: int, lane: int | None = None) -> list[QueuedRun]:
    """Return the entries to judge next, of one lane or of all, oldest first.

    Fresh ones come first. Otherwise a backlog would delay every verdict, and with them the alerts.
    """
    query = select(*(c[name] for name in QueuedRun._fields)).order_by(c.queued_at).limit(limit)
    query = query.where(c.agent == agent, _is_due(now), *([] if lane is None else [c.pk % LANES == lane]))
    rows = tx.execute(query.where(c.queued_at > now - FRESH)).all() or tx.execute(query).all()
    return [QueuedRun(*row) for row in rows]


def list_lanes_with_due(tx: Tx, agents: Collection[str], now: datetime) -> dict[str, list[int]]:
    """Return the lanes that have an entry which is due, in order, for each of these agents that has any."""
    query = select(c.agent, c.pk % LANES).where(c.agent.in_(agents), _is_due(now)).distinct()
    lanes = defaultdict(list)
    for agent, lane in sorted(tx.execute(query)):
        lanes[agent].append(lane)
    return lanes


def count_waiting(tx: Tx, *agents: str) -> int:
    """Count these agents' sampled runs that wait for a verdict."""
    return tx.execute(select(func.count()).where(c.agent.in_(agents), c.grade == JUDGE)).scalar_one()


def list_agents(tx: Tx) -> set[str]:
    """Return the agents that have entries in the queue."""
    return set(tx.scalars(select(c.agent).distinct()))


def postpone(tx: Tx, entry: QueuedRun, until: datetime) -> None:
    """Count a failed attempt, and hold the entry back until this time."""
    this = update(judge_queue).where(c.pk == entry.pk, c.run_id == entry.run_id)
    tx.execute(this.values(retry_at=until, attempts=entry.attempts + 1))


def remove(tx: Tx, entries: Collection[QueuedRun]) -> list[QueuedRun]:
    """Delete these entries, and return those that were still there."""
    # SQLite gives the key of a deleted entry to a later one.
    these = c.pk.in_([entry.pk for entry in entries]), c.run_id.in_([entry.run_id for entry in entries])
    gone = set(tx.scalars(delete(judge_queue).where(*these).returning(c.pk)))
    return [entry for entry in entries if entry.pk in gone]


def expire(tx: Tx, agent: str, queued_by: datetime) -> int:
    """Remove the entries this old, and return how many of them were of the sample."""
    gone = delete(judge_queue).where(c.agent == agent, c.queued_at <= queued_by)
    return sum(grade == JUDGE for grade in tx.scalars(gone.returning(c.grade)))


def _is_due(now: datetime) -> ColumnElement[bool]:
    return or_(c.retry_at.is_(None), c.retry_at <= now)
