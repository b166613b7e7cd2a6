"""Metrics over time, and what happened meanwhile."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise
from typing import Literal, NamedTuple

from coalmine.alerts.incident import Incident
from coalmine.core.metrics import SCORE_PREFIX, Metric, find_metric
from coalmine.evals.stats.intervals import Estimate, estimate_mean, estimate_rate
from coalmine.evals.stats.totals import Tally, Totals
from coalmine.monitor.project.context import Monitor
from coalmine.store.alerting import deploys
from coalmine.store.alerting.deploys import Deploy
from coalmine.store.runs.retention import find_thinned_until
from coalmine.store.sums import series, trends
from coalmine.store.sums.trends import Group

from .incident_list import list_incidents
from .view import HOUR, View

MOST_POINTS, FEWEST_POINTS, RUNS_A_POINT = 100, 30, 15


class Point(NamedTuple):
    """A metric's estimate over one period."""

    first_at: datetime
    last_at: datetime
    estimate: Estimate

    @property
    def at(self) -> datetime:
        """The middle of the period."""
        return self.first_at + (self.last_at - self.first_at) / 2


@dataclass(frozen=True)
class Series:
    """One metric over time, in stretches that have no gap."""

    metric: str
    stretches: list[list[Point]]  # no line may join one to the next
    overall: Estimate

    @property
    def points(self) -> list[Point]:
        """The points of all the stretches, in order."""
        return [point for stretch in self.stretches for point in stretch]


class Mark(NamedTuple):
    """The time at which a commit or a model version began to run."""

    at: datetime
    kind: Literal["commit", "model"]
    name: str


@dataclass(frozen=True)
class Timeline:
    """A view's totals in each period, with the changes of version and the incidents of that time."""

    view: View
    periods: list[Group]
    gap: timedelta
    marks: list[Mark]
    incidents: list[Incident]
    deploys: list[Deploy]

    @property
    def totals(self) -> Totals:
        """The totals of all the periods together."""
        return Totals.sum(period.totals for period in self.periods)

    def build_series(self, metric: str) -> Series:
        """Return the series of a metric that is rolled up."""
        points = (Point(each.first_at, each.last_at, each.totals.estimate(metric)) for each in self.periods)
        return make_series(metric, points, self.gap, self.totals.estimate(metric))


def read_timeline(monitor: Monitor, view: View) -> Timeline:
    """Return the timeline of a view, in periods that suit its length and its number of runs."""
    with monitor.store.read() as tx:
        step = view.choose_step(MOST_POINTS)
        if _has_small_rounds(monitor, view):  # with few runs, short periods would show only chance
            most_points = max(FEWEST_POINTS, trends.sum_all(tx, view.scope).runs // RUNS_A_POINT)
            step = max(step, view.choose_step(most_points))
        if find_thinned_until(tx, view.agent, view.source, view.since):  # shorter periods need the runs
            step = max(step, HOUR)
        groups = trends.sum_groups(tx, view.scope, ("version", "model_version"), step=max(step, HOUR))
        if step >= HOUR:
            periods = list(map(series.merge_groups, _group_by_period(groups)))
        else:
            periods = series.sum_rounds(tx, view.scope, step)
        deployed = deploys.list_between(tx, view.agent, view.since, view.until)
    marks = _add_deploys([mark for mark in _find_marks(groups) if view.since <= mark.at <= view.until], deployed)
    gap = compute_gap(monitor, view, step)
    return Timeline(view, periods, gap, marks, list_paging_incidents(monitor, view), deployed)


def _has_small_rounds(monitor: Monitor, view: View) -> bool:
    return view.source == "traffic" or monitor.config.agents[view.agent].canary_budget_usd is not None


def _add_deploys(marks: Sequence[Mark], deployed: Sequence[Deploy]) -> list[Mark]:
    """Return the marks with one for each deploy. That stands for the first runs of the deploy's version too."""
    versions = {deploy.version for deploy in deployed}
    others = [mark for mark in marks if mark.kind != "commit" or mark.name not in versions]
    return [*others, *(Mark(deploy.at, "commit", deploy.version) for deploy in deployed)]


def list_paging_incidents(monitor: Monitor, view: View) -> list[Incident]:
    """Return the incidents that paged about the view's runs, newest first."""
    return [
        incident
        for incident in list_incidents(monitor, view.since, view.pinned_at, view.agent)
        if incident.severity == "page"
        and incident.onset_at <= view.until
        and any((alert.agent, alert.source) == (view.agent, view.source) for alert in incident.alerts)
    ]


def read_named_series(monitor: Monitor, view: View, metric: str) -> Series:
    """Return the series of one grader's pass rate, or of a sender's score."""
    step = view.choose_step(MOST_POINTS, HOUR)
    with monitor.store.read() as tx:
        rows = trends.sum_named(tx, view.scope, "score" if metric.startswith(SCORE_PREFIX) else "grader", step=step)
    rows = [row for row in rows if row.name == metric.removeprefix(SCORE_PREFIX)]
    points = (make_period_point(view, row.start, step, row.tally.rate) for row in rows if row.start)
    overall = Tally(*map(sum, zip(*(row.tally for row in rows), strict=True))).rate
    return make_series(metric, points, compute_period_gap(monitor, view, step), overall)


def read_outline_series(monitor: Monitor, view: View, name: str) -> Series:
    """Return the series of a tool's errors or of a behaviour. These have no roll-ups, so it reads the runs."""
    metric, step = find_metric(name), view.choose_step(MOST_POINTS, HOUR)
    with monitor.store.read() as tx:
        periods = series.sum_runs(tx, view.scope, metric, step)
    points = (Point(each.first_at, each.last_at, estimate_metric(metric, *each.sums)) for each in periods)
    overall = estimate_metric(metric, *map(sum, zip((0, 0, 0), *(each.sums for each in periods), strict=True)))
    return make_series(name, points, compute_period_gap(monitor, view, step), overall)


def estimate_metric(metric: Metric, n: int, total: float, squares: float) -> Estimate:
    """Return a metric's mean with its interval, from the sums of its values."""
    return estimate_mean(total, squares, n) if metric.unit.is_amount else estimate_rate(total, n)


def make_period_point(view: View, start: datetime, step: int, estimate: Estimate) -> Point:
    """Return the point for a period of `step` seconds, cut to fit the view."""
    return Point(max(start, view.since), min(start + timedelta(seconds=step), view.until), estimate)


def compute_gap(monitor: Monitor, view: View, step: int) -> timedelta:
    """Return the shortest pause between two points that may break a chart's line."""
    return max(timedelta(seconds=step), 1.5 * monitor.config.agents[view.agent].schedule.interval)


def compute_period_gap(monitor: Monitor, view: View, step: int) -> timedelta:
    """Return `compute_gap` for points that fill whole periods. Regular rounds may leave a single period empty."""
    return compute_gap(monitor, view, 2 * step)


def make_series(metric: str, points: Iterable[Point], gap: timedelta, overall: Estimate) -> Series:
    """Return the points as a series, cut into stretches.

    A stretch ends where the metric is unknown, or where the runs paused for `gap` and for longer than was usual at that
    time.
    """
    every = list(points)
    pauses = [later.first_at - earlier.last_at for earlier, later in pairwise(every)]
    stretches: list[list[Point]] = [[]]
    for place, point in enumerate(every):
        unknown = point.estimate.value is None
        if unknown or (place and pauses[place - 1] >= max(gap, 1.5 * _find_usual_pause(pauses, place - 1))):
            stretches.append([])
        if not unknown:
            stretches[-1].append(point)
    return Series(metric, [stretch for stretch in stretches if stretch], overall)


def _find_usual_pause(pauses: Sequence[timedelta], place: int) -> timedelta:
    """Return the median pause before or after this one, whichever is longer.

    It is measured, since history may have had another schedule than today's.
    """
    sides = (pauses[max(0, place - 5) : place], pauses[place + 1 : place + 6])
    return max((sorted(side)[(len(side) - 1) // 2] for side in sides if len(side) >= 3), default=timedelta())


def _group_by_period(groups: Sequence[Group]) -> Iterable[list[Group]]:
    periods = defaultdict(list)
    for group in groups:
        periods[group.start].append(group)
    return periods.values()


def _find_marks(groups: Sequence[Group]) -> Iterator[Mark]:
    """Yield each version that ran in a period and not in the one before: a new one, or a return to an old one."""
    kinds: dict[Literal["commit", "model"], str] = {"commit": "version", "model": "model_version"}
    for kind, label in kinds.items():
        known: set[str] = set()
        for same in _group_by_period([group for group in groups if getattr(group, label)]):
            for group in same:
                name = getattr(group, label)
                if known and name not in known:
                    yield Mark(group.first_at, kind, name)
                known.add(name)
            known = {getattr(group, label) for group in same}
