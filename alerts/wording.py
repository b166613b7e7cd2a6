"""What alerts say. The first line holds what fell, from what to what, and since when."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Literal

from coalmine.core.metrics import Metric, find_metric
from coalmine.core.words import format_count, format_duration, format_time, name_some, quote

from .alert import Alert, AlertSource
from .change import Change
from .incident import Incident
from .message import Message

Occasion = Literal["new", "update", "reminder"]
SHORTEST_STREAK = 3
SMALLEST_SHOWN = 0.03  # three points of a rate, or 3% of an amount


def write_headline(agent: str, source: AlertSource, change: Change) -> str:
    """Write an alert's first line: which metric moved, from what to what, and since when."""
    metric = find_metric(change.metric)
    who = f"{agent} traffic" if source == "traffic" else agent
    since = f"since {format_time(change.onset_at)}"
    before, after = ("unknown" if value is None else metric.format(value) for value in (change.before, change.after))
    if change.rule == "runaway":
        runs = "a run cost" if change.n == 1 else f"{change.n:,} runs cost on average"
        return f"{who}: {runs} {after}, over the cap of {before}, at {format_time(change.onset_at)}"
    if change.rule in ("floor", "ceiling"):
        side = "under" if change.rule == "floor" else "over"
        return f"{who}: {metric.label} is {after}, {side} its {change.rule} of {before}, {since}"

    if change.rule == "rollout":
        return f"{who}: {metric.label} is {after} on {quote(change.version)}, and {before} on older versions, {since}"

    what, streak = metric.label, _describe_streak(source, change)
    if change.among and any(change.keys) and _is_hidden_in_the_mean(metric, change):
        if streak:
            return f"{who}: {streak} {since}; its {what} was {metric.format(change.among[0])}"
        few = f" in {format_count(len(change.keys), _get_key_noun(source))}"
        what += few if len(change.keys) > 1 else f" of {quote(change.keys[0])}"
        before, after = map(metric.format, change.among)
    since += f"; {streak}" if streak else ""
    start = "" if change.before is None else f" from {before}"
    adjusted = (
        f", for the same mix of {_get_key_noun(source)}s," if change.is_adjusted else " in steps" * change.is_stepwise
    )
    down = change.rule == "outage" and change.metric != "pass_rate"  # an agent that answers wrongly is still up
    return (
        f"{who}{' is down' if down else ''}: {what} {_choose_verb(metric, change)}{start} to {after}{adjusted} {since}"
    )


def _describe_streak(source: AlertSource, change: Change) -> str:
    """Say that one case has done badly in every run since the onset, or nothing if that is not so."""
    if source != "canary" or change.rule != "drift" or change.streak < SHORTEST_STREAK:
        return ""
    did = {"timeouts": "timed out", "errors": "crashed"}.get(change.metric, "failed")
    return f"{quote(change.keys[0])} has {did} {change.streak:,} times in a row"


def _choose_verb(metric: Metric, change: Change) -> str:
    if change.kind == "improved":
        return "improved"
    return "rose" if metric.lower_is_better != change.is_reversed else "fell"


def _is_hidden_in_the_mean(metric: Metric, change: Change) -> bool:
    """Say whether the overall mean moved the wrong way, or too little to show.

    A few broken cases among many may move the mean by less than chance does.
    """
    if change.before is None or change.after is None:
        return False
    moved = (change.after - change.before) * (1 if metric.lower_is_better != change.is_reversed else -1)
    return moved < SMALLEST_SHOWN * (change.before if metric.unit.is_amount else 1)


def write_details(source: AlertSource, change: Change, example: str | None) -> tuple[str, ...]:
    """Write the lines under an alert's headline: the sample size, the cases that moved, and an example."""
    runs = format_count(change.n, f"{source} run")
    sample = f"Sample: the last {runs}." if change.is_stepwise else f"Sample: {runs} since then."
    lines = [] if change.rule == "runaway" else [sample]
    if named := [key for key in change.keys if key]:
        shift = " (from {} to {})".format(*map(find_metric(change.metric).format, change.among)) if change.among else ""
        lines.append(f"{_get_key_noun(source).capitalize()}s{shift}: {name_some(named)}")
    if example:
        lines.append(f"For example, {quote(example)}")
    if change.kind in ("improved", "shifted"):
        lines.append("This is the baseline from now on.")
    return tuple(lines)


def _get_key_noun(source: AlertSource) -> str:
    return "segment" if source == "traffic" else "case"


def write_message(incident: Incident, links: Mapping[str, str], now: datetime, occasion: Occasion = "new") -> Message:
    """Write the message that tells of an incident as it stands."""
    explanation = incident.explanation
    cause = explanation.write_lines() if explanation else []
    if explanation and explanation.compare_url:
        links = {**links, "Changes": explanation.compare_url}
    lead = incident.lead
    others = [_write_aside(alert) for alert in incident.alerts if alert is not lead]
    state: Literal["firing", "resolved", "once"] = incident.state
    title, body = lead.summary, [*lead.details, *others, *cause]
    if incident.resolved_at is None:
        lasting = f"Still firing after {format_duration(now - incident.fired_at)}: "
        title = {"new": "", "update": "Update: ", "reminder": lasting}[occasion] + title
    elif occasion == "new":
        state = "once"
    else:
        accepted = any(alert.accepted_at for alert in incident.alerts)
        title = f"{'Accepted as normal' if accepted else 'Resolved'}: {title}"
        lasted = format_duration(max(incident.resolved_at - incident.onset_at, timedelta()))
        body = [f"Ended {format_time(incident.resolved_at)}, {lasted} after it began.", *others, *cause[:1]]
    return Message(
        key=incident.id,
        severity=incident.severity,
        state=state,
        title=title,
        body="\n".join(body),
        links=links,
        alerts=incident.alerts,
    )


def _write_aside(alert: Alert) -> str:
    """Write the line for an alert that is not the incident's lead."""
    has_ended = alert.resolved_at and alert.resolved_at > alert.fired_at
    return f"Also (resolved): {alert.summary}" if has_ended else f"Also: {alert.summary}"
