"""Reads OTLP's binary encoding."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from google.protobuf.message import DecodeError, Message
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.trace.v1.trace_pb2 import Status, TracesData

from coalmine.collectors.files.limits import Meter
from coalmine.core.errors import InputError

from .protobuf_fields import bound_fields
from .span import Attributes, LogRecord, Span, check_count

M = TypeVar("M", bound=Message)
_FAILED = Status.STATUS_CODE_ERROR  # looking it up is slow


def weigh_fields(body: bytes, holds_spans: bool, meter: Meter) -> None:
    """Add the fields of a body to its weight. Do so before reading it. Raises TooLarge."""
    meter.add(values=bound_fields(body, (TracesData if holds_spans else LogsData).DESCRIPTOR, meter.room))


def read_spans(body: bytes) -> Iterator[Span]:
    """Yield the spans in a request's body."""
    groups = _parse(TracesData, body).resource_spans
    check_count(sum(len(scoped.spans) for group in groups for scoped in group.scope_spans))
    for group in groups:
        resource = _read_attributes(group.resource.attributes)
        for scoped in group.scope_spans:
            scope = scoped.scope.name
            for span in scoped.spans:
                status = span.status
                yield Span(
                    span.trace_id.hex(),
                    span.span_id.hex(),
                    span.parent_span_id.hex(),
                    span.name,
                    span.start_time_unix_nano,
                    span.end_time_unix_nano,
                    status.code == _FAILED,
                    status.message,
                    _read_attributes(span.attributes),
                    [(event.name, _read_attributes(event.attributes)) for event in span.events[:]],
                    scope,
                    resource,
                )


def read_log_records(body: bytes) -> Iterator[LogRecord]:
    """Yield the log records in a request's body."""
    groups = _parse(LogsData, body).resource_logs
    check_count(sum(len(scoped.log_records) for group in groups for scoped in group.scope_logs))
    for group in groups:
        resource = _read_attributes(group.resource.attributes)
        for scoped in group.scope_logs:
            for record in scoped.log_records:
                yield LogRecord(
                    record.trace_id.hex(),
                    record.span_id.hex(),
                    record.event_name,
                    record.time_unix_nano or record.observed_time_unix_nano,
                    _read_value(record.body),
                    _read_attributes(record.attributes),
                    scoped.scope.name,
                    resource,
                )


def _parse(kind: type[M], body: bytes) -> M:
    try:
        return kind.FromString(body)
    except DecodeError:
        raise InputError("not valid OTLP protobuf, or nested too deeply") from None


def _read_attributes(pairs: Sequence[KeyValue]) -> Attributes:
    # A slice is quicker to go through than the repeated field itself, and most values are text or whole numbers.
    return {it.key: (value := it.value).string_value or value.int_value or _read_value(value) for it in pairs[:]}


def _read_value(value: AnyValue) -> Any:
    kind = value.WhichOneof("value")
    if kind == "kvlist_value":
        return _read_attributes(value.kvlist_value.values)
    if kind == "array_value":
        return [_read_value(item) for item in value.array_value.values]
    if kind == "bytes_value":
        return value.bytes_value.decode(errors="replace")
    return kind and getattr(value, kind)
