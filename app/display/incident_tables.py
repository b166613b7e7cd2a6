"""How incidents are shown, on the dashboard and in the report."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime, timedelta, tzinfo

from coalmine.alerts.alert import Alert
from coalmine.alerts.incident import Incident
from coalmine.core.words import format_duration
from coalmine.monitor.alerting.failures import EXAMPLE
from coalmine.monitor.views.incident_list import describe_cause

from .cells import Cell, Table, format_clock, localise_times, make_tag, make_time_cell
from .tables import Link


def localise_incident(incident: Incident, zone: tzinfo) -> Incident:
    """Return an incident whose sentences give their times in `zone`. They are stored with times in UTC."""

    def convert(*lines: str) -> tuple[str, ...]:
        near = incident.fired_at
        return tuple(line if line.startswith(EXAMPLE) else localise_times(line, zone, near) for line in lines)

    def convert_alert(alert: Alert) -> Alert:
        return replace(alert, summary=convert(alert.summary)[0], details=convert(*alert.details))

    if why := incident.explanation:
        why = replace(
            why,
            headline=convert(why.headline)[0],
            evidence_for=convert(*why.evidence_for),
            evidence_against=convert(*why.evidence_against),
            candidates=convert(*why.candidates),
        )
    return replace(incident, alerts=tuple(map(convert_alert, incident.alerts)), explanation=why)


def list_incident_tags(incident: Incident, now: datetime, zone: tzinfo) -> list[Cell]:
    """List the tags for an incident's state, the main one first. A silence is listed for as long as it lasts."""
    if incident.firing:
        tags = [make_tag("firing" if incident.severity == "page" else "notice")]
    elif any(alert.accepted_at for alert in incident.alerts):
        tags = [make_tag("accepted")]
    else:
        tags = [make_tag("resolved" if incident.severity == "page" else "past notice")]
    if acknowledged := [alert for alert in incident.firing if alert.acknowledged_at]:
        is_whole = len(acknowledged) == len(incident.firing)
        tags.append(Cell("acknowledged" if is_whole else "partly acknowledged", tone="info"))
    if ends := [alert.silenced_until for alert in incident.alerts if alert.silenced_until and alert.is_silenced(now)]:
        partly = "" if all(alert.is_silenced(now) for alert in incident.firing) else "partly "
        tags.append(Cell(f"{partly}silenced until {format_clock(max(ends), zone)}", tone="info"))
    return tags


def describe_duration(incident: Incident, now: datetime) -> str:
    """Return how long an incident has lasted since its onset. A notice that ended as it fired gets a dash."""
    if incident.resolved_at == incident.fired_at and incident.severity == "notice":
        return "–"
    end = incident.resolved_at or now
    length = format_duration(max(end - incident.onset_at, timedelta()))
    return f"{length} so far" if incident.firing else length


def make_state_cell(incident: Incident, now: datetime, zone: tzinfo) -> Cell:
    """Return one cell for all of an incident's tags."""
    state, *others = list_incident_tags(incident, now, zone)
    return replace(state, aside=", ".join(tag.text for tag in others))


def tabulate_incidents(incidents: Iterable[Incident], now: datetime, zone: tzinfo, link: Link) -> Table:
    """Return a table of incidents, with the state, cause, onset and duration of each."""
    rows = [
        [
            make_state_cell(incident, now, zone),
            Cell(incident.summary, describe_cause(incident), link(incident.id), is_message=True),
            Cell("–" if (incident.severity, incident.cause) == ("notice", "unknown") else incident.cause, number=True),
            make_time_cell(incident.onset_at, zone),
            Cell(describe_duration(incident, now), number=True),
        ]
        for incident in (localise_incident(each, zone) for each in incidents)
    ]
    return Table("Incidents", ["State", "Incident", "Cause", "Began", "Lasted"], rows, "No incidents.")
