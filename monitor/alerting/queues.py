"""Alerts about Coalmine's own work: a queue that has stopped, workers that do not match, a grader that fails."""

from datetime import datetime, timedelta

from coalmine.alerts.alert import Topic
from coalmine.alerts.rules.missing_data import is_grader_failing
from coalmine.core.words import format_time
from coalmine.evals.grader_names import name_own_grade
from coalmine.monitor.notify import transitions
from coalmine.monitor.project.context import Monitor
from coalmine.monitor.project.workers import has_only_other_workers
from coalmine.store.alerting import alerts
from coalmine.store.checkpoints import Checkpoint
from coalmine.store.database import Tx
from coalmine.store.runs import inbox, rounds
from coalmine.store.sums import trends
from coalmine.store.traffic import traces

STUCK_AFTER = timedelta(minutes=10)  # twice the time that a closer look may wait for another process
GRADES_LOOK_BACK = timedelta(hours=1)
WORKERS_DIFFERED = Checkpoint("workers differed", bool)


def check_queues(monitor: Monitor, tx: Tx, agent: str, awake_since: datetime) -> None:
    """Page if the agent's traces or runs have been due for too long, since nothing is watching it meanwhile."""
    now = monitor.now()
    oldest = {
        "traces": (traces.find_oldest_due_time(tx, agent), "its traces have been waiting to become runs"),
        "assessment": (_find_oldest_unassessed(monitor, tx, agent), "its runs have been waiting to be assessed"),
    }
    for queue, (due_at, what) in oldest.items():
        topic = Topic(agent, "monitor", "queue", queue)
        if due_at is None or now - due_at < STUCK_AFTER / 2:
            transitions.resolve(monitor, tx, topic)
        elif now - max(due_at, awake_since) >= STUCK_AFTER:
            summary = f"{agent} is not being watched: {what} since {format_time(due_at)}"
            details = ["Nothing is lost while they wait. The log of `coalmine serve`, or of a worker, says why."]
            transitions.fire(monitor, tx, topic, summary, severity="page", details=details, onset_at=due_at)


def check_workers(monitor: Monitor) -> None:
    """Raise a notice while the workers have another config or release than `serve`, at two checks in a row."""
    if not monitor.store.is_postgres:
        return
    topic, differ = Topic("", "monitor", "workers"), has_only_other_workers(monitor)
    with monitor.store.write() as tx:
        if not differ:
            transitions.resolve(monitor, tx, topic)
        elif WORKERS_DIFFERED.get(tx):  # a restart of all processes takes a moment
            summary = "The workers have another config or release than `serve`, so it handles all traffic itself"
            details = ["Restart them with the same config file and release. They still run canaries and checks."]
            transitions.fire(monitor, tx, topic, summary, details=details)
        WORKERS_DIFFERED.put(tx, value=differ)


def check_own_graders(monitor: Monitor, tx: Tx, agent: str) -> None:
    """Raise a notice for each of the user's graders that leaves most runs ungraded, by hanging or crashing."""
    settings = monitor.config.agents[agent]
    graded = {name_own_grade(reference): 0 for reference in settings.graders}
    ungraded = dict(graded)
    since = monitor.now() - max(GRADES_LOOK_BACK, settings.schedule.interval)
    for source in ("canary", "traffic") if graded else ():
        for row in trends.sum_named(tx, trends.Scope(agent, source, since), "grader"):
            if row.name in graded:
                graded[row.name] += row.tally.n
                ungraded[row.name] += row.tally.missing
    for name in graded:
        if is_grader_failing(graded[name], ungraded[name]):
            total = graded[name] + ungraded[name]
            summary = f"{agent}: the grader {name} left {ungraded[name]:,} of its last {total:,} runs ungraded"
            details = ["Such runs neither pass nor fail. The Runs page shows each one's reason, under 'not graded'."]
            transitions.fire(monitor, tx, Topic(agent, "monitor", "grader", name), summary, details=details)
    for alert in alerts.list_alerts(tx, agent, firing=True):
        if (alert.source, alert.metric) == ("monitor", "grader"):
            name = alert.subject
            is_silent = not (graded.get(name) or ungraded.get(name))
            if is_silent or is_grader_failing(graded[name], ungraded[name]) is False:
                transitions.resolve(monitor, tx, alert.topic)


def _find_oldest_unassessed(monitor: Monitor, tx: Tx, agent: str) -> datetime | None:
    """Return since when a round or a late value has been due."""
    now = monitor.now()
    if due := rounds.list_due(tx, agent, now, 1):
        return due[0].closes_at
    arrived_at = inbox.find_oldest_late(tx, agent)
    if arrived_at is None or any(rounds.has_open(tx, agent, source, now) for source in ("canary", "traffic")):
        return None
    return arrived_at + monitor.config.agents[agent].schedule.interval
