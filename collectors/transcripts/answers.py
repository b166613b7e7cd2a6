"""Structured answers that a model gives by calling a tool. Such a tool is the framework's, and not the agent's."""

import re
from collections.abc import Sequence
from typing import Any

from coalmine.collectors.files.json_values import as_dict, as_text, decode_json, dig, get_first

from .blocks import is_thought, read_content
from .events import Call, CallResult, Event, Said
from .pairing import pair_results

RECEIPT = "Returning structured response:"
# How LangChain, pydantic-ai and Strands begin the result of such a call, whatever the tool is called.
_RECEIPTS = re.compile(rf"{RECEIPT}|Final result processed\.|Successfully validated \S+ structured output")

_OUTPUT_TOOL = "final_result"  # pydantic-ai's default, which gets a suffix if there are several
# The tools of smolagents, Google's ADK, LiteLLM, and pydantic-ai under another library's tracing.
# Cases may expect them, so they stay among the calls.
_CLOSING_TOOLS = ("final_answer", "set_model_response", "json_tool_call", _OUTPUT_TOOL)


def is_receipt(value: Any) -> bool:
    """Return whether a result only says that the call's arguments were taken as the answer."""
    return isinstance(value, str) and _RECEIPTS.match(value) is not None


def convert_answer_calls(events: Sequence[Event]) -> list[Event]:
    """Return the events with each call that ended its turn with a receipt as the model's answer.

    The other calls of that tool were attempts that the framework refused, and are left out.
    """
    receipts = _find_closing_receipts(events)
    if not receipts:
        return list(events)
    pairs = pair_results(events).pairs
    taken = {id(pair.call): pair.call.name for pair in pairs if id(pair.result) in receipts}
    tools = set(taken.values())
    left_out = {id(event) for pair in pairs if pair.call.name in tools for event in (pair.call, pair.result)}
    converted: list[Event] = []
    answer = None
    for event in events:
        if isinstance(event, Call) and id(event) in taken:
            answer = Said("assistant", as_text(event.args))
        elif id(event) not in left_out and id(event) not in receipts:
            converted.append(event)
        elif answer is not None:  # at the receipt, and so after the calls that came with it
            converted.append(answer)
            answer = None
    return converted


def convert_output_calls(events: list[Event]) -> list[Event]:
    """Turn each call of pydantic-ai's default output tool into the model's answer, and leave out its result."""
    ids = {event.id for event in events if isinstance(event, Call) and event.name.startswith(_OUTPUT_TOOL)}
    converted: list[Event] = []
    for event in events:
        if isinstance(event, Call) and event.name.startswith(_OUTPUT_TOOL) and event.args is not None:
            converted.append(Said("assistant", as_text(event.args)))
        elif not isinstance(event, CallResult) or not _is_output_result(event, ids):
            converted.append(event)
    return converted


def read_closing_answer(name: str, args: Any) -> str | None:
    """Return the answer in a run's last call, if that tool exists only to end the run."""
    if name not in _CLOSING_TOOLS or not args:
        return None
    fields = as_dict(decode_json(args))
    return as_text(fields["answer"] if fields.keys() == {"answer"} else args)


def add_forced_answer(reply: list[Event], request: Any) -> list[Event]:
    """Return a reply with its call's arguments as its words, if the request left the model only that tool.

    This is how Instructor and others ask for an object. A later reply, if there is one, is still the run's answer.
    """
    calls = [event for event in reply if isinstance(event, Call)]
    if len(calls) != 1 or not calls[0].args or calls[0].name != _find_forced_tool(as_dict(request)):
        return reply
    return [*reply, Said("assistant", as_text(calls[0].args))]


def holds_arguments(value: Any, args: Any) -> bool:
    """Return whether a value is an object made of a call's arguments. It may have gained default values."""
    fields, given = as_dict(value), as_dict(decode_json(args))
    return bool(given) and all(key in fields and fields[key] == item for key, item in given.items())


def drop_thought_blocks(answer: Any) -> Any:
    """Return the text of an answer that is a message's blocks with thoughts among them. Any other stays as it is."""
    if not (isinstance(answer, list) and any(map(is_thought, answer))):
        return answer
    return "\n".join(event.text for event in read_content("assistant", answer) if isinstance(event, Said))


def _find_forced_tool(request: dict[str, Any]) -> Any:
    choice = get_first(request, "tool_choice", "function_call") or dig(request, "toolConfig", "toolChoice")
    return dig(choice, "name") or dig(choice, "function", "name") or dig(choice, "tool", "name")


def _find_closing_receipts(events: Sequence[Event]) -> set[int]:
    """Return the `id` of each receipt that ends a turn, also where it is repeated as the model's words.

    If the model goes on, the tool was the agent's own, and only passed on another agent's receipt.
    """
    found: set[int] = set()
    echoes: set[int] = set()
    goes_on = False
    for event in reversed(events):
        match event:
            case Said("user", _):
                goes_on, echoes = False, set()
            case Said("assistant", text) if is_receipt(text):
                echoes.add(id(event))
            case Said("assistant", _) | Call():
                goes_on = True
            case CallResult(_, _, value) if not goes_on and is_receipt(value):
                found |= {id(event), *echoes}
                echoes = set()
    return found


def _is_output_result(result: CallResult, ids: set[str | None]) -> bool:
    return result.name.startswith(_OUTPUT_TOOL) if result.name else result.id is not None and result.id in ids
