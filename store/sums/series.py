"""Sums for charts that need periods shorter than an hour, or fewer columns than `trends` reads."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from statistics import fmean
from typing import Any, NamedTuple

from sqlalchemy import BigInteger, cast, func, select

from coalmine.core.metrics import Metric
from coalmine.evals.stats.totals import Totals
from coalmine.store.database import Tx
from coalmine.store.runs.retention import find_thinned_until
from coalmine.store.runs.run_values import select_value
from coalmine.store.tables.runs import rounds, runs

from .run_cells import select_as_rollups, select_seconds
from .trends import Group, Scope, cast_like, select_period, select_rollups


class CasePeriod(NamedTuple):
    """One case's passes in one period."""

    case_key: str
    case_hash: str
    first_at: float  # Unix time
    last_at: float
    passes: int
    decided: int


class MetricPeriod(NamedTuple):
    """One metric in the runs of one period."""

    first_at: datetime
    last_at: datetime
    sums: tuple[int, float, float]  # the count, the sum and the sum of squares


def find_extent(tx: Tx, agent: str, source: str) -> tuple[datetime, datetime] | None:
    """Return when the first run and the last one started, thinned ones included, or None if there are no runs."""
    r, c = rounds.c, runs.c
    first = tx.scalar(select(func.min(r.started_at)).where(r.agent == agent, r.source == source))
    last = tx.scalar(select(func.max(c.started_at)).where(c.agent == agent, c.source == source))
    last = max(filter(None, [last, find_thinned_until(tx, agent, source)]), default=None)
    return (first, last) if first and last else None


def find_start_rounds_back(tx: Tx, agent: str, source: str, moment: datetime, count: int) -> datetime | None:
    """Return the start of the round that lies `count` rounds before a moment.

    If there are fewer rounds, return the start of the first. Re-runs do not count.
    """
    c = rounds.c
    query = select(c.started_at).where(c.agent == agent, c.source == source, c.started_at < moment, c.rerun.is_(False))
    return min(tx.scalars(query.order_by(c.started_at.desc()).limit(count)), default=None)


def sum_rounds(tx: Tx, scope: Scope, step: int) -> list[Group]:
    """Return the totals of the rounds that began in each period of so many seconds, without re-runs.

    Of a round that reaches over an end of the scope, only the runs within the scope count.
    """
    assert scope.since is not None
    assert scope.until is not None
    r = rounds.c
    query = select(r.id, r.started_at, r.ended_at, *(r[name] for name in Totals._fields))
    query = query.where(r.agent == scope.agent, r.source == scope.source, r.rerun.is_(False))
    touching = query.where(r.started_at < scope.until, r.ended_at >= scope.since).order_by(r.started_at)
    periods: dict[int, list[Group]] = defaultdict(list)
    for id, first_at, last_at, *sums in tx.execute(touching).all():
        totals = Totals(*sums)
        if first_at < scope.since or last_at >= scope.until:
            c = select_as_rollups(scope.source).where(*scope.conditions, runs.c.round_id == id).subquery().c
            sums = [func.coalesce(func.sum(c[name]), 0) for name in Totals._fields]
            last, *inside = tx.execute(select(func.coalesce(func.max(c.last_at), 0), *sums)).one()
            totals, last_at = Totals(*cast_like(Totals(), inside)), datetime.fromtimestamp(last, UTC)
        if totals.runs or totals.skipped:
            group = Group(totals, max(first_at, scope.since), max(last_at, first_at, scope.since))
            periods[int(group.first_at.timestamp()) // step].append(group)
    return list(map(merge_groups, periods.values()))


def merge_groups(groups: Sequence[Group]) -> Group:
    """Return one group of all the runs of these groups, of which the earliest comes first."""
    return Group(Totals.sum(each.totals for each in groups), groups[0].first_at, max(each.last_at for each in groups))


def sum_runs(tx: Tx, scope: Scope, metric: Metric, step: int) -> list[MetricPeriod]:
    """Return the sums of a metric in each period of so many seconds, oldest first, without re-runs."""
    c, value = runs.c, select_value(metric)
    seconds = select_seconds(c.started_at)
    start = (seconds - seconds % step).label("start")
    times = func.min(c.started_at), func.max(c.started_at)
    query = select(start, *times, func.count(value), func.sum(value), func.sum(value * value))
    query = query.where(*scope.conditions, c.rerun.is_(False), c.status != "skipped", value.is_not(None))
    rows = tx.execute(query.group_by(start).order_by(start))
    return [MetricPeriod(first_at, last_at, (n, total, squares)) for _, first_at, last_at, n, total, squares in rows]


def sum_cases(tx: Tx, scope: Scope, step: int) -> list[CasePeriod]:
    """Return each case's passes in each period of whole hours, oldest first, without re-runs."""
    c = select_rollups(tx, scope, step, {"rerun": False})
    return _sum_cases_by(tx, c, *select_period(c, step))


def sum_cases_by_round(tx: Tx, scope: Scope) -> list[CasePeriod]:
    """Return each case's passes in each round, or in each minute of a long one, oldest first, without re-runs.

    It reads the runs, so keep the scope short.
    """
    c = select_as_rollups(scope.source).where(*scope.conditions, runs.c.rerun.is_(False)).subquery().c
    return _sum_cases_by(tx, c, c.round_id, (c.first_at - c.first_at % 60).label("minute"))


def _sum_cases_by(tx: Tx, c: Any, *period: Any) -> list[CasePeriod]:
    first = func.min(c.first_at)
    sums = (cast(func.sum(column), BigInteger) for column in (c.passes, c.decided))
    query = select(c.item, c.case_hash, first, func.max(c.last_at), *sums, *period).group_by(
        *period, c.item, c.case_hash
    )
    return [
        CasePeriod._make(row[: -len(period)])
        for row in tx.execute(query.having(func.sum(c.decided) > 0).order_by(first))
    ]


def average_case_scores(tx: Tx, agent: str, round_id: str) -> dict[str, float]:
    """Return the mean score of each case that has one in this canary round."""
    c = runs.c
    query = select(c.task_id, c.score).where(c.agent == agent, c.source == "canary", c.round_id == round_id)
    # Grouped here: for a GROUP BY, SQLite would avoid a sort by reading all of the agent's runs.
    scores = defaultdict(list)
    for case, score in tx.execute(query):
        if case and score is not None:
            scores[case].append(score)
    return {case: fmean(each) for case, each in scores.items()}


def list_labels(tx: Tx, scope: Scope) -> list[list[str]]:
    """Return three lists, each newest first: the case keys, the versions and the model versions that ran."""
    c = select_rollups(tx, scope, None, {})
    return [
        list(tx.scalars(select(label).where(label != "").group_by(label).order_by(func.max(c.last_at).desc())))
        for label in (c.item, c.version, c.model_version)
    ]
