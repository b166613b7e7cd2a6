"""Reading how each case usually fares, and what it costs."""

from collections.abc import Sequence
from datetime import datetime

from coalmine.alerts.alert import Alert
from coalmine.core.metrics import find_metric
from coalmine.evals.gate.pass_counts import PassCount
from coalmine.evals.spending.menu import Menu, TrackRecord
from coalmine.monitor.alerting.watches import list_cases_broken_by_deploy
from coalmine.monitor.project.context import Monitor
from coalmine.store.alerting import alerts
from coalmine.store.runs import case_history

RUNS_FOR_RATES, RUNS_FOR_PRICES = 100, 5  # the latest ones, for each case on average


def read_menu(monitor: Monitor, agent: str, before: datetime | None = None) -> Menu:
    """Return the agent's cases with their track records, from the canary runs that began before a time.

    Runs during an incident are left out, and so are those from before a level that a person has accepted.
    """
    cases = monitor.load_cases(agent)
    with monitor.store.read() as tx:
        troubles = list(filter(is_about_failures, alerts.list_alerts(tx, agent)))
        spans = [(alert.onset_at, alert.resolved_at) for alert in troubles if not alert.accepted_at]
        starts = {case.task_id: _find_start(case.task_id, troubles) for case in cases}
        counts = {
            since: case_history.count_outcomes(tx, agent, RUNS_FOR_RATES * len(cases), since, before, spans)
            for since in set(starts.values())
        }
        costs = case_history.average_costs(tx, agent, RUNS_FOR_PRICES * len(cases))
    records = []
    for case in cases:
        passed, graded, ungraded = counts[starts[case.task_id]].get((case.task_id, case.hash), (0, 0, 0))
        records.append(
            TrackRecord(case.task_id, PassCount(passed, graded), costs.get(case.task_id), case.critical, ungraded)
        )
    return Menu(records)


def _find_start(task_id: str, troubles: Sequence[Alert]) -> datetime | None:
    """Return when a case's latest accepted level began. A deploy that broke some cases left the others alone."""
    accepted = (alert for alert in troubles if alert.accepted_at)
    own = (alert for alert in accepted if task_id in (list_cases_broken_by_deploy(alert) or [task_id]))
    return max((alert.onset_at for alert in own), default=None)


def is_about_failures(alert: Alert) -> bool:
    """Say whether an alert says that canaries fail more often than they used to."""
    is_fall = alert.source == "canary" and alert.rule in ("drift", "outage", "rollout")
    return is_fall and find_metric(alert.metric).of_failures
