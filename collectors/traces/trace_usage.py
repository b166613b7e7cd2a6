"""What a run used, from its model calls or else from the totals on its agents' spans. No token counts twice."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from coalmine.collectors.transcripts.usage import MODEL_FIELDS, Usage, name_models, sum_usage

from .step import Step


class _Stretch(NamedTuple):
    """The totals that agents' spans give for a stretch of time, and the model calls that began in it."""

    totals: list[Usage]
    calls: list[Usage]


def sum_trace_usage(steps: Sequence[Step]) -> dict[str, Any]:
    """Return a record's models, tokens, cost and finish reason, from its steps in the order of their start."""
    calls: list[Usage] = []
    sums: list[Usage] = []
    for stretch in _split_stretches(steps):
        if _prefers_totals(stretch):
            sums += stretch.totals
            named = name_models(stretch.calls)
            for total in stretch.totals:
                total.fill(Usage(**{name: named.get(name) for name in MODEL_FIELDS}))
        else:
            calls += stretch.calls
    models = [step for step in steps if step.kind == "model"]
    reporting = models or [step for step in steps if step.kind == "agent" and step.usage][:1]
    record = sum_usage(calls, sums)
    named = name_models([step.usage for step in reporting if step.usage])  # failed calls too say which model was asked
    record |= {name: record.get(name) or named.get(name) for name in MODEL_FIELDS}
    last = max(reversed(reporting), key=lambda step: step.end or step.start, default=None)
    return record | {"finish_reason": last.usage.finish_reason if last and last.usage else None}


def _split_stretches(steps: Sequence[Step]) -> list[_Stretch]:
    """Return the calls that no agent's total covers, and then each stretch of time that totals do cover.

    A call is placed by its time, since it may come from another library and be no descendant of the agent's span.
    """
    outside = _Stretch([], [])
    stretches = [outside]
    end = 0
    covered: set[str] = set()  # the spans whose tokens are in a total
    for step in steps:
        usage = step.usage or Usage()
        if step.parent_id in covered:
            covered.add(step.span_id)
        elif step.kind == "agent" and usage.is_counted:
            if stretches[-1] is outside or 0 < end <= step.start:
                stretches.append(_Stretch([], []))
            covered.add(step.span_id)
            stretches[-1].totals.append(usage)
            end = max(end, step.end)
        if step.kind == "model" and (usage.is_counted or not step.error):  # a failed call is not billed
            is_inside = step.span_id in covered or not 0 < end <= step.start
            (stretches[-1] if is_inside else outside).calls.append(usage)
    return stretches


def _prefers_totals(stretch: _Stretch) -> bool:
    """Return whether the agents' totals give what the calls lack: a stated cost, or counts of a single model."""
    totals, calls = stretch
    if not totals or _sum_input(totals) < _sum_input(calls):
        return False
    if not calls:
        return True
    if all(total.cost_usd is not None for total in totals):
        return any(call.cost_usd is None for call in calls)
    models = {call.requested_model or call.served_model for call in calls}
    return len(models) == 1 and not all(call.is_counted for call in calls)


def _sum_input(usages: Sequence[Usage]) -> int:
    return sum(usage.input_tokens or 0 for usage in usages)
