"""Gathering what changed around an incident's onset, so that its cause can be named."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from coalmine.alerts.alert import Alert, Explanation
from coalmine.alerts.cause.explanation import find_likeliest_cause
from coalmine.alerts.cause.mixes import Request
from coalmine.alerts.cause.scene import Canaries, FailingTool, ModelShift, Scene
from coalmine.alerts.incident import ON_RUNS
from coalmine.collectors.files.json_values import as_text
from coalmine.core.grade import JUDGE, NOT_DETERMINISTIC
from coalmine.core.metrics import ROLLED_UP, find_metric
from coalmine.core.outline import TOOL_PREFIX
from coalmine.core.units import SHARE
from coalmine.core.words import quote
from coalmine.evals.stats.totals import Totals
from coalmine.monitor.judge.blame import find_question_behind
from coalmine.monitor.judge.health import read_judge_health, read_memory
from coalmine.monitor.project.context import Monitor
from coalmine.monitor.providers.probes import read_probe_statuses
from coalmine.store.alerting import alerts as stored_alerts
from coalmine.store.alerting import model_changes
from coalmine.store.database import Tx
from coalmine.store.runs import evidence, rounds, runs

from .courses import read_course

LOOKAHEAD = 8  # rounds after the one that fired; later ones add nothing about the onset
REQUESTS_READ, ERRORS_READ = 1000, 50


def explain(monitor: Monitor, tx: Tx, alerts: Sequence[Alert], at: datetime, metric: str | None = None) -> Explanation:
    """Return the likeliest cause of one agent's alerts. `metric` is what to go by, if not that of the best dated one.

    It goes by the rounds that began by `at`, and by what the probes and the anchors found.
    """
    lead = _choose_best_dated(alerts)
    agent, source, metric = lead.agent, lead.source, metric or lead.series
    settings = monitor.config.agents[agent]
    last_start = min(at, lead.fired_at + LOOKAHEAD * settings.schedule.interval)
    is_reversed = lead.rule == "behaviour" and (lead.after or 0) < (lead.before or 0)
    course = read_course(tx, lead, metric, last_start, is_reversed=is_reversed)
    seen = course.rounds
    since = min([lead.onset_at, *(round.first_at for round in seen)])
    until = max((round.last_at for round in seen), default=at)
    only_traffic_fell = all(alert.source == "traffic" for alert in alerts)
    overlapping = [
        each
        for each in stored_alerts.list_alerts(tx, agent, since=since)
        if each.onset_at <= lead.fired_at and lead.onset_at <= each.fired_at and each not in alerts
    ]
    alongside = [each for each in overlapping if each.rule in ON_RUNS]
    question = find_question_behind(monitor, tx, lead)
    only_judge_fell = bool(question) and all(find_question_behind(monitor, tx, each) for each in (*alerts, *alongside))
    memory = read_memory(tx, agent, question or JUDGE)
    _, served_model = runs.find_newest_versions(tx, agent, source)
    probes = read_probe_statuses(monitor, agent)
    # A probe whose baseline was begun after the onset cannot show that the model stayed the same.
    unchanged_times = [
        probe.unchanged_at
        for probe in probes
        if probe.unchanged_at and probe.watched_since and probe.watched_since <= lead.onset_at
    ]

    sign = 1 if course.has_risen else -1

    def sample_requests(start: datetime, end: datetime) -> list[Request]:
        found = evidence.sample(tx, agent, source, metric, start, end, REQUESTS_READ) if only_traffic_fell else []
        return [Request(run.segment, as_text(run.input or ""), sign * value) for run, value in found]

    scene = Scene(
        **vars(course),
        source=source,
        before=lead.before,
        after=lead.after,
        only_judge_fell=only_judge_fell,
        only_traffic_fell=only_traffic_fell,
        repository=settings.repository,
        errors=evidence.list_errors(tx, agent, source, lead.onset_at, lead.fired_at, ERRORS_READ),
        model_changes=[
            ModelShift(
                change.last_unchanged_at, change.first_seen_at, change.words, change.served_model or change.model
            )
            for change in model_changes.list_between(tx, agent, since)
            if change.last_unchanged_at <= until
        ],
        served_model_known=served_model is not None,
        probed_unchanged_at=min(unchanged_times) if probes and len(unchanged_times) == len(probes) else None,
        judge_drift=memory.drift,
        passing_anchors=sum(memory.usual.values()),
        judge_doubt=read_judge_health(monitor, agent, metric).doubt
        if only_judge_fell and metric in NOT_DETERMINISTIC
        else None,
        anchors_held_at=memory.steady_at if memory.since and memory.since <= lead.onset_at else None,
        canaries=_compare_canaries(tx, lead, since, max(at, until)) if only_traffic_fell else None,
        requests_before=sample_requests(since, lead.onset_at - timedelta(microseconds=1)),
        requests_after=sample_requests(lead.onset_at, lead.fired_at),
        failing_tools=[_describe_tool(each) for each in (*alerts, *alongside) if each.series.startswith(TOOL_PREFIX)],
        behaviour_shifts=[each.summary.partition(": ")[2] for each in overlapping if each.rule == "behaviour"],
    )
    return find_likeliest_cause(scene)


def _describe_tool(alert: Alert) -> FailingTool:
    before, after = (SHARE.format(value or 0) for value in (alert.before, alert.after))
    return FailingTool(
        alert.subject, f"{quote(alert.subject)} fails in {after} of the runs that call it, against {before} before"
    )


def _choose_best_dated(alerts: Sequence[Alert]) -> Alert:
    """Return the alert whose onset is the most reliable.

    Deterministic graders come before the judge, which may drift. Canaries come before traffic, since their inputs are
    fixed.
    """
    return min(
        alerts,
        key=lambda it: (
            it.metric == "judge",
            it.source != "canary",
            it.fired_at,
            find_metric(it.series).is_graded_finely,
        ),
    )


def _compare_canaries(tx: Tx, lead: Alert, since: datetime, until: datetime) -> Canaries:
    """Return how the canaries did before and after the onset of an alert about traffic."""
    found = rounds.list_between(tx, lead.agent, "canary", since, until + timedelta(microseconds=1))
    whole = [round for round in found if not round.rerun]
    before = [round.totals for round in whole if round.started_at < lead.onset_at]
    after = [round.totals for round in whole if round.started_at >= lead.onset_at]
    metric = lead.metric if lead.metric in ROLLED_UP else "pass_rate"
    usual = Totals.sum(before).estimate(metric)
    current = Totals.sum(after).estimate(metric)
    return Canaries(metric, len(after), usual.value, current.low, current.high)
