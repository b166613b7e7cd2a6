"""Spans and log records as plain values, from either of OTLP's encodings."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from pydantic_core import from_json

from coalmine.collectors.files.json_values import as_dict, as_str, decode_json
from coalmine.collectors.files.limits import TooLarge
from coalmine.collectors.transcripts.signs import is_call_type, is_result_type

Attributes = dict[str, Any]

MAX_RECORDS = 100_000  # in one request; the Collector sends 8,192

_MAX_KEY_PARTS = 12
_JSON_START = re.compile(r"""[\[{][\s\[{]*(?:"|$)""")
_REPR_START = re.compile(r"""[\[{][\s\[{(]*'|\[+[A-Z]\w*\(\w+=""")  # Python's, of dicts or of objects
_TYPED_BLOCKS = (
    "text",
    "image",
    "image_url",
    "input_text",
    "output_text",
    "thinking",
    "redacted_thinking",
    "reasoning",
)
_BEDROCK_BLOCKS = {"text", "toolUse", "toolResult", "reasoningContent", "image", "document", "cachePoint"}
_GEMINI_BLOCKS = {"functionCall", "function_call", "functionResponse", "function_response"}


class Span(NamedTuple):
    """One OpenTelemetry span. Its ids are in hex, and its times in Unix nanoseconds."""

    trace_id: str
    span_id: str
    parent_id: str
    name: str
    start: int
    end: int
    failed: bool
    status_message: str
    attributes: Attributes
    events: list[tuple[str, Attributes]]
    scope: str
    resource: Attributes


class LogRecord(NamedTuple):
    """One OpenTelemetry log record, with the ids of the span in which it was written."""

    trace_id: str
    span_id: str
    name: str
    time: int
    body: Any
    attributes: Attributes
    scope: str
    resource: Attributes


def check_count(records: int) -> None:
    """Raise TooLarge if a request holds too many records."""
    if records > MAX_RECORDS:
        raise TooLarge(f"more than {MAX_RECORDS:,} spans or log records; send smaller batches")


def unflatten(attributes: Mapping[str, Any], prefix: str) -> list[dict[str, Any]]:
    """Return the list of objects that keys such as `PREFIX0.role` and `PREFIX0.tool_calls.1.id` spell out."""
    tree: dict[str, Any] = {}
    for key, value in attributes.items():
        if key.startswith(prefix):
            *path, leaf = key[len(prefix) :].split(".", _MAX_KEY_PARTS)
            node = tree
            for part in path:
                if not isinstance(node.get(part), dict):
                    node[part] = {}
                node = node[part]
            node.setdefault(leaf, value)
    return list_numbered(tree)


def list_numbered(node: Any) -> list[dict[str, Any]]:
    """Return the objects under the keys 0, 1, 2 and so on, in that order."""
    items = as_dict(node)
    return [as_dict(items[key]) for key in sorted(filter(str.isdecimal, items), key=lambda key: (len(key), key))]


def decode_messages(value: Any) -> Any:
    """Decode an attribute that holds messages as `decode_json` does, with a parser that is twice as quick."""
    if isinstance(value, str) and value.startswith(("[", "{")):
        try:
            return from_json(value, cache_strings="keys")
        except (ValueError, TypeError):  # the other parser also takes lone surrogates, and deeper nesting
            pass
    return decode_json(value)


def is_cut_json(value: Any) -> bool:
    """Return whether a decoded attribute is JSON that was cut off, and so stayed text."""
    return isinstance(value, str) and _JSON_START.match(value) is not None


def is_plain_text(value: Any) -> bool:
    """Return whether a decoded attribute is words, such as `[INST] Hello`, and not messages that stayed text."""
    return isinstance(value, str) and not is_cut_json(value) and not _REPR_START.match(value)


def decode_content(value: Any) -> Any:
    """Decode an attribute that holds content blocks or plain text as JSON. Any other JSON is the user's own text."""
    if isinstance(value, str) and value.startswith('"') and isinstance(held := decode_json(f"[{value}]"), list):
        return held[0] if len(held) == 1 else value
    return decode_blocks(value)


def decode_blocks(value: Any) -> Any:
    """Decode an attribute that holds content blocks as JSON. Quotation marks around text are part of the text."""
    if isinstance(value, str) and value.startswith("[") and isinstance(blocks := decode_json(value), list):
        return blocks if blocks and all(map(_is_block, blocks)) else value
    return value


def _is_block(value: Any) -> bool:
    block = as_dict(value)
    kind = as_str(block.get("type"))
    if kind is None:
        return (len(block) == 1 and block.keys() <= _BEDROCK_BLOCKS) or not _GEMINI_BLOCKS.isdisjoint(block)
    is_listed_call = kind == "function" and "arguments" in as_dict(block.get("function"))
    return kind in _TYPED_BLOCKS or is_listed_call or is_call_type(kind) or is_result_type(kind)
