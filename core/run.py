"""One attempt by an agent, with its grades."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field
from datetime import datetime
from typing import Any, Literal, Self

from .grade import Grade, is_opinion

Status = Literal["ok", "error", "timeout", "skipped"]
Source = Literal["canary", "gate", "traffic"]
Label = Literal["pass", "fail"]

# Keys of the metadata, under which a reader tells the user what to change so that the run can be read whole.
CONTENT_MISSING = "content_missing"  # the messages were not captured in full; any tool calls had spans of their own
CALLS_UNREAD = "calls_unread"  # the run made tool calls, or may have, beyond those that it shows
TURNS_LEFT_OUT = "turns_left_out"  # a key of the metadata: how many turns of a very long conversation were not kept

Turn = Mapping[str, str]  # one message of a conversation: its `role`, which is user or assistant, and its `content`


@dataclass(frozen=True, slots=True)
class ToolCall:
    """One call of a tool by an agent.

    `args` is a string when the agent's text was no JSON object, and None when it was not recorded.
    """

    name: str
    args: Mapping[str, Any] | str | None = field(default_factory=dict)
    result: Any = None
    error: str | None = None
    latency_ms: float | None = None
    # How many turns of the conversation came before the call, if it has more than a request and its answer.
    after_turn: int | None = field(default=None, compare=False, kw_only=True)

    def __post_init__(self) -> None:
        if isinstance(self.args, str):  # as providers hand arguments over
            with suppress(ValueError, RecursionError):
                if isinstance(parsed := json.loads(self.args), dict):
                    object.__setattr__(self, "args", parsed)


@dataclass(frozen=True, slots=True, kw_only=True)
class CallUsage:
    """What one call of a model used, so that it can be priced by itself. The fields mean what a run's do."""

    requested_model: str | None = None
    served_model: str | None = None
    input_tokens: int | None = None
    cached_input_tokens: int | None = None
    cache_write_tokens: int | None = None
    cache_write_1h_tokens: int | None = None  # those of the writes that are kept for an hour, which costs more
    output_tokens: int | None = None
    reasoning_tokens: int | None = None
    cost_usd: float | None = None
    is_sum: bool = False  # it stands for several calls that were not reported one by one


@dataclass(frozen=True)  # without slots, so that `from_fields` and `replace` can set all fields at once
class AgentRun:
    """The run record. Whatever is unknown is None, never 0."""

    task_id: str | None = None
    tool_calls: Sequence[ToolCall] = ()
    final_answer: str | None = None
    _: KW_ONLY
    id: str | None = None
    agent: str | None = None
    source: Source | None = None
    started_at: datetime | None = None
    input: Any = None  # usually text
    history: Sequence[str] = ()  # what the user, the system prompt and tools said in earlier turns
    conversation: Sequence[Turn] = ()  # all that the user and the agent said, in order
    retrieved: Sequence[str] = ()  # the texts that a retriever supplied
    status: Status = "ok"
    error: str | None = None
    finish_reason: str | None = None  # why the last model call stopped, in the provider's own word
    latency_ms: float | None = None
    commit: str | None = None
    release: str | None = None
    requested_model: str | None = None
    served_model: str | None = None
    system_fingerprint: str | None = None
    input_tokens: int | None = None  # includes those read from a cache and those written to it
    cached_input_tokens: int | None = None
    cache_write_tokens: int | None = None
    output_tokens: int | None = None  # includes reasoning ones
    reasoning_tokens: int | None = None
    cost_usd: float | None = None
    model_calls: Sequence[CallUsage] = ()  # kept only until the cost is known
    case_hash: str | None = None
    round_id: str | None = None
    trial: int = 0
    rerun: bool = False
    segment: str | None = None
    session_id: str | None = None  # shared by the runs of one conversation
    user_id: str | None = None  # a pseudonym, once the run is redacted
    environment: str | None = None  # such as production or staging
    scores: Mapping[str, float] = field(default_factory=dict)
    label: Label | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict)
    grades: Mapping[str, Grade] = field(default_factory=dict)
    outline: Mapping[str, float] | None = field(default=None, compare=False, repr=False)  # set when it is stored
    # The record's own keys and values for the fields that users' graders also find in `metadata`. It is never stored.
    as_sent: Mapping[str, Any] | None = field(default=None, compare=False, repr=False)

    def __post_init__(self) -> None:
        if self.error and self.status == "ok":
            object.__setattr__(self, "status", "error")

    @classmethod
    def from_fields(cls, fields: Mapping[str, Any]) -> Self:
        """Return the run that has these fields. It is for code that handles every run, since `__init__` is slow."""
        return cls._adopt({"scores": {}, "metadata": {}, "grades": {}, **fields}, fields)

    def replace(self, **changes: Any) -> Self:
        """Return a copy with these fields changed, as `dataclasses.replace` does in ten times the time."""
        return self._adopt(vars(self) | changes, changes)

    @classmethod
    def _adopt(cls, fields: dict[str, Any], unchecked: Mapping[str, Any]) -> Self:
        """Make a run whose attributes are this very dict. A field that it lacks reads as the class's default."""
        if not _FIELDS.issuperset(unchecked):
            raise TypeError(f"a run has no field {min(unchecked.keys() - _FIELDS)}")
        run = object.__new__(cls)
        object.__setattr__(run, "__dict__", fields)
        run.__post_init__()
        return run

    @property
    def score(self) -> float | None:
        """The mean of the deterministic grades: 0 if the run ended badly, None if nothing graded it."""
        if self.status != "ok":
            return None if self.status == "skipped" else 0.0
        scores = [it.score for name, it in self.grades.items() if it.score is not None and not is_opinion(name)]
        return sum(scores) / len(scores) if scores else None

    @property
    def passed(self) -> bool | None:
        """Whether the run ended well and every deterministic grade passed; None if that cannot be said."""
        if self.status != "ok":
            return None if self.status == "skipped" else False
        outcomes = {grade.outcome for name, grade in self.grades.items() if not is_opinion(name)}
        if "fail" in outcomes:
            return False
        return True if outcomes == {"pass"} else None

    @property
    def case_key(self) -> str:
        """The run's task id or, for traffic, its segment. Runs with the same key are compared with each other."""
        return (self.segment if self.source == "traffic" else self.task_id or self.case_hash) or ""

    @property
    def version(self) -> str | None:
        """The agent's own version, as it is charted and blamed: its commit, its release, or both."""
        return f"{self.commit} {self.release}" if self.commit and self.release else self.commit or self.release or None

    @property
    def has_several_turns(self) -> bool:
        """Whether the user spoke more than once."""
        return len(self.list_messages("user")) > 1

    @property
    def background(self) -> list[str]:
        """The texts of `history` that the conversation does not show: the system prompt and earlier tool results."""
        shown = set(self.list_messages("user")) if self.has_several_turns else ()
        return [text for text in self.history if text not in shown]

    def list_messages(self, role: Literal["user", "assistant"]) -> list[str]:
        """Return what one speaker said in the conversation."""
        return [turn["content"] for turn in self.conversation if turn["role"] == role]


_FIELDS = frozenset(AgentRun.__dataclass_fields__)
