"""What a framework returns beside its messages: LangChain's structured response, and AgentExecutor's steps."""

from typing import Any

from coalmine.collectors.files.json_values import as_dict, as_list, as_text, get_first

from .answers import RECEIPT, convert_answer_calls, holds_arguments, is_receipt
from .events import Event, Said, make_call, make_result
from .pairing import pair_results
from .turns import is_from_user


def read_state(events: list[Event], state: dict[str, Any]) -> list[Event]:
    """Return the events of a state's messages, with the calls and the answer that its other keys hold."""
    if not state:
        return events
    if not events and isinstance(steps := get_first(state, "intermediate_steps", "intermediateSteps"), list):
        events = [event for step in steps for event in _read_executor_step(as_list(step))]
        if (output := state.get("output")) is not None:
            events.append(Said("assistant", as_text(output)))
    answer = get_first(state, "structured_response", "structuredResponse", "structured_output")
    if answer is None or "__interrupt__" in state:  # a paused run still holds the answer of the turn before
        return events
    return [*convert_answer_calls(_give_receipt(events, answer)), Said("assistant", as_text(answer))]


def _read_executor_step(step: list[Any]) -> list[Event]:
    """Read one pair of an action and what was observed."""
    action = as_dict(step[0]) if step else {}
    action = as_dict(action.get("kwargs")) or action
    call = make_call(action.get("tool_call_id"), action.get("tool"), get_first(action, "tool_input", "toolInput"))
    return [call, *(make_result(call.id, call.name, observed) for observed in step[1:2])]


def _give_receipt(events: list[Event], answer: Any) -> list[Event]:
    """Put the usual receipt in place of the result of the call that gave this answer. Its text is a setting."""
    pairs = pair_results(events).pairs
    latest = (pair for pair in reversed(pairs) if pair.batch == pairs[-1].batch)
    last = next((pair for pair in latest if holds_arguments(answer, pair.call.args)), None)
    if last is None or last.result is None:
        return events
    at = next(at for at, event in enumerate(events) if event is last.result)
    if any(_goes_on(event) for event in events[at:]):  # a tool of the agent's, whose arguments the answer repeats
        return events
    return [*events[:at], make_result(last.call.id, last.call.name, RECEIPT), *events[at + 1 :]]


def _goes_on(event: Event) -> bool:
    """Return whether the model or the user speaks. LangChain for JavaScript adds its receipt as the model's words."""
    return is_from_user(event) or (isinstance(event, Said) and event.role == "assistant" and not is_receipt(event.text))
