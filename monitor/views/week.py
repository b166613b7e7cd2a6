"""The last seven days against the seven before."""

from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from operator import sub
from typing import NamedTuple

from coalmine.alerts.incident import Incident
from coalmine.evals.stats.compare import Difference, estimate_difference
from coalmine.evals.stats.intervals import Estimate
from coalmine.evals.stats.totals import Totals
from coalmine.monitor.judge.health import JudgeHealth, read_judge_health
from coalmine.monitor.project.context import Monitor
from coalmine.store.alerting import model_changes
from coalmine.store.alerting.model_changes import ModelChange
from coalmine.store.runs.failure_lists import FailureList, read_failures
from coalmine.store.sums import spending, trends
from coalmine.store.sums.spending import Spent

from .cases import CaseRecord, read_case_grid
from .cost import find_end_of_spending
from .incident_list import list_incidents
from .timeline import Timeline, read_timeline
from .versions import CaseEdition, Comparison, Version, compare, list_versions, sum_by_case
from .view import View, floor_to_hour

WEEK = timedelta(days=7)
LEAST_MOVE = 0.02  # in a case's share of the runs
CLEARLY_LESS = 0.05  # the gap between two pass rates' intervals
Z_99 = 2.575829  # seven metrics are compared each week: at 95%, noise would often be reported as a change


class CaseWeeks(NamedTuple):
    """The totals of one case or segment in the week before, and in this week."""

    before: Totals
    after: Totals


@dataclass(frozen=True)
class Standing:
    """A commit, compared with the rest of the week."""

    version: Version
    against_rest: Difference


@dataclass(frozen=True)
class SourceWeek:
    """The week of one agent's canaries, or of its traffic."""

    view: View  # of this week
    totals: Totals
    timeline: Timeline  # of both weeks
    comparison: Comparison
    mix: dict[str, CaseWeeks]  # the cases that came, went or changed their share of the runs, the largest change first
    commits: dict[str, Standing]  # "best" and "worst", if there were several
    newly_failing: list[CaseRecord]
    flaky: list[CaseRecord]
    failures: FailureList  # with their counts in the week before
    runs_before: int
    reruns: int  # this week; they are in no other figure


@dataclass(frozen=True)
class Week:
    """Everything that the weekly report shows."""

    since: datetime
    until: datetime
    sources: list[SourceWeek]
    without_runs: list[str]  # agents with no runs in either week
    incidents: list[Incident]
    model_changes: list[ModelChange]
    judges: dict[str, JudgeHealth]
    spent: list[Spent]
    spent_before: list[Spent]


def read_week(monitor: Monitor, until: datetime | None = None) -> Week:
    """Return the week up to `until` or now, compared with the week before. States are as they were at its end."""
    pinned_at, agents = until, monitor.config.agents
    until = (until or monitor.now()).astimezone(UTC)  # so that a week has 168 hours, also when the clocks change
    since = floor_to_hour(until - WEEK)  # so that no roll-up falls into both weeks
    views = [View(agent, it, since, until, pinned_at is not None) for agent in agents for it in ("canary", "traffic")]
    sources = [found for view in views if (found := _read_source_week(monitor, view))]
    with monitor.store.read() as tx:
        changes = [change for agent in agents for change in model_changes.list_between(tx, agent, since, until)]
        spent = spending.list_between(tx, since, find_end_of_spending(views[0]), origin="own")
        spent_before = spending.list_between(tx, since - WEEK, since, origin="own")
    judged = [agent for agent in agents if monitor.config.resolve_judge(agent)]
    return Week(
        since,
        until,
        sources,
        [agent for agent in agents if all(each.view.agent != agent for each in sources)],
        [it for it in list_incidents(monitor, since, pinned_at) if it.lead.metric != "model_changed"],
        changes,
        {agent: read_judge_health(monitor, agent, at=pinned_at) for agent in judged},
        spent,
        spent_before,
    )


def _read_source_week(monitor: Monitor, view: View) -> SourceWeek | None:
    earlier = replace(view, since=view.since - WEEK, until=view.since)
    before, after = sum_by_case(monitor, earlier), sum_by_case(monitor, view)
    if not (before or after):
        return None
    mix = _list_mix(before, after)
    usual = Totals.sum(before.values()).estimate("pass_rate")
    cases = [case for case in read_case_grid(monitor, view).cases if case.counts[0] < case.counts[1]]
    newly_failing = [case for case in cases if _is_newly_failing(case, mix[case.case_key].before, usual, view.since)]
    with monitor.store.read() as tx:
        failures = read_failures(tx, view.scope, view.until, earlier.since)
        with_reruns = Totals.sum(group.totals for group in trends.sum_groups(tx, view.scope, reruns=True))
    totals = Totals.sum(after.values())
    return SourceWeek(
        view=view,
        totals=totals,
        timeline=read_timeline(monitor, replace(view, since=earlier.since)),
        comparison=compare(before, after, Z_99),
        mix=_select_moved(mix),
        commits=_find_best_and_worst(monitor, view, after),
        newly_failing=newly_failing,
        flaky=[case for case in cases if case.state.kind == "flaky" and case not in newly_failing],
        failures=failures,
        runs_before=Totals.sum(before.values()).runs,
        reruns=with_reruns.runs - totals.runs,
    )


def _list_mix(before: dict[CaseEdition, Totals], after: dict[CaseEdition, Totals]) -> dict[str, CaseWeeks]:
    """Return each case's totals in both weeks."""
    sides: dict[str, tuple[list[Totals], list[Totals]]] = defaultdict(lambda: ([], []))
    for place, week in enumerate((before, after)):
        for case, totals in week.items():
            sides[case.case_key][place].append(totals)
    return {key: CaseWeeks(Totals.sum(old), Totals.sum(new)) for key, (old, new) in sorted(sides.items())}


def _select_moved(mix: dict[str, CaseWeeks]) -> dict[str, CaseWeeks]:
    """Return the cases that ran in only one week or whose share of the runs moved, the largest move first."""
    runs_before = sum(weeks.before.runs for weeks in mix.values()) or 1
    runs = sum(weeks.after.runs for weeks in mix.values()) or 1
    moves = {key: abs(weeks.after.runs / runs - weeks.before.runs / runs_before) for key, weeks in mix.items()}
    moved = (key for key, it in mix.items() if moves[key] >= LEAST_MOVE or bool(it.before.runs) != bool(it.after.runs))
    return {key: mix[key] for key in sorted(moved, key=lambda key: -round(moves[key], 9))}


def _is_newly_failing(case: CaseRecord, before: Totals, usual: Estimate, since: datetime) -> bool:
    """Say whether a case broke this week, or passes clearly less often than it did.

    One that is new this week is compared with `usual`, the pass rate of all the runs of the week before.
    """
    if case.state.kind in ("recovered", "removed"):
        return False
    if case.state.broken_since is not None:
        return case.state.broken_since >= since
    earlier = before.estimate("pass_rate") if before.decided else usual
    if case.state.kind == "always failing" and not before.decided and earlier.n:
        return True
    return earlier.low is not None and (case.pass_rate.high or 0.0) < earlier.low - CLEARLY_LESS


def _find_best_and_worst(monitor: Monitor, view: View, whole: dict[CaseEdition, Totals]) -> dict[str, Standing]:
    """Return the week's best and worst commit, if it had several.

    Each is chosen by the cautious end of its interval, so that a commit with a handful of runs is neither.
    """
    graded = [version for version in list_versions(monitor, view, "version") if version.name and version.totals.decided]
    if len(graded) < 2:
        return {}
    best = max(graded, key=lambda version: version.totals.estimate("pass_rate").low or 0.0)
    graded.remove(best)
    worst = min(graded, key=lambda version: version.totals.estimate("pass_rate").high or 0.0)

    def compare_with_rest(version: Version) -> Standing:
        own = sum_by_case(monitor, view, {"version": version.name})
        rest = {case: Totals(*map(sub, totals, own.get(case, Totals()))) for case, totals in whole.items()}
        return Standing(version, estimate_difference("pass_rate", rest, own, Z_99))

    return {"best": compare_with_rest(best), "worst": compare_with_rest(worst)}
