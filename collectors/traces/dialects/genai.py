"""OpenTelemetry's GenAI conventions: content in span attributes, in span events, or in log records."""

from typing import Any

from pydantic_core import from_json

from coalmine.collectors.files.json_values import as_dict, as_list, as_str, decode_json, dig, get_first
from coalmine.collectors.traces.span import (
    Attributes,
    LogRecord,
    Span,
    decode_blocks,
    decode_content,
    decode_messages,
    is_cut_json,
    is_plain_text,
)
from coalmine.collectors.traces.step import Step, StepKind, format_error, has_content
from coalmine.collectors.transcripts import chat
from coalmine.collectors.transcripts.blocks import read_content
from coalmine.collectors.transcripts.events import Call, Event, make_call, make_result
from coalmine.collectors.transcripts.exchanges import read_request, read_response_or_object
from coalmine.collectors.transcripts.messages import read_messages
from coalmine.collectors.transcripts.signs import add_unread_call, heed_finish_reason
from coalmine.collectors.transcripts.turns import find_final_answer
from coalmine.collectors.transcripts.usage import Usage
from coalmine.collectors.transcripts.usage_objects import read_finish_reason, read_report

from .free_form import UNREAD_MESSAGES, read_tool_step
from .genai_usage import read_span_usage

DETAILS_EVENT = "gen_ai.client.inference.operation.details"

_REMEDY = (
    "set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=span_only"
    " and OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental"
)
_ANTHROPIC_REMEDY = "set ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE=content"  # its SDK writes spans of its own
_NO_TOOL = "(merged tools)"  # Google's ADK adds such a span after parallel calls
_OPERATIONS: dict[str, StepKind] = {
    "chat": "model",
    "text_completion": "model",
    "generate_content": "model",
    "responses": "model",
    "execute_tool": "tool",
    "invoke_agent": "agent",
    "invoke_workflow": "agent",
}
# After the conventions' own names come those of Google's ADK, Logfire and Koog.
_PROMPTS = ("gen_ai.input.messages", "gen_ai.prompt", "gcp.vertex.agent.llm_request", "request_data")
_REPLIES = ("gen_ai.output.messages", "gen_ai.completion", "gcp.vertex.agent.llm_response", "response_data")
_ARGUMENTS = ("gen_ai.tool.call.arguments", "gcp.vertex.agent.tool_call_args", "input.value")
_RESULTS = ("gen_ai.tool.call.result", "gcp.vertex.agent.tool_response", "output.value")


def read_span(span: Span) -> Step | None:
    """Return the step of a span that follows the GenAI conventions, or None for any other."""
    attributes = span.attributes
    kind = _classify_span(attributes)
    if kind == "tool" and attributes.get("gen_ai.tool.name") != _NO_TOOL:
        return _read_tool_span(span)
    if kind is None or kind == "tool":
        return None
    for name, details in span.events:
        if name == DETAILS_EVENT:
            attributes = details | attributes
    step = _read_attributes(kind, attributes, span.scope)
    if span.scope.startswith("com.anthropic.sdk"):
        step.remedy = _ANTHROPIC_REMEDY
    if not step.prompt:
        for name, details in span.events:
            add_message_event(step, name, as_dict(decode_json(details.get("gen_ai.event.content"))) or details)
    return step


def read_log(record: LogRecord) -> Step | None:
    """Return the step of a GenAI log record, or None for any other."""
    name = record.name or as_str(record.attributes.get("event.name")) or ""
    body = as_dict(decode_json(record.body))
    if name == DETAILS_EVENT:
        step = _read_attributes("note", body | record.attributes)
        if kind := record.attributes.get("error.type"):
            step.error = format_error(kind, None)
        return step
    step = Step("note", remedy=_REMEDY)
    add_message_event(step, name, body)
    return step if step.prompt or step.reply else None


def add_message_event(step: Step, name: str, body: dict[str, Any]) -> None:
    """Add one message to a step. The earlier form of the conventions has an event for each message."""
    if name == "gen_ai.choice":
        if not body.get("index"):
            if step.usage:
                step.usage.fill(Usage(finish_reason=read_finish_reason(body.get("finish_reason"))))
            message = body.get("message")
            fields = as_dict(decode_json(message))
            if fields.keys().isdisjoint(("role", "content", "tool_calls")):  # only its content, which may be JSON
                fields = {"content": decode_blocks(message)}
            step.reply += chat.read_message({"tool_calls": body.get("tool_calls"), **fields}, "assistant")
    elif name.startswith("gen_ai.") and name.endswith(".message"):
        fields = {"tool_call_id": body.get("id"), **body, "content": decode_blocks(body.get("content"))}
        step.prompt += chat.read_message(fields, name.split(".")[1])
    elif name == "gen_ai.content.prompt":
        step.prompt += read_request(decode_json(body.get("gen_ai.prompt")))
    elif name == "gen_ai.content.completion":
        step.reply += read_response_or_object(decode_json(body.get("gen_ai.completion"))).events


def make_tool_step(call_id: Any, name: Any, args: Any, outcome: Any, remedy: str) -> Step:
    """Make the step of one tool call and its result."""
    return Step(
        "tool",
        remedy=remedy,
        reply=[make_call(call_id, name, args), make_result(call_id, name, decode_content(outcome))],
    )


def _read_tool_span(span: Span) -> Step:
    attributes, events = span.attributes, dict(span.events)
    call_id = attributes.get("gen_ai.tool.call.id")
    name = attributes.get("gen_ai.tool.name") or span.name.removeprefix("execute_tool ")
    if "langsmith.span.kind" in attributes:
        given, returned = attributes.get("gen_ai.prompt"), attributes.get("gen_ai.completion")
        return read_tool_step(call_id, name, given, returned, _REMEDY)
    args, outcome = get_first(attributes, *_ARGUMENTS), get_first(attributes, *_RESULTS)
    if args is None and outcome is None:  # Strands writes them as events
        args, outcome = dig(events, "gen_ai.tool.message", "content"), dig(events, "gen_ai.choice", "message")
    return make_tool_step(call_id, name, args, outcome, _REMEDY)


def _classify_span(attributes: Attributes) -> StepKind | None:
    if operation := as_str(attributes.get("gen_ai.operation.name")):
        return _OPERATIONS.get(operation)
    if "gen_ai.tool.name" in attributes:
        return "tool"
    return "model" if "gen_ai.request.model" in attributes or "gen_ai.output.messages" in attributes else None


def _read_attributes(kind: StepKind, attributes: Attributes, scope: str = "") -> Step:
    step = Step(kind, response_id=as_str(attributes.get("gen_ai.response.id")), remedy=_REMEDY)
    step.usage = read_span_usage(attributes, scope)
    if system := attributes.get("gen_ai.system_instructions"):
        step.prompt += read_content("system", decode_json(system))
    prompt = decode_messages(get_first(attributes, *_PROMPTS))
    reply = decode_messages(get_first(attributes, *_REPLIES))
    is_reply_cut = _is_cut(reply)
    step.is_cut = is_reply_cut or is_cut_json(prompt)
    # A cut prompt has lost its end, where the question is, so none of it is read.
    asked = [] if isinstance(prompt, str) and not is_plain_text(prompt) else read_request(prompt)
    step.prompt += asked
    if prompt and not asked:
        step.remedy = UNREAD_MESSAGES
    if is_reply_cut:
        step.reply = _salvage_reply(reply)
    else:
        step.reply = _read_first_choice(reply)
        if has_content(step.prompt):
            fill_empty_arguments(step.reply)
            if reply and kind == "model":
                step.reply = heed_finish_reason(step.reply, attributes.get("gen_ai.response.finish_reasons"))
    if isinstance(reply, dict):  # a whole response
        step.usage.fill(read_report(reply))
    elif step.usage.finish_reason is None:
        step.usage.finish_reason = read_finish_reason([as_dict(each).get("finish_reason") for each in as_list(reply)])
    step.reply = [event for event in step.reply if not isinstance(event, Usage)]
    return step


def fill_empty_arguments(events: list[Event]) -> list[Event]:
    """Give `{}` to each call that has no arguments, in place, and return the events.

    Use it only where content is captured: a call without arguments then really had none.
    """
    for event in events:
        if isinstance(event, Call) and event.args is None and not event.is_unread:
            event.args = {}
    return events


def _read_first_choice(reply: Any) -> list[Event]:
    """Read the first choice among a span's output messages.

    Some clients give each Responses item a message of its own. So if there is a tool call, all messages are read.
    """
    if isinstance(reply, str) and reply.startswith("[") and not is_plain_text(reply):
        return add_unread_call([], reply)
    if not isinstance(reply, list):
        return read_response_or_object(reply).events if reply else []
    if len(reply) == 1:
        return read_messages(reply)
    messages = [read_messages([message]) for message in reply]
    if not any(isinstance(event, Call) for events in messages for event in events):
        messages = [events for events in messages if find_final_answer(events)][:1]
    return [event for events in messages for event in events]


def _is_cut(reply: Any) -> bool:
    """Return whether a reply is a list of messages that was cut off. An object may be the model's own broken JSON."""
    return is_cut_json(reply) and reply.startswith("[")


def _salvage_reply(text: str) -> list[Event]:
    """Read as much as possible of a reply whose JSON was cut off."""
    try:
        events = read_messages(as_list(from_json(text, allow_partial="trailing-strings")))
    except (ValueError, TypeError):
        return []
    if events and isinstance(events[-1], Call):
        events[-1].args = None  # they may be the part that was cut
    return [event for event in events if not isinstance(event, Call) or not event.is_unread]
