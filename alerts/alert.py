"""A protected metric in trouble, or something else that a person should know."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

AlertSource = Literal["canary", "traffic", "judge", "probe"]
Severity = Literal["page", "notice"]
Cause = Literal["commit", "provider", "judge", "outage", "traffic", "unknown"]


@dataclass(frozen=True, kw_only=True)
class Alert:
    id: str
    incident_id: str
    agent: str
    source: AlertSource
    metric: str
    severity: Severity
    onset_at: datetime
    fired_at: datetime
    summary: str
    resolved_at: datetime | None = None
    acknowledged_at: datetime | None = None
    silenced_until: datetime | None = None
    cases: tuple[str, ...] = ()
    cause: Cause = "unknown"

    @property
    def state(self) -> Literal["firing", "resolved"]:
        return "firing" if self.resolved_at is None else "resolved"
