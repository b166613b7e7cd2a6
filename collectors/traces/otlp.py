"""Turns OTLP requests into pieces."""

import json
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any, Literal

from coalmine.collectors.agents.marks import is_ours
from coalmine.collectors.files.json_files import gunzip, weigh_body
from coalmine.collectors.files.json_values import TOO_DEEP, as_str, cap_name, clean_text, digest, get_first
from coalmine.collectors.files.limits import Meter
from coalmine.collectors.scores import EVALUATION_EVENT, read_evaluation_event
from coalmine.core.errors import InputError

from . import otlp_json, otlp_protobuf
from .context import read_context
from .dialects import genai, genai_usage, langfuse, openinference, openllmetry, pydantic_ai, vercel_ai
from .endings import clear_late_cancellation
from .pieces import Export, HideUser, Redact, clean_about, make_cleaner, pack
from .retrieval import read_retrieval
from .span import Attributes, LogRecord, Span
from .step import Step, format_error, read_nanoseconds

OtlpSignal = Literal["traces", "logs"]

# The first dialect that recognises a span reads it. pydantic_ai and openllmetry extend genai, so they come before it.
_CONVENTIONS = (openinference, langfuse, vercel_ai, pydantic_ai, openllmetry, genai)
_TOTAL_READERS = (openinference.read_totals, langfuse.read_totals, genai_usage.read_span_usage)
_MAX_ATTRIBUTES = 50_000  # of a span; each may be unflattened into a dozen objects
_ABOUT = {
    "service": ("service.name",),
    "commit": ("vcs.ref.head.revision", "vcs.repository.ref.revision", "git.commit.sha", "langfuse.release"),
    "release": ("coalmine.release", "langfuse.version"),
    "segment": ("coalmine.segment",),
}
_ABOUT_KEYS = frozenset(key for keys in _ABOUT.values() for key in keys)


def read_otlp(
    body: bytes, signal: OtlpSignal, *, is_json: bool, redact: Redact | None = None, hide_user: HideUser | None = None
) -> Export:
    """Return the pieces in a request, which may be gzipped. Raise InputError if it is too large or not OTLP at all."""
    return read_weighed(weigh_otlp(body, signal, is_json=is_json), signal, is_json, redact, hide_user)


def weigh_otlp(body: bytes, signal: OtlpSignal, *, is_json: bool) -> bytes:
    """Wait until there is memory to read a request, and return its body decompressed. Raises TooLarge."""
    meter = Meter()
    weigh_body(body, meter)
    plain = gunzip(body)
    if not is_json:
        otlp_protobuf.weigh_fields(plain, signal == "traces", meter)
    return plain


def read_weighed(
    plain: bytes, signal: OtlpSignal, is_json: bool, redact: Redact | None, hide_user: HideUser | None
) -> Export:
    """Return the pieces in a body that `weigh_otlp` has returned."""
    if not is_json:
        read = otlp_protobuf.read_spans if signal == "traces" else otlp_protobuf.read_log_records
        return _pack_records(read(plain), redact, hide_user)
    try:
        export = json.loads(plain.decode("utf-8-sig", "surrogatepass") or "{}")
    except RecursionError:
        raise InputError(TOO_DEEP) from None
    except ValueError as error:
        raise InputError(f"not valid JSON: {error}") from None
    if not isinstance(export, dict):
        raise InputError("not valid OTLP JSON: expected an object")
    return read_export(export, redact, hide_user)


def read_export(export: dict[str, Any], redact: Redact | None = None, hide_user: HideUser | None = None) -> Export:
    """Return the pieces in an OTLP JSON export that is already parsed."""
    return _pack_records(chain(otlp_json.read_spans(export), otlp_json.read_log_records(export)), redact, hide_user)


def _pack_records(
    records: Iterable[Span | LogRecord | InputError], redact: Redact | None, hide_user: HideUser | None
) -> Export:
    batch = Export()
    clean_content = make_cleaner(redact)
    resource: Attributes | None = None
    about: dict[str, Any] = {}
    for position, record in enumerate(records):
        if isinstance(record, InputError):
            batch.rejected.append(str(record))
            continue
        if record.resource is not resource:
            resource = record.resource
            about = clean_about(read_about(resource) | read_context(resource), clean_content, hide_user)
        _collect_scores(record, batch)
        try:
            step = _read_span(record) if isinstance(record, Span) else _read_log(record)
        except InputError as error:
            batch.rejected.append(str(error))
            continue
        if step is None:
            continue
        step.position, step.client = position, cap_name(record.scope)
        step.about = about if _ABOUT_KEYS.isdisjoint(record.attributes) else about | read_about(record.attributes)
        if context := read_context(record.attributes):
            step.about = _add_context(step.about, clean_about(context, clean_content, hide_user))
        piece_id = step.span_id if isinstance(record, Span) else _hash_record(record)
        batch.pieces.append(pack(step, piece_id, clean_content))
    return batch


def _add_context(about: dict[str, Any], context: dict[str, Any]) -> dict[str, Any]:
    if "metadata" in about and "metadata" in context:
        context = context | {"metadata": about["metadata"] | context["metadata"]}
    return about | context


def _collect_scores(record: Span | LogRecord, batch: Export) -> None:
    """Add a record's evaluation events to the batch. A log record is one event, and a span may hold several."""
    if isinstance(record, Span):
        events = record.events
    else:
        events = [(record.name or as_str(record.attributes.get("event.name")) or "", record.attributes)]
    for name, attributes in events:
        if name == EVALUATION_EVENT and not _is_canary(record):
            try:
                score = read_evaluation_event(attributes, record.trace_id if _is_id(record.trace_id, 32) else None)
                batch.scores += [score] if score else []
            except InputError as error:
                batch.rejected.append(str(error))


def read_about(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """Return the service, commit, release and segment that these attributes name."""
    found = {name: get_first(attributes, *keys) for name, keys in _ABOUT.items()}
    if not found["commit"] and not found["release"]:
        found["release"] = attributes.get("service.version")
    return {name: cap_name(clean_text(str(value))) for name, value in found.items() if value}


def _read_span(span: Span) -> Step:
    if not _is_id(span.trace_id, 32) or not _is_id(span.span_id, 16):
        raise InputError("a span needs a trace id of 16 bytes and a span id of 8 bytes")
    return read_step(span if _is_id(span.parent_id, 16) else span._replace(parent_id=""))


def read_step(span: Span) -> Step:
    """Return the step of a span in any dialect. Its ids may be of any form."""
    if len(span.attributes) > _MAX_ATTRIBUTES:
        raise InputError(f"a span has more than {_MAX_ATTRIBUTES:,} attributes")
    if _is_canary(span):
        step = Step("ours")
    else:
        for convention in _CONVENTIONS:
            if step := convention.read_span(span):
                break
        else:
            step = Step("other")
        if step.kind == "other":
            step.reply = read_retrieval(span.attributes)
        step.error = _read_error(span) or step.error
        if step.kind == "agent" and not (step.usage and step.usage.is_counted):
            totals = (read_totals(span.attributes) for read_totals in _TOTAL_READERS)
            step.usage = next((usage for usage in totals if usage.is_counted), step.usage)
        if step.error:
            clear_late_cancellation(step, span.attributes)
    step.trace_id, step.span_id = span.trace_id, span.span_id
    step.parent_id = span.parent_id
    step.start, step.end = read_nanoseconds(span.start), read_nanoseconds(span.end)
    if step.end < step.start:
        step.end = 0
    return step


def _read_log(record: LogRecord) -> Step | None:
    """Return a log record's step, or None for the application's other logs, which exporters send too."""
    step = None if _is_canary(record) else genai.read_log(record)
    if step is None:
        return None
    step.trace_id, step.span_id = record.trace_id, record.span_id
    step.start = read_nanoseconds(record.time)
    if not _is_id(record.trace_id, 32) or not _is_id(record.span_id, 16):
        if step.usage is None:
            raise InputError("a message event needs the trace id and span id of its model call; turn tracing on")
        # With no span to add to, the record is a model call in a trace of its own.
        step.kind = "model"
        step.trace_id = _hash_record(record)
        step.span_id = ""
    return step


def _is_canary(record: Span | LogRecord) -> bool:
    return is_ours(record.trace_id, record.resource) or is_ours(record.trace_id, record.attributes)


def _is_id(text: str, length: int) -> bool:
    return len(text) == length and bool(text.strip("0"))


def _hash_record(record: LogRecord) -> str:
    return digest(repr((record.span_id, record.name, record.time, record.body, record.attributes)))


def _read_error(span: Span) -> str | None:
    kind = as_str(span.attributes.get("error.type"))
    if not span.failed and not kind:
        return None
    raised = next((details for name, details in reversed(span.events) if name == "exception"), {})
    return format_error(raised.get("exception.type") or kind, raised.get("exception.message") or span.status_message)
