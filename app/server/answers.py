"""The shapes of the API's answers, from which its OpenAPI schema is made. Later releases may add fields."""

from datetime import datetime
from typing import Any, Literal

import orjson
from fastapi import Response
from pydantic import BaseModel, ConfigDict, Field

from coalmine.core.grade import Outcome
from coalmine.core.run import Label, Source, Status


class AnswerJson(BaseModel):
    """The base of these shapes."""

    model_config = ConfigDict(
        use_attribute_docstrings=True, model_title_generator=lambda model: model.__name__.removesuffix("Json")
    )


class ErrorJson(AnswerJson):
    error: str
    """Why the request was refused."""


class ToolCallJson(AnswerJson):
    name: str
    args: dict[str, Any] | str | None
    result: Any
    error: str | None
    latency_ms: float | None
    after_turn: int | None = None
    """How many turns of the conversation came before the call."""


class TurnJson(AnswerJson):
    role: Literal["user", "assistant"]
    content: str


class GradeJson(AnswerJson):
    outcome: Outcome
    score: float | None
    reason: str
    version: str


class RunJson(AnswerJson):
    """A run record, as `coalmine export` writes it. Its texts are those of agents and users."""

    id: str
    agent: str
    source: Source
    task_id: str | None
    session_id: str | None
    user_id: str | None
    """A pseudonym, unless redaction is off."""
    environment: str | None
    segment: str | None
    started_at: datetime
    input: Any
    history: list[str]
    conversation: list[TurnJson]
    retrieved: list[str]
    tool_calls: list[ToolCallJson]
    final_answer: str | None
    status: Status
    error: str | None
    finish_reason: str | None
    latency_ms: float | None
    commit: str | None
    release: str | None
    requested_model: str | None
    served_model: str | None
    system_fingerprint: str | None
    input_tokens: int | None
    cached_input_tokens: int | None
    cache_write_tokens: int | None
    output_tokens: int | None
    reasoning_tokens: int | None
    cost_usd: float | None
    model_calls: list[dict[str, Any]]
    case_hash: str | None
    round_id: str
    trial: int
    rerun: bool
    scores: dict[str, float]
    label: Label | None
    metadata: dict[str, Any]
    score: float | None
    passed: bool | None
    grades: dict[str, GradeJson]


class RunsJson(AnswerJson):
    runs: list[RunJson]
    """The newest first."""
    next: str | None
    """The `cursor` for older runs, or null at the end. A page may be short or empty before the end."""


class ReceiptJson(AnswerJson):
    stored: int
    duplicates: int
    rejected: int
    errors: list[str]


class KindJson(AnswerJson):
    """A kind of failure, in one agent's runs of one source."""

    id: str
    """For the `kind` filter of runs."""
    agent: str
    source: Source
    kind: str
    """The tool and the fault, in words."""
    grader: str | None
    """A grader, or the status `error` or `timeout`. It is null for runs that are not yet sorted."""
    tool: str | None
    tools: dict[str, int]
    """The runs for each tool. If there are several, `tool` is null."""
    count: int
    failed: int
    """All failed runs of this agent and source."""
    share: float
    """`count` divided by `failed`."""
    new: bool
    run_id: str | None
    """A recent run of this kind. It is null if `traffic.thin_after` has removed them all."""


class FailuresJson(AnswerJson):
    kinds: list[KindJson]
    """The commonest first."""


class ExplanationJson(AnswerJson):
    headline: str
    evidence_for: list[str]
    evidence_against: list[str]
    candidates: list[str]


class AlertJson(AnswerJson):
    id: str
    incident_id: str
    agent: str
    source: str
    metric: str
    subject: str
    rule: str
    severity: Literal["page", "notice"]
    state: Literal["firing", "resolved"]
    summary: str
    details: list[str]
    before: float | None
    after: float | None
    n: int | None
    cases: list[str]
    run_id: str | None
    cause: str
    explanation: ExplanationJson | None = None
    onset_at: datetime
    fired_at: datetime
    resolved_at: datetime | None
    acknowledged_at: datetime | None
    silenced_until: datetime | None
    accepted_at: datetime | None


class AlertsJson(AnswerJson):
    alerts: list[AlertJson]


class AlertPageJson(AlertsJson):
    next: str | None
    """The `cursor` for older alerts, or null at the end."""


class EstimateJson(AnswerJson):
    """A value with its 95% interval and its sample size."""

    value: float | None
    low: float | None
    high: float | None
    n: int


class CaseChangeJson(AnswerJson):
    case: str
    """A task id or, for traffic, a segment."""
    before: EstimateJson
    after: EstimateJson


class GrownKindJson(KindJson):
    before: int
    """Its runs among `runs_before`."""


class IncidentJson(AnswerJson):
    id: str
    state: Literal["firing", "resolved"]
    severity: Literal["page", "notice"]
    summary: str
    cause: str
    onset_at: datetime
    fired_at: datetime
    resolved_at: datetime | None
    alerts: list[AlertJson]
    explanation: ExplanationJson | None
    cases: list[CaseChangeJson]
    kinds: list[GrownKindJson]
    """The kinds of failure that grew since the onset, the largest first."""
    runs_since: int | None
    runs_before: int | None
    users: int | None
    """How many users had a failure of a kind that grew in traffic. It is null if that is not known."""
    runs_without_user: int | None
    users_are_partial: bool
    """If true, there were too many failed runs to read, and the two figures are the least that they can be."""
    examples: list[RunJson]
    """A bad run, and then a good run of the same case from before the onset, where there are any."""


class MetricStatusJson(AnswerJson):
    metric: str
    state: str
    last: float | None
    n: int
    baseline: float | None


class SourceStatusJson(AnswerJson):
    source: Source
    last_run_at: datetime | None
    stale: bool
    to_learn: int
    metrics: list[MetricStatusJson]


class AgentStatusJson(AnswerJson):
    name: str
    state: str
    note: str
    sources: list[SourceStatusJson]
    judge: dict[str, Any] | None
    traffic: dict[str, int] | None
    plan: str | None
    """How soon a drop would page, once that has been worked out."""
    reserve_usd: float | None
    """What its canary budget holds in reserve."""


class StatusJson(AnswerJson):
    at: datetime
    agents: list[AgentStatusJson]
    alerts: list[AlertJson]
    """Those that are firing."""
    budget: dict[str, Any]
    probes: list[dict[str, Any]]


class VersionJson(AnswerJson):
    name: str
    first_at: datetime
    last_at: datetime
    pass_rate: EstimateJson


class DifferenceJson(AnswerJson):
    metric: str
    a: float | None
    b: float | None
    runs_a: int
    runs_b: int
    difference: EstimateJson
    """B minus A. Its `n` counts the cases that both ran."""
    conclusion: str


class ComparisonJson(AnswerJson):
    a: str
    b: str
    metrics: list[DifferenceJson]
    cases: list[CaseChangeJson]
    """Those whose pass rate moved."""


class VersionsJson(AnswerJson):
    agent: str
    source: Source
    versions: list[VersionJson]
    """In order of first appearance."""
    comparison: ComparisonJson | None
    """It is null if there are fewer than two versions."""


class SilenceJson(AnswerJson):
    model_config = ConfigDict(extra="forbid")

    until: str = Field(default="4h", max_length=100, examples=["2h"])
    """A duration, or a time."""


class UndoJson(AnswerJson):
    model_config = ConfigDict(extra="forbid")

    only: Literal["ack", "silence", "accept"] | None = None
    """The action to take back. Without it, all are."""


REFUSALS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": ErrorJson, "description": "The request is wrong, or lacks the right token."},
    503: {"model": ErrorJson, "description": "The database is down or busy. Try again after `Retry-After`."},
}


def answer(value: Any) -> Response:
    """Return plain values and datetimes as JSON. Checking a page of runs against its shape would double its time."""
    return Response(orjson.dumps(value, option=orjson.OPT_UTC_Z), media_type="application/json")
