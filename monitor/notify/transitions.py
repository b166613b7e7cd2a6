"""Applying the events of an alert's life. Each change is saved, and its message queued, in the caller's transaction."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import count

from coalmine.alerts import lifecycle, wording
from coalmine.alerts.alert import Alert, Cause, Explanation, Severity, Topic
from coalmine.alerts.incident import Incident
from coalmine.alerts.lifecycle import AlertEvent, Announce, Explain, Fire, Resolve, Reword
from coalmine.monitor.project.context import Monitor
from coalmine.store.alerting import alerts
from coalmine.store.database import Tx

from .delivery import enqueue


def apply(monitor: Monitor, tx: Tx, incident_id: str, event: AlertEvent, *, notify: bool = True) -> Incident:
    """Apply an event to an incident, and return the incident as it then stands. Hold `alerts.lock` around it."""
    now = monitor.now()
    before = alerts.get_incident(tx, incident_id) or Incident(id=incident_id, alerts=())
    incident, occasion = lifecycle.advance(before, event, now, quiet=not notify)
    alerts.save_incident(tx, incident, before)
    if occasion:
        _send(monitor, tx, incident, occasion)
    return incident


def tell_result(monitor: Monitor, tx: Tx, incident_id: str, explanation: Explanation) -> None:
    """Give an incident the explanation that an experiment led to, and send it even if its cause stays the same.

    It also goes to those who acknowledged the incident, since they are the ones looking for the cause.
    """
    incident = apply(monitor, tx, incident_id, Explain(explanation), notify=False)
    if incident.notified_at and not any(alert.is_silenced(monitor.now()) for alert in incident.alerts):
        _send(monitor, tx, incident, "update")


def apply_to_alerts(
    monitor: Monitor, tx: Tx, chosen: Iterable[Alert], make_event: Callable[[Collection[str]], AlertEvent]
) -> list[Alert]:
    """Apply an event, made from the ids of alerts, in each of their incidents. Return the alerts as they then stand."""
    by_incident = defaultdict(list)
    for alert in chosen:
        by_incident[alert.incident_id].append(alert.id)
    return [
        alert
        for incident_id, alert_ids in by_incident.items()
        for alert in apply(monitor, tx, incident_id, make_event(alert_ids)).alerts
        if alert.id in alert_ids
    ]


def fire(
    monitor: Monitor,
    tx: Tx,
    topic: Topic,
    summary: str,
    *,
    severity: Severity = "notice",
    details: Sequence[str] = (),
    cases: Sequence[str] = (),
    cause: Cause = "unknown",
    onset_at: datetime | None = None,
    notify: bool = True,
) -> Alert:
    """Raise an alert that lasts until `resolve`. If it is firing already, only its wording changes."""
    alerts.lock(tx)
    last = alerts.find_latest(tx, topic)
    if last and last.state == "firing":
        [alert] = apply_to_alerts(monitor, tx, [last], lambda _: Reword(last.id, summary, details, cases, cause))
        return alert
    alert = draft(tx, topic, summary, monitor.now(), onset_at)
    alert = replace(alert, severity=severity, details=tuple(details), cases=tuple(cases), cause=cause)
    _open(monitor, tx, alert, notify)
    return alert


def announce(
    monitor: Monitor,
    tx: Tx,
    topic: Topic,
    summary: str,
    *,
    details: Sequence[str] = (),
    cause: Cause = "unknown",
    onset_at: datetime | None = None,
    at: datetime | None = None,
    notify: bool = True,
) -> Alert:
    """Raise a notice of something that happened, and so has nothing to resolve. It is raised once for its time."""
    alerts.lock(tx)
    at = at or monitor.now()
    if known := alerts.get(tx, lifecycle.make_alert_id(topic, at, 0)):
        return known
    alert = replace(draft(tx, topic, summary, at, onset_at), details=tuple(details), cause=cause, resolved_at=at)
    _open(monitor, tx, alert, notify)
    return alert


def resolve(monitor: Monitor, tx: Tx, topic: Topic) -> None:
    """End the alert that is firing on a topic, if there is one."""
    alerts.lock(tx)
    last = alerts.find_latest(tx, topic)
    if last and last.state == "firing":
        resolve_alerts(monitor, tx, [last], monitor.now())


def resolve_alerts(monitor: Monitor, tx: Tx, ended: Iterable[Alert], at: datetime) -> None:
    """End these alerts at a time."""
    apply_to_alerts(monitor, tx, ended, lambda alert_ids: Resolve(alert_ids, at))


def draft(tx: Tx, topic: Topic, summary: str, at: datetime, onset_at: datetime | None) -> Alert:
    """Return a new notice with an id that is still free. It is not saved."""
    attempt = next(each for each in count() if not alerts.get(tx, lifecycle.make_alert_id(topic, at, each)))
    return lifecycle.draft_alert(topic, summary, at, onset_at, alerts.find_latest(tx, topic), attempt)


def _send(monitor: Monitor, tx: Tx, incident: Incident, occasion: wording.Occasion) -> None:
    links = {"Dashboard": f"/incident?id={incident.id}"}
    enqueue(monitor, tx, wording.write_message(incident, links, monitor.now(), occasion), repeat=occasion != "new")


def _open(monitor: Monitor, tx: Tx, alert: Alert, notify: bool) -> None:
    apply(monitor, tx, alert.incident_id, Fire([alert]))
    apply(monitor, tx, alert.incident_id, Announce(), notify=notify)
