"""What alerting needs to know of an agent's runs, read without loading all of them."""

from collections.abc import Iterator
from datetime import datetime

from sqlalchemy import bindparam, func, select, union

from coalmine.core.run import AgentRun
from coalmine.store.database import Tx
from coalmine.store.tables.runs import rounds, runs

from .rounds import Round
from .runs import fetch, select_runs

c = rounds.c
# Runs are sampled in steps of the golden ratio, GOLDEN / CIRCLE. Taking every nth run could miss a kind of run that
# the sender repeats in a fixed order.
GOLDEN, CIRCLE = 1_327_217_885, 2**31 - 1
_OWN = (c.agent == bindparam("agent"), c.source == bindparam("source"))
_LAST_RUN_TIME = select(c.ended_at).where(*_OWN, c.runs > 0).order_by(c.started_at.desc()).limit(1)
_VERDICTS = select(c.started_at, c.judged, c.judge_ungraded, c.imported).where(*_OWN)
_LATEST_VERDICTS = _VERDICTS.order_by(c.started_at.desc()).limit(bindparam("limit"))


def sample(tx: Tx, round: Round, size: int) -> list[AgentRun]:
    """Return about `size` runs from all over the round, without their contents.

    The costliest run is always among them, since it may be a runaway.
    """
    own = runs.c.agent == round.agent, runs.c.source == round.source, runs.c.round_id == round.id
    numbered = select(runs.c.pk, func.row_number().over(order_by=runs.c.pk).label("place")).where(*own).subquery()
    share = min(size / round.totals.runs, 1)
    spread = select(numbered.c.pk).where(numbered.c.place * GOLDEN % CIRCLE < int(CIRCLE * share))
    priced = select(runs.c.pk).where(*own, runs.c.cost_usd.is_not(None))
    costliest = priced.order_by(runs.c.cost_usd.desc(), runs.c.pk).limit(1).subquery()
    chosen = runs.c.pk.in_(union(spread, select(costliest.c.pk)))
    return fetch(tx, select_runs(contents=False).where(chosen).order_by(runs.c.pk))


def find_last_run_time(tx: Tx, agent: str, source: str) -> datetime | None:
    """Return the end of the newest round in which a run was not skipped."""
    last: datetime | None = tx.scalar(_LAST_RUN_TIME, {"agent": agent, "source": source})
    return last


def list_volumes(tx: Tx, agent: str, source: str, since: datetime) -> list[tuple[datetime, int]]:
    """Return each round's start and number of runs, oldest first."""
    query = select(c.started_at, c.runs).where(c.agent == agent, c.source == source, c.started_at >= since)
    return [(start, runs) for start, runs in tx.execute(query.order_by(c.started_at))]


def count_verdicts(tx: Tx, agent: str, source: str, rounds_back: int) -> Iterator[tuple[datetime, int, int]]:
    """Yield the start, verdicts and ungraded runs of the latest live rounds, newest first."""
    latest = tx.execute(_LATEST_VERDICTS, {"agent": agent, "source": source, "limit": rounds_back})
    for start, judged, ungraded, imported in latest.all():
        if not imported:
            yield start, judged, ungraded
