"""Collects a run's tool calls. Each may show up in a model's reply, in later prompts and in a span of its own."""

from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple

from coalmine.collectors.files.json_values import as_text
from coalmine.collectors.transcripts.answers import holds_arguments, is_receipt, read_closing_answer
from coalmine.collectors.transcripts.events import Call, CallResult, Event
from coalmine.collectors.transcripts.pairing import is_approval, pair_results

from .step import Step, describe_call

_MAX_CANDIDATES = 16

Fields = dict[str, Any]  # of one call in a record


class Collected(NamedTuple):
    """What a run's steps say about its tool calls."""

    calls: list[Fields]  # in the order in which the model asked for them
    ids: set[str | None]
    answer: str | None  # if the model gave it as the arguments of its last call
    has_unread: bool  # there were more calls, in a shape that could not be read


def collect_tool_calls(steps: Sequence[Step]) -> Collected:
    """Return a run's tool calls. `steps` must be in order, with each call once."""
    calls = _Calls()
    for step in steps:
        if step.kind == "tool":
            calls.add_tool_step(step)
        elif step.kind == "model":
            calls.add_model_step(step)
    agents = [step for step in steps if step.kind == "agent"]
    for step in agents:
        calls.add_history(step.since_question)
        if step.calls:
            calls.add_history(step.reply)
    # A call that the model saw answered, or that ran, is of a tool of the agent's own.
    unseen = calls.all[calls.seen :]
    given = [call for call in unseen if is_receipt(call.get("result"))]
    answer_tools = {call["name"] for call in given if "ran" not in call}
    own = [call for call in calls.all if call["name"] not in answer_tools]
    return Collected(own, calls.collect_ids(), _find_answer(given or calls.all, agents), calls.has_unread)


def _find_answer(calls: Sequence[Fields], agents: Sequence[Step]) -> str | None:
    """Return the arguments of the last call, if they are known to be the run's answer."""
    if not calls:
        return None
    last = calls[-1]
    returned = [event.value for step in agents[:1] for event in step.reply if isinstance(event, CallResult)]
    is_returned = "ran" not in last and len(returned) == 1 and holds_arguments(returned[0], last["args"])
    if last["args"] and (is_returned or is_receipt(last.get("result"))):
        return as_text(last["args"])
    return read_closing_answer(last["name"], last["args"])


class _Calls:
    """The tool calls found so far, each as a dict of a record's fields.

    More keys mark a call: `ran` if its span was seen, `told` with its description if a prompt showed it, `answered` if
    a prompt or reply showed its result, `unasked` if no model's reply showed it, and `guessed` if only order chose
    its span.
    """

    def __init__(self) -> None:
        self.all: list[Fields] = []
        self.seen = 0  # how many of them came before the latest model call
        self._by_id: dict[str | None, Fields] = {}  # the latest, since some models reuse ids
        self._by_name: dict[str, list[Fields]] = defaultdict(list)
        self._not_run: dict[str, deque[Fields]] = defaultdict(deque)
        self._not_told: dict[str, deque[Fields]] = defaultdict(deque)  # in no prompt yet
        self._last_asked: list[Fields] = []  # by the latest reply that held calls
        self._unread = 0  # replies with unread calls, for which no span or prompt has shown a call since
        self._lost = False  # a prompt showed calls or results that could not be placed
        self._inherited: int | None = None  # results in the first prompt whose calls were made before this run

    @property
    def has_unread(self) -> bool:
        """Whether the run made calls that are not among those found."""
        return self._unread > 0 or self._lost

    def add_model_step(self, step: Step) -> None:
        """Take the calls and results in a model's prompt, and then those in its reply."""
        self.add_history(step.since_question)
        self._lost, self.seen = self.has_unread, len(self.all)
        pairs = pair_results(step.reply).pairs
        self._unread = sum(pair.call.is_unread for pair in pairs)
        asked = []
        for pair in pairs:
            if not pair.call.is_unread:
                approved = self._by_id.get(pair.call.id) if is_approval(pair.call) else None
                asked.append(approved or self._add(pair.call))
                _take_result(asked[-1], pair.result)  # of a tool that the provider ran
        self._last_asked = asked or self._last_asked
        for result in step.reply:  # such a tool may end in a later reply
            if isinstance(result, CallResult) and result.id in self._by_id:
                _take_result(self._by_id[result.id], result)

    def add_tool_step(self, step: Step) -> None:
        """Take a call's result, error and latency from the tool's own span."""
        made, outcome = step.reply
        assert isinstance(made, Call)
        assert isinstance(outcome, CallResult)
        call = self._by_id.get(made.id)
        if made.is_unread and call is None:
            self._lost = True
            return
        if call is None or "ran" in call:
            call = self._find_unrun_call(made)
        if call is None:
            call = self._add(made)
            call["unasked"] = True  # known only from its span
        call["ran"] = True
        if step.start and step.end:
            call["latency_ms"] = (step.end - step.start) / 1e6
        _fill_missing(call, args=made.args, result=outcome.value, error=step.error or outcome.error)

    def add_history(self, events: Sequence[Event]) -> None:
        """Take results from the messages since the question, and also calls whose own reply was lost."""
        if not events:
            self._inherited = self._inherited or 0
            return
        pairs, strays = pair_results(events)
        readable = [pair for pair in pairs if not pair.call.is_unread]
        known = self._find_told_calls([pair.call for pair in readable])
        for pair, call in zip(reversed(readable), reversed(known), strict=True):
            _take_result(call, pair.result)
            if pair.result and pair.result.id:
                self._by_id.setdefault(pair.result.id, call)
        if strays:
            unanswered = [call for pair, call in zip(readable, known, strict=True) if pair.result is None]
            self._place_strays(strays, unanswered)
        if self._inherited is None:
            self._inherited = len(strays)
        if strays or len(readable) < len(pairs):
            results = sum(isinstance(event, CallResult) for event in events) - self._inherited
            self._lost |= max(len(pairs), results) > len(self.all) + self._unread

    def collect_ids(self) -> set[str | None]:
        """Return every id by which a call is known."""
        return {*self._by_id, *(call["id"] for call in self.all)}

    def _add(self, made: Call) -> Fields:
        """Add a new call, and return it."""
        call = {"id": made.id, "name": made.name, "args": made.args}
        self.all.append(call)
        self._by_name[made.name].append(call)
        self._not_run[made.name].append(call)
        self._not_told[made.name].append(call)
        if made.id:
            self._by_id[made.id] = call
        self._unread = max(self._unread - 1, 0)
        return call

    def _find_told_calls(self, told: Sequence[Call]) -> list[Fields]:
        """Return the known call for each of a prompt's calls, and add those that are new."""
        found = self._match_without_ids(told) if None in [made.id for made in told] else {}
        for at, made in enumerate(told):
            if call := self._by_id.get(made.id) or found.get(at):
                call.setdefault("told", describe_call(made) if made.id is None else None)
        calls = []
        for at, made in enumerate(told):
            call = self._by_id.get(made.id) or found.get(at) or self._find_under_other_id(made) or self._add(made)
            call.setdefault("told", describe_call(made) if made.id is None else None)
            if made.id:
                self._by_id[made.id] = call
            if call["args"] is None and call["name"] == made.name:
                call["args"] = made.args
            calls.append(call)
        return calls

    def _match_without_ids(self, told: Sequence[Call]) -> dict[int, Fields]:
        """Match a prompt's calls that have no id with the latest equal calls, and return them by their position."""
        places: dict[str, list[int]] = defaultdict(list)
        for at, made in enumerate(told):
            if made.id is None:
                places[describe_call(made)].append(at)
        equal: dict[str, list[Fields]] = defaultdict(list)
        for name, count in Counter(made.name for made in told if made.id is None).items():
            for call in self._by_name[name][-count - _MAX_CANDIDATES :]:
                equal[call.get("told") or describe_call(Call(None, name, call["args"]))].append(call)
        return {at: call for key, ats in places.items() for at, call in zip(ats, equal[key][-len(ats) :], strict=False)}

    def _place_strays(self, strays: Sequence[CallResult], waiting: Sequence[Fields]) -> None:
        """Place results that fit no call in their own prompt. `waiting` are its calls that got no result there."""
        for result in reversed(strays):
            if call := self._by_id.get(result.id):
                _take_result(call, result)
        unknown = [result for result in strays if result.id not in self._by_id]
        if len(unknown) == len(waiting) and all(result.id and not result.name for result in unknown):
            # Where a call and its result go by different ids, only their order pairs them.
            for result, call in zip(unknown, waiting, strict=True):
                self._by_id[result.id] = call
                _take_result(call, result)
        elif unknown and (asked := [call for call in self._last_asked if "answered" not in call]):
            calls = [Call(call["id"], call["name"], None) for call in asked]
            for call, pair in zip(asked, pair_results([*calls, *unknown[-len(asked) :]]).pairs, strict=False):
                _take_result(call, pair.result)

    def _find_unrun_call(self, made: Call) -> Fields | None:
        """Find the call for a span with no known id: the first of that tool that has not run.

        One with equal arguments is preferred, and then one whose arguments the span has among others.
        """
        candidates = _list_unmarked("ran", self._not_run[made.name])
        fitting = [call for call in candidates if call["args"] == made.args]
        fitting = fitting or [call for call in candidates if holds_arguments(made.args, call["args"])]
        if not fitting and len(candidates) > 1:
            for call in candidates:
                call["guessed"] = True
        return next(iter(fitting or candidates), None)

    def _find_under_other_id(self, made: Call) -> Fields | None:
        """Find a prompt's call among those known by another id, or by none. Counted twice, it would seem a loop."""
        candidates = _list_unmarked("told", self._not_told[made.name])
        likely = (call for call in candidates if "unasked" in call or made.id is None)
        return next((call for call in candidates if call["args"] == made.args), next(likely, None))


def _take_result(call: Fields, result: CallResult | None) -> None:
    if result is None:
        return
    call["answered"] = True
    if result.id and result.value is not None and call.pop("guessed", False):
        call["result"] = result.value
    if result.error or call.get("result") is None:
        _fill_missing(call, result=result.value, error=result.error)


def _list_unmarked(mark: str, calls: deque[Fields]) -> list[Fields]:
    """Return the first calls that lack this mark, and drop the marked ones from the front of the queue."""
    while calls and mark in calls[0]:
        calls.popleft()
    return [call for call in islice(calls, _MAX_CANDIDATES) if mark not in call]


def _fill_missing(call: Fields, **known: Any) -> None:
    for name, value in known.items():
        if call.get(name) is None:
            call[name] = value
