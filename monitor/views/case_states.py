"""The state of each case at the end of a view. It does not depend on where the view starts."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Literal, get_args

from coalmine.alerts.alert import Alert
from coalmine.alerts.incident import ON_RUNS
from coalmine.core.errors import InputError
from coalmine.core.grade import NOT_DETERMINISTIC
from coalmine.core.metrics import find_metric
from coalmine.evals.stats.steadiness import Counts, SteadinessKind, classify_steadiness
from coalmine.monitor.project.context import Monitor
from coalmine.store.sums import series, trends
from coalmine.store.sums.series import CasePeriod

from .incident_list import list_incidents
from .view import HOUR, View, floor_to_hour

CaseKind = SteadinessKind | Literal["not run", "removed"]
KINDS: tuple[CaseKind, ...] = (*get_args(SteadinessKind), "not run", "removed")  # the worst first
HISTORY, FEWEST_ROUNDS = timedelta(days=14), 30  # a state rests on whichever is longer


@dataclass(frozen=True)
class CaseCondition:
    """How a case stands, and why."""

    kind: CaseKind
    broken_since: datetime | None = None  # None also for a case that broke before its history begins
    since_break: Counts = (0, 0)  # of a break that is older than the history, only the latest results
    is_in_alert: bool = False  # whether a firing alert names it


def read_case_states(monitor: Monitor, view: View, case_keys: Iterable[str]) -> dict[str, CaseCondition]:
    """Return the state of each of these cases, from its recent results and the alerts that name it."""
    recent, history = _read_history(monitor, view)
    states = {key: _classify(periods) for key, periods in history.items()}
    if never_passed := [key for key, state in states.items() if state.kind == "always failing"]:
        with monitor.store.read() as tx:
            groups = trends.sum_groups(tx, replace(view.scope, since=None), ("case_key", "case_hash"))
        passed = {(group.case_key, group.case_hash) for group in groups if group.totals.passes}
        states |= {key: CaseCondition("broken") for key in never_passed if (key, history[key][-1].case_hash) in passed}
    for alert in _list_alerts_on_failures(monitor, view, recent.since):
        # An alert on traffic with one segment names none.
        for key in set(alert.cases or (states if len(states) == 1 else ())) & states.keys():
            states[key] = _follow_alert(states[key], history[key], alert)
    removed = _find_removed(monitor, view, history, keys := list(case_keys))
    return {
        key: CaseCondition("removed") if key in removed else states.get(key, CaseCondition("not run")) for key in keys
    }


def keep_latest_edition(periods: Iterable[CasePeriod]) -> dict[str, list[CasePeriod]]:
    """Return each case's periods, without those from before its last edit."""
    by_case = defaultdict(list)
    for period in periods:
        by_case[period.case_key].append(period)
    latest = {key: max(own, key=lambda period: period.last_at).case_hash for key, own in by_case.items()}
    return {key: [period for period in own if period.case_hash == latest[key]] for key, own in by_case.items()}


def _read_history(monitor: Monitor, view: View) -> tuple[View, dict[str, list[CasePeriod]]]:
    """Return the span that states rest on, and each case's results in it: by hour, and at the end by round."""
    with monitor.store.read() as tx:
        last, first = (
            series.find_start_rounds_back(tx, view.agent, view.source, view.until, count) or view.until
            for count in (1, FEWEST_ROUNDS)
        )
        recent = replace(view, since=floor_to_hour(min(first, last - HISTORY)))
        # Within an hour, the sums do not say whether the failures came first or last.
        by_round_from = floor_to_hour(last) - timedelta(hours=1)
        by_round_until = min(view.until, by_round_from + timedelta(hours=2))
        periods = series.sum_cases(tx, replace(recent.scope, until=by_round_from), HOUR)
        periods += series.sum_cases_by_round(tx, replace(view.scope, since=by_round_from, until=by_round_until))
        if by_round_until < view.until:
            periods += series.sum_cases(tx, replace(view.scope, since=by_round_until), HOUR)
    return recent, keep_latest_edition(periods)


def _classify(periods: Sequence[CasePeriod]) -> CaseCondition:
    found = classify_steadiness([(period.passes, period.decided) for period in periods])
    if found.broke_in is None:
        return CaseCondition(found.kind)
    return _break_at(periods, datetime.fromtimestamp(periods[found.broke_in].first_at, UTC))


def _break_at(periods: Sequence[CasePeriod], since: datetime) -> CaseCondition:
    later = [period for period in periods if period.last_at >= int(since.timestamp())]
    return CaseCondition("broken", since, (sum(each.passes for each in later), sum(each.decided for each in later)))


def _follow_alert(state: CaseCondition, periods: Sequence[CasePeriod], alert: Alert) -> CaseCondition:
    """Return a state that agrees with an alert that names the case."""
    if alert.resolved_at is None:
        return replace(
            state if state.kind == "always failing" else _break_at(periods, alert.onset_at), is_in_alert=True
        )
    was_edited_since = periods[0].first_at >= alert.resolved_at.timestamp()
    return (
        CaseCondition("recovered") if state.kind == "steady" and not (alert.accepted_at or was_edited_since) else state
    )


def _list_alerts_on_failures(monitor: Monitor, view: View, since: datetime) -> list[Alert]:
    """Return the alerts since a time that say that the view's runs fail more often."""
    incidents = list_incidents(monitor, since, view.pinned_at, view.agent)
    return [
        alert
        for incident in incidents
        for alert in incident.alerts
        if (alert.agent, alert.source) == (view.agent, view.source) and alert.rule in ON_RUNS
        if (metric := find_metric(alert.series)).of_failures
        or (metric.grader is not None and metric.grader not in NOT_DETERMINISTIC)
    ]


def _find_removed(monitor: Monitor, view: View, history: dict[str, list[CasePeriod]], keys: list[str]) -> set[str]:
    """Return the cases that are no longer in the suite. In a pinned view, one that was still being run is not."""
    if view.source == "traffic" or not monitor.config.agents[view.agent].golden:
        return set()
    try:
        removed = set(keys) - {case.task_id for case in monitor.load_cases(view.agent)}
    except InputError:  # the file has a notice of its own
        return set()
    if view.is_pinned and history:
        last = max(periods[-1].last_at for periods in history.values())
        still_run = last - monitor.config.agents[view.agent].schedule.interval.total_seconds() / 2
        removed -= {key for key, periods in history.items() if periods[-1].last_at >= still_run}
    return removed
