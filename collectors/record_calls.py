"""Reads a record's `tool_calls`."""

from typing import Any

from coalmine.core.errors import InputError
from coalmine.core.run import ToolCall

from .files.json_values import as_dict, as_text, clean, clean_part, decode_json, get_first
from .record_values import quote_value, read_error, read_latency, read_name
from .transcripts.usage import read_count

_ARGUMENT_KEYS = (
    "args",
    "arguments",
    "input",
    "parameters",
    "tool_args",
    "tool_input",
    "tool_kwargs",
    "input_parameters",
)


def read_tool_calls(value: Any) -> tuple[ToolCall, ...]:
    calls = clean(decode_json(value), 1) if isinstance(value, str) else value
    if not isinstance(calls, list):
        raise InputError(f"{quote_value(value)} is not a list")
    return tuple(map(_read_tool_call, calls))


def _read_tool_call(value: Any) -> ToolCall:
    if isinstance(value, str):
        value = {"name": value, "args": None}
    elif isinstance(value, list) and len(value) == 2:
        value = {"name": value[0], "args": value[1]}
    call = as_dict(value)
    if "name" not in call:
        call = {key.strip().lower(): item for key, item in call.items()} | as_dict(call.get("function"))
    if not (name := read_name(get_first(call, "name", "tool", "tool_name", "toolname") or "")):
        raise InputError(f"the call {quote_value(value)} has no name")
    args_key = next(filter(call.__contains__, _ARGUMENT_KEYS), None)
    latency = call.get("latency_ms")
    return ToolCall(
        name,
        _read_arguments(call[args_key]) if args_key else {},
        get_first(call, "result", "output", "response", "observation", "tool_output"),
        read_error(call.get("error")),
        None if latency in (None, "") else read_latency(latency),
        after_turn=read_count(call.get("after_turn")),
    )


def _read_arguments(value: Any) -> dict[str, Any] | str | None:
    if value is None or isinstance(value, dict):
        return value
    if isinstance(value, str) and not value.strip():
        return {}
    parsed = decode_json(value)
    arguments: dict[str, Any] | str = clean_part(parsed) if isinstance(parsed, dict) else as_text(value)
    return arguments
