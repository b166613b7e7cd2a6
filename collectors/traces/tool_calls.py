"""A run's tool calls. Each may show up in a model's reply, in later prompts and in a span of its own."""

from collections import defaultdict, deque
from collections.abc import Sequence
from typing import Any

from ..transcripts.events import Call, Result
from ..transcripts.turns import tool_calls as paired
from .step import Step

_MAX_CANDIDATES = 16


def tool_calls(steps: Sequence[Step]) -> list[dict[str, Any]]:
    """In the order in which the model asked for them. `steps` are in order, with each call once."""
    calls = _Calls()
    for step in steps:
        if step.kind == "tool":
            calls.ran(step)
        elif step.kind == "model":
            calls.recalled(step)
            for call in step.calls:
                calls.add(call.id, call.name, call.args)
    for step in steps:
        if step.kind == "agent":
            calls.recalled(step)
    return calls.all


class _Calls:
    def __init__(self) -> None:
        self.all: list[dict[str, Any]] = []
        self._by_id: dict[str | None, dict[str, Any]] = {}  # the latest, since some models reuse ids
        self._not_run: dict[str, deque[dict[str, Any]]] = defaultdict(deque)
        self._unanswered: deque[dict[str, Any]] = deque()  # of those without an id
        self._unasked: dict[str, deque[dict[str, Any]]] = defaultdict(deque)  # known only from their spans

    def add(self, call_id: str | None, name: str, args: Any) -> dict[str, Any]:
        call = {"id": call_id, "name": name, "args": args}
        self.all.append(call)
        self._not_run[name].append(call)
        if call_id:
            self._by_id[call_id] = call
        else:
            self._unanswered.append(call)
        return call

    def ran(self, step: Step) -> None:
        made, outcome = step.reply
        assert isinstance(made, Call)
        assert isinstance(outcome, Result)
        call = self._by_id.get(made.id)
        if call is None or "ran" in call:
            call = self._waiting_for(made)
        if call is None:
            call = self.add(made.id, made.name, made.args)
            self._unasked[made.name].append(call)
        call["ran"] = True
        if step.start and step.end:
            call["latency_ms"] = (step.end - step.start) / 1e6
        _fill(call, args=made.args, result=outcome.value, error=step.error or outcome.error)

    def recalled(self, step: Step) -> None:
        """Takes results from a prompt, and calls whose own reply was lost."""
        events = step.since_question
        for told in paired(events):
            if told["id"] and told["id"] not in self._by_id:
                unasked = self._unasked[told["name"]]
                self._by_id[told["id"]] = unasked.popleft() if unasked else self.add(told["id"], told["name"], None)
            if told["id"] and (call := self._by_id[told["id"]])["name"] == told["name"]:
                _fill(call, args=told["args"])
        results = [event for event in events if isinstance(event, Result)]
        for result in reversed(results):
            if known := self._by_id.get(result.id):
                _fill(known, result=result.value, error=result.error)
        nameless = [result for result in results if result.id not in self._by_id]
        while nameless and self._unanswered:
            result = nameless.pop()
            _fill(self._unanswered.pop(), result=result.value, error=result.error)

    def _waiting_for(self, made: Call) -> dict[str, Any] | None:
        """For a span that names no known call: the first one of that tool that has not run, by preference its equal."""
        waiting = self._not_run[made.name]
        while waiting and "ran" in waiting[0]:
            waiting.popleft()
        candidates = [waiting[at] for at in range(min(len(waiting), _MAX_CANDIDATES)) if "ran" not in waiting[at]]
        return next((call for call in candidates if call["args"] == made.args), next(iter(candidates), None))


def _fill(call: dict[str, Any], **known: Any) -> None:
    for name, value in known.items():
        if call.get(name) is None:
            call[name] = value
