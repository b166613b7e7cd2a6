"""What happened in a run, in order: who said what, and where the agent called its tools."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from coalmine.core.run import AgentRun, ToolCall

SPEAKERS = {"user": "User", "assistant": "Agent", "system": "System", "developer": "System", "tool": "Tool"}


class Passage(NamedTuple):
    """One message, or the calls that the agent made between two messages."""

    speaker: str = ""  # empty for calls
    said: Any = None
    calls: tuple[tuple[int, ToolCall], ...] = ()  # each with its place among the run's calls


def list_steps(run: AgentRun, most_calls: int) -> list[Passage]:
    """Return a run's messages with its first `most_calls` calls between them.

    A call whose place was not recorded follows the user's last message.
    """
    messages = _list_messages(run)
    last_asked = max((place for place, step in enumerate(messages, 1) if step.speaker == "User"), default=0)
    calls: dict[int, list[tuple[int, ToolCall]]] = {}
    for number, call in enumerate(run.tool_calls[:most_calls]):
        is_placed = call.after_turn is not None and bool(run.conversation)
        place = min(call.after_turn or 0, len(run.conversation)) if is_placed else last_asked
        calls.setdefault(place, []).append((number, call))
    steps = []
    for place in range(len(messages) + 1):
        steps += [Passage(calls=tuple(calls[place]))] if place in calls else []
        steps += messages[place : place + 1]
    return steps


def _list_messages(run: AgentRun) -> list[Passage]:
    """Return the conversation, or else the input, and then the answer unless the conversation ends with it."""
    turns = run.conversation or (run.input if _is_chat(run.input) else ())
    messages = [Passage(SPEAKERS[turn["role"]], turn["content"]) for turn in turns]
    if not messages and run.input is not None:
        messages.append(Passage("User", run.input))
    if run.final_answer is not None and messages[-1:] != [Passage("Agent", run.final_answer)]:
        messages.append(Passage("Agent", run.final_answer))
    return messages


def _is_chat(value: Any) -> bool:
    """Say whether an input is a list of messages and nothing more, as a case with a fixed transcript has."""
    return isinstance(value, list) and all(
        isinstance(each, Mapping) and each.keys() == {"role", "content"} and str(each["role"]) in SPEAKERS
        for each in value
    )
