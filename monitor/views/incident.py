"""One alert in its setting: the runs around its onset, the cases that broke, and a good and a bad run."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from statistics import fmean

from coalmine.alerts.alert import Alert
from coalmine.alerts.incident import ON_RUNS, Incident
from coalmine.core.metrics import BEHAVIOUR, ROLLED_UP, TOOL_MIX, TOOL_USE_PREFIX, Metric, find_metric
from coalmine.core.outline import TOOL_ERRORS, TOOL_PREFIX
from coalmine.core.run import AgentRun
from coalmine.evals.stats.intervals import Estimate
from coalmine.evals.stats.steadiness import find_return
from coalmine.monitor.project.context import Monitor
from coalmine.store.runs import search
from coalmine.store.sums import series

from . import runs
from .judge import read_agreement_series
from .timeline import Series, Timeline, estimate_metric, read_named_series, read_outline_series, read_timeline
from .view import View, read_extents

NEAREST = 1500  # runs on each side of the onset
FEW_CASES, NEAREST_OF_ONE = 30, 40
ROUNDS_BEFORE = 24


@dataclass(frozen=True)
class BrokenCase:
    """One case before and after an onset, with the ids of a good run and a bad run."""

    case_key: str
    before: Estimate
    after: Estimate
    good_run: str | None
    bad_run: str | None
    recovered: Estimate  # since the recovery


@dataclass(frozen=True)
class Setting:
    """What is shown around one alert: the timeline, the alert's own metric and the cases that broke."""

    timeline: Timeline
    series: Series
    cases: list[BrokenCase]
    recovered_at: datetime | None = None  # when good runs began again, which is before the alert was resolved


def find_canary_twin(incident: Incident, alert: Alert) -> Alert | None:
    """Return the incident's canary alert on the same metric as this traffic alert, if there is one.

    A case's canary runs share their input, so they show best what changed.
    """
    same = (each for each in incident.alerts if (each.agent, each.metric) == (alert.agent, alert.metric))
    return next((each for each in same if (alert.source, each.source) == ("traffic", "canary")), None)


def read_setting(monitor: Monitor, alert: Alert) -> Setting | None:
    """Return what is shown around an alert, or None if it is not about an agent's runs, model or judge."""
    if alert.source == "monitor" or alert.agent not in monitor.config.agents:
        return None
    view = _make_view_around(monitor, alert)
    line = read_timeline(monitor, view)
    if alert.metric == "judge_agreement":
        return Setting(line, read_agreement_series(monitor, view, alert.subject or "judge"), [])
    if alert.rule == "check":  # stale data, or a changed model
        return Setting(line, line.build_series("pass_rate"), [])
    if alert.metric in ROLLED_UP:
        own = line.build_series(alert.metric)
    elif alert.metric in (TOOL_ERRORS, BEHAVIOUR):
        if (name := _name_series(monitor, view, alert)) is None:
            return None
        own = read_outline_series(monitor, view, name)
    else:
        own = read_named_series(monitor, view, alert.metric)
    recovered_at = find_recovery(monitor, alert)
    return Setting(
        line, own, _list_broken_cases(monitor, view, alert, find_metric(own.metric), recovered_at), recovered_at
    )


def find_recovery(monitor: Monitor, alert: Alert) -> datetime | None:
    """Return when the runs of a resolved alert became good again, or None if that is not known.

    An alert resolves only after several good rounds, and those are no part of the trouble.
    """
    ended = alert.resolved_at
    if ended is None or ended <= alert.fired_at or alert.accepted_at or alert.rule not in ON_RUNS:
        return None
    metric = find_metric(alert.series)
    view = View(alert.agent, alert.source, alert.onset_at - timedelta(days=30), ended)
    earlier, later = _list_nearest_runs(monitor, view, alert, alert.onset_at)
    last, _ = _list_nearest_runs(monitor, replace(view, since=alert.fired_at), alert, ended)
    bad_rounds = {run.round_id for run in later if run.started_at and run.started_at <= alert.fired_at}

    def read_values(found: Iterable[AgentRun]) -> list[tuple[datetime, float]]:
        named = (run for run in found if not alert.cases or run.case_key in alert.cases)
        return [(run.started_at, value) for run in named if run.started_at and (value := metric.read(run)) is not None]

    good = [value for _, value in read_values(earlier)] or [float(not metric.lower_is_better)]
    bad = [value for _, value in read_values(run for run in later if run.round_id in bad_rounds)]
    ending = read_values(run for run in last if run.round_id not in bad_rounds)
    return find_return(ending, fmean(good), fmean(bad)) if bad else None


def _name_series(monitor: Monitor, view: View, alert: Alert) -> str | None:
    """Return the metric whose values an alert gives. A notice of the mix of tools names its tool only in its words."""
    if (alert.metric, alert.subject) != (BEHAVIOUR, TOOL_MIX):
        return alert.series
    earlier, later = _list_nearest_runs(monitor, view, alert, alert.onset_at)
    called = {key for run in (*earlier, *later) for key in run.outline or () if key.startswith(TOOL_PREFIX)}
    names = (TOOL_USE_PREFIX + key.removeprefix(TOOL_PREFIX) for key in called)
    return max((name for name in names if f"{find_metric(name).label} " in alert.summary), key=len, default=None)


def _make_view_around(monitor: Monitor, alert: Alert) -> View:
    """Return a view from before an alert's onset until after its end, without a long time in which nothing ran."""
    latest = monitor.now()
    source: str = alert.source
    if source not in ("canary", "traffic"):
        source = next(iter(read_extents(monitor, alert.agent)), "canary")
    if alert.rule != "check" and (extent := read_extents(monitor, alert.agent).get(source)):
        latest = min(latest, max(extent[1], alert.fired_at) + monitor.config.agents[alert.agent].schedule.interval)
    ended = min(alert.resolved_at or latest, latest)
    with monitor.store.read() as tx:
        earlier = series.find_start_rounds_back(tx, alert.agent, source, alert.onset_at, ROUNDS_BEFORE)
    margin = max(ended - alert.onset_at, alert.onset_at - (earlier or alert.onset_at), timedelta(minutes=1))
    if alert.source == "judge" and (judge := monitor.config.resolve_judge(alert.agent)):
        margin = max(margin, 6 * judge.schedule.interval)
    return View(alert.agent, source, alert.onset_at - margin, min(latest, ended + margin / 2))


def _list_broken_cases(
    monitor: Monitor, view: View, alert: Alert, metric: Metric, recovered_at: datetime | None
) -> list[BrokenCase]:
    """Return the cases that the alert names. If it names none, return those that got worse, the worst first."""
    has_lasted = alert.resolved_at is not None and alert.resolved_at > alert.fired_at
    end = (recovered_at or alert.resolved_at) if has_lasted else None
    earlier, later = _list_nearest_runs(monitor, replace(view, until=end or view.until), alert, alert.onset_at)
    mended = _list_nearest_runs(monitor, view, alert, recovered_at)[1] if recovered_at else []
    worse = 1 if metric.lower_is_better else -1
    if metric.is_behaviour and alert.before is not None and alert.after is not None:  # it may move either way
        worse = 1 if alert.after >= alert.before else -1
    before, after, recovered = (_group_by_case(each, metric) for each in (earlier, later, mended))
    quoted = runs.get_run(monitor, alert.agent, alert.run_id) if alert.run_id else None

    def compare_case(case_key: str) -> BrokenCase:
        # For cost and latency the median run is the good example, since the lowest value is not typical.
        ranked = sorted(before[case_key], key=lambda each: worse * each[0])
        good = ranked[len(ranked) // 2 if metric.is_graded_finely else 0][1] if ranked else None
        bad = max(after[case_key], key=lambda each: worse * each[0])[1] if after[case_key] else None
        if quoted and quoted.case_key == case_key:
            bad = quoted.id
        old, new, since_recovery = (_estimate(each[case_key], metric) for each in (before, after, recovered))
        return BrokenCase(case_key, old, new, good, bad, since_recovery)

    def measure_harm(case: BrokenCase) -> float:
        usual = case.before.value if case.before.value is not None else float(not metric.lower_is_better)
        return worse * ((case.after.value or 0.0) - usual)

    if alert.cases:
        return [compare_case(case_key) for case_key in alert.cases]
    return sorted(
        (each for each in map(compare_case, list(after)) if measure_harm(each) > 0), key=measure_harm, reverse=True
    )


def _list_nearest_runs(
    monitor: Monitor, view: View, alert: Alert, moment: datetime
) -> tuple[list[AgentRun], list[AgentRun]]:
    """Return the runs just before a moment, and those just after it.

    If the alert names only a few cases, each is read on its own, so that the rest of a large suite does not use up the
    limit.
    """
    with monitor.store.read() as tx:
        if view.source == "traffic" or not 0 < len(alert.cases) <= FEW_CASES:
            return search.list_around(tx, view.scope, moment, NEAREST)
        sides = [search.list_around(tx, view.scope, moment, NEAREST_OF_ONE, case) for case in alert.cases]
    return [run for earlier, _ in sides for run in earlier], [run for _, later in sides for run in later]


def _group_by_case(found: Sequence[AgentRun], metric: Metric) -> dict[str, list[tuple[float, str | None]]]:
    values = defaultdict(list)
    for run in found:
        if (value := metric.read(run)) is not None:
            values[run.case_key].append((value, run.id))
    return values


def _estimate(found: Sequence[tuple[float, str | None]], metric: Metric) -> Estimate:
    return estimate_metric(metric, len(found), sum(value for value, _ in found), sum(value**2 for value, _ in found))
