"""Exceptions that end a span although nothing went wrong: a pause for a person, a handover, a closed stream."""

import re
from collections.abc import Sequence

from coalmine.collectors.files.json_values import as_list, get_first
from coalmine.collectors.transcripts.turns import find_final_answer

from .span import Attributes
from .step import Step

_CONTROL_FLOW_TYPES = (
    "GraphInterrupt|NodeInterrupt|GraphBubbleUp|GraphDrained|ParentCommand"  # LangGraph
    "|ApprovalRequired|CallDeferred|SkipModelRequest|SkipToolValidation|SkipToolExecution"  # pydantic-ai
    "|WaitingForEvent|WorkflowDone"  # LlamaIndex
    "|InterruptException|HumanFeedbackPending|BreakpointException"  # Strands, CrewAI and Haystack
    "|ContinueAsNewError"  # Temporal
)
_WRAPPER = r"(?:(?:Error|Exception|_OTHER): )?"  # where a library reports every exception under one type
_TYPE = rf"{_WRAPPER}(?:<class ')?(?:[\w.]+\.)?"
_CONTROL_FLOW = re.compile(
    rf"{_TYPE}(?:{_CONTROL_FLOW_TYPES})\b"
    rf"|{_WRAPPER}[(\[]*(?:Interrupt|Command)\((?:value|graph|update|goto)="  # LangGraph's message, without its type
    rf"|{_WRAPPER}\[.*\n(?:Graph|Node)Interrupt:",  # LangGraph for JavaScript: the values, and then the stack
    re.DOTALL,
)
_CLOSED = re.compile(rf"{_TYPE}(?:GeneratorExit|StopIteration|StopAsyncIteration)\b")
# A deadline also ends in one of these, so they are harmless only after the answer.
_CANCELLED = re.compile(
    rf"{_TYPE}(?:CancelledError|Cancelled|ClientDisconnect|AbortError|ResponseAborted|WorkflowCancelledByUser)\b"
)
_FINISH_KEYS = ("gen_ai.response.finish_reasons", "llm.finish_reason", "ai.response.finishReason")
_FINISHED = ("stop", "end_turn")


def clear_late_cancellation(step: Step, attributes: Attributes) -> None:
    """Remove, in place, the error of a model call that was cancelled when the model had already finished."""
    if step.kind == "model" and step.error and _CANCELLED.match(step.error) and find_final_answer(step.reply):
        reasons = get_first(attributes, *_FINISH_KEYS)
        if str(next(iter(as_list(reasons)), reasons)).lower() in _FINISHED:
            step.error = None


def clear_false_errors(steps: Sequence[Step]) -> list[Step]:
    """Remove, in place, the errors that are no failure, and return these ordered steps.

    A tool's span that paused is left out if the tool ran again, since both spans are one call.
    """
    if not any(step.error for step in steps):
        return list(steps)
    last_tries = {_identify_tool(step): step for step in steps if step.kind == "tool"}
    is_paused = any(step.error and _CONTROL_FLOW.match(step.error) for step in steps)
    kept = []
    for step in steps:
        if step.error and _CONTROL_FLOW.match(step.error):
            step.error = None
            if step.kind == "tool" and last_tries[_identify_tool(step)] is not step:
                continue
        elif step.error and _CLOSED.match(step.error):
            # A caller that is asked for approval leaves the stream without an answer.
            is_harmless = _has_replied(step) if step.kind == "model" else is_paused
            step.error = None if is_harmless else step.error
        kept.append(step)
    _clear_after_answer(kept)
    return kept


def _clear_after_answer(steps: Sequence[Step]) -> None:
    """Clear the errors of a caller that left when the model's last reply was whole."""
    last = next((step for step in reversed(steps) if step.kind == "model"), None)
    if last is None or last.error or (last.calls and find_final_answer(last.reply) is None):
        return
    left = [step for step in steps if step.error and (_CLOSED.match(step.error) or _CANCELLED.match(step.error))]
    cancelled = [step for step in left if _CANCELLED.match(step.error or "")]
    # A reply that was not captured may have asked for tools. Work that began after it shows that more was to come.
    if cancelled and (find_final_answer(last.reply) is None or any(step.start >= last.end > 0 for step in cancelled)):
        return
    for step in left:
        if not step.is_call:
            step.error = None


def _has_replied(step: Step) -> bool:
    return bool(step.calls or find_final_answer(step.reply) or (step.usage and step.usage.output_tokens))


def _identify_tool(step: Step) -> tuple[tuple[str | None, str], ...]:
    return tuple((call.id, call.name) for call in step.calls)
