"""Turns the pieces of traces into run records. Neither the order of the pieces nor repeats matter."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from coalmine.collectors.files.json_values import as_text
from coalmine.collectors.transcripts.conversation import list_turns
from coalmine.collectors.transcripts.documents import MAX_RETRIEVED
from coalmine.collectors.transcripts.events import CallResult, Said
from coalmine.collectors.transcripts.signs import CALLS_REMEDY
from coalmine.collectors.transcripts.turns import (
    find_final_answer,
    is_from_user,
    list_called_tools,
    list_supplied_texts,
    trim_history,
)
from coalmine.collectors.transcripts.usage import MAX_LATENCY_MS, Usage
from coalmine.core.finish_reasons import explain_missing_answer, is_withheld
from coalmine.core.run import CALLS_UNREAD, CONTENT_MISSING, Turn

from .context import merge_abouts
from .endings import clear_false_errors
from .joining import group_steps, merge_notes, merge_repeats, rank_step
from .pieces import unpack
from .step import Step, has_content, is_timeout
from .tool_calls import collect_tool_calls
from .trace_usage import sum_trace_usage

_CUT = "raise or unset OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT, which cut the messages off"


class TraceGroup(NamedTuple):
    """Traces that belong together, and the run records that they hold."""

    trace_ids: list[str]
    records: list[dict[str, Any]]  # one for each user turn; none for other work, or a canary's
    is_open: bool  # lone calls, of which more may be on their way


def group_traces(pieces: Iterable[tuple[str, str, bytes]]) -> Iterator[TraceGroup]:
    """Yield the groups of traces, oldest first, from pieces given as (trace_id, id, payload)."""
    payloads: dict[str, dict[str, bytes]] = defaultdict(dict)
    for trace_id, piece_id, payload in pieces:
        trace = payloads[trace_id]
        trace[piece_id] = min(payload, trace[piece_id]) if piece_id in trace else payload
    traces = {
        trace_id: merge_notes([unpack(trace_id, payload) for _, payload in sorted(trace.items())])
        for trace_id, trace in sorted(payloads.items())
    }
    joined = [sorted(steps, key=rank_step) for steps in group_steps(traces)]
    for steps in sorted(joined, key=lambda steps: rank_step(steps[0])):
        trace_ids = list({step.trace_id: None for step in steps})
        root = next((step for step in steps if step.is_root), None)
        own_ids = [root.trace_id] if root else trace_ids
        steps = clear_false_errors(merge_repeats(steps))
        records = [
            {"id": own_ids[0] if number == 1 else f"{own_ids[0]}-{number}"} | _build_record(turn, own_ids)
            for number, turn in enumerate(_split_turns(steps) if _is_a_run(steps) else (), 1)
        ]
        yield TraceGroup(trace_ids, records, root is None and _is_open(steps))


def _is_open(steps: Sequence[Step]) -> bool:
    """Return whether these are lone calls of a run whose start or end is still missing."""
    if not any(step.is_lone for step in steps):
        return False
    models = [step for step in steps if step.kind == "model"]
    if not models:
        return True
    lacks_start = bool(models[0].answered_ids)
    lacks_end = bool(models[-1].calls or models[-1].error or not models[-1].reply)
    return lacks_start or lacks_end


def _is_a_run(steps: Sequence[Step]) -> bool:
    if any(step.kind == "ours" for step in steps):
        return False
    return any(
        step.kind == "model" or (step.kind == "tool" and not step.is_lone) or (step.kind == "agent" and step.usage)
        for step in steps
    )


def _split_turns(steps: list[Step]) -> list[list[Step]]:
    """Split a trace that holds a whole conversation wherever the user speaks again."""
    starts: list[int] = []
    last: Step | None = None
    agent_ends = agent_end_at_last = 0
    for at, step in enumerate(steps):
        if step.kind == "agent":
            agent_ends = max(agent_ends, step.end)
        elif step.kind == "model":
            # Within one invocation of an agent, a further user message is the framework's, such as a retry.
            if last and agent_end_at_last <= step.start and _is_next_turn(last, step):
                while _belongs_to_turn(steps[at - 1], last, step):
                    at -= 1
                starts.append(at)
            last, agent_end_at_last = step, agent_ends
    if not starts:
        return [steps]
    turns = [steps[start:end] for start, end in zip([0, *starts], [*starts, len(steps)], strict=True)]
    # The spans around the whole conversation would stretch its first turn.
    next_start = turns[1][0].start
    turns[0] = [step for step in turns[0] if step.is_call or step.end <= next_start]
    return turns


def _belongs_to_turn(earlier: Step, last: Step, first: Step) -> bool:
    """Return whether a step before a turn's first model call is around that call, or retrieves for it."""
    is_around = earlier.kind in ("agent", "other") and earlier.end >= first.end
    return is_around or (bool(earlier.retrieved) and earlier.start >= last.end)


def _is_next_turn(last: Step, step: Step) -> bool:
    """Return whether the user has spoken again between two model calls."""
    if last.calls or last.error or last.question is None:
        return False
    earlier = [event for event in step.prompt[: max(step.asked_at, 0)] if is_from_user(event)]
    grew = len(earlier) >= sum(map(is_from_user, last.prompt)) or step.question != last.question
    return grew and Said("user", last.question) in earlier


def _build_record(steps: Sequence[Step], trace_ids: list[str]) -> dict[str, Any]:
    models = [step for step in steps if step.kind == "model"]
    agents = [step for step in steps if step.kind == "agent"]
    about = merge_abouts(step.about for step in (*models, *steps))
    custom = about.pop("metadata")
    metadata = {"trace_ids": trace_ids, "service": about.pop("service", None), "llm_calls": len(models)}
    collected = collect_tool_calls(steps)
    metadata[CONTENT_MISSING] = _find_remedy(steps)
    metadata[CALLS_UNREAD] = CALLS_REMEDY if collected.has_unread else None
    metadata["earlier_tools"] = list_called_tools(e for step in models for e in step.prompt[: step.asked_at + 1])
    question = next((text for step in (*models[:1], *agents, *models) if (text := step.question)), None)
    error = _find_error(steps, models)
    ended_in_error = error and (not models or models[-1].error)
    answer = None if ended_in_error else _choose_answer(models, agents) or collected.answer
    usage = sum_trace_usage(steps)
    if error is None and models and not (answer and answer.strip()):
        error = _explain_silence(max(reversed(models), key=lambda step: step.end))
    return {
        **_measure_times(steps),
        **usage,
        "input": question,
        "history": _collect_history([*models, *agents], question, collected.ids),
        "conversation": _collect_conversation(models, agents, question, answer),
        "retrieved": list({text: None for step in steps for text in step.retrieved})[:MAX_RETRIEVED],
        "tool_calls": collected.calls,
        "final_answer": answer,
        "status": _choose_status(error),
        "error": error,
        "metadata": custom | {key: value for key, value in metadata.items() if value},
        **about,
    }


def _explain_silence(last: Step) -> str | None:
    """Return why the last model call gave no answer, if its usage shows that, whether or not text was captured."""
    usage = last.usage or Usage()
    wrote_nothing = usage.output_tokens is not None and usage.output_tokens <= (usage.reasoning_tokens or 0)
    if usage.finish_reason:
        is_certain = wrote_nothing or is_withheld(usage.finish_reason)
        return explain_missing_answer(usage.finish_reason, None) if is_certain else None
    # Some libraries, such as Langfuse's, record no finish reason.
    only_reasoned = wrote_nothing and usage.reasoning_tokens and has_content(last.prompt) and not last.calls
    return "the model spent all its output on reasoning, and gave no answer" if only_reasoned else None


def _choose_status(error: str | None) -> str:
    if error is None:
        return "ok"
    return "timeout" if is_timeout(error) else "error"


def _measure_times(steps: Sequence[Step]) -> dict[str, Any]:
    start = min((step.start for step in steps if step.start), default=0)
    latency = (max(step.end for step in steps) - start) / 1e6
    return {"started_at": start or None, "latency_ms": latency if start and 0 <= latency <= MAX_LATENCY_MS else None}


def _collect_history(steps: Sequence[Step], question: str | None, known: set[str | None]) -> list[str]:
    """Return what the model was told, other than the question and the results of this run's calls."""
    texts = list_supplied_texts(event for step in steps for event in step.prompt[: step.asked_at + 1])
    later = [event for step in steps for event in step.since_question]
    texts += list_supplied_texts(event for event in later if isinstance(event, Said))
    # A result whose call is in no span of this trace.
    texts += [
        as_text(e.value) for e in later if isinstance(e, CallResult) and e.id not in known and e.value is not None
    ]
    return trim_history([text for text in texts if text != question])


def _collect_conversation(
    models: Sequence[Step], agents: Sequence[Step], question: str | None, answer: str | None
) -> list[Turn]:
    """Return the earlier turns that the model was shown, the question, and what the agent said to it."""
    if question is None:
        return []
    asked = [step for step in (*models, *agents) if step.question == question]
    turns = max((list_turns(step.prompt[: step.asked_at + 1]) for step in asked), key=len)
    # A reply with no call that is not the answer is a step of the agent's own, such as a title or a check.
    before_calls = [event for step in asked if step.kind == "model" and step.calls for event in step.reply]
    said = [turn for turn in list_turns(before_calls) if turn["content"] != answer]
    return [*turns, *said, *list_turns([Said("assistant", answer or "")])]


def _choose_answer(models: Sequence[Step], agents: Sequence[Step]) -> str | None:
    returned = find_final_answer(agents[0].reply or agents[0].since_question) if agents else None
    answers = [find_final_answer(step.reply) for step in sorted(models, key=lambda step: step.end)]
    # The last call may be a check on the answer, or may only give the conversation a title.
    if not answers or (returned and returned in answers):
        return returned
    return answers[-1] or returned


def _find_error(steps: Sequence[Step], models: Sequence[Step]) -> str | None:
    """Return the error that ended the run. A failure does not count if the agent carried on after it.

    All steps are looked at, because a root span does not always show a failure.
    """
    succeeded = [step for step in models if not step.error]
    carried_on = max((step.end or step.start for step in succeeded), default=0)
    finished = bool(models) and not models[-1].error and not models[-1].calls
    failures = [
        step
        for step in steps
        if step.error
        and (
            step.is_root
            or (step.kind == "model" and step is models[-1])
            or (not finished and step.end >= carried_on > 0)
            or (step.kind == "agent" and step.end >= carried_on)
        )
    ]
    errors = [step.error for step in sorted(failures, key=lambda step: step.kind != "model") if step.error]
    return next(filter(is_timeout, errors), next(iter(errors), None))


def _find_remedy(steps: Sequence[Step]) -> str | None:
    """Return the setting to change if the messages were cut off or not captured."""
    if any(step.is_cut for step in steps):
        return _CUT
    calls = [step for step in steps if step.kind == "model" and not step.error]
    if any(has_content(step.prompt) for step in calls) and any(map(_has_whole_reply, calls)):
        return None
    return next((step.remedy for step in calls if step.remedy), None)


def _has_whole_reply(step: Step) -> bool:
    """Return whether a call's reply was captured, or its finish reason explains why it is empty."""
    return has_content(step.reply) or bool(step.usage and explain_missing_answer(step.usage.finish_reason, None))
