"""A short cut for the commonest messages. Every prompt repeats the conversation so far, so most messages are these.

Each gives the same event as the readers of all formats would.
"""

from typing import Any

from .events import Call, CallResult, Event, Said

_SPEAKERS = ("system", "user", "assistant")


def read_plain_message(message: Any) -> Event | None:
    """Return the event of a message that is only a role and a text, or one of OpenTelemetry's parts. Otherwise None."""
    if type(message) is not dict or len(message) != 2:
        return None
    role, parts = message.get("role"), message.get("parts")
    if type(parts) is not list:
        text = message.get("content")
        return Said(role, text) if role in _SPEAKERS and type(text) is str else None
    if len(parts) != 1 or type(part := parts[0]) is not dict:
        return None
    kind, call_id = part.get("type"), part.get("id")
    if kind == "text":
        text = part.get("content")
        return Said(role, text) if role in _SPEAKERS and type(text) is str and len(part) == 2 else None
    if not (call_id and type(call_id) is str):
        return None
    if kind == "tool_call" and role == "assistant" and len(part) == 4 and "arguments" in part:
        name = part.get("name")
        return Call(call_id, name.strip(), part["arguments"]) if type(name) is str else None
    if kind == "tool_call_response" and role == "tool" and len(part) == 3:
        response = part.get("response")
        return CallResult(call_id, None, response) if type(response) is str else None
    return None
