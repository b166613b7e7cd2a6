"""Notices about records that are refused. A sender rarely shows our answer to anyone, so they would be lost unseen."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

from coalmine.alerts.alert import Topic
from coalmine.core.words import quote
from coalmine.monitor.notify import transitions
from coalmine.monitor.project.context import Monitor
from coalmine.store.alerting import alerts
from coalmine.store.checkpoints import Checkpoint
from coalmine.store.database import Tx
from coalmine.store.traffic import unassessed

UNKNOWN_AGENT, REFUSED, NO_RUN = "unknown_agent", "refused", "feedback"
MOST_UNKNOWN_AGENTS = 10  # that have a notice at a time
ENDS_AFTER = timedelta(days=1)  # without a refusal
LAST_REFUSED_AT = Checkpoint("refused {}", datetime)  # by the id of the notice


def report_unknown_agents(monitor: Monitor, tx: Tx, names: Iterable[str]) -> None:
    """Raise a notice for each of these names, which runs gave and no agent has. The name may be empty."""
    if not (wanted := sorted(set(names))):
        return
    alerts.lock(tx)
    told = {alert.subject for alert in alerts.list_alerts(tx, "", firing=True) if alert.metric == UNKNOWN_AGENT}
    fresh = [name for name in wanted if name not in told][: max(0, MOST_UNKNOWN_AGENTS - len(told))]
    known = monitor.config.only_agent or f"one of {', '.join(monitor.config.agents)}"
    advice = f"Have the sender set `agent` to {quote(known)}, or add its name to `agents`."
    for name in [*told.intersection(wanted), *fresh]:
        summary = f"Runs of {name!r} are refused, because no agent has that name"
        if not name:
            summary = "Runs that name no agent are refused, because several agents are configured"
        _report(monitor, tx, Topic("", "monitor", UNKNOWN_AGENT, name), summary, [advice])


def report_refusal(monitor: Monitor, tx: Tx, agent: str, cause: str) -> None:
    """Raise a notice that records or whole requests are refused. The agent is "" where it is not known."""
    summary = "Some of what is sent cannot be read or is too large, and is not assessed"
    if agent:
        summary = f"{agent}: some of what it sends cannot be read or is too large, and is not assessed"
    details = [f"The latest cause: {quote(cause)}", "The metric coalmine_unassessed_total counts it."]
    _report(monitor, tx, Topic(agent, "monitor", REFUSED), summary, details)


def report_unwanted_environment(monitor: Monitor, tx: Tx, cause: str) -> None:
    """Raise a notice that runs are refused because no agent takes their environment."""
    details = [f"The latest cause: {quote(cause)}", "To watch them, add an agent whose `traffic` names it."]
    _report(monitor, tx, Topic("", "monitor", REFUSED, "environment"), "Runs of some environment are refused", details)


def record_refused_request(monitor: Monitor, cause: str) -> None:
    """Count a request that was refused whole and for good, and raise the notice."""
    agent = monitor.config.only_agent or ""
    with monitor.store.write() as tx:
        unassessed.count(tx, agent, "refused_request", 1)
        report_refusal(monitor, tx, agent, cause)


def report_feedback_without_run(monitor: Monitor, tx: Tx, agent: str) -> None:
    """Raise a notice that scores or labels were given up, because no run with their id came."""
    summary = f"{agent + ': some' if agent else 'Some'} scores or labels were dropped, because their runs never came"
    details = ["Feedback must have the `id` of its run. For a run that is made from a trace, that is the trace's id."]
    _report(monitor, tx, Topic(agent, "monitor", NO_RUN), summary, details)


def check_refusals(monitor: Monitor) -> None:
    """Resolve the notices of refusals that have stopped, and those of names that are now agents."""
    with monitor.store.write() as tx:
        alerts.lock(tx)
        for alert in alerts.list_alerts(tx, firing=True):
            if alert.source == "monitor" and alert.metric in (UNKNOWN_AGENT, REFUSED, NO_RUN):
                last = LAST_REFUSED_AT.get(tx, alert.id) or alert.fired_at
                if alert.subject in monitor.config.agents or monitor.now() - last >= ENDS_AFTER:
                    transitions.resolve(monitor, tx, alert.topic)
                    LAST_REFUSED_AT.remove(tx, alert.id)


def _report(monitor: Monitor, tx: Tx, topic: Topic, summary: str, details: Sequence[str]) -> None:
    alert = transitions.fire(monitor, tx, topic, summary, details=details)
    LAST_REFUSED_AT.put(tx, alert.id, value=monitor.now())
