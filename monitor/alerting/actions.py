"""What people do about alerts, and the reminders when they do nothing. An id names an incident or one alert."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import get_args

from coalmine.alerts.alert import Alert
from coalmine.alerts.lifecycle import Accept, Acknowledge, Action, Remind, Silence, Undo, list_actions
from coalmine.collectors.files.timestamps import parse_time
from coalmine.core.errors import InputError
from coalmine.monitor.config import parse_duration
from coalmine.monitor.notify import transitions
from coalmine.monitor.project.context import Monitor
from coalmine.store.alerting import alerts
from coalmine.store.database import Tx
from coalmine.store.sql import lock_agent

from . import acceptance


def list_alerts(monitor: Monitor, agent: str | None = None, firing: bool = False) -> list[Alert]:
    """Return the alerts of one agent or of all, oldest first."""
    with monitor.store.read() as tx:
        found = alerts.list_alerts(tx, agent, firing)
    if agent and not found:
        monitor.config.resolve_agent(agent)
    return found[::-1]


def acknowledge(monitor: Monitor, id: str) -> list[Alert]:
    """Record that someone is working on an alert. No reminders or updates are sent until it resolves."""
    with monitor.store.write() as tx:
        alerts.lock(tx)
        return transitions.apply_to_alerts(monitor, tx, _list_firing(tx, id), Acknowledge)


def silence(monitor: Monitor, id: str, until: datetime) -> list[Alert]:
    """Mute an alert until a time. The silence holds even if the alert resolves and fires again."""
    if until <= monitor.now():
        raise InputError(f"a silence must end in the future, not at {until.isoformat()}")
    with monitor.store.write() as tx:
        alerts.lock(tx)
        named = [alert for alert in _list_named(tx, id) if not alert.accepted_at]
        if not named:
            raise InputError(f"{id} is accepted, so there is nothing to silence")
        return transitions.apply_to_alerts(monitor, tx, named, lambda ids: Silence(ids, until))


def parse_end_of_silence(text: str, now: datetime) -> datetime:
    """Return the time at which a silence ends, from text that is a duration or a time."""
    with suppress(ValueError, OverflowError):
        return now + parse_duration(text)
    try:
        return parse_time(text)
    except InputError:
        raise InputError(f"{text!r} is neither a duration such as 2h nor a time such as 2026-12-01T09:00Z") from None


def accept(monitor: Monitor, id: str) -> list[Alert]:
    """Take the present level as the new normal: resolve the alert, end its silence, and learn the baseline again."""
    with monitor.store.write() as tx:
        _lock_all(tx, _list_firing(tx, id))
        firing = _list_firing(tx, id)
        acceptance.relearn(monitor, tx, firing)
        _end_earlier_silences(monitor, tx, firing)
        return transitions.apply_to_alerts(monitor, tx, firing, Accept)


def undo(monitor: Monitor, id: str, only: Action | None = None) -> list[Alert]:
    """Take back what people did about an alert: all of it, or `only` one action. Return the alerts that changed."""
    actions: Sequence[Action] = [only] if only else get_args(Action)
    with monitor.store.write() as tx:
        _lock_all(tx, _list_named(tx, id))
        changed = [alert for alert in _list_named(tx, id) if set(list_actions(alert, monitor.now())) & set(actions)]
        if not changed:
            raise InputError(f"there is nothing to undo: {id} has no {' or '.join(actions)} in force")
        if "accept" in actions:
            acceptance.restore(monitor, tx, [alert for alert in changed if alert.accepted_at])
        undone = transitions.apply_to_alerts(monitor, tx, changed, lambda ids: Undo(ids, actions))
        if "silence" in actions:
            _end_earlier_silences(monitor, tx, changed)
        return undone


def remind(monitor: Monitor) -> None:
    """Repeat the pages that nobody has acknowledged, and the alerts that still fire when their silence has ended."""
    with monitor.store.write() as tx:
        alerts.lock(tx)
        for incident in alerts.list_incidents(tx, firing=True):
            transitions.apply(monitor, tx, incident.id, Remind(monitor.config.remind_every))


def _lock_all(tx: Tx, named: Sequence[Alert]) -> None:
    """Take the locks for changing these alerts together with their watches."""
    for agent in sorted({alert.agent for alert in named}):
        lock_agent(tx, agent)
    alerts.lock(tx)


def _end_earlier_silences(monitor: Monitor, tx: Tx, chosen: Sequence[Alert]) -> None:
    """End the silences of the resolved alerts on the same topics or in the same incidents, which would pass them on."""
    topics, incidents = {alert.topic for alert in chosen}, {alert.incident_id for alert in chosen}
    silenced = [alert for alert in alerts.list_silenced(tx, monitor.now()) if alert.state == "resolved"]
    earlier = [alert for alert in silenced if alert.topic in topics or alert.incident_id in incidents]
    transitions.apply_to_alerts(monitor, tx, earlier, lambda ids: Undo(ids, ["silence"]))


def _list_named(tx: Tx, id: str) -> list[Alert]:
    """Return the alerts of the incident with this id, or else the one alert with it."""
    if incident := alerts.get_incident(tx, id):
        return list(incident.alerts)
    if alert := alerts.get(tx, id):
        return [alert]
    raise InputError(f"no alert or incident has the id {id!r}; see `coalmine alerts list`")


def _list_firing(tx: Tx, id: str) -> list[Alert]:
    if firing := [alert for alert in _list_named(tx, id) if alert.state == "firing"]:
        return firing
    raise InputError(f"{id} is not firing")
