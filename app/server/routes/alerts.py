"""The routes that read alerts and incidents, and act on them."""

from collections.abc import Iterable
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response

from coalmine.alerts.alert import Alert
from coalmine.app.server.answers import REFUSALS, AlertPageJson, AlertsJson, IncidentJson, SilenceJson, UndoJson, answer
from coalmine.app.server.parameters import EMPTY_IS_ABSENT, AgentQuery, CursorQuery, Storable, TheMonitor
from coalmine.collectors.files.json_values import clean_text
from coalmine.core.errors import InputError, NotFound
from coalmine.monitor.alerting import actions
from coalmine.monitor.project.context import Monitor
from coalmine.monitor.views.incident_json import describe_incident
from coalmine.monitor.views.incident_list import find_incident

MOST_ALERTS = 1000

router = APIRouter(prefix="/api/v1", responses=REFUSALS)


@router.get("/alerts", response_model=AlertPageJson)
def list_alerts(
    monitor: TheMonitor,
    agent: AgentQuery = None,
    state: Annotated[Literal["firing", "resolved"] | None, EMPTY_IS_ABSENT, Query()] = None,
    limit: Annotated[int, Query(ge=1, le=MOST_ALERTS)] = MOST_ALERTS,
    cursor: CursorQuery = None,
) -> Response:
    """List alerts, the newest first."""
    found = actions.list_alerts(monitor, clean_text(agent) if agent else None)[::-1]
    if cursor:
        ids = [alert.id for alert in found]
        if cursor not in ids:
            raise InputError("cursor: give the `next` of the page before")
        found = found[ids.index(cursor) + 1 :]
    found = [alert for alert in found if state in (None, alert.state)]
    last_id = found[limit - 1].id if len(found) > limit else None
    return answer({"alerts": [alert.to_json() for alert in found[:limit]], "next": last_id})


@router.get("/incidents/{id}", response_model=IncidentJson)
def get_incident(monitor: TheMonitor, id: Storable) -> Response:
    """Read one incident, by its own id or by that of one of its alerts."""
    if incident := find_incident(monitor, id):
        return answer(describe_incident(monitor, incident))
    raise NotFound(f"no alert or incident has the id {id!r}")


@router.post("/alerts/{id}/ack", response_model=AlertsJson)
def acknowledge(monitor: TheMonitor, id: Storable) -> Response:
    """Say that someone is working on an alert or an incident, which stops its reminders."""
    return _answer_with(actions.acknowledge(monitor, _require(monitor, id)))


@router.post("/alerts/{id}/silence", response_model=AlertsJson)
def silence(monitor: TheMonitor, id: Storable, body: SilenceJson | None = None) -> Response:
    """Send nothing about an alert or an incident until a time, which is in four hours by default."""
    until = actions.parse_end_of_silence((body or SilenceJson()).until, monitor.now())
    return _answer_with(actions.silence(monitor, _require(monitor, id), until))


@router.post("/alerts/{id}/accept", response_model=AlertsJson)
def accept(monitor: TheMonitor, id: Storable) -> Response:
    """Resolve an alert or an incident, and take the present level as the new normal."""
    return _answer_with(actions.accept(monitor, _require(monitor, id)))


@router.post("/alerts/{id}/undo", response_model=AlertsJson)
def undo(monitor: TheMonitor, id: Storable, body: UndoJson | None = None) -> Response:
    """Take back an ack, a silence or an accept. An accepted alert fires again, with its old baseline."""
    return _answer_with(actions.undo(monitor, _require(monitor, id), body.only if body else None))


def _require(monitor: Monitor, id: str) -> str:
    if find_incident(monitor, id) is None:
        raise NotFound(f"no alert or incident has the id {id!r}")
    return id


def _answer_with(alerts: Iterable[Alert]) -> Response:
    return answer({"alerts": [alert.to_json() for alert in alerts]})
