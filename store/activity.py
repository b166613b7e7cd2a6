"""When an agent's runs have come, read without the rest of their rounds."""

from collections.abc import Iterator
from datetime import datetime

from sqlalchemy import select

from .database import Tx
from .tables.runs import rounds

c = rounds.c


def last_run_at(tx: Tx, agent: str, source: str) -> datetime | None:
    """The end of the newest round in which a run was not skipped."""
    query = select(c.ended_at).where(c.agent == agent, c.source == source, c.runs > 0)
    last: datetime | None = tx.scalar(query.order_by(c.started_at.desc()).limit(1))
    return last


def volumes(tx: Tx, agent: str, source: str, since: datetime) -> list[tuple[datetime, int]]:
    """Each round's start and runs, oldest first."""
    query = select(c.started_at, c.runs).where(c.agent == agent, c.source == source, c.started_at >= since)
    return [(start, runs) for start, runs in tx.execute(query.order_by(c.started_at))]


def verdicts(tx: Tx, agent: str, source: str, rounds_back: int) -> Iterator[tuple[datetime, int, int]]:
    """The start, verdicts and ungraded runs of the latest live rounds, newest first."""
    query = select(c.started_at, c.judged, c.judge_ungraded, c.imported).where(c.agent == agent, c.source == source)
    for start, judged, ungraded, imported in tx.execute(query.order_by(c.started_at.desc()).limit(rounds_back)).all():
        if not imported:
            yield start, judged, ungraded
