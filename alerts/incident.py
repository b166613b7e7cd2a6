"""Alerts that began together, sent as one."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Literal

from .alert import Alert, Cause, Explanation, Severity

TOGETHER = timedelta(minutes=45)  # onsets are estimates, and agents' rounds do not line up
SHARED_CAUSES = frozenset({"outage", "provider"})
# The rules that watch an agent's runs, the weightiest first.
ON_RUNS = ("outage", "drift", "rollout", "floor", "ceiling", "runaway")


@dataclass(frozen=True, kw_only=True)
class Incident:
    """Alerts that began together, with their cause."""

    id: str
    alerts: tuple[Alert, ...]  # oldest first
    explanation: Explanation | None = None
    notified_at: datetime | None = None  # None until a message about it has been queued

    @property
    def firing(self) -> tuple[Alert, ...]:
        """The alerts that are not resolved."""
        return tuple(alert for alert in self.alerts if alert.resolved_at is None)

    @property
    def lead(self) -> Alert:
        """The alert that gives the incident its first line."""
        return min(self.firing or self.alerts, key=_rank_for_lead)

    @property
    def state(self) -> Literal["firing", "resolved"]:
        """ "firing" while any alert fires, and then "resolved"."""
        return "firing" if self.firing else "resolved"

    @property
    def severity(self) -> Severity:
        """ "page" if any alert is a page, and else "notice"."""
        return "page" if any(alert.severity == "page" for alert in self.alerts) else "notice"

    @property
    def summary(self) -> str:
        """The lead alert's summary."""
        return self.lead.summary

    @property
    def cause(self) -> Cause:
        """The lead alert's cause."""
        return self.lead.cause

    @property
    def agents(self) -> tuple[str, ...]:
        """The agents that the alerts are about, in order of name."""
        return tuple(sorted({alert.agent for alert in self.alerts if alert.agent}))

    @property
    def onset_at(self) -> datetime:
        """The lead alert's onset."""
        return self.lead.onset_at

    @property
    def fired_at(self) -> datetime:
        """When the first alert fired."""
        return min(alert.fired_at for alert in self.alerts)

    @property
    def resolved_at(self) -> datetime | None:
        """When the last alert was resolved, or None while any fires."""
        return None if self.firing else max(alert.resolved_at for alert in self.alerts if alert.resolved_at)

    def is_muted(self, now: datetime) -> bool:
        """Say whether every alert that still fires is acknowledged or silenced."""
        return all(alert.acknowledged_at or alert.is_silenced(now) for alert in self.firing)

    def rewind(self, moment: datetime) -> "Incident | None":
        """Return the incident as it stood at an earlier time, or None if it had not fired yet.

        The start of a silence is not stored, so the result has no silences.
        """

        def rewind_alert(alert: Alert) -> Alert:
            times = {name: getattr(alert, name) for name in ("resolved_at", "acknowledged_at", "accepted_at")}
            passed = {name: at if at and at <= moment else None for name, at in times.items()}
            return replace(alert, **passed, silenced_until=None)  # type: ignore[arg-type]

        fired = tuple(rewind_alert(alert) for alert in self.alerts if alert.fired_at < moment)
        return replace(self, alerts=fired) if fired else None


def sort_alerts(alerts: Iterable[Alert]) -> tuple[Alert, ...]:
    """Put an incident's alerts in their order: the oldest first, and those of one round by falling id."""
    by_id = sorted(alerts, key=lambda alert: alert.id, reverse=True)
    return tuple(sorted(by_id, key=lambda alert: alert.fired_at))


def _rank_for_lead(alert: Alert) -> tuple[bool, int, bool, datetime, str]:
    """Return the sort key by which the most important alert comes first."""
    rank = ON_RUNS.index(alert.rule) if alert.rule in ON_RUNS else len(ON_RUNS)
    return alert.severity != "page", rank, alert.metric != "pass_rate", alert.fired_at, alert.id


def find_incident_to_join(alert: Alert, incidents: Iterable[Incident]) -> Incident | None:
    """Return the open incident that a new alert on an agent's runs belongs to, if there is one."""
    return next((each for each in incidents if any(_belong_together(alert, other) for other in each.firing)), None)


def is_another_fault(first: Explanation | None, further: Explanation, is_confined: bool) -> bool:
    """Say whether a further fall of a firing metric has another cause, so that it needs an incident of its own.

    A slide through several releases is one fault. A fall that `is_confined` to certain cases is more easily a new one.
    """
    cause, suspect = (first.cause, first.suspect) if first else ("unknown", None)
    if is_confined:
        return (further.cause, further.suspect) != (cause, suspect)
    return further.cause not in ("unknown", cause)


def _belong_together(new: Alert, old: Alert) -> bool:
    """Say whether a new alert is a sign of the same trouble as a firing one."""
    if old.rule not in ON_RUNS or new.severity != old.severity:
        return False
    if new.agent != old.agent and not (new.cause == old.cause and new.cause in SHARED_CAUSES):
        return False
    if new.topic == old.topic or (new.onset_at > old.fired_at + TOGETHER and new.cause not in ("unknown", old.cause)):
        return False  # a second fault
    if (new.agent, new.source) == (old.agent, old.source):
        if new.rule == "outage" and new.onset_at > old.fired_at:
            return False  # an agent that was merely worse has now gone down, which is news
        if new.series == old.series:
            return True
    # Each began somewhere between its estimated onset and the round that fired it.
    return new.onset_at <= old.fired_at + TOGETHER and old.onset_at <= new.fired_at + TOGETHER
