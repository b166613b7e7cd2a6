"""The page about a deploy that made the agent worse, from its start to its end."""

from dataclasses import replace

from coalmine.alerts.alert import Alert, Topic
from coalmine.alerts.lifecycle import Announce, Fire, Join
from coalmine.core.words import quote, shorten_version
from coalmine.evals.experiments.deploy_ruling import MOST_RUNS, USUAL_RUNS, DeployRun, DeployTest, Ruling
from coalmine.monitor.alerting.experiments import blame_deploy, explain_with_experiments
from coalmine.monitor.alerting.failures import add_example
from coalmine.monitor.alerting.watches import is_from_deploy
from coalmine.monitor.canaries.menus import is_about_failures, read_menu
from coalmine.monitor.notify import transitions
from coalmine.monitor.project.context import Monitor
from coalmine.store.alerting import alerts
from coalmine.store.alerting.deploys import Deploy
from coalmine.store.database import Tx
from coalmine.store.runs import case_history


def raise_regression(monitor: Monitor, tx: Tx, deploy: Deploy, ruling: Ruling, run_id: str | None) -> Deploy:
    """Page about a deploy, and return it with its alert. If the agent was worse before it, the deploy is not blamed."""
    alerts.lock(tx)
    troubles = list(filter(is_about_failures, alerts.list_alerts(tx, deploy.agent, firing=True)))
    earlier = [alert for alert in troubles if alert.fired_at < deploy.at]
    named = {task_id for alert in earlier for task_id in alert.cases}
    has_broken_others = ruling.after == 0 and all(alert.cases for alert in earlier) and not named >= set(ruling.cases)
    if earlier and not has_broken_others:
        return replace(deploy, reason=f"{deploy.reason}; incident {earlier[0].incident_id} began before this deploy")

    topic = Topic(deploy.agent, "canary", "pass_rate", shorten_version(deploy.version), "rollout")
    summary = f"{deploy.agent}: the deploy of {quote(shorten_version(deploy.version))} is a regression: {ruling.reason}"
    alert = replace(
        transitions.draft(tx, topic, summary, monitor.now(), deploy.at),
        severity="page",
        cause="commit",
        before=ruling.before,
        after=ruling.after,
        n=ruling.n,
        cases=tuple(ruling.cases),
        run_id=run_id,
    )
    alert = add_example(tx, alert)
    if during_test := [each for each in troubles if each not in earlier]:  # the watch was first
        incident = transitions.apply(monitor, tx, during_test[0].incident_id, Join([alert]))
        transitions.tell_result(
            monitor, tx, incident.id, explain_with_experiments(monitor, tx, incident, monitor.now())
        )
    else:
        transitions.apply(monitor, tx, alert.incident_id, Fire([alert], blame_deploy(alert)))
        transitions.apply(monitor, tx, alert.incident_id, Announce())
    return replace(deploy, alert_id=alert.id)


def resolve_regressions(monitor: Monitor, tx: Tx, agent: str) -> None:
    """End the pages about the agent's earlier deploys, since a later one has passed its test."""
    alerts.lock(tx)
    transitions.resolve_alerts(monitor, tx, _list_firing(tx, agent), monitor.now())


def check_recoveries(monitor: Monitor) -> None:
    """End the page about a deploy once the canaries do well again, as after a rollback that nobody announced."""
    with monitor.store.read() as tx:
        firing = [alert for alert in _list_firing(tx, None) if alert.agent in monitor.config.agents]
    for alert in filter(lambda each: _has_recovered(monitor, each), firing):
        with monitor.store.write() as tx:
            alerts.lock(tx)
            transitions.resolve_alerts(monitor, tx, [alert], monitor.now())


def _has_recovered(monitor: Monitor, alert: Alert) -> bool:
    """Say whether the watch saw the same fall and its end, or the latest runs would pass a deploy's test."""
    with monitor.store.read() as tx:
        incident = alerts.get_incident(tx, alert.incident_id)
    of_watch = [each for each in (incident.alerts if incident else ()) if not is_from_deploy(each)]
    if of_watch := [each for each in of_watch if each.agent == alert.agent and is_about_failures(each)]:
        return all(each.resolved_at for each in of_watch)
    menu = read_menu(monitor, alert.agent, alert.onset_at)
    enough = max(USUAL_RUNS, 3 * len(menu.task_ids))
    with monitor.store.read() as tx:
        latest = case_history.list_between(tx, alert.agent, alert.fired_at, None, max(enough, MOST_RUNS))
    if not menu.task_ids:
        return False
    # One lucky pass among the failures of a broken case is no recovery.
    last_results = {run.case_key: run.passed for run in reversed(latest)}
    if alert.after == 0 and not all(last_results.get(task_id) for task_id in alert.cases if task_id in menu.prices):
        return False
    results = [DeployRun(run.case_key, run.passed) for run in latest]
    # A flaky suite may need more runs than the latest few.
    rulings = (DeployTest(menu, some).rule() for some in (results[:enough], results))
    return len(results) >= enough and any(ruling.verdict == "ok" for ruling in rulings)


def _list_firing(tx: Tx, agent: str | None) -> list[Alert]:
    return list(filter(is_from_deploy, alerts.list_alerts(tx, agent, firing=True)))
