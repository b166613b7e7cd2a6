"""Finding incidents, as they stand now or as they stood at an earlier time, and their causes in a few words."""

from datetime import datetime

from coalmine.alerts.cause.explanation import SUSPECTS
from coalmine.alerts.incident import Incident
from coalmine.monitor.project.context import Monitor
from coalmine.store.alerting import alerts


def list_incidents(
    monitor: Monitor, since: datetime | None = None, at: datetime | None = None, agent: str | None = None
) -> list[Incident]:
    """Return the incidents that were open at some time from `since` on: the open ones first, and then the newest.

    With `at`, they are as they stood at that time.
    """
    with monitor.store.read() as tx:
        found = alerts.list_incidents(tx, agent, since=since)
    if at is not None:
        found = [earlier for incident in found if (earlier := incident.rewind(at))]
    return sorted(found, key=lambda incident: not incident.firing)


def list_silenced_incidents(monitor: Monitor) -> list[Incident]:
    """Return the resolved incidents whose silence still holds, and so would hold back a new alert."""
    with monitor.store.read() as tx:
        silenced = alerts.list_silenced(tx, monitor.now())
        ids = dict.fromkeys(alert.incident_id for alert in silenced if alerts.find_latest(tx, alert.topic) == alert)
        return [incident for id in ids if (incident := alerts.get_incident(tx, id)) and not incident.firing]


def find_incident(monitor: Monitor, id: str) -> Incident | None:
    """Return an incident by its own id, or by that of one of its alerts."""
    with monitor.store.read() as tx:
        alert = alerts.get(tx, id)
        return alerts.get_incident(tx, id) or (alerts.get_incident(tx, alert.incident_id) if alert else None)


def describe_cause(incident: Incident) -> str:
    """Return the headline of an incident's explanation, or else the first detail of its leading alert."""
    explanation = incident.explanation
    return explanation.headline if explanation else next(iter(incident.lead.details), "")


def describe_suspect(incident: Incident) -> tuple[str, str] | None:
    """Return the likeliest cause in a few words, and the main evidence for it."""
    explanation = incident.explanation
    if explanation is None:
        return (SUSPECTS[incident.cause], "") if incident.cause in SUSPECTS else None
    suspect = SUSPECTS.get(explanation.cause, "unknown")
    # A stored explanation has its main evidence only in the headline, after the suspect's name.
    return suspect, explanation.headline.partition(f"{suspect}: ")[2] or explanation.headline
