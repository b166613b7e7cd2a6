"""What runs cost, how long they take, and how the tools fare."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime

from coalmine.evals.stats.intervals import UNKNOWN, Estimate
from coalmine.evals.stats.totals import Totals
from coalmine.monitor.budget import Outlook, compute_outlook
from coalmine.monitor.project.context import Monitor
from coalmine.store.sums import spending, trends
from coalmine.store.sums.spending import Spent
from coalmine.store.sums.trends import Group, Named

from .cost_splits import Splits, read_splits
from .timeline import MOST_POINTS, Series, Timeline, compute_period_gap, make_period_point, make_series, read_timeline
from .view import HOUR, View, floor_to_hour

PERCENTILES = (50, 95, 99)


@dataclass(frozen=True)
class Costs:
    """The figures of the dashboard page on cost, latency and tools."""

    timeline: Timeline
    per_passed_run: Estimate
    percentiles: dict[int, Series]
    tools: list[Named]
    own_days: list[Spent]  # what the budget limits: Coalmine's own spending on all agents, by UTC day
    outlook: Outlook | None  # None for a pinned view, since it is about the present
    models: list[Group]  # by model version, with the most runs first
    splits: Splits


def read_costs(monitor: Monitor, view: View) -> Costs:
    """Return the cost, latency and tool calls of a view's runs, and Coalmine's own spending."""
    step = view.choose_step(MOST_POINTS, HOUR)
    line = read_timeline(monitor, view)
    midnight = view.since.astimezone(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    with monitor.store.read() as tx:
        buckets = trends.sum_named(tx, view.scope, "latency", step=step)
        tools = trends.sum_named(tx, view.scope, "tool")
        own_days = spending.list_between(tx, midnight, find_end_of_spending(view), origin="own")
        models = trends.sum_groups(tx, view.scope, ("model_version",))
    by_period: dict[datetime, list[Named]] = defaultdict(list)
    for bucket in buckets:
        by_period[bucket.start or view.since].append(bucket)
    gap = compute_period_gap(monitor, view, step)
    percentiles = {}
    for share in PERCENTILES:
        points = [
            make_period_point(view, start, step, _estimate_percentile(by_period[start], share))
            for start in sorted(by_period)
        ]
        percentiles[share] = make_series("latency", points, gap, _estimate_percentile(buckets, share))
    tools.sort(key=lambda tool: -tool.tally.n)
    models.sort(key=lambda model: -model.totals.runs)
    outlook = None if view.is_pinned else compute_outlook(monitor)
    per_passed_run = estimate_cost_per_passed_run(line.totals)
    return Costs(line, per_passed_run, percentiles, tools, own_days, outlook, models, read_splits(monitor, view))


def find_end_of_spending(view: View) -> datetime:
    """Return up to when a view shows spending. That is kept by the hour, so a pinned view stops at a whole hour."""
    return floor_to_hour(view.until) if view.is_pinned else view.until


def estimate_cost_per_passed_run(totals: Totals) -> Estimate:
    """Return the mean cost divided by the pass rate, so that runs with no known price do not count as free."""
    cost, passing = totals.estimate("cost"), totals.estimate("pass_rate")
    if cost.value is None or not passing.value:
        return UNKNOWN
    if cost.low is None or cost.high is None or not (passing.low and passing.high):
        return Estimate(cost.value / passing.value, None, None, totals.passes)
    return Estimate(cost.value / passing.value, cost.low / passing.high, cost.high / passing.low, totals.passes)


def _estimate_percentile(buckets: list[Named], share: int) -> Estimate:
    return Estimate(
        trends.estimate_percentile(buckets, share / 100), None, None, sum(bucket.tally.n for bucket in buckets)
    )
