"""Turning one change into the words and figures of an alert."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from coalmine.alerts import wording
from coalmine.alerts.alert import Alert, AlertSource, Topic
from coalmine.alerts.change import Change
from coalmine.alerts.recount import recount
from coalmine.core.grade import NOT_DETERMINISTIC
from coalmine.core.metrics import Metric, find_metric
from coalmine.core.outline import TOOL_ERRORS
from coalmine.core.run import AgentRun
from coalmine.monitor.notify import transitions
from coalmine.store.database import Tx
from coalmine.store.runs import runs

from .courses import read_course
from .failures import add_growth
from .portions import Portion

MOST_CASES = 100
AGAINST_THE_PAST = ("drift", "outage", "improvement", "behaviour")  # the rules whose `before` is an earlier level


class AlertDraft(NamedTuple):
    """A change as the stored runs show it, and its alert."""

    change: Change
    alert: Alert


def draft_alert(tx: Tx, agent: str, portion: Portion, change: Change) -> AlertDraft:
    """Return the alert for a change that a portion has shown. It is not saved, and has no cause yet."""
    metric = find_metric(change.metric)
    candidates = [*portion.own, *(late.run for late in portion.late if late.brings(metric))]
    source: AlertSource = "canary" if portion.stream == "canary" else "traffic"
    name, subject = metric.topic
    topic = Topic(agent, source, name, change.version or subject, change.rule)
    alert = transitions.draft(tx, topic, "", portion.at, min(change.onset_at, portion.at))
    if change.rule in AGAINST_THE_PAST:
        course = read_course(tx, alert, change.metric, portion.at, is_reversed=change.is_reversed)
        change = recount(change, course, is_whole=not portion.late)
    is_trouble = change.kind in ("fired", "worsened")
    of_version = [run for run in candidates if change.version in ("", run.version)]
    failure = _find_worst_run(of_version, change) if is_trouble else None
    failure = runs.get(tx, agent, str(failure.id)) if failure else None  # read again, with its contents
    alert = replace(
        alert,
        onset_at=min(change.onset_at, portion.at),
        resolved_at=None if is_trouble else portion.at,
        summary=wording.write_headline(agent, source, change),
        details=wording.write_details(source, change, _describe_failure(failure, metric) if failure else None),
        cases=tuple(filter(None, change.keys))[:MOST_CASES],
        before=change.before,
        after=change.after,
        n=change.n,
        run_id=failure.id if failure else None,
    )
    # The kinds of failure are counted over all versions, so they would not show what a new one does wrong.
    return AlertDraft(change, add_growth(tx, alert, candidates) if is_trouble and not change.version else alert)


def _find_worst_run(candidates: Sequence[AgentRun], change: Change) -> AgentRun | None:
    """Return a bad run to quote, if there is one. A run of the case that moved furthest is preferred."""
    metric = find_metric(change.metric)
    places = {key: place for place, key in enumerate(change.keys)}
    ranked: list[tuple[int, float, int, AgentRun]] = []
    for run in candidates:
        if (value := metric.read(run)) is not None:
            badness = value if metric.lower_is_better else 1 - value
            place = 0 if change.rule == "runaway" else places.get(run.case_key, len(places))
            if badness > 0:
                ranked.append((place, -badness, len(ranked), run))
    return min(ranked)[-1] if ranked else None


def _describe_failure(run: AgentRun, metric: Metric) -> str:
    name = run.task_id or f"run {run.id}"
    if metric.is_graded_finely:
        return f"{name} {metric.unit.verb} {metric.format(metric.read(run) or 0)}"
    if run.status != "ok":
        return f"{name} {'timed out' if run.status == 'timeout' else 'ended in an error'}: {run.error or 'no message'}"
    if metric.family == TOOL_ERRORS:
        call = next((each for each in run.tool_calls if each.error and metric.topic[1] in ("", each.name)), None)
        return f"{name} called {call.name}: {call.error}" if call else f"{name} met an error in a tool"
    deterministic = [each for each in run.grades if each not in NOT_DETERMINISTIC]
    graders = [metric.grader] if metric.grader and metric.grader in run.grades else deterministic
    grader = min(graders, key=lambda each: (run.grades[each].outcome != "fail", run.grades[each].score or 0))
    return f"{name} failed {grader}: {run.grades[grader].reason or 'no reason was recorded'}"
