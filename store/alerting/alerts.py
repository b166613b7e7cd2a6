"""Saving and finding alerts and incidents."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, bindparam, delete, exists, or_, select

from coalmine.alerts.alert import Alert, Explanation, Topic
from coalmine.alerts.incident import Incident, sort_alerts
from coalmine.core.formats import Format
from coalmine.store import sql
from coalmine.store.database import Tx
from coalmine.store.tables import alerts as tables

c = tables.alerts.c
EXPLANATION = Format("explanation", Explanation)
LINES = Format("lines of an alert", tuple[str, ...])  # its details, and its cases
_EXPLAINED = select(tables.alerts, tables.incidents.c.explanation).join(tables.incidents)
_OF_TOPIC = _EXPLAINED.where(*(c[name] == bindparam(name) for name in Topic.__dataclass_fields__))
_LATEST = _OF_TOPIC.order_by(c.resolved_at.is_not(None), c.fired_at.desc()).limit(1)
_ANY_FIRING = select(c.id).where(c.agent == bindparam("agent"), c.resolved_at.is_(None)).limit(1)


def lock(tx: Tx) -> None:
    """Take the lock on alerts. Do so before reading alerts in order to change them.

    One lock serves all agents, since an incident can span several.
    """
    sql.lock(tx, "alerts")


def list_alerts(tx: Tx, agent: str | None = None, firing: bool = False, since: datetime | None = None) -> list[Alert]:
    """Return alerts, newest first. With `since`, return those that were firing at some time from then on."""
    return _read_alerts(tx, *_build_conditions(agent, firing, since))


def has_firing(tx: Tx, agent: str) -> bool:
    """Say whether any alert of the agent is firing."""
    return tx.scalar(_ANY_FIRING, {"agent": agent}) is not None


def list_silenced(tx: Tx, now: datetime) -> list[Alert]:
    """Return the alerts whose silence holds at this time, newest first. Resolved ones pass theirs on, so they count."""
    return [alert for alert in _read_alerts(tx, c.silenced_until > now) if alert.is_silenced(now)]


def get(tx: Tx, alert_id: str) -> Alert | None:
    """Return the alert with this id, if there is one."""
    return next(iter(_read_alerts(tx, c.id == alert_id)), None)


def find_latest(tx: Tx, topic: Topic) -> Alert | None:
    """Return the alert that is firing on this topic, or else the last one that did."""
    row = tx.execute(_LATEST, vars(topic)).mappings().first()
    return _build_alert(row) if row else None


def get_incident(tx: Tx, incident_id: str) -> Incident | None:
    """Return the incident with this id, if there is one."""
    return next(iter(_read_incidents(tx, c.incident_id == incident_id)), None)


def list_incidents(
    tx: Tx, agent: str | None = None, firing: bool = False, since: datetime | None = None
) -> list[Incident]:
    """Return the incidents that have a matching alert, newest first, each with all of its alerts."""
    return _read_incidents(tx, *_build_conditions(agent, firing, since))


def save_incident(tx: Tx, incident: Incident, before: Incident | None = None) -> None:
    """Store an incident with its alerts. What it has in common with `before`, as it was stored, is not written."""
    if incident == before:
        return
    explanation = EXPLANATION.dump(incident.explanation) if incident.explanation else None
    row = {"id": incident.id, "explanation": explanation, "notified_at": incident.notified_at}
    sql.upsert(tx, tables.incidents, [row], replace=["explanation", "notified_at"])
    changed = [alert for alert in incident.alerts if before is None or alert not in before.alerts]
    rows = list(map(_make_row, changed))
    sql.upsert(tx, tables.alerts, rows, replace=[column.name for column in c if not column.primary_key])


def remove(tx: Tx, unwanted: Iterable[Alert]) -> None:
    """Delete these alerts, and every incident that is left without any."""
    for alert in unwanted:
        tx.execute(delete(tables.alerts).where(c.id == alert.id))
    tx.execute(delete(tables.incidents).where(~exists().where(c.incident_id == tables.incidents.c.id)))


def _build_conditions(agent: str | None, firing: bool, since: datetime | None) -> list[ColumnElement[bool]]:
    wanted = [] if agent is None else [c.agent == agent]
    if firing:
        wanted.append(c.resolved_at.is_(None))
    if since is not None:
        wanted.append(or_(c.resolved_at.is_(None), c.resolved_at >= since))
    return wanted


def _read_alerts(tx: Tx, *wanted: ColumnElement[bool]) -> list[Alert]:
    query = _EXPLAINED.where(*wanted).order_by(c.fired_at.desc(), c.id)
    return [_build_alert(row) for row in tx.execute(query).mappings()]


def _make_row(alert: Alert) -> dict[str, Any]:
    lines = {"details": LINES.dump(alert.details), "cases": LINES.dump(alert.cases)}
    return {column.name: getattr(alert, column.name) for column in c} | lines


def _build_alert(row: Any) -> Alert:
    lines = {"details": LINES.load(row["details"]), "cases": LINES.load(row["cases"])}
    return Alert(**{**row, **lines, "explanation": row["explanation"] and EXPLANATION.load(row["explanation"])})


def _read_incidents(tx: Tx, *wanted: ColumnElement[bool]) -> list[Incident]:
    chosen = select(c.incident_id).where(*wanted).correlate(None)
    members = defaultdict(list)
    for alert in _read_alerts(tx, c.incident_id.in_(chosen)):
        members[alert.incident_id].append(alert)
    rows = tx.execute(select(tables.incidents).where(tables.incidents.c.id.in_(chosen))).mappings() if members else ()
    found = [_build_incident(row, members[row["id"]]) for row in rows if row["id"] in members]
    return sorted(found, key=lambda each: (each.fired_at, each.id), reverse=True)


def _build_incident(row: Any, members: list[Alert]) -> Incident:
    explanation = members[0].explanation
    return Incident(id=row["id"], alerts=sort_alerts(members), explanation=explanation, notified_at=row["notified_at"])
