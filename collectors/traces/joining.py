"""Finds the steps that belong together: logs and their span, two reports of a call, a run spread over traces."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from .step import Step, has_content

_MAX_CANDIDATES = 16  # where a client uses one id again and again, only the latest uses are looked at
_MAX_ANCESTORS = 6


def rank_step(step: Step) -> tuple[int, int, int, str]:
    """Return the key that sorts steps by their start, with the outer span first."""
    return step.start, -step.end, step.position, step.span_id


def merge_notes(trace: Sequence[Step]) -> list[Step]:
    """Return a trace's steps, with each log record merged into the model call that it describes."""
    steps = [step for step in trace if step.kind != "note"]
    if len(steps) == len(trace):
        return steps
    notes: dict[str, Step] = {}
    for note in sorted((step for step in trace if step.kind == "note"), key=rank_step):
        whole = notes.setdefault(note.span_id, note)
        if whole is not note and (whole.usage or note.usage):
            whole.absorb(note)
        elif whole is not note:
            whole.prompt += note.prompt
            whole.reply += note.reply
    for step in steps:
        if step.kind == "model" and step.span_id in notes:
            step.absorb(notes.pop(step.span_id))
    for note in notes.values():  # their spans were not sent
        note.kind, note.parent_id = "model", note.span_id
        steps.append(note)
    return steps


def group_steps(traces: dict[str, list[Step]]) -> list[list[Step]]:
    """Return the steps of each trace, together with the lone calls that repeat or continue its calls."""
    lone = {trace_id for trace_id, steps in traces.items() if any(step.is_lone for step in steps)}
    if not lone:
        return list(traces.values())
    leader = {trace_id: trace_id for trace_id in traces}

    def find_leader(trace_id: str) -> str:
        while leader[trace_id] != trace_id:
            leader[trace_id] = leader[leader[trace_id]]  # shortens the path for the next search
            trace_id = leader[trace_id]
        return trace_id

    calls = sorted((step for steps in traces.values() for step in steps if step.is_call), key=rank_step)
    for earlier, later in (*_find_repeats(calls), *_find_continuations(calls)):
        kept, joined = find_leader(earlier.trace_id), find_leader(later.trace_id)
        if joined not in lone:
            kept, joined = joined, kept
        if joined in lone:
            leader[joined] = kept
    groups: dict[str, list[Step]] = defaultdict(list)
    for trace_id, steps in traces.items():
        groups[find_leader(trace_id)] += steps
    return list(groups.values())


def merge_repeats(steps: Sequence[Step]) -> list[Step]:
    """Return these ordered steps with each call once, however many libraries reported it."""
    by_id = {step.span_id: step for step in steps}
    inner: dict[str, list[Step]] = defaultdict(list)
    for step in steps:
        if step.is_call and (outer := _find_outer_report(step, by_id)):
            inner[outer.span_id].append(step)
    repeated: set[int] = set()
    for span_id, within in reversed(inner.items()):
        outer = by_id[span_id]
        if outer.kind == "model" and sum(has_content(step.reply) or bool(step.response_id) for step in within) > 1:
            outer.kind = "agent"  # it sums up several calls
            continue
        for step in reversed(within):
            outer.absorb(step)
            repeated.add(id(step))
    for earlier, later in _find_repeats([step for step in steps if id(step) not in repeated]):
        earlier.absorb(later)
        repeated.add(id(later))
    return [step for step in steps if id(step) not in repeated]


def _find_outer_report(step: Step, by_id: dict[str, Step]) -> Step | None:
    """Return the span around this step that reports the same call, if there is one."""
    outer = step
    for _ in range(_MAX_ANCESTORS):
        parent = by_id.get(outer.parent_id)
        if parent is None or parent is step:
            return None
        if parent.kind != "other":
            same_tool = step.kind == "model" or [c.name for c in parent.calls] == [c.name for c in step.calls]
            return parent if parent.kind == step.kind and same_tool else None
        outer = parent
    return None


def _find_repeats(steps: Sequence[Step]) -> Iterator[tuple[Step, Step]]:
    """Yield pairs of reports of one call. An equal id is not enough, since local models and mocks reuse theirs."""
    seen: dict[tuple[str, str], list[Step]] = defaultdict(list)
    for step in steps:
        if not step.is_call:
            continue
        calls = step.calls
        ids = [step.response_id, calls[0].id if calls else None]
        if step.error and step.kind == "model":  # a failed call has no response id and no tool call
            ids.append("failed")
        keys = [(step.kind, key) for key in ids if key]
        candidates = [other for key in keys for other in seen[key][-_MAX_CANDIDATES:]]
        if candidates and (original := next((other for other in candidates if _is_repeat(other, step)), None)):
            yield original, step
        else:
            for key in keys:
                seen[key].append(step)


def _is_repeat(one: Step, other: Step) -> bool:
    if not one.overlaps(other) or not _is_same_question(one, other):
        return False
    if one.client != other.client:
        return not (one.response_id and other.response_id) or one.response_id == other.response_id
    return bool(one.response_id) and (one.response_id, one.reply) == (other.response_id, other.reply)


def _find_continuations(steps: Sequence[Step]) -> Iterator[tuple[Step, Step]]:
    """Yield pairs of a model call and a step that carries the result of a tool that it asked for."""
    askers: dict[str, list[Step]] = defaultdict(list)
    continued: set[tuple[int, str]] = set()
    for step in steps:
        for call_id in reversed(step.answered_ids):
            fitting = [other for other in askers[call_id][-_MAX_CANDIDATES:] if _is_same_question(other, step)]
            if fitting:
                asker = next((other for other in reversed(fitting) if (id(other), step.kind) not in continued), None)
                asker = asker or fitting[-1]
                continued.add((id(asker), step.kind))
                yield asker, step
                break
        if step.kind == "model":
            for call_id in step.asked_ids:
                askers[call_id].append(step)


def _is_same_question(one: Step, other: Step) -> bool:
    """Return whether two steps may answer the same question. One that was not captured matches any."""
    asked, asked_again = one.question, other.question
    return asked is None or asked_again is None or asked == asked_again
