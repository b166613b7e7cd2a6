"""The bytes in which a step is stored, and the versions of their layout.

A payload is a JSON list. Its layout is spelled out here and does not follow the dataclasses, so that a change to those
cannot change what a stored payload means. To store a new field, add it to the layout, and give `PAYLOAD` an upgrade
that adds it to the older lists. The usage is an object, so it can gain keys without one: an absent key means unknown.
"""

from collections.abc import Callable
from operator import attrgetter, itemgetter
from typing import Any

import orjson

from coalmine.collectors.files.json_values import clean, decode_json
from coalmine.collectors.transcripts.events import Call, CallResult, Event, Said
from coalmine.collectors.transcripts.usage import Usage
from coalmine.core.formats import Format

from .step import Step

PAYLOAD = Format("waiting span", list[Any])

# The items of the list, in order. The trace id is stored beside the payload.
STEP_LAYOUT = (
    "kind",
    "span_id",
    "parent_id",
    "start",
    "end",
    "position",
    "client",
    "error",
    "response_id",
    "remedy",
    "is_cut",
    "about",
    "usage",  # null, or an object with the known keys of USAGE_LAYOUT
    "prompt",  # a list of events, as `_write_events` lays them out
    "reply",  # the same
)
USAGE_LAYOUT = (
    "requested_model",
    "served_model",
    "system_fingerprint",
    "input_tokens",
    "cached_input_tokens",
    "output_tokens",
    "reasoning_tokens",
    "cost_usd",
    "cache_write_tokens",
    "cache_write_1h_tokens",
    "finish_reason",
)

_SILENT = Said("assistant", "")
_get_step_fields = attrgetter(*STEP_LAYOUT)
_order_as_step = itemgetter(*map((*STEP_LAYOUT, "trace_id").index, Step.__match_args__))  # keywords are slower
_get_usage_fields = attrgetter(*USAGE_LAYOUT)
_ERROR, _USAGE, _PROMPT, _REPLY = map(STEP_LAYOUT.index, ("error", "usage", "prompt", "reply"))


def write_payload(step: Step, clean_content: Callable[[Any], Any]) -> bytes:
    """Return a step as the bytes to store. Its texts, arguments and results go through `clean_content`."""
    items = list(_get_step_fields(step))
    items[_PROMPT] = _write_events(_shorten_prompt(step), clean_content) if step.prompt else []
    items[_REPLY] = _write_events(step.reply, clean_content)
    if step.error:
        items[_ERROR] = clean_content(step.error)
    if step.usage:
        usage = zip(USAGE_LAYOUT, _get_usage_fields(step.usage), strict=True)
        items[_USAGE] = {name: value for name, value in usage if value is not None}
    try:
        return orjson.dumps(PAYLOAD.stamp(items))
    except TypeError:  # a lone surrogate in a name or an id
        return orjson.dumps(PAYLOAD.stamp(clean(items)))


def read_payload(trace_id: str, payload: bytes) -> Step:
    """Return the step that a payload holds. Raise InputError if a later release wrote it in an unknown version."""
    items = PAYLOAD.upgrade(orjson.loads(payload))
    if len(items) != len(STEP_LAYOUT):
        raise ValueError("a stored step has an unknown layout")
    if items[_USAGE] is not None:
        items[_USAGE] = Usage(**items[_USAGE])
    items[_PROMPT] = [_read_event(event) for event in items[_PROMPT]]
    items[_REPLY] = [_read_event(event) for event in items[_REPLY]]
    return Step(*_order_as_step([*items, trace_id]))


def _shorten_prompt(step: Step) -> list[Event]:
    """Return the prompt without what no run needs: the model's words in this turn, and earlier calls' arguments."""
    if step.kind == "agent":
        return step.prompt
    first = step.asked_at + 1  # of this turn, after its question
    earlier = [Call(None, event.name, None) if type(event) is Call else event for event in step.prompt[:first]]
    return earlier + [_SILENT if type(it) is Said and it.role == "assistant" else it for it in step.prompt[first:]]


def _write_events(events: list[Event], clean_content: Callable[[Any], Any]) -> list[list[Any]]:
    written: list[list[Any]] = []
    for event in events:
        if type(event) is CallResult:
            error = event.error and clean_content(event.error)
            written.append(["result", event.id, event.name, clean_content(event.value), error])
        elif type(event) is Call:
            written.append(["call", event.id, event.name, clean_content(decode_json(event.args))])
        elif type(event) is Said:
            written.append([event.role, clean_content(event.text)])
        else:  # a `Usage` among the messages: only that the model spoke is kept
            written.append(["assistant", ""])
    return written


def _read_event(items: list[Any]) -> Event:
    match items:
        case [role, text]:
            return Said(role, text)
        case ["call", call_id, name, args]:
            return Call(call_id, name, args)
        case ["result", call_id, name, value, error]:
            return CallResult(call_id, name, value, error)
    raise ValueError("a stored event has an unknown layout")
