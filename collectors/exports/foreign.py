"""Refuses JSON that is no run record. Every field of a record is optional, so any object would pass as an empty run."""

import re
from itertools import islice
from typing import Any, NamedTuple

from coalmine.collectors.record_fields import find_field
from coalmine.collectors.traces import call_logs
from coalmine.core.errors import InputError

_KEYS_SHOWN = 8
_ONLY_OURS = frozenset({"final_answer", "task_id", "tool_calls", "messages"})  # one of these makes an object a record
_FIGURES = frozenset({"latency_ms", "cost_usd", "input_tokens", "output_tokens", "requested_model", "served_model"})
_SILENT_FIELDS = frozenset({"id", "agent", "source", "metadata", "started_at"})  # they say nothing of what happened
# Where other formats keep what the agent said or did.
_FOREIGN_CONTENT = re.compile(
    r"(output|response|completion|answer|reply|result|prediction|generation|choice|candidate|content"
    r"|step|span|event|turn|observation|trajectory|conversation|transcript|call)s?(_?(text|value|message)s?)?$",
    re.IGNORECASE,
)
_SEND_OTLP = "send or export its traces as OTLP"
_CONVERT = "write its results as run records"


class ForeignFormat(NamedTuple):
    """A format that is not read, and the sets of keys by any of which it is known."""

    name: str
    advice: str
    signs: tuple[str, ...]  # each is keys with spaces between them


_FORMATS = (
    ForeignFormat("a Jaeger trace", _SEND_OTLP, ("traceID spans processes", "operationName spanID")),
    ForeignFormat(
        "a Tempo trace",
        _SEND_OTLP,
        ("rootServiceName traceID", "batches.scopeSpans", "batches.instrumentationLibrarySpans", "trace.resourceSpans"),
    ),
    ForeignFormat("a Zipkin span", _SEND_OTLP, ("traceId localEndpoint",)),
    ForeignFormat("a span from OpenTelemetry's console exporter", _SEND_OTLP, ("context.span_id kind resource",)),
    ForeignFormat("a LangSmith run", _SEND_OTLP, ("run_type dotted_order", "run_type inputs outputs")),
    ForeignFormat(
        "an MLflow trace", _SEND_OTLP, ("info.trace_id data", "info.request_id data", "trace_id state request_time")
    ),
    ForeignFormat("a Weave call", _SEND_OTLP, ("op_name trace_id",)),
    ForeignFormat("a Braintrust span", _SEND_OTLP, ("root_span_id span_attributes",)),
    ForeignFormat("a span of the OpenAI Agents SDK", _SEND_OTLP, ("span_data trace_id",)),
    ForeignFormat("a session of Google's ADK", _SEND_OTLP, ("appName events", "app_name events")),
    ForeignFormat("a table of Phoenix's", "export whole spans or annotations", ("context.span_id",)),
    ForeignFormat(
        "a promptfoo result",
        _CONVERT,
        ("evalId results", "results.stats", "gradingResult testCase", "promptIdx testIdx"),
    ),
    ForeignFormat("an Inspect log", _CONVERT, ("eval plan status",)),
    ForeignFormat("a DeepEval test case", _CONVERT, ("testCases testPassed", "actualOutput metricsData")),
    ForeignFormat(
        "a line of an OpenAI or Anthropic batch",
        "join each request and its response into a log of model calls",
        ("custom_id response", "custom_id body", "custom_id result", "custom_id params"),
    ),
    ForeignFormat(
        "a Claude Code log",
        _CONVERT,
        ("parentUuid sessionId", "leafUuid summary", "parent_tool_use_id message", "subtype session_id type"),
    ),
    ForeignFormat("a HAR file", _CONVERT, ("log.entries",)),
)
_SIGNS = [(foreign, sign.split()) for foreign in _FORMATS for sign in foreign.signs]
_FIRST_KEYS = frozenset(key for _, keys in _SIGNS for key in (keys[0], keys[0].partition(".")[0]))


def refuse_known_format(value: Any) -> None:
    """Raise InputError, which names the format, if the value is in one that is known and not read."""
    if not isinstance(value, dict) or not _ONLY_OURS.isdisjoint(value) or call_logs.is_call(value):
        return
    for candidate in (value, _get_first_object(value.get("data"))):  # an API puts its rows under `data`
        if _FIRST_KEYS.isdisjoint(candidate):
            continue
        for foreign, keys in _SIGNS:
            if all(_has_key(candidate, key) for key in keys):
                raise InputError(f"this looks like {foreign.name}, which Coalmine does not read; {foreign.advice}")


def refuse_unknown_format(value: Any) -> None:
    """Raise InputError, which lists the keys, if an object is not meant as a run record."""
    if isinstance(value, dict) and _ONLY_OURS.isdisjoint(value) and not _is_record(value):
        keys = [repr(key[:40]) for key in islice(value, _KEYS_SHOWN)]
        found = ", ".join(keys) + (", …" if len(value) > _KEYS_SHOWN else "")
        raise InputError(f"not a run record: it has the keys {found}, but no final_answer, tool_calls or messages")


def _is_record(value: dict[str, Any]) -> bool:
    """Return whether an object is a run record, which may hold only figures, an error or feedback.

    Many formats have an `input` or a `status`, so these do not suffice beside a key such as `output`.
    """
    fields = {field: item for key, item in value.items() if (field := find_field(key))}
    unknown = [key for key in value if find_field(key) is None and key not in ("score", "passed")]  # `export` adds two
    filled = {field for field, item in fields.items() if item not in (None, "", [], {})}
    if not unknown or not _ONLY_OURS.isdisjoint(fields) or filled & _FIGURES:
        return True
    has_foreign_content = any(value[key] and _FOREIGN_CONTENT.search(key[-40:]) for key in unknown)
    return bool(filled - _SILENT_FIELDS) and not has_foreign_content


def _has_key(value: dict[str, Any], key: str) -> bool:
    """Return whether an object has this key. One with a dot may also name a key of an inner object."""
    outer, _, inner = key.partition(".")
    return key in value or (bool(inner) and inner in _get_first_object(value.get(outer)))


def _get_first_object(value: Any) -> dict[str, Any]:
    """Return the value if it is an object, or the first item of a list if that is one, or else an empty object."""
    first = value[0] if isinstance(value, list) and value else value
    return first if isinstance(first, dict) else {}
