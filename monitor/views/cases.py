"""Each case over time, and how reliably the cases pass."""

from dataclasses import dataclass
from datetime import UTC, datetime

from coalmine.core.metrics import SCORE_PREFIX
from coalmine.evals.stats.intervals import Estimate, estimate_pass_all, estimate_pass_any, estimate_rate
from coalmine.evals.stats.steadiness import Counts
from coalmine.monitor.alerting.stale import compute_overdue_time
from coalmine.monitor.project.context import Monitor
from coalmine.store.sums import series, trends

from .case_states import KINDS, CaseCondition, keep_latest_edition, read_case_states
from .view import HOUR, View

MOST_PERIODS = 96
KS = (1, 2, 3, 4, 5, 8)


@dataclass(frozen=True)
class CaseRecord:
    """One case's passes and trials in a view since its last edit, and its state at the end of the view."""

    case_key: str
    periods: dict[int, Counts]  # by their start, in Unix time
    state: CaseCondition

    @property
    def counts(self) -> Counts:
        """The case's passes and trials in all the periods."""
        return sum(passes for passes, _ in self.periods.values()), sum(trials for _, trials in self.periods.values())

    @property
    def pass_rate(self) -> Estimate:
        """The case's pass rate over all the periods."""
        return estimate_rate(*self.counts)


@dataclass(frozen=True)
class CaseGrid:
    """The record of each case, in periods of `step` seconds."""

    step: int
    starts: range
    cases: list[CaseRecord]  # the worst first
    stopped_at: datetime | None  # the time of the last result, if the runs stopped well before the end of the view


@dataclass(frozen=True)
class Reliability:
    """The chances that a case passes at least one of k trials, and that it passes all of them."""

    metric: str
    k: int
    any_pass: Estimate  # pass@k
    all_pass: Estimate  # pass^k


def read_case_grid(monitor: Monitor, view: View) -> CaseGrid:
    """Return each case's results in each period of the view."""
    step = view.choose_step(MOST_PERIODS, HOUR)
    with monitor.store.read() as tx:
        rows = series.sum_cases(tx, view.scope, step)
    by_case = keep_latest_edition(rows)
    states = read_case_states(monitor, view, by_case)
    cases = [
        CaseRecord(key, {int(row.first_at) // step * step: (row.passes, row.decided) for row in own}, states[key])
        for key, own in by_case.items()
    ]
    cases.sort(key=lambda case: (KINDS.index(case.state.kind), case.pass_rate.value, case.case_key))
    starts = range(int(view.since.timestamp()) // step * step, int(view.until.timestamp()) + 1, step)
    last_at = datetime.fromtimestamp(max(row.last_at for row in rows), UTC) if rows else view.until
    with monitor.store.read() as tx:
        has_stopped = view.until >= compute_overdue_time(monitor, tx, view.agent, last_at)
    return CaseGrid(step, starts, cases, last_at if has_stopped else None)


def estimate_reliability(monitor: Monitor, view: View, grid: CaseGrid) -> list[Reliability]:
    """Return pass@k and pass^k for the pass rate, and for each sender's score that can be read as passes.

    A score can be read so if its sum for every case is a whole number.
    """
    counts = {"pass_rate": [case.counts for case in grid.cases]}
    with monitor.store.read() as tx:
        rows = trends.sum_named(tx, view.scope, "score", by_case=True)
    fractional = {row.name for row in rows if abs(row.tally.hits - round(row.tally.hits)) > 1e-6}
    for row in rows:
        if row.name not in fractional:
            counts.setdefault(SCORE_PREFIX + row.name, []).append((round(row.tally.hits), row.tally.n))
    return [
        Reliability(metric, k, estimate_pass_any(trials, k), estimate_pass_all(trials, k))
        for metric, trials in counts.items()
        for k in KS
        if any(n >= k for _, n in trials)
    ]
