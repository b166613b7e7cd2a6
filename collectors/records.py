"""The run record: the one shape that agents return, the API takes, `import` reads and `export` writes."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from coalmine.core.errors import InputError
from coalmine.core.finish_reasons import fail_if_unanswered
from coalmine.core.run import CONTENT_MISSING, AgentRun

from .files.json_values import as_dict, clean, get_first
from .record_fields import READERS, SHAPES, USAGE_READERS, find_field, include_cache, read_transcript
from .record_values import quote_value, read_name
from .record_words import read_ends, trim_conversation
from .transcripts.signs import add_unread_call
from .transcripts.states import read_state
from .transcripts.turns import build_one_record
from .transcripts.usage import Usage, sum_usage

# The first release kept these under `metadata`, as unknown fields. Add every new field.
_LATER_FIELDS = frozenset(
    {"session_id", "user_id", "environment", "conversation", "retrieved"}
    | {"finish_reason", "cache_write_tokens", "model_calls"}
)
_CALL_FIELDS = ("name", "args", "arguments", "function", "result", "error", "latency_ms")
_PRICED_COUNTS = ("input_tokens", "cached_input_tokens", "cache_write_tokens", "output_tokens")
_PARTY_KEYS = {"user_id": ("user_id", "user"), "session_id": ("session_id", "session")}  # where metadata names them


def parse_record(value: object, turn_input: str | None = None) -> AgentRun:
    """Make a run from a record, an object with a record's attributes, or a transcript.

    Unknown fields are kept under `metadata`. Raises InputError, which names the wrong field.
    With `turn_input`, it is an agent's reply to that message, and the earlier turns in its messages are only history.
    """
    given = _collect_fields(value)
    if "as_sent" in given:  # it is an AgentRun that was turned into a dict
        given = {key: item for key, item in given.items() if key not in ("as_sent", "outline")}
    fields, extra, as_sent = _read_fields(given)
    if "messages" not in fields and (transcript := _find_transcript(extra.get("conversation"))):
        fields["messages"] = transcript
        del extra["conversation"]
    events = read_state(fields.pop("messages", []), extra)
    had_messages = bool(events)
    if "tool_calls" not in fields:
        events = add_unread_call(events, extra)
    if events:
        told = parse_record(build_one_record(events, turn_input or fields.get("input"), is_one_turn=bool(turn_input)))
        extra = {**told.metadata, **extra}
        fields |= _take_from_messages(told, fields)
    if fields.get("conversation") and not had_messages:
        named = {find_field(key) for key in given}  # a field that is given as null stays unknown
        fields = {name: it for name, it in read_ends(fields["conversation"]).items() if name not in named} | fields
    fields["metadata"] = extra | fields.get("metadata", {})
    for name, keys in _PARTY_KEYS.items():
        if name not in fields and isinstance(party := get_first(fields["metadata"], *keys), (str, int)):
            fields[name] = None if isinstance(party, bool) else read_name(party)
    fields["as_sent"] = as_sent or None
    run = AgentRun.from_fields(include_cache(_add_call_totals(trim_conversation(fields))))
    # An answer that was not captured may still have been given.
    return run if run.metadata.get(CONTENT_MISSING) else fail_if_unanswered(run)


def to_record(run: AgentRun) -> dict[str, Any]:
    """Return the run as plain JSON values, which `parse_record` reads back."""
    record = {name: getattr(run, name) for name in READERS if name not in ("messages", "grades")}
    return record | {
        "started_at": run.started_at and run.started_at.isoformat().replace("+00:00", "Z"),
        "history": list(run.history),
        "conversation": list(run.conversation),
        "retrieved": list(run.retrieved),
        "tool_calls": [
            {"name": c.name, "args": c.args, "result": c.result, "error": c.error, "latency_ms": c.latency_ms}
            | ({} if c.after_turn is None else {"after_turn": c.after_turn})
            for c in run.tool_calls
        ],
        "model_calls": [asdict(call) for call in run.model_calls],
        "scores": dict(run.scores),
        "metadata": dict(run.metadata),
        "score": run.score,
        "passed": run.passed,
        "grades": {
            name: {"outcome": grade.outcome, "score": grade.score, "reason": grade.reason, "version": grade.version}
            for name, grade in run.grades.items()
        },
    }


def _read_fields(given: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
    """Return a record's own fields as read, its unknown ones, and those of `_LATER_FIELDS` as they were sent."""
    fields: dict[str, Any] = {}
    extra: dict[str, Any] = {}
    as_sent: dict[str, Any] = {}
    for key, item in given.items():
        name = key if key in READERS else find_field(key)
        is_second_spelling = name != key and name in given
        if name in _LATER_FIELDS and (item or "grades" not in given):  # an exported run names every field
            as_sent[key] = item
        if name is None or is_second_spelling or (name in SHAPES and not SHAPES[name](item)):
            extra[key] = item
        elif item is not None and (item != "" or name in ("input", "final_answer")):
            try:
                fields[name] = READERS[name](item)
            except InputError as error:
                raise InputError(f"{key}: {error}") from None
    if "grades" in fields:  # an exported run: these two follow from its grades
        extra.pop("score", None)
        extra.pop("passed", None)
    return fields, extra, as_sent


def _take_from_messages(told: AgentRun, fields: Mapping[str, Any]) -> dict[str, Any]:
    """Return what the run that a record's messages tell of adds to the record's own fields."""
    own = {"messages", "metadata", *fields}
    if told.finish_reason:
        own |= {"status", "error"}  # decided later, since the record may have an answer that its messages lack
    if any(fields.get(name) not in (None, getattr(told, name)) for name in _PRICED_COUNTS):
        own |= {"model_calls", "cost_usd"}  # the messages do not account for the record's own tokens
    return {name: value for name in READERS.keys() - own if (value := getattr(told, name)) is not None}


def _add_call_totals(fields: dict[str, Any]) -> dict[str, Any]:
    """Fill in the models and tokens of a record that gives them only for each model call."""
    if not fields.get("model_calls") or "input_tokens" in fields:
        return fields
    names = USAGE_READERS.keys() - {"is_sum"}
    totals = sum_usage([Usage(**{name: getattr(call, name) for name in names}) for call in fields["model_calls"]])
    return totals | fields


def _collect_fields(value: object) -> dict[str, Any]:
    if isinstance(value, list) or type(value) is tuple:
        return {"messages": clean(value)}
    if isinstance(value, (dict, Mapping)):
        fields = dict(value)
    elif not (fields := _collect_attributes(value, tuple(READERS))):
        raise InputError(f"{quote_value(clean(value))} is not a run record: expected an object, or a list of messages")
    if isinstance(calls := fields.get("tool_calls"), (list, tuple)):
        fields["tool_calls"] = [c if type(c) is dict else _collect_attributes(c, _CALL_FIELDS) or c for c in calls]
    # Unknown fields move under metadata, one level deeper. That level does not count towards the limit on nesting,
    # so that an exported record can be read again.
    if not isinstance(metadata := fields.get("metadata"), (dict, Mapping)):
        return as_dict(clean(fields))
    return as_dict(clean(fields | {"metadata": None})) | {"metadata": clean(metadata)}


def _collect_attributes(value: object, names: tuple[str, ...]) -> dict[str, Any]:
    found = {name: getattr(value, name) for name in names if hasattr(value, name)}
    return {name: item for name, item in found.items() if not callable(item)}


def _find_transcript(conversation: Any) -> Any:
    """Return the events of a `conversation` that holds a provider's messages, with tool calls or blocks, or None."""
    try:
        return read_transcript(conversation) if isinstance(conversation, list) else None
    except InputError:
        return None
