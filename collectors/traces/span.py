"""Spans and log records as plain values, from either of OTLP's encodings."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from ..json_values import as_dict

Attributes = dict[str, Any]

_MAX_KEY_PARTS = 12


class Span(NamedTuple):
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
    trace_id: str
    span_id: str
    name: str
    time: int
    body: Any
    attributes: Attributes
    scope: str
    resource: Attributes


def unflatten(attributes: Mapping[str, Any], prefix: str) -> list[dict[str, Any]]:
    """The list of objects that keys such as `PREFIX0.role` and `PREFIX0.tool_calls.1.id` spell out."""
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
    return numbered(tree)


def numbered(node: Any) -> list[dict[str, Any]]:
    """The objects under the keys 0, 1, 2 and so on, in that order."""
    items = as_dict(node)
    return [as_dict(items[key]) for key in sorted(filter(str.isdecimal, items), key=lambda key: (len(key), key))]
