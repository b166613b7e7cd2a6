"""Turning one round's decision into alerts, incidents and messages."""

from bisect import bisect_right
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from coalmine.alerts.alert import Alert
from coalmine.alerts.change import Change
from coalmine.alerts.incident import TOGETHER, Incident, find_incident_to_join, is_another_fault
from coalmine.alerts.lifecycle import Announce, Explain, Fire, Join, Worsen, assign_cause
from coalmine.alerts.watch import Decision, Firing, Trouble
from coalmine.core.metrics import TOOL_MIX
from coalmine.monitor.notify import transitions
from coalmine.monitor.project.context import Monitor
from coalmine.store.alerting import alerts
from coalmine.store.database import Tx

from . import watches
from .drafts import AlertDraft, draft_alert
from .experiments import explain_with_experiments
from .explain import LOOKAHEAD, explain
from .portions import Portion

EXPLAIN_FOR = timedelta(days=1)  # later evidence says nothing about an incident's onset


@dataclass(frozen=True)
class AssessedPortion:
    """A portion, and what its watch decided about it."""

    agent: str
    portion: Portion
    decision: Decision
    live: bool  # neither imported nor replayed


def update_alerts(
    monitor: Monitor, tx: Tx, assessed: AssessedPortion, *, notify: bool, ignoring: Collection[str] = ()
) -> None:
    """Bring the agent's alerts in line with one round. Those in `ignoring`, and their incidents, are left alone."""
    agent, at, decision = assessed.agent, assessed.portion.at, assessed.decision

    if not (decision.changes or alerts.has_firing(tx, agent)):
        return  # as in most rounds

    def list_open(of_agent: str | None) -> list[Incident]:
        found = alerts.list_incidents(tx, of_agent, firing=True)
        return [incident for incident in found if not any(alert.id in ignoring for alert in incident.alerts)]

    # 1. Resolve what no longer fires. That includes the alerts on metrics and limits that have left the config.
    before = list_open(agent)
    watched = [
        alert
        for incident in before
        for alert in incident.firing
        if alert.agent == agent and watches.is_watched_by(alert, assessed.portion.stream)
    ]
    lasting = [alert for alert in watched if _is_lasting(alert, watched, decision.firing.get(_name_trouble(alert)))]
    transitions.resolve_alerts(monitor, tx, [alert for alert in watched if alert not in lasting], at)

    # 2. Look again at the cause of each incident that is still young. In history, no probe will add to the evidence.
    if before and assessed.portion.round:
        last_look = LOOKAHEAD * monitor.config.agents[agent].schedule.interval
        young = [each for each in list_open(agent) if assessed.live or at - each.lead.fired_at <= last_look]
        explain_again(monitor, tx, agent, young, at, notify=notify)

    # 3. Announce an incident that began in imported history, or under a silence, if this round shows no recovery.
    untold = {incident.id for incident in before if not incident.notified_at}
    worse = [alert for alert in lasting if not decision.firing[_name_trouble(alert)].is_recovering]
    to_announce = [alert.incident_id for alert in worse if alert.incident_id in untold]

    # 4. Raise what has shifted, fired, worsened or improved. Behaviour comes first, since it is evidence for the rest.
    def draft(kind: str) -> list[AlertDraft]:
        return [draft_alert(tx, agent, assessed.portion, it) for it in decision.changes if it.kind == kind]

    for change, alert in draft("shifted"):
        to_announce += _tell_shift(monitor, tx, change, alert)
    if fired := [each for each in draft("fired") if all(each.alert.topic != other.topic for other in lasting)]:
        to_announce.append(_fire(monitor, tx, fired, list_open(None), at))
    for change, latest in draft("worsened"):
        if earlier := [alert for alert in lasting if alert.topic == latest.topic]:
            first = max(earlier, key=lambda alert: alert.fired_at)
            further = explain(monitor, tx, [latest], at)
            if first.cause != "judge" and is_another_fault(first.explanation, further, change.among is not None):
                others = [each for each in list_open(None) if each.id not in {it.incident_id for it in earlier}]
                to_announce.append(_fire(monitor, tx, [AlertDraft(change, latest)], others, at))
            else:
                worsen = Worsen(first.id, latest, further if first.cause == "judge" else None)
                transitions.apply(monitor, tx, first.incident_id, worsen, notify=notify)
    for _, alert in draft("improved"):
        to_announce.append(transitions.apply(monitor, tx, alert.incident_id, Fire([alert])).id)

    # 5. Send each new incident once, with all that the round has added to it.
    for incident_id in dict.fromkeys(to_announce):
        transitions.apply(monitor, tx, incident_id, Announce(), notify=notify)


def explain_again(
    monitor: Monitor, tx: Tx, agent: str, incidents: Sequence[Incident], at: datetime, *, notify: bool
) -> None:
    """Work out again, from all that is known by `at`, the cause of each young incident that the agent leads."""
    for incident in incidents:
        if at - incident.fired_at <= EXPLAIN_FOR and incident.lead.agent == agent and incident.lead.rule != "check":
            explanation = explain_with_experiments(monitor, tx, incident, at)
            transitions.apply(monitor, tx, incident.id, Explain(explanation), notify=notify)


def _fire(monitor: Monitor, tx: Tx, drafts: Sequence[AlertDraft], others: list[Incident], at: datetime) -> str:
    """Put one round's new alerts into an open incident that began with them, or else a new one. Return its id."""
    fired = [each.alert for each in drafts]
    explanation = explain(monitor, tx, fired, at)
    fired = assign_cause(fired, explanation.cause)
    lead = Incident(id="", alerts=tuple(fired)).lead
    if all(each.change.streak for each in drafts):  # a case that kept failing before an incident is no part of it
        others = [each for each in others if each.onset_at <= lead.onset_at + TOGETHER]
    if joined := find_incident_to_join(lead, others):
        return transitions.apply(monitor, tx, joined.id, Join(fired)).id
    return transitions.apply(monitor, tx, lead.incident_id, Fire(fired, explanation)).id


def _tell_shift(monitor: Monitor, tx: Tx, change: Change, alert: Alert) -> list[str]:
    """Raise a notice of behaviour, and return the id of its incident if that is new.

    One change often shows in several figures, some later than others. Those join the first, and are not sent again.
    """
    same = [
        each
        for each in alerts.list_alerts(tx, alert.agent, since=alert.onset_at)
        if each.rule == "behaviour" and each.source == alert.source
        if each.topic != alert.topic or each.subject == TOOL_MIX
    ]
    if not same:
        explanation = explain(monitor, tx, [alert], alert.fired_at, change.metric)
        fire = Fire([replace(alert, cause=explanation.cause)], explanation)
        return [transitions.apply(monitor, tx, alert.incident_id, fire).id]
    if all(each.topic != alert.topic for each in same):
        transitions.apply(monitor, tx, same[0].incident_id, Fire([replace(alert, cause=same[0].cause)]))
    return []


def _name_trouble(alert: Alert) -> Trouble:
    return Trouble(alert.rule, alert.series, alert.subject if alert.rule == "rollout" else "")


def _is_lasting(alert: Alert, watched: Sequence[Alert], firing: Firing | None) -> bool:
    """Say whether an alert's trouble goes on. Where one metric has several alerts, each has the falls of its time."""
    if firing is None or not firing.fall_times:
        return firing is not None
    starts = sorted(other.fired_at for other in watched if other.topic == alert.topic)
    return any(alert.fired_at == starts[max(bisect_right(starts, time) - 1, 0)] for time in firing.fall_times)
