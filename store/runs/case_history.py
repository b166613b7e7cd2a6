"""How a case has fared in recent canary rounds."""

from collections.abc import Collection, Sequence
from datetime import datetime

from sqlalchemy import Integer, cast, func, or_, select

from coalmine.core.case import Case
from coalmine.core.run import AgentRun
from coalmine.evals.gate.pass_counts import PassCount
from coalmine.store.database import Tx
from coalmine.store.tables.runs import runs

from .runs import fetch, select_runs

c = runs.c
MOST_SPANS = 50  # the latest ones; a query cannot have any number of conditions


def count_recent_passes(tx: Tx, agent: str, case: Case, limit: int, before: datetime | None = None) -> PassCount:
    """Count the passes among the latest canary runs of this version of the case.

    Re-runs are left out, since most of them are made when the case is failing.
    """
    query = select(c.passed).where(c.agent == agent, c.task_id == case.task_id, c.case_hash == case.hash)
    query = query.where(c.source == "canary", ~c.rerun, c.passed.is_not(None))
    if before is not None:
        query = query.where(c.started_at < before)
    outcomes = tx.scalars(query.order_by(c.started_at.desc()).limit(limit)).all()
    return PassCount(sum(outcomes), len(outcomes))


def count_outcomes(
    tx: Tx,
    agent: str,
    limit: int,
    since: datetime | None,
    before: datetime | None,
    left_out: Sequence[tuple[datetime, datetime | None]],
) -> dict[tuple[str, str], tuple[int, int, int]]:
    """Count the passed, the graded and the ungraded runs among the latest canaries, by task id and case hash.

    `left_out` holds spans of time, of which those without an end are still open. Re-runs count.
    """
    query = select(c.task_id, c.case_hash, cast(c.passed, Integer).label("passed"))
    query = query.where(c.agent == agent, c.source == "canary", c.status != "skipped")
    query = query.where(*([c.started_at >= since] if since else []), *([c.started_at < before] if before else []))
    for start, end in sorted(left_out, key=lambda span: (span[1] is None, span[0]))[-MOST_SPANS:]:
        query = query.where(or_(c.started_at < start, c.started_at > end) if end else c.started_at < start)
    latest = query.order_by(c.started_at.desc()).limit(limit).subquery().c
    sums = select(latest.task_id, latest.case_hash, func.sum(latest.passed), func.count(latest.passed), func.count())
    rows = tx.execute(sums.group_by(latest.task_id, latest.case_hash))
    return {(task_id, hashed): (int(passed or 0), graded, n - graded) for task_id, hashed, passed, graded, n in rows}


def average_costs(tx: Tx, agent: str, limit: int) -> dict[str, float]:
    """Return each case's mean cost among the latest canaries that ended well. A crash says little about a price."""
    query = select(c.task_id, c.cost_usd).where(c.agent == agent, c.source == "canary", c.status == "ok")
    latest = query.order_by(c.started_at.desc()).limit(limit).subquery().c
    means = select(latest.task_id, func.avg(latest.cost_usd)).where(latest.cost_usd.is_not(None))
    return {task_id: float(usd) for task_id, usd in tx.execute(means.group_by(latest.task_id))}


def list_last_cycle(tx: Tx, agent: str, task_ids: Collection[str]) -> list[AgentRun]:
    """Return the newest canary run of each of these cases, among those that ran in turn. They lack their contents."""
    query = select_runs(contents=False).where(c.agent == agent, c.source == "canary", ~c.rerun, c.status != "skipped")
    recent = fetch(tx, query.order_by(c.started_at.desc()).limit(3 * len(task_ids)))
    return list({run.task_id: run for run in reversed(recent) if run.task_id in task_ids}.values())


def list_between(tx: Tx, agent: str, since: datetime | None, until: datetime | None, limit: int) -> list[AgentRun]:
    """Return the latest canary runs that began in a span, newest first. They lack their contents."""
    query = select_runs(contents=False).where(c.agent == agent, c.source == "canary", c.status != "skipped")
    query = query.where(*([c.started_at >= since] if since else []), *([c.started_at < until] if until else []))
    return fetch(tx, query.order_by(c.started_at.desc(), c.pk.desc()).limit(limit))


def list_first(tx: Tx, agent: str, since: datetime, limit: int) -> list[AgentRun]:
    """Return the first canary runs from a time on, oldest first. They lack their contents."""
    query = select_runs(contents=False).where(c.agent == agent, c.source == "canary", c.status != "skipped")
    return fetch(tx, query.where(c.started_at >= since).order_by(c.started_at, c.pk).limit(limit))
