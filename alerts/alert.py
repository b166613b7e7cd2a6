"""A protected metric in trouble, or something else that a person should know."""

from dataclasses import asdict, dataclass, field
from datetime import datetime
from typing import Any, Literal

from coalmine.core.metrics import name_series

AlertSource = Literal["canary", "traffic", "judge", "probe", "monitor"]  # "monitor": its budget, channels and files
Severity = Literal["page", "notice"]
Cause = Literal["commit", "provider", "judge", "outage", "traffic", "tool", "unknown"]
# "check" stands for all other rules.
Rule = Literal["drift", "rollout", "outage", "floor", "ceiling", "runaway", "improvement", "behaviour", "check"]


@dataclass(frozen=True)
class Topic:
    """What an alert is about. At most one alert fires on a topic at a time."""

    agent: str  # empty for the whole installation
    source: AlertSource
    metric: str
    subject: str = ""  # tells apart two alerts on one metric, such as two channels or two models
    rule: Rule = "check"


@dataclass(frozen=True)
class Explanation:
    """The cause of an incident, with its evidence in words.

    The headline holds the main evidence. For an unknown cause, `evidence_against` is what has been ruled out.
    """

    cause: Cause
    headline: str
    evidence_for: tuple[str, ...] = ()
    evidence_against: tuple[str, ...] = ()
    candidates: tuple[str, ...] = ()
    compare_url: str | None = None
    suspect: str | None = None  # the commit, release, model or tool that is blamed; two if they changed together
    confirmed: bool = False  # whether an experiment has shown it

    def write_lines(self) -> list[str]:
        """Write the headline and the evidence as the lines of a message."""
        return [
            self.headline,
            *(f"Candidate: {words}" for words in self.candidates),
            *(f"For: {words}" for words in self.evidence_for),
            *(f"{'Ruled out' if self.cause == 'unknown' else 'Against'}: {words}" for words in self.evidence_against),
        ]


@dataclass(frozen=True, kw_only=True)
class Alert:
    """One trouble on one topic, from the time that it fired until it is resolved."""

    id: str
    incident_id: str
    agent: str
    source: AlertSource
    metric: str
    severity: Severity
    onset_at: datetime
    fired_at: datetime
    summary: str
    subject: str = ""
    rule: Rule = "check"
    details: tuple[str, ...] = ()  # the lines under the summary
    before: float | None = None  # in the metric's unit: a share, USD a run or milliseconds
    after: float | None = None
    n: int | None = None  # the runs behind `after`
    cases: tuple[str, ...] = ()  # task ids, or segments of traffic, the worst first
    run_id: str | None = None  # the failure that the details quote
    cause: Cause = "unknown"
    resolved_at: datetime | None = None
    acknowledged_at: datetime | None = None
    silenced_until: datetime | None = None
    accepted_at: datetime | None = None
    explanation: Explanation | None = field(default=None, compare=False)  # its incident's, which stores it

    @property
    def series(self) -> str:
        """The name of the metric whose values show the trouble. For a tool's errors or behaviour, the subject says."""
        return name_series(self.metric, self.subject if self.rule in ("drift", "behaviour") else "")

    @property
    def state(self) -> Literal["firing", "resolved"]:
        """ "firing" until the alert is resolved or accepted, and then "resolved"."""
        return "firing" if self.resolved_at is None else "resolved"

    @property
    def topic(self) -> Topic:
        """What the alert is about."""
        return Topic(self.agent, self.source, self.metric, self.subject, self.rule)

    def is_silenced(self, now: datetime) -> bool:
        """Say whether a silence holds at this time. Accepting an alert ends its silence."""
        return self.accepted_at is None and self.silenced_until is not None and now < self.silenced_until

    def to_json(self) -> dict[str, Any]:
        """Return the fields and the state as JSON, with times in ISO 8601."""
        values = vars(self) | {"state": self.state, "explanation": self.explanation and asdict(self.explanation)}
        return {
            name: value.isoformat().replace("+00:00", "Z") if isinstance(value, datetime) else value
            for name, value in values.items()
        }
