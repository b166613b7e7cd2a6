"""Alerts that began together, sent as one."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Literal

from .alert import Alert, Cause, Severity

TOGETHER = timedelta(minutes=45)  # onsets are estimates, and agents' rounds do not line up
SHARED_CAUSES = frozenset({"outage", "provider"})
WEIGHTIEST_FIRST = ("outage", "drift", "floor", "ceiling", "runaway")


@dataclass(frozen=True, kw_only=True)
class Incident:
    id: str
    alerts: tuple[Alert, ...]
    explanation: dict[str, Any] | None = field(default=None)  # read it with `Explanation.from_json`
    notified_at: datetime | None = None  # None until a message about it has been queued

    @property
    def firing(self) -> tuple[Alert, ...]:
        return tuple(alert for alert in self.alerts if alert.resolved_at is None)

    @property
    def lead(self) -> Alert:
        """The alert that gives the incident its first line."""
        return min(self.firing or self.alerts, key=_weight)

    @property
    def state(self) -> Literal["firing", "resolved"]:
        return "firing" if self.firing else "resolved"

    @property
    def severity(self) -> Severity:
        return "page" if any(alert.severity == "page" for alert in self.alerts) else "notice"

    @property
    def summary(self) -> str:
        return self.lead.summary

    @property
    def cause(self) -> Cause:
        return self.lead.cause

    @property
    def agents(self) -> tuple[str, ...]:
        return tuple(sorted({alert.agent for alert in self.alerts if alert.agent}))

    @property
    def onset_at(self) -> datetime:
        return self.lead.onset_at

    @property
    def fired_at(self) -> datetime:
        return min(alert.fired_at for alert in self.alerts)

    @property
    def resolved_at(self) -> datetime | None:
        return None if self.firing else max(alert.resolved_at for alert in self.alerts if alert.resolved_at)

    def muted(self, now: datetime) -> bool:
        """Whether people have asked to hear no more of what still fires."""
        return all(alert.acknowledged_at or alert.silenced(now) for alert in self.firing)


def _weight(alert: Alert) -> tuple[bool, int, bool, datetime, str]:
    rank = WEIGHTIEST_FIRST.index(alert.rule) if alert.rule in WEIGHTIEST_FIRST else len(WEIGHTIEST_FIRST)
    return alert.severity != "page", rank, alert.metric != "pass_rate", alert.fired_at, alert.id


def incident_to_join(alert: Alert, incidents: Iterable[Incident]) -> Incident | None:
    """The open incident that a new alert on an agent's runs belongs to, if there is one."""
    return next((each for each in incidents if any(_together(alert, other) for other in each.firing)), None)


def _together(new: Alert, old: Alert) -> bool:
    if old.rule not in WEIGHTIEST_FIRST or new.severity != old.severity:
        return False
    if new.agent != old.agent and not (new.cause == old.cause and new.cause in SHARED_CAUSES):
        return False
    # Each began somewhere between its estimated onset and the round that fired it.
    return new.onset_at <= old.fired_at + TOGETHER and old.onset_at <= new.fired_at + TOGETHER
