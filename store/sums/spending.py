"""Money spent, by the hour."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from sqlalchemy import func, select

from coalmine.core.run import AgentRun
from coalmine.store.database import Tx
from coalmine.store.sql import upsert
from coalmine.store.tables.rollups import spending

from . import counters

Expense = Literal["agent", "judge", "probe", "simulated_user"]
# Who spent it: Coalmine itself, which is what a budget limits; runs that were sent to it; or imported history.
# "charged" is for storing runs of our own whose cost was recorded as each ended; it adds no spending.
Spender = Literal["own", "traffic", "imported", "charged"]


class Charge(NamedTuple):
    """The cost of one run or model call. `usd` is None if its price is unknown."""

    agent: str
    purpose: Expense
    at: datetime
    usd: float | None
    origin: Spender = "own"


class Spent(NamedTuple):
    """The sum of the charges of one period, agent, purpose and origin."""

    start: datetime
    agent: str
    purpose: Expense
    origin: Spender
    usd: float  # of the calls whose price is known
    calls: int  # for the purpose "agent", runs
    unpriced: int


def add(tx: Tx, charges: Iterable[Charge]) -> None:
    """Add charges to the hourly sums and, unless they are imported, to the counters."""
    costs: dict[tuple[int, str, str, str], list[float | None]] = defaultdict(list)
    live: dict[counters.CounterKey, float] = defaultdict(float)
    for charge in charges:
        hour = int(charge.at.timestamp()) // 3600 * 3600
        costs[hour, charge.agent, charge.purpose, charge.origin].append(charge.usd)
        if charge.origin != "imported" and charge.usd is not None:
            live[counters.CounterKey(charge.agent, "", "cost", charge.purpose)] += charge.usd
    rows = [
        dict(zip(("hour", "agent", "purpose", "origin"), key, strict=True))
        | {"usd": sum(filter(None, usd), 0.0), "calls": len(usd), "unpriced": usd.count(None)}
        for key, usd in sorted(costs.items())
    ]
    upsert(tx, spending, rows, add=["usd", "calls", "unpriced"])
    counters.add(tx, live)


def charge_runs(tx: Tx, runs: Iterable[AgentRun], origin: Spender) -> None:
    """Add the cost of each run. A skipped run counts only if it cost something."""
    spent = (run for run in runs if run.status != "skipped" or run.cost_usd)
    add(tx, [Charge(str(run.agent), "agent", run.started_at, run.cost_usd, origin) for run in spent if run.started_at])


def sum_known(rows: Sequence[Spent]) -> float | None:
    """Add up the spending whose price is known. Return None if there were calls and none of them had a price."""
    return None if rows and all(row.unpriced == row.calls for row in rows) else sum((row.usd for row in rows), 0.0)


def list_between(
    tx: Tx,
    since: datetime,
    until: datetime | None = None,
    *,
    origin: Spender | None = None,
    step: int = 86400,
) -> list[Spent]:
    """Return the spending in the hours that touch the span, summed over periods of `step` seconds.

    By default the periods are UTC days.
    """
    c = spending.c
    keys = ((c.hour - c.hour % step).label("start"), c.agent, c.purpose, c.origin)
    query = select(*keys, func.sum(c.usd), func.sum(c.calls), func.sum(c.unpriced))
    query = query.where(c.hour > int(since.timestamp()) - 3600)
    if until is not None:
        query = query.where(c.hour < until.timestamp())
    if origin is not None:
        query = query.where(c.origin == origin)
    return [
        Spent(datetime.fromtimestamp(start, UTC), name, purpose, whose, usd, int(calls), int(unpriced))
        for start, name, purpose, whose, usd, calls, unpriced in tx.execute(query.group_by(*keys).order_by(*keys))
    ]
