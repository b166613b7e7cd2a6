"""Alerts about missing data: rounds that do not run, traffic that has stopped, a judge that gives no verdicts."""

from datetime import datetime, timedelta

from coalmine.alerts.alert import Topic
from coalmine.alerts.rules import missing_data
from coalmine.core import words
from coalmine.monitor import reserve
from coalmine.monitor.config import AgentConfig
from coalmine.monitor.notify import transitions
from coalmine.monitor.project.context import Monitor
from coalmine.monitor.project.trial_length import find_longest_trial
from coalmine.store.alerting import alerts
from coalmine.store.checkpoints import Checkpoint
from coalmine.store.database import Tx
from coalmine.store.runs import activity, rounds

from .queues import check_own_graders, check_queues

MISSED_ROUNDS = 3
BREAK = timedelta(minutes=5)  # a longer pause between two checks means that the monitor itself was off
LONGEST_USUAL_QUIET = timedelta(days=3)  # a weekend
LONGEST_SAVING = timedelta(days=1)  # a canary budget that buys no run in this time watches nothing
AWAKE = Checkpoint("silence", tuple[datetime, datetime])  # since when the monitor has run, and its last check


def check_staleness(monitor: Monitor) -> None:
    """Raise or resolve the alerts about each agent's missing canaries, traffic, grades and verdicts."""
    now = monitor.now()
    with monitor.store.write() as tx:
        alerts.lock(tx)
        awake_since = _note_awake(tx, now)
        for agent in monitor.config.agents:
            _check_rounds(monitor, tx, agent, awake_since, now)
            _check_traffic(monitor, tx, agent, now)
            check_queues(monitor, tx, agent, awake_since)
            _check_judge(monitor, tx, agent)
            check_own_graders(monitor, tx, agent)


def check_without_serving(monitor: Monitor) -> None:
    """Check for missing data after rounds that were run by hand or from cron.

    Traffic is left out, since no server is there to receive it.
    """
    now = monitor.now()
    with monitor.store.write() as tx:
        alerts.lock(tx)
        for agent in monitor.config.agents:
            _check_rounds(monitor, tx, agent, now, now)
            _check_judge(monitor, tx, agent)
            check_own_graders(monitor, tx, agent)


def compute_overdue_time(monitor: Monitor, tx: Tx, agent: str, last: datetime) -> datetime:
    """Return when canaries that last ran at this time count as stopped.

    A run is stored when it ends, so the longest trial is waited for. A tick that saved up for a run was not missed.
    """
    settings = monitor.config.agents[agent]
    account = reserve.ACCOUNT.get(tx, agent) if settings.canary_budget_usd else None
    if account and account.saving_at:
        last = max(last, min(account.saving_at, last + LONGEST_SAVING))
    schedule = monitor.config.resolve_schedule(agent)
    for _ in range(MISSED_ROUNDS):
        last = schedule.find_next_slot(last)
    return last + find_longest_trial(monitor, agent)


def has_traffic_stopped(tx: Tx, agent: str, settings: AgentConfig, last: datetime, now: datetime) -> bool:
    """Say whether the time since the last run of traffic is unusually long for this agent."""
    now -= settings.traffic.settle
    if now - last < 2 * settings.schedule.interval:
        return False
    history = activity.list_volumes(tx, agent, "traffic", last - missing_data.LOOK_BACK)
    return missing_data.has_traffic_stopped(history, last, now, settings.schedule.interval)


def _note_awake(tx: Tx, now: datetime) -> datetime:
    """Record this check, and return since when the monitor has run without a break.

    After a restart the scheduler gets time to run a round. That the monitor was off is reported by the missing
    heartbeat, and not here.
    """
    since, checked = AWAKE.get(tx) or (now, now)
    since = now if now - checked > BREAK else since
    AWAKE.put(tx, value=(since, now))
    return since


def _check_rounds(monitor: Monitor, tx: Tx, agent: str, awake_since: datetime, now: datetime) -> None:
    settings, topic = monitor.config.agents[agent], Topic(agent, "canary", "stale")
    last = activity.find_last_run_time(tx, agent, "canary")
    if not settings.has_canaries or (last and now < compute_overdue_time(monitor, tx, agent, last)):
        transitions.resolve(monitor, tx, topic)
        return
    out_of_money = any(
        alert.metric == "budget" and alert.subject in ("cap", "canaries")
        for alert in alerts.list_alerts(tx, "", since=now - MISSED_ROUNDS * settings.schedule.interval)
    )
    if now >= compute_overdue_time(monitor, tx, agent, awake_since) and not out_of_money:
        summary = f"{agent}: no canary has run since {words.format_time(last or awake_since)}"
        details = [
            f"A round is due every {words.format_duration(settings.schedule.interval)}. The log says why it is delayed."
        ]
        if (account := reserve.ACCOUNT.get(tx, agent)) and account.saving_at and settings.canary_budget_usd:
            details = ["Its canary_budget_usd has not been enough for another run. Raise it."]
        transitions.fire(monitor, tx, topic, summary, severity="page", details=details, onset_at=last or awake_since)


def _check_traffic(monitor: Monitor, tx: Tx, agent: str, now: datetime) -> None:
    topic = Topic(agent, "traffic", "stale")
    round = rounds.find_latest(tx, agent, "traffic")
    last = activity.find_last_run_time(tx, agent, "traffic")
    if round is None or last is None or (round.imported and now - last > LONGEST_USUAL_QUIET):
        return
    alert = alerts.find_latest(tx, topic)
    if alert and alert.state == "firing":
        if last > alert.onset_at:
            transitions.resolve(monitor, tx, topic)
    elif has_traffic_stopped(tx, agent, monitor.config.agents[agent], last, now):
        summary = f"{agent}: no traffic has arrived since {words.format_time(last)}"
        transitions.fire(monitor, tx, topic, summary, details=["That is unusually long for this agent."], onset_at=last)


def _check_judge(monitor: Monitor, tx: Tx, agent: str) -> None:
    """Raise or resolve the notice that the judge leaves too many of the latest runs ungraded."""
    topic = Topic(agent, "judge", "stale")
    recent = [each for source in ("canary", "traffic") for each in activity.count_verdicts(tx, agent, source, 100)]
    newest_first = sorted((each for each in recent if any(each[1:])), reverse=True)
    graded = ungraded = 0
    for rounds_used, (start, verdicts, failures) in enumerate(newest_first, 1):
        graded += verdicts
        ungraded += failures
        if rounds_used >= 2 and graded + ungraded >= missing_data.FEWEST_GRADES:
            failing = missing_data.is_grader_failing(graded, ungraded)
            if failing and monitor.config.resolve_judge(agent):
                summary = f"{agent}: the judge left {ungraded:,} of its last {graded + ungraded:,} runs ungraded"
                details = ["Ungraded runs count in no rate, so a drop that only the judge can see would be missed."]
                transitions.fire(monitor, tx, topic, summary, details=details, onset_at=start)
            elif failing is False or not monitor.config.resolve_judge(agent):
                transitions.resolve(monitor, tx, topic)
            return
