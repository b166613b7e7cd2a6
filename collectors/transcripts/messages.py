"""Tells the message formats apart. One transcript may mix them."""

from typing import Any

from coalmine.collectors.files.json_values import as_list, as_str, dig
from coalmine.core.errors import InputError

from . import autogen, chat, langchain, pydantic_ai, responses
from .blocks import read_content
from .events import Event
from .plain import read_plain_message
from .signs import add_unread_call
from .tool_blocks import read_tool_block
from .usage_objects import has_report, read_report

_BODIES = frozenset({"content", "tool_calls", "toolCalls", "function_call", "refusal", *chat.BLOCK_KEYS})


def is_message(value: Any) -> bool:
    """Return whether a value is a message of any known format, and not a run record."""
    if not isinstance(value, dict) or "task_id" in value or "final_answer" in value or "messages" in value:
        return False
    if "role" in value:
        return bool(_find_role(value)) and "input" not in value and not _BODIES.isdisjoint(value)
    if "type" in value:
        is_known = bool(langchain.find_role(value)) or autogen.is_message(value)
        return is_known or ("tool_calls" not in value and _is_item(value))
    return pydantic_ai.is_message(value) or _is_wrapper(value)


def _is_item(value: dict[str, Any]) -> bool:
    # A record's own "type" may end in _call too.
    return responses.is_item(value) and ("call_id" in value or "input" not in value)


def _is_wrapper(value: dict[str, Any]) -> bool:
    """Return whether an object holds one of Gemini's messages under `content`, as the events of Google's ADK do."""
    return isinstance(dig(value, "content", "parts"), list)


def _find_role(message: dict[str, Any]) -> str | None:
    role = message.get("role")
    return as_str(role) or as_str(dig(role, "value"))  # Microsoft's Agent Framework writes an object


def _is_named_result(message: dict[str, Any], role: str) -> bool:
    """Return whether a message's role is the name of the tool whose result it holds.

    Langfuse's LangChain handler for JavaScript writes such messages.
    """
    return not _is_known_role(role) and ("additional_kwargs" in message or "tool_call_id" in message)


def _is_known_role(role: str) -> bool:
    word = role.strip().lower()
    return word in chat.ROLES or word in chat.TOOL_ROLES


def check_roles(messages: Any) -> Any:
    """Return the messages, or raise InputError for one whose speaker is not known.

    Its part of the conversation would otherwise be left out silently.
    """
    for message in filter(lambda each: isinstance(each, dict), as_list(messages)):
        if langchain.find_role(message):
            continue
        role = _find_role(message)
        if role and not _is_known_role(role) and not _is_named_result(message, role):
            raise InputError(f"the role {role[:60]!r} is not one of system, user, assistant, tool")
        if not role and "additional_kwargs" in message and (kind := as_str(message.get("type"))) != "remove":
            raise InputError(f"the message type {(kind or '')[:60]!r} is not one of system, human, ai, tool")
    return messages


def read_messages(messages: Any) -> list[Event]:
    """Return the events of a list of messages. Items that are not messages are skipped."""
    events: list[Event] = []
    for message in as_list(messages):
        if plain := read_plain_message(message):
            events.append(plain)
        else:
            events += read_message(message)
    return events


def read_message(message: Any) -> list[Event]:
    """Return the events of one message of any known format, or none."""
    if isinstance(message, list) and len(message) == 2 and isinstance(message[0], str):
        message = {"role": message[0], "content": message[1]}  # LangChain's ("user", "Hello")
    if not isinstance(message, dict):
        return []
    kind = as_str(message.get("type"))
    if kind and (role := langchain.find_role(message)):
        return langchain.read_message(message, role)
    if role := _find_role(message):
        if _is_named_result(message, role):
            return chat.read_message({"name": role, **message}, "tool")
        role = role.strip().lower()
        events = chat.read_message(message, role)
        is_reported = chat.ROLES.get(role) == "assistant" and has_report(message)
        return [*events, read_report(message)] if is_reported else events
    if kind and responses.is_item(message):
        return responses.read_item(message, kind)
    if autogen.is_message(message):
        return autogen.read_message(message)
    if pydantic_ai.is_message(message):
        return pydantic_ai.read_message(message)
    if _is_wrapper(message):
        return read_message(message["content"])
    if "parts" in message:  # Gemini takes a message without a role as the user's
        return read_content("user", message["parts"])
    return read_tool_block(message, kind) or add_unread_call([], message)
