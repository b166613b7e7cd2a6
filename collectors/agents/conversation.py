"""Holds a case's conversation with an agent of any kind, and makes one run of its turns."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from uuid import uuid4

from coalmine.collectors.transcripts.conversation import list_turns
from coalmine.collectors.transcripts.documents import MAX_RETRIEVED
from coalmine.collectors.transcripts.messages import read_messages
from coalmine.core.case import Case
from coalmine.core.run import AgentRun, ToolCall, Turn

from .agent import (
    MAX_REPLY_BYTES,
    NEVER_REACHED,
    build_opening_messages,
    build_request,
    make_failed_run,
    make_skipped_run,
)
from .simulated_user import SimulatedUser, UserFailed
from .threads import run_in_thread

NO_USER = "the case has a simulated user, which needs the judge's model, but no judge is configured; set judge.model"
_TOO_LONG = f"the agent's replies in this conversation are larger than {MAX_REPLY_BYTES // 2**20} MiB"
_TOTALS = ("latency_ms", "cost_usd", "input_tokens", "output_tokens")
_PARTS = ("cached_input_tokens", "cache_write_tokens", "reasoning_tokens")
_VERSIONS = ("commit", "release", "requested_model", "served_model", "system_fingerprint")
_LABELS = (*_VERSIONS, "segment", "user_id", "environment")

TakeTurn = Callable[[Mapping[str, Any]], Awaitable[AgentRun]]  # from a request to the run of that turn alone


@dataclass(frozen=True)
class Conversations:
    """What a conversation needs beside the agent."""

    user: SimulatedUser | None = None
    price: Callable[[AgentRun], AgentRun] = lambda run: run  # turn by turn, since a long prompt may cost more a token

    async def hold(self, case: Case, take_turn: TakeTurn) -> AgentRun:
        """Call the agent once for each message of the user, until the user is done or a turn ends badly."""
        if not case.is_conversation:
            return await take_turn(build_request(case))
        if case.simulated_user and self.user is None:
            return make_skipped_run(NO_USER)
        talk = _Talk(case)
        while True:
            talk.add_reply(self.price(await take_turn(talk.build_request())))
            if talk.runs[-1].status != "ok" or len(talk.runs) == case.most_turns:
                return talk.join()
            if talk.size > MAX_REPLY_BYTES:
                return talk.join(make_failed_run(_TOO_LONG))
            try:
                message = await self._find_next_message(case, talk)
            except UserFailed as error:
                return talk.join(make_skipped_run(f"the simulated user failed: {error}"))
            if message is None:
                return talk.join()
            talk.add_message(message)

    async def _find_next_message(self, case: Case, talk: "_Talk") -> str | None:
        if len(talk.runs) <= len(case.next_turns):
            return case.next_turns[len(talk.runs) - 1]
        assert self.user
        assert case.simulated_user
        return await run_in_thread(partial(self.user.speak, case.simulated_user["instructions"], talk.list_heard()))


class _Talk:
    """One conversation so far."""

    def __init__(self, case: Case) -> None:
        self._request = build_request(case) | {"session_id": uuid4().hex}
        self._messages = build_opening_messages(case.input)  # as the agent is sent them: one reply for each turn
        self._turns = list_turns(read_messages(self._messages))  # also what the agent said before its calls
        self._calls: list[ToolCall] = []
        self.runs: list[AgentRun] = []
        self.size = 0  # of the replies, in characters

    def build_request(self) -> dict[str, Any]:
        """Return the request for the user's latest message."""
        return self._request | {"messages": list(self._messages)}

    def list_heard(self) -> list[Turn]:
        """Return the conversation as the user knows it, with one message for each time that someone spoke."""
        heard: list[Turn] = []
        for turn in self._turns:
            before = [heard.pop()["content"]] if heard and heard[-1]["role"] == turn["role"] else []
            heard.append({"role": turn["role"], "content": "\n\n".join([*before, turn["content"]])})
        return heard if heard and heard[-1]["role"] == "assistant" else [*heard, {"role": "assistant", "content": ""}]

    def add_message(self, text: str) -> None:
        """Add the user's next message."""
        self._request["input"] = text
        self._messages.append({"role": "user", "content": text})
        self._turns.append({"role": "user", "content": text})

    def add_reply(self, run: AgentRun) -> None:
        """Add the run of the agent's turn."""
        self.runs.append(run)
        asked_at = max((number for number, turn in enumerate(run.conversation, 1) if turn["role"] == "user"), default=0)
        said = list(run.conversation[asked_at:])
        if run.final_answer and run.final_answer not in (turn["content"] for turn in said[-1:]):
            said.append({"role": "assistant", "content": run.final_answer})
        for call in run.tool_calls:
            said_before = max(0, (call.after_turn or 0) - asked_at)
            self._calls.append(replace(call, after_turn=len(self._turns) + said_before))
        self._turns += said
        self._messages.append({"role": "assistant", "content": run.final_answer or ""})
        self.size += sum(len(turn["content"]) for turn in said)

    def join(self, ending: AgentRun | None = None) -> AgentRun:
        """Return the run of the whole conversation. It ends as its last turn did, unless an `ending` is given."""
        runs, last = self.runs, ending or self.runs[-1]
        metadata = {key: value for run in runs for key, value in run.metadata.items()}
        for key in ("earlier_tools", "llm_calls", *([NEVER_REACHED] if len(runs) > 1 else [])):
            metadata.pop(key, None)
        labels: dict[str, Any] = {name: value for run in runs for name in _LABELS if (value := getattr(run, name))}
        return replace(
            runs[-1],
            status=last.status,
            error=last.error,
            history=runs[0].history,
            conversation=tuple(self._turns),
            retrieved=tuple({text: None for run in runs for text in run.retrieved})[:MAX_RETRIEVED],
            tool_calls=tuple(self._calls),
            session_id=self._request["session_id"],
            scores={name: score for run in runs for name, score in run.scores.items()},
            metadata=metadata,
            model_calls=(),
            **labels,
            **_sum_turns(runs),
        )


def _sum_turns(runs: Sequence[AgentRun]) -> dict[str, Any]:
    """Sum the turns' figures. One unknown term makes a total unknown, except that of a turn which ended badly."""
    totals = {}
    for name in (*_TOTALS, *_PARTS):
        terms = [getattr(run, name) for run in runs if run.status == "ok" or getattr(run, name) is not None]
        if name in _PARTS and any(terms):  # providers leave out a zero
            terms = [term or 0 for term in terms]
        totals[name] = sum(terms) if terms and None not in terms else None
    return totals
