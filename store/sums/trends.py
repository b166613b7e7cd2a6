"""Reading the sums: totals by time, case, commit and model version.

A span of time starts on the whole hour at or before its `since`. Its end is exact, so that later runs never change it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from math import ceil
from operator import add
from typing import Any, Literal

from sqlalchemy import ColumnElement, Select, Table, func, select, union_all

from coalmine.evals.stats.totals import Tally, Totals
from coalmine.store.database import Tx
from coalmine.store.tables.rollups import rollups, tallies
from coalmine.store.tables.runs import runs

from . import run_cells
from .rollups import DAY, HOUR, LATENCY_RATIO, ROLLUP_LABELS

END_OF_TIME = 2**37
_READ = ("start", "first_at", "last_at", *ROLLUP_LABELS, *Totals._fields)


@dataclass(frozen=True)
class Scope:
    """The runs that a query is about: those of one agent and source, in a span of time that excludes `until`."""

    agent: str
    source: str
    since: datetime | None = None
    until: datetime | None = None

    @property
    def conditions(self) -> list[ColumnElement[bool]]:
        """The conditions for these runs in the table of runs."""
        conditions = [runs.c.agent == self.agent, runs.c.source == self.source]
        conditions += [runs.c.started_at >= self.since] if self.since else []
        return conditions + ([runs.c.started_at < self.until] if self.until else [])


@dataclass(frozen=True)
class Group:
    """The runs that share what was asked for in `by`; the other labels are None. An unknown label is empty."""

    totals: Totals
    first_at: datetime
    last_at: datetime
    start: datetime | None = None
    case_key: str | None = None  # the task id; for traffic, the segment
    case_hash: str | None = None
    version: str | None = None
    model_version: str | None = None


def sum_groups(
    tx: Tx,
    scope: Scope,
    by: Sequence[Literal["case_key", "case_hash", "version", "model_version"]] = (),
    *,
    step: int | None = None,
    reruns: bool = False,
    **only: str,
) -> list[Group]:
    """Return the totals for each combination of the labels in `by`, in order of first appearance.

    With `step`, a whole number of hours in seconds, also for each such period. Re-runs are left out unless asked for:
    they repeat chosen cases, which would bias every rate.
    """
    c = select_rollups(tx, scope, step, only if reruns else {**only, "rerun": False})
    keys = [c.item if name == "case_key" else c[name] for name in by] + select_period(c, step)
    sums = [func.sum(c[name]) for name in Totals._fields]
    first = func.min(c.first_at)
    query = select(first, func.max(c.last_at), *sums, *keys).group_by(*keys).order_by(first, *keys)
    found = []
    for first_at, last_at, *rest in tx.execute(query.having(func.sum(c.runs + c.skipped) > 0)):
        totals = Totals(*cast_like(Totals(), rest))
        labels: dict[str, Any] = dict(zip(by, rest[len(sums) :], strict=False))
        found.append(
            Group(
                totals,
                _convert_to_time(first_at),
                _convert_to_time(last_at),
                _convert_to_time(rest[-1]) if step else None,
                **labels,
            )
        )
    return found


def sum_all(tx: Tx, scope: Scope, **only: str) -> Totals:
    """Return the totals of all runs in the scope, without re-runs. `only` narrows them by their labels."""
    return Totals.sum(group.totals for group in sum_groups(tx, scope, (), step=None, reruns=False, **only))


@dataclass(frozen=True)
class Named:
    """The tally of one grader, sender's score, tool, latency bucket or kind of failure."""

    name: str
    tally: Tally
    case_key: str = ""  # for a sender's score, the task id or segment
    start: datetime | None = None


def sum_named(
    tx: Tx,
    scope: Scope,
    kind: Literal["grader", "score", "tool", "latency", "failure"],
    *,
    by_case: bool = False,
    step: int | None = None,
) -> list[Named]:
    """Return a tally for each grader, sender's score, tool, latency bucket or kind of failure."""
    summed, rest = _split_off_cut_hour(tx, scope)
    c = union_all(*_select_cells(tallies, select(tallies).where(tallies.c.kind == kind), summed, step)).subquery().c
    keys = [c.name, *([c.item] if by_case else []), *select_period(c, step)]
    query = select(*(func.sum(c[name]) for name in Tally._fields), *keys).group_by(*keys).order_by(*keys)
    found = {
        (row.name, row.item if by_case else "", row[-1] if step else 0): Tally(*cast_like(Tally(), row))
        for row in tx.execute(query.having(func.sum(c.n + c.missing) > 0))
    }
    if rest and rest.since:
        start = int(rest.since.timestamp()) // step * step if step else 0
        for name, case_key, tally in run_cells.iterate_tallies(tx, rest.conditions, kind):
            key = name, case_key if by_case else "", start
            found[key] = Tally(*map(add, found.get(key, Tally()), tally))
    return [
        Named(name, tally, case_key, _convert_to_time(start) if step else None)
        for (name, case_key, start), tally in sorted(found.items())
    ]


def estimate_percentile(buckets: Sequence[Named], share: float) -> float | None:
    """Return the latency in milliseconds, to within 5%, that this share of runs did not exceed.

    `buckets` comes from `sum_named(…, "latency")`.
    """
    rest = ceil(share * sum(bucket.tally.n for bucket in buckets))
    for bucket in sorted(buckets, key=lambda bucket: int(bucket.name)):
        rest -= bucket.tally.n
        if rest <= 0:
            return float(LATENCY_RATIO ** (int(bucket.name) - 0.5))
    return None


def select_rollups(tx: Tx, scope: Scope, step: int | None, only: Mapping[str, object]) -> Any:
    """Return the columns of rows that add up to the scope's runs with the labels in `only`."""

    def narrow(rows: Any) -> Select[Any]:
        return select(*(rows.c[name] for name in _READ)).where(*(rows.c[name] == only[name] for name in only))

    summed, rest = _split_off_cut_hour(tx, scope)
    parts = _select_cells(rollups, narrow(rollups), summed, step)
    if rest:
        parts.append(narrow(run_cells.select_as_rollups(scope.source).where(*rest.conditions).subquery()))
    return union_all(*parts).subquery().c


def _split_off_cut_hour(tx: Tx, scope: Scope) -> tuple[Scope, Scope | None]:
    """Return the part of a scope that the sums give, and the part whose runs must be read.

    The sums give the last hour too, unless it holds runs from after the scope's end.
    """
    if scope.until is None:
        return scope, None
    hour = _convert_to_time(scope.until.timestamp() // HOUR * HOUR)
    later = replace(scope, since=scope.until, until=hour + timedelta(seconds=HOUR))
    is_empty = scope.since is not None and scope.since >= hour + timedelta(seconds=HOUR)
    if hour == scope.until or is_empty or tx.scalar(select(runs.c.pk).where(*later.conditions).limit(1)) is None:
        return scope, None
    return replace(scope, until=hour), replace(scope, since=hour)


def _select_cells(table: Table, rows: Select[Any], scope: Scope, step: int | None) -> list[Select[Any]]:
    """Return queries for the rows that cover the scope: whole days where they fit, and hours at the edges."""
    since = int(scope.since.timestamp()) // HOUR * HOUR if scope.since else 0
    until = ceil(scope.until.timestamp() / HOUR) * HOUR if scope.until else END_OF_TIME
    first_day, last_day = ceil(since / DAY) * DAY, until // DAY * DAY
    spans = [(HOUR, since, first_day), (DAY, first_day, last_day), (HOUR, last_day, until)]
    if first_day >= last_day or (step and step % DAY):
        spans = [(HOUR, since, until)]
    c = table.c
    base = rows.where(c.agent == scope.agent, c.source == scope.source)
    return [base.where(c.seconds == seconds, c.start >= begin, c.start < end) for seconds, begin, end in spans]


def select_period(c: Any, step: int | None) -> list[Any]:
    """Return the column that groups rows into periods of `step` seconds, in a list that is empty without a step."""
    return [(c.start - c.start % step).label("period")] if step else []


def cast_like(example: tuple[float, ...], values: Sequence[Any]) -> list[Any]:
    """Give each value the type of its counterpart in `example`. PostgreSQL sums whole numbers to decimals."""
    return [type(zero)(value) for zero, value in zip(example, values, strict=False)]


def _convert_to_time(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
