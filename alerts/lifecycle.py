"""An alert's life, as one state machine.

An alert is firing until it is resolved or accepted. A resolved one never fires again: the same trouble makes a new
alert. While it fires, it may be acknowledged or silenced, and either of these mutes it.

    Fire, Join    ──▶ firing            Acknowledge   mutes it until it worsens
    Resolve       ──▶ resolved          Silence       mutes it until a time, and passes on to the next such alert
    Accept        ──▶ resolved          Worsen, Reword and Explain change what it says
    Undo          ──▶ takes back an Acknowledge, a Silence or an Accept. An accepted alert then fires again.

People are told of incidents, not of single alerts, so `advance` takes an incident and an event, and returns the
incident as it then stands with the message that is owed. `Announce` and `Remind` change nothing but ask for a message.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Literal, NamedTuple, assert_never

from coalmine.core.fingerprint import fingerprint

from .alert import Alert, Cause, Explanation, Severity, Topic
from .incident import Incident, sort_alerts
from .wording import Occasion

Action = Literal["ack", "silence", "accept"]  # what a person can do about an alert, and undo


@dataclass(frozen=True)
class Fire:
    """New alerts open the incident. One that is resolved already tells of something that just happened."""

    alerts: Sequence[Alert]
    explanation: Explanation | None = None


@dataclass(frozen=True)
class Join:
    """New alerts are further signs of the trouble that an open incident is about."""

    alerts: Sequence[Alert]


@dataclass(frozen=True)
class Reword:
    """A check has found the trouble of a firing alert again, and has fresher words for it."""

    alert_id: str
    summary: str
    details: Sequence[str]
    cases: Sequence[str]
    cause: Cause


@dataclass(frozen=True)
class Worsen:
    """The metric of a firing alert has fallen further. `latest` describes that fall, and is not stored itself."""

    alert_id: str
    latest: Alert
    explanation: Explanation | None = None  # of the further fall, if the judge was blamed for the first


@dataclass(frozen=True)
class Explain:
    """The cause of the lead agent's alerts has been worked out again, with later evidence."""

    explanation: Explanation


@dataclass(frozen=True)
class Acknowledge:
    """Someone is working on these alerts."""

    alert_ids: Collection[str]


@dataclass(frozen=True)
class Silence:
    """Nobody wants to hear of these alerts before a time."""

    alert_ids: Collection[str]
    until: datetime


@dataclass(frozen=True)
class Accept:
    """Someone takes the present level of these alerts' metrics as normal."""

    alert_ids: Collection[str]


@dataclass(frozen=True)
class Undo:
    """Someone takes back these actions on these alerts."""

    alert_ids: Collection[str]
    actions: Collection[Action]


@dataclass(frozen=True)
class Resolve:
    """The trouble behind these alerts ended at a time."""

    alert_ids: Collection[str]
    at: datetime


@dataclass(frozen=True)
class Announce:
    """Every channel that has not heard of the incident should."""


@dataclass(frozen=True)
class Remind:
    """The incident is repeated if it is a page that nobody has taken up, or if it has outlasted its silence."""

    every: timedelta


AlertEvent = (
    Fire | Join | Reword | Worsen | Explain | Acknowledge | Silence | Accept | Undo | Resolve | Announce | Remind
)


class Transition(NamedTuple):
    """An incident after an event."""

    incident: Incident
    occasion: Occasion | None = None  # the message that is owed, if any


def advance(incident: Incident, event: AlertEvent, now: datetime, *, quiet: bool = False) -> Transition:
    """Apply an event to an incident, which has no alerts before its first `Fire`.

    `quiet` is for imported history. It holds back every message except the end of an incident that people know of.
    """
    incident, occasion = _apply(incident, event, now)
    explained = (replace(alert, explanation=incident.explanation) for alert in incident.alerts)
    incident = replace(incident, alerts=sort_alerts(explained))
    if occasion is None or (quiet and not isinstance(event, Accept | Resolve)):
        return Transition(incident)
    if incident.firing and incident.is_muted(now):
        return Transition(incident)
    if occasion != "new" or incident.notified_at is None:
        incident = replace(incident, notified_at=now)
    return Transition(incident, occasion)


def draft_alert(
    topic: Topic, summary: str, at: datetime, onset_at: datetime | None, previous: Alert | None, attempt: int
) -> Alert:
    """Return a notice that has not fired yet. `previous` is the topic's last alert, whose silence it takes over."""
    # One check that finds the same trouble in several agents gives one incident.
    shared = Topic("", topic.source, topic.metric, topic.subject) if topic.rule == "check" else topic
    return Alert(
        **vars(topic),
        id=make_alert_id(topic, at, attempt),
        incident_id=make_alert_id(shared, at, attempt),
        severity="notice",
        summary=summary,
        onset_at=onset_at or at,
        fired_at=at,
        silenced_until=previous.silenced_until if previous and previous.is_silenced(at) else None,
    )


def make_alert_id(topic: Topic, at: datetime, attempt: int) -> str:
    """Return the id that follows from a topic and a time, so that a replay of history gives the same ids."""
    parts = [topic.agent, topic.source, topic.metric, topic.subject, topic.rule, at.timestamp(), attempt]
    return fingerprint(parts)[:10]


def assign_cause(alerts: Sequence[Alert], cause: Cause) -> list[Alert]:
    """Give new alerts on an agent's runs their cause. They are pages, unless it was the judge that changed."""
    severity: Severity = "notice" if cause == "judge" else "page"
    return [replace(alert, cause=cause, severity=severity) for alert in alerts]


def list_actions(alert: Alert, now: datetime) -> list[Action]:
    """Return the actions that are in force on an alert, and so can be undone."""
    holds: dict[Action, object] = {
        "ack": alert.state == "firing" and alert.acknowledged_at,
        "silence": alert.is_silenced(now),
        "accept": alert.accepted_at,
    }
    return [action for action in holds if holds[action]]


def _apply(incident: Incident, event: AlertEvent, now: datetime) -> Transition:
    match event:
        case Fire(alerts, explanation):
            return Transition(replace(_add(incident, alerts), explanation=explanation or incident.explanation))
        case Join(alerts):
            return Transition(_join(incident, alerts))
        case Reword(alert_id, summary, details, cases, cause):
            words = {"summary": summary, "details": tuple(details), "cases": tuple(cases), "cause": cause}
            return Transition(_set_fields(incident, _select_firing(incident, [alert_id]), **words))
        case Worsen():
            return _worsen(incident, event)
        case Explain(explanation):
            return _explain(incident, explanation)
        case Acknowledge(alert_ids):
            fresh = [alert for alert in _select_firing(incident, alert_ids) if alert.acknowledged_at is None]
            return Transition(_set_fields(incident, fresh, acknowledged_at=now))
        case Silence(alert_ids, until):
            # A resolved alert can be silenced too, in order to pass the silence on.
            named = [alert for alert in incident.alerts if alert.id in alert_ids]
            return Transition(_set_fields(incident, named, silenced_until=until))
        case Accept(alert_ids):
            accepted = _select_firing(incident, alert_ids)
            incident = _set_fields(
                incident, [alert for alert in accepted if alert.is_silenced(now)], silenced_until=now
            )
            return _resolve(_set_fields(incident, accepted, accepted_at=now), alert_ids, now)
        case Undo():
            return _undo(incident, event, now)
        case Resolve(alert_ids, at):
            return _resolve(incident, alert_ids, at)
        case Announce():
            return Transition(incident, "new")
        case Remind(every):
            return Transition(incident, "reminder" if _is_reminder_due(incident, now, every) else None)
    assert_never(event)


def _join(incident: Incident, alerts: Sequence[Alert]) -> Incident:
    """Add alerts to an open incident. They take over its cause and its muting, if they are about the same agent."""
    lead, new = incident.lead, alerts[0]
    inherited: dict[str, object] = {"cause": incident.cause} if new.agent == lead.agent else {}
    if new.agent in incident.agents and incident.is_muted(new.fired_at):  # someone has taken this trouble up
        inherited |= {"acknowledged_at": lead.acknowledged_at, "silenced_until": lead.silenced_until}
    return _set_fields(_add(incident, alerts), alerts, **inherited)


def _worsen(incident: Incident, event: Worsen) -> Transition:
    """Take over the figures of the further fall. Whoever acknowledged the first fall has not heard of this one."""
    latest, explanation = event.latest, event.explanation
    if not (found := _select_firing(incident, [event.alert_id])):
        return Transition(incident)
    figures = {name: getattr(latest, name) for name in ("summary", "after", "n", "cases", "run_id")}
    details = (f"It was already firing: {found[0].summary}", *latest.details)
    incident = _set_fields(incident, found, **figures, details=details, acknowledged_at=None)
    if explanation and explanation.cause != "judge":  # the judge explained the first fall, but not this one
        times = {"onset_at": latest.onset_at, "fired_at": latest.fired_at}
        incident = _set_fields(incident, found, **times, cause=explanation.cause, severity="page")
        incident = replace(incident, explanation=explanation)
    return Transition(incident, "update")


def _explain(incident: Incident, explanation: Explanation) -> Transition:
    """Change the cause. A notice that the judge no longer explains becomes a page, and a page stays one."""
    explained = replace(incident, explanation=explanation)
    if explanation.cause == incident.cause:
        return Transition(explained)
    severity = incident.severity if explanation.cause == "judge" else "page"
    own = [alert for alert in incident.alerts if alert.agent == incident.lead.agent]
    explained = _set_fields(explained, own, cause=explanation.cause, severity=severity)
    return Transition(explained, "update" if incident.notified_at else None)


def _resolve(incident: Incident, alert_ids: Collection[str], at: datetime) -> Transition:
    """End alerts. Whoever heard of an incident hears of its end, muted or not, or a ticket would stay open."""
    ending = _select_firing(incident, alert_ids)
    incident = _change_alerts(incident, ending, lambda alert: replace(alert, resolved_at=max(at, alert.fired_at)))
    has_ended = ending and not incident.firing
    return Transition(incident, "update" if has_ended and incident.notified_at else None)


def _undo(incident: Incident, event: Undo, now: datetime) -> Transition:
    """Take actions back. An incident that fires again is sent again, since its tickets were closed."""
    cleared: dict[Action, tuple[str, ...]] = {
        "ack": ("acknowledged_at",),
        "silence": ("silenced_until",),
        "accept": ("accepted_at", "resolved_at", "acknowledged_at", "silenced_until"),
    }
    had_ended = not incident.firing
    for alert in [alert for alert in incident.alerts if alert.id in event.alert_ids]:
        undone = [action for action in list_actions(alert, now) if action in event.actions]
        incident = _set_fields(incident, [alert], **{name: None for action in undone for name in cleared[action]})
    if not incident.firing:
        return Transition(incident)
    return Transition(incident, "update" if had_ended and incident.notified_at else "new")


def _is_reminder_due(incident: Incident, now: datetime, every: timedelta) -> bool:
    if incident.is_muted(now):
        return False
    lapsed = [alert.silenced_until for alert in incident.firing if alert.silenced_until and not alert.is_silenced(now)]
    if lapsed and max(lapsed) > (incident.notified_at or incident.fired_at):
        return True
    return incident.severity == "page" and incident.notified_at is not None and now - incident.notified_at >= every


def _select_firing(incident: Incident, alert_ids: Collection[str]) -> list[Alert]:
    return [alert for alert in incident.firing if alert.id in alert_ids]


def _add(incident: Incident, alerts: Sequence[Alert]) -> Incident:
    return replace(incident, alerts=(*incident.alerts, *(replace(alert, incident_id=incident.id) for alert in alerts)))


def _set_fields(incident: Incident, chosen: Sequence[Alert], **fields: object) -> Incident:
    return _change_alerts(incident, chosen, lambda alert: replace(alert, **fields))  # type: ignore[arg-type]


def _change_alerts(incident: Incident, chosen: Sequence[Alert], change: Callable[[Alert], Alert]) -> Incident:
    ids = {alert.id for alert in chosen}
    return replace(incident, alerts=tuple(change(alert) if alert.id in ids else alert for alert in incident.alerts))
