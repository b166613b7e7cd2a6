"""The fields of a run record: how each may be spelt, and what reads it."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from coalmine.core.errors import InputError
from coalmine.core.run import CallUsage, Label, Source, Status
from coalmine.core.thinking import strip_thinking

from .files.json_values import as_text, clean, decode_json
from .record_calls import read_tool_calls
from .record_values import (
    make_choice_reader,
    quote_value,
    read_by_name,
    read_cost,
    read_error,
    read_flag,
    read_grade,
    read_latency,
    read_name,
    read_score,
    read_time,
    read_whole_number,
)
from .record_words import is_conversation, is_retrieved, read_conversation, read_retrieved
from .transcripts.answers import drop_thought_blocks
from .transcripts.messages import check_roles, read_messages
from .transcripts.usage import read_count


@lru_cache(maxsize=256)
def _normalise_key(key: str) -> str:
    return re.sub(r"[\s_-]", "", key).lower()


def find_field(key: str) -> str | None:
    """Return the field that a key means: `taskId` and `Task ID` mean `task_id`."""
    return _SPELLINGS.get(_normalise_key(key[:40]))


def _is_list_of_usage(value: Any) -> bool:
    return isinstance(value, list) and all(type(c) is dict and c.keys() <= USAGE_READERS.keys() for c in value)


def read_transcript(value: Any) -> Any:
    events = read_messages(check_roles(clean(decode_json(value)) if isinstance(value, str) else value))
    if not events and value != []:
        raise InputError(f"{quote_value(value)} is not a list of OpenAI, Anthropic or LangChain messages")
    return events


def _read_model_call(call: dict[str, Any]) -> CallUsage:
    fields = {name: USAGE_READERS[name](item) for name, item in call.items() if item not in (None, "")}
    return CallUsage(**include_cache(fields))


def include_cache(fields: dict[str, Any]) -> dict[str, Any]:
    """Add the cache's tokens to an input count that is too small to include them, as Anthropic's own count is."""
    cache = (fields.get("cached_input_tokens") or 0) + (fields.get("cache_write_tokens") or 0)
    taken = fields.get("input_tokens")
    return fields if taken is None or cache <= taken else fields | {"input_tokens": read_count(taken + cache)}


READERS: dict[str, Callable[[Any], Any]] = {
    "id": read_name,
    "agent": read_name,
    "task_id": read_name,
    "started_at": read_time,
    "input": lambda value: value,
    "history": tuple,
    "conversation": read_conversation,
    "retrieved": read_retrieved,
    "messages": read_transcript,
    "tool_calls": read_tool_calls,
    "final_answer": lambda value: strip_thinking(as_text(drop_thought_blocks(value))),
    "status": make_choice_reader(Status),
    "error": read_error,
    "finish_reason": read_name,
    "latency_ms": read_latency,
    "commit": read_name,
    "requested_model": read_name,
    "served_model": read_name,
    "system_fingerprint": read_name,
    "input_tokens": read_whole_number,
    "cached_input_tokens": read_whole_number,
    "cache_write_tokens": read_whole_number,
    "output_tokens": read_whole_number,
    "reasoning_tokens": read_whole_number,
    "cost_usd": read_cost,
    "model_calls": lambda value: tuple(map(_read_model_call, value)),
    "source": make_choice_reader(Source),
    "case_hash": read_name,
    "round_id": read_name,
    "trial": read_whole_number,
    "rerun": read_flag,
    "release": read_name,
    "segment": read_name,
    "session_id": read_name,
    "user_id": read_name,
    "environment": read_name,
    "scores": lambda value: {name: read_score(score) for name, score in read_by_name(value).items()},
    "label": make_choice_reader(Label),
    "metadata": dict,
    "grades": lambda value: {name: read_grade(grade) for name, grade in read_by_name(value).items()},
}
USAGE_READERS = {name: READERS[name] for name in CallUsage.__dataclass_fields__ if name in READERS} | {
    "cache_write_1h_tokens": read_whole_number,
    "is_sum": read_flag,
}
# Senders also use these names for things of their own. A value of another shape is kept like any unknown field.
SHAPES: dict[str, Callable[[Any], bool]] = {
    **dict.fromkeys(
        ("finish_reason", "session_id", "user_id", "environment"), lambda value: type(value) not in (dict, list, bool)
    ),
    "model_calls": _is_list_of_usage,
    "conversation": lambda value: value is None or is_conversation(value),
    "retrieved": lambda value: value is None or is_retrieved(value),
    "history": lambda value: isinstance(value, list) and all(isinstance(text, str) for text in value),
    "metadata": lambda value: value is None or isinstance(value, dict),
}
_SPELLINGS = {_normalise_key(name): name for name in READERS}
