"""Removing the words of old runs, and thinning old traffic, which removes its runs whole. Every sum stays."""

from datetime import datetime

from sqlalchemy import delete, func, select

from coalmine.store.checkpoints import Checkpoint
from coalmine.store.database import Tx
from coalmine.store.tables.inbox import inbox
from coalmine.store.tables.runs import rounds, run_contents, runs

c = run_contents.c
THINNED_UNTIL = Checkpoint("thinned {}", datetime)  # the start of the latest run that thinning has removed


def forget_contents(tx: Tx, started_by: datetime, limit: int) -> int:
    """Delete the words of up to `limit` runs that had started by this time, and return how many."""
    old = select(c.run).where(c.started_at <= started_by).limit(limit)
    return tx.execute(delete(run_contents).where(c.run.in_(old))).rowcount


def thin(tx: Tx, agent: str, started_before: datetime, limit: int) -> int:
    """Delete up to `limit` of the agent's oldest traffic runs, and return how many. Hold the agent's lock.

    Runs that are still to be assessed stay.
    """
    r = runs.c
    unassessed = select(func.min(rounds.c.started_at)).where(rounds.c.agent == agent, rounds.c.assessed.is_(False))
    started_before = min(started_before, tx.scalar(unassessed) or started_before)
    late = select(inbox.c.run_id).where(inbox.c.agent == agent, inbox.c.is_late.is_(True))
    query = select(r.pk, r.started_at).where(r.agent == agent, r.source == "traffic", r.started_at < started_before)
    old = dict(tx.execute(query.where(r.id.not_in(late)).order_by(r.started_at).limit(limit)).all())
    if old:
        tx.execute(delete(run_contents).where(c.run.in_(old)))
        tx.execute(delete(runs).where(r.pk.in_(old)))
        latest = max(old.values())
        THINNED_UNTIL.put(tx, agent, value=max(latest, THINNED_UNTIL.get(tx, agent) or latest))
    return len(old)


def find_thinned_until(tx: Tx, agent: str, source: str, since: datetime | None = None) -> datetime | None:
    """Return up to when thinning has removed runs of this source, or None if it has removed none from `since` on."""
    until = THINNED_UNTIL.get(tx, agent) if source == "traffic" else None
    return until if until and until >= (since or until) else None
