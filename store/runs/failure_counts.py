"""Counting failed runs by kind and by user. As in every rate, re-runs and skipped runs are left out."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from datetime import UTC, datetime
from math import ceil
from typing import NamedTuple, get_args

from sqlalchemy import ColumnElement, func, select

from coalmine.core.run import Source
from coalmine.store.database import Tx
from coalmine.store.runs.retention import find_thinned_until
from coalmine.store.sums import series, trends
from coalmine.store.sums.rollups import HOUR
from coalmine.store.sums.trends import Scope
from coalmine.store.tables.failures import failure_kinds
from coalmine.store.tables.runs import runs

from .failure_kinds import UNSORTED

c, k = runs.c, failure_kinds.c
MOST_RUNS_FOR_USERS = 10_000  # users cannot be added up from the sums, so their runs are read


class UsersTouched(NamedTuple):
    """Whom some failed runs were for."""

    users: int
    runs_without_user: int
    is_partial: bool  # not all the runs could be read, so both figures are the least that they can be

    def format_users(self) -> str:
        """Write the number of users."""
        return f"at least {self.users:,}" if self.is_partial else f"{self.users:,}"


def count_by_kind(tx: Tx, scope: Scope) -> Counter[int]:
    """Return the number of failed runs of each kind, from `since` up to but not including `until`."""
    whole_hours, edges = _split_at_hours(scope)
    counts = _sum_tallies(tx, whole_hours) if whole_hours else Counter()
    for edge in edges:
        counts += _count_rows(tx, edge, _sum_tallies(tx, edge))
    return counts + _count_rows(tx, scope, [UNSORTED])


def count_runs(tx: Tx, scope: Scope) -> int:
    """Return the number of runs, failed or not, from `since` up to but not including `until`."""
    whole_hours, edges = _split_at_hours(scope)
    queries = (select(func.count()).where(*_build_conditions(edge), c.status != "skipped") for edge in edges)
    at_edges = sum(tx.execute(query).scalar_one() for query in queries)
    return at_edges + (trends.sum_all(tx, whole_hours).runs if whole_hours else 0)


def count_users(tx: Tx, scope: Scope, numbers: Collection[int]) -> UsersTouched:
    """Count the users who had a run of one of these kinds, in up to `MOST_RUNS_FOR_USERS` such runs."""
    failed = select(c.user_id).where(*_build_conditions(scope), c.failure_kind.in_(list(numbers)))
    user_id = failed.limit(MOST_RUNS_FOR_USERS + 1).subquery().c.user_id
    users, named, read = tx.execute(select(func.count(user_id.distinct()), func.count(user_id), func.count())).one()
    is_thinned = find_thinned_until(tx, scope.agent, scope.source, scope.since) is not None
    return UsersTouched(users, read - named, is_partial=is_thinned or read > MOST_RUNS_FOR_USERS)


def find_newest_ids(tx: Tx, scope: Scope, numbers: Collection[int]) -> dict[int, str]:
    """Return the id of the newest run of each of these kinds."""
    newest = select(c.id).where(*_build_conditions(scope)).order_by(c.started_at.desc()).limit(1)
    query = select(k.number, newest.where(c.failure_kind == k.number).scalar_subquery())
    found = dict(tx.execute(query.where(k.agent == scope.agent, k.number.in_(list(numbers)))).all())
    if UNSORTED in numbers:
        found[UNSORTED] = tx.scalar(newest.where(c.failure_kind == UNSORTED))
    return {number: run_id for number, run_id in found.items() if run_id}


def find_kind(tx: Tx, agent: str, run_id: str) -> int | None:
    """Return the number of a run's kind, or None if it has not failed or is not stored."""
    number: int | None = tx.scalar(select(c.failure_kind).where(c.agent == agent, c.id == run_id))
    return number


def has_unsorted(tx: Tx, agent: str) -> bool:
    """Say whether any failed run of the agent is still to be sorted into its kind."""
    query = select(c.pk).where(c.agent == agent, c.source.in_(get_args(Source)), c.failure_kind == UNSORTED)
    return tx.scalar(query.limit(1)) is not None


def has_run_before(tx: Tx, scope: Scope, moment: datetime) -> bool:
    """Say whether the scope's agent and source have a run from before this time."""
    extent = series.find_extent(tx, scope.agent, scope.source)
    return extent is not None and extent[0] < moment


def _split_at_hours(scope: Scope) -> tuple[Scope | None, list[Scope]]:
    """Return the whole hours of a scope, which the sums cover, and the parts of an hour at its ends."""
    start = scope.since and datetime.fromtimestamp(ceil(scope.since.timestamp() / HOUR) * HOUR, UTC)
    end = scope.until and datetime.fromtimestamp(scope.until.timestamp() // HOUR * HOUR, UTC)
    if start and end and start >= end:
        return None, [scope]
    edges = [replace(scope, until=start)] if start != scope.since else []
    edges += [replace(scope, since=end)] if end != scope.until else []
    return replace(scope, since=start, until=end), edges


def _sum_tallies(tx: Tx, scope: Scope) -> Counter[int]:
    return Counter({int(named.name): named.tally.n for named in trends.sum_named(tx, scope, "failure")})


def _count_rows(tx: Tx, scope: Scope, numbers: Collection[int]) -> Counter[int]:
    query = select(c.failure_kind, func.count()).where(*_build_conditions(scope), c.failure_kind.in_(list(numbers)))
    return Counter(dict(tx.execute(query.group_by(c.failure_kind)).all())) if numbers else Counter()


def _build_conditions(scope: Scope) -> list[ColumnElement[bool]]:
    return [*scope.conditions, c.rerun.is_(False)]
