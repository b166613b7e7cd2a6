"""What is failing: the kinds of failure of each agent and source, and their trends."""

from collections import Counter
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any

from coalmine.alerts.alert import Alert
from coalmine.alerts.incident import Incident
from coalmine.evals.failures.listing import CountedKind
from coalmine.monitor.alerting.failures import Growth, read_growth
from coalmine.monitor.project.context import Monitor
from coalmine.store.runs import failure_counts, failure_lists
from coalmine.store.runs.failure_counts import UsersTouched
from coalmine.store.runs.failure_lists import FailureList
from coalmine.store.sums import trends

from .incident import find_recovery
from .lookup import list_scopes
from .view import HOUR, View

MOST_PERIODS = 90


@dataclass(frozen=True)
class FailureTrends:
    """The kinds of failure in a view, and their runs in each period."""

    listed: FailureList
    runs: int  # failed or not
    runs_before: int  # in the span of the same length before the view, which the kinds' `before` also counts
    users: UsersTouched
    starts: list[datetime]
    counts: dict[str, list[int]]  # by the kind's id, for each of `starts`


def list_failures(monitor: Monitor, agent: str | None, source: str | None, since: datetime | None) -> list[FailureList]:
    """Return the failures of each agent and source that has any. Sources are never counted together."""
    with monitor.store.read() as tx:
        scopes = list_scopes(monitor, agent, source, since)
        lists = [failure_lists.read_failures(tx, scope, monitor.now()) for scope in scopes]
    return [listed for listed in lists if listed.kinds]


def count_decided(
    monitor: Monitor, agent: str | None, source: str | None, since: datetime | None, until: datetime | None = None
) -> int:
    """Count the runs that are known to have passed or failed."""
    with monitor.store.read() as tx:
        scopes = list_scopes(monitor, agent, source, since)
        return sum(trends.sum_all(tx, replace(scope, until=until)).decided for scope in scopes)


def read_incident_growth(monitor: Monitor, alert: Alert) -> Growth | None:
    """Return the kinds that grew from an alert's onset until its runs recovered, or until now."""
    recovered_at = find_recovery(monitor, alert)
    last_bad_at = recovered_at - timedelta(microseconds=1) if recovered_at else alert.resolved_at
    with monitor.store.read() as tx:
        return read_growth(tx, alert, last_bad_at or max(monitor.now(), alert.fired_at))


def count_incident_users(monitor: Monitor, incident: Incident) -> UsersTouched | None:
    """Count the users whom an incident touched, by its main alert on traffic. Return None if it has none."""
    on_traffic = tuple(alert for alert in incident.alerts if alert.source == "traffic")
    growth = read_incident_growth(monitor, replace(incident, alerts=on_traffic).lead) if on_traffic else None
    return growth.users if growth and growth.kinds else None


def describe_failures(lists: list[FailureList]) -> dict[str, Any]:
    """Return the kinds of these lists as JSON, the commonest first."""
    kinds = [describe_kind(listed, kind) for listed in lists for kind in listed.kinds]
    return {"kinds": sorted(kinds, key=lambda kind: -kind["count"])}


def describe_kind(listed: FailureList, kind: CountedKind) -> dict[str, Any]:
    """Return one kind as JSON."""
    return {
        "id": kind.id,
        "agent": listed.scope.agent,
        "source": listed.scope.source,
        "kind": kind.title,
        "grader": kind.grader or None,
        "tool": kind.tool,
        "tools": dict(kind.tools),
        "count": kind.count,
        "failed": listed.failed,
        "share": kind.count / listed.failed,
        "new": kind.is_new,
        "run_id": listed.run_ids[kind.id],
    }


def read_trends(monitor: Monitor, view: View) -> FailureTrends:
    """Return a view's kinds, beside their counts in the span before it and over time."""
    before = view.since - (view.until - view.since)
    scope = view.scope
    step = view.choose_step(MOST_PERIODS, least=HOUR)
    with monitor.store.read() as tx:
        listed = failure_lists.read_failures(tx, scope, view.until, before)
        runs = failure_counts.count_runs(tx, scope)
        runs_before = failure_counts.count_runs(tx, trends.Scope(view.agent, view.source, before, view.since))
        users = failure_counts.count_users(tx, scope, [number for kind in listed.kinds for number in kind.numbers])
        tallies = trends.sum_named(tx, view.scope, "failure", step=step)
    first = int(view.since.timestamp()) // step * step
    starts = [datetime.fromtimestamp(start, UTC) for start in range(first, int(view.until.timestamp()) + 1, step)]
    ids = {str(number): kind.id for kind in listed.kinds for number in kind.numbers}
    cells: Counter[tuple[str | None, datetime | None]] = Counter()
    for named in tallies:
        cells[ids.get(named.name), named.start] += named.tally.n
    counts = {kind.id: [cells[kind.id, start] for start in starts] for kind in listed.kinds}
    return FailureTrends(listed, runs, runs_before, users, starts, counts)
