"""What one span, log record or proxy entry says, whichever convention it follows."""

import json
import re
from dataclasses import dataclass, field
from typing import Any, Literal

from coalmine.collectors.files.json_values import decode_json, digest
from coalmine.collectors.files.timestamps import EARLIEST, LATEST
from coalmine.collectors.transcripts.events import Call, CallResult, Event, Said
from coalmine.collectors.transcripts.usage import Usage

# "note": a log record that adds to a model call's span. "ours": part of a canary's trace.
StepKind = Literal["model", "tool", "agent", "note", "other", "ours"]

_TIMEOUT = re.compile(r"time[ _-]?out|timed[ _-]out|deadline[ _-]?exceeded|^408\b", re.IGNORECASE)
_STACK_TRACE = re.compile(r"Traceback \(most recent call last\)|\n\s+at ")
_MAX_ERROR = 2000
_NANOSECONDS = (int(EARLIEST.timestamp()) * 10**9, int(LATEST.timestamp()) * 10**9)


@dataclass(slots=True)
class Step:
    """One model call, tool call, agent invocation or other part of a trace."""

    kind: StepKind
    trace_id: str = ""
    span_id: str = ""
    parent_id: str = ""
    start: int = 0  # Unix nanoseconds; 0 is unknown
    end: int = 0
    position: int = 0  # in its request or file; orders steps whose times are equal
    client: str = ""  # the library that reported it
    error: str | None = None
    response_id: str | None = None
    remedy: str | None = None  # what to set if its content is missing
    is_cut: bool = False
    about: dict[str, Any] = field(default_factory=dict)  # the service's name, and record fields such as commit
    usage: Usage | None = None
    prompt: list[Event] = field(default_factory=list)
    reply: list[Event] = field(default_factory=list)  # of a tool: its call and its result; of a retriever: its texts
    # The prompt in which `asked_at` last looked, its length then, and what was found.
    _last_search: tuple[object, int, int] = field(default=(None, 0, -1), init=False, repr=False, compare=False)

    @property
    def is_call(self) -> bool:
        """Whether this is a call to a model or a tool."""
        return self.kind in ("model", "tool")

    @property
    def is_root(self) -> bool:
        """Whether this is the span around its whole trace."""
        return not self.parent_id and self.kind in ("agent", "other", "ours")

    @property
    def is_lone(self) -> bool:
        """Whether this is a call with no span around it. The rest of its run may be in other traces."""
        return not self.parent_id and self.is_call

    @property
    def asked_at(self) -> int:
        """The position of the user's last message in the prompt, or -1."""
        searched, length, at = self._last_search
        if searched is not self.prompt or length != len(self.prompt):  # a prompt is only ever replaced or added to
            asked = [at for at, event in enumerate(self.prompt) if type(event) is Said and event.role == "user"]
            at = asked[-1] if asked else -1
            self._last_search = self.prompt, len(self.prompt), at
        return at

    @property
    def question(self) -> str | None:
        """The text of the user's last message, if it was captured."""
        at = self.asked_at
        event = self.prompt[at] if at >= 0 else None
        return event.text if isinstance(event, Said) and event.text else None

    @property
    def since_question(self) -> list[Event]:
        """The events of the prompt after the user's last message."""
        return self.prompt[self.asked_at + 1 :]

    @property
    def calls(self) -> list[Call]:
        """The tool calls in the reply."""
        return [event for event in self.reply if type(event) is Call]

    @property
    def retrieved(self) -> list[str]:
        """The texts that this step supplied, if it is a retriever's."""
        results = self.reply if self.kind == "other" else ()
        return [event.value for event in results if isinstance(event, CallResult)]

    @property
    def asked_ids(self) -> list[str]:
        """The ids of the calls in the reply. A call that has none gets a stand-in."""
        return [call.id or self._make_stand_in(call) for call in self.calls if call.id or call.name]

    @property
    def answered_ids(self) -> list[str]:
        """The ids of this turn's calls whose results this step carries, or the stand-in of the last one."""
        events = self.reply if self.kind == "tool" else self.since_question
        results = [event for event in events if type(event) is CallResult]
        ids = [result.id for result in results if result.id]
        # A Responses call has two ids, and some clients give the call one and its result the other.
        calls = [event for event in events if type(event) is Call] if results else []
        if not calls or (last := calls[-1]).id in ids:
            return ids
        if last.id:
            return [*ids, last.id]
        return [*ids, self._make_stand_in(last)] if self.kind == "model" else ids

    def _make_stand_in(self, call: Call) -> str:
        """Return what links a call without an id to the prompts that repeat it. Gemini and Ollama give no ids."""
        return digest(f"{self.question} {describe_call(call)}")

    def overlaps(self, other: "Step") -> bool:
        """Return whether the two steps were under way at the same time."""
        return self.start < other.end and other.start < self.end

    def absorb(self, other: "Step") -> None:
        """Fill in what this step lacks from another report of the same call."""
        if other.prompt and not has_content(self.prompt):
            self.prompt = other.prompt
        if other.reply and not has_content(self.reply):
            self.reply = other.reply
        self.response_id = self.response_id or other.response_id
        if self.usage and other.usage:
            if self.usage.input_tokens is not None and not other.usage.cached_input_tokens:
                other.usage.cached_input_tokens = None  # a zero adds nothing to counts that are already there
            if other.usage.served_model and self.usage.served_model == self.usage.requested_model:
                self.usage.served_model = None  # it may be a proxy's alias, whose log names the deployment
            self.usage.fill(other.usage)
        self.usage = self.usage or other.usage


def has_content(events: list[Event]) -> bool:
    """Return whether any words, arguments or results were captured, and not only roles and names."""
    for event in events:
        if isinstance(event, Said):
            if event.text:
                return True
        elif not isinstance(event, Usage) and (event.args if isinstance(event, Call) else event.value) is not None:
            return True
    return False


def describe_call(call: Call) -> str:
    """Return a text that is the same for calls of one tool with equal arguments."""
    try:
        return json.dumps([call.name, decode_json(call.args) or {}], sort_keys=True, default=repr)
    except (ValueError, RecursionError):
        return call.name


def read_nanoseconds(value: float) -> int:
    """Return a time in Unix nanoseconds, or 0 for unknown if the sender's clock was far off."""
    return int(value) if _NANOSECONDS[0] <= value < _NANOSECONDS[1] else 0


def format_error(kind: Any, message: Any) -> str:
    """Return an error's type and message, without a stack trace."""
    kind = str(kind or "")
    message = str(message or "")[:_MAX_ERROR]
    message = _STACK_TRACE.split(message, 1)[0].strip()
    if not kind or kind.rpartition(".")[2] in message:
        return message or kind or "failed"
    return f"{kind}: {message}" if message else kind


def is_timeout(error: str) -> bool:
    """Return whether an error's text speaks of a timeout."""
    return bool(_TIMEOUT.search(error))
