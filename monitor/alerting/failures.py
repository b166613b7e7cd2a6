"""What an alert's failed runs have in common: the kinds that grew since its onset, and the users whom they touched."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from coalmine.alerts.alert import Alert
from coalmine.alerts.incident import ON_RUNS
from coalmine.core.grade import JUDGE, NOT_DETERMINISTIC
from coalmine.core.metrics import SCORE_PREFIX, find_metric
from coalmine.core.run import AgentRun
from coalmine.core.words import format_count, quote
from coalmine.evals.failures.faults import find_first_fault, quote_first_fault
from coalmine.evals.failures.listing import CountedKind, choose_grown
from coalmine.store.database import Tx
from coalmine.store.runs import failure_counts, failure_lists, runs
from coalmine.store.runs.failure_counts import UsersTouched
from coalmine.store.runs.failure_lists import FailureList
from coalmine.store.sums.trends import Scope

SHORTEST_BEFORE = timedelta(days=1)  # so that a rare kind is not taken for one that grew
MOST_LISTED = 5
EXAMPLE = "For example, "

_STATUSES: Mapping[str, str] = {"errors": "error", "timeouts": "timeout"}


@dataclass(frozen=True)
class Growth:
    """The kinds of failure that grew since an alert's onset."""

    listed: FailureList  # of all kinds since the onset
    kinds: list[CountedKind]  # those that added the most runs first
    runs: int  # since the onset, failed or not
    runs_before: int
    users: UsersTouched  # by the kinds that grew

    def write_lines(self) -> list[str]:
        """Write the kinds and the users as the lines of a message."""
        if not self.kinds:
            return []
        lines = [
            f"{'New failure' if kind.is_new else 'Failure'}: {quote(kind.title)} ({kind.grader}), "
            f"in {kind.count:,} of {format_count(self.runs, 'run')} since then"
            + (f" and {kind.before:,} of {self.runs_before:,} before." if self.runs_before else ".")
            for kind in self.kinds[:MOST_LISTED]
        ]
        if rest := self.kinds[MOST_LISTED:]:
            count = sum(kind.count for kind in rest)
            lines.append(f"Also grown: {format_count(len(rest), 'smaller kind')}, in {format_count(count, 'run')}.")
        if self.users.users:
            unnamed = self.users.runs_without_user
            others = f", and {format_count(unnamed, 'failed run')} with no user" if unnamed else ""
            lines.append(
                f"Touched: {self.users.format_users()} {'user' if self.users.users == 1 else 'users'}{others}."
            )
        return lines


def read_growth(tx: Tx, alert: Alert, until: datetime) -> Growth | None:
    """Return what grew from an alert's onset up to this time, or None if the alert is not about failed runs."""
    if (
        alert.rule not in ON_RUNS
        or alert.source not in ("canary", "traffic")
        or find_metric(alert.series).is_graded_finely
    ):
        return None
    scope = Scope(alert.agent, alert.source, alert.onset_at, until + timedelta(microseconds=1))
    before = alert.onset_at - max(until - alert.onset_at, SHORTEST_BEFORE)
    listed = failure_lists.read_failures(tx, scope, until, before)
    count = failure_counts.count_runs(tx, scope)
    count_before = failure_counts.count_runs(tx, replace(scope, since=before, until=alert.onset_at))
    grown = choose_grown((kind for kind in listed.kinds if _bears_on(kind, alert)), count, count_before)
    users = failure_counts.count_users(tx, scope, [number for kind in grown for number in kind.numbers])
    return Growth(listed, grown, count, count_before, users)


def add_growth(tx: Tx, alert: Alert, assessed: Iterable[AgentRun]) -> Alert:
    """Return a new alert with the kinds that grew among its details, and with an example from the largest.

    They are counted up to the last of the runs that were just assessed.
    """
    growth = read_growth(tx, alert, max([alert.fired_at, *(run.started_at for run in assessed if run.started_at)]))
    if growth is None or not growth.kinds:
        return alert
    largest = growth.kinds[0]
    # The alert's own example is from the case that moved furthest, so it stays if it is of that kind.
    run_id = alert.run_id or ""
    if failure_counts.find_kind(tx, alert.agent, run_id) not in largest.numbers:
        run_id = growth.listed.run_ids[largest.id] or run_id
    alert = _quote_run(alert, runs.get(tx, alert.agent, run_id), largest.grader)
    return replace(alert, details=(*alert.details, *growth.write_lines()))


def add_example(tx: Tx, alert: Alert) -> Alert:
    """Return the alert with the first fault of the run that it names among its details."""
    run = runs.get(tx, alert.agent, alert.run_id or "")
    fault = run and find_first_fault(run)
    return _quote_run(alert, run, fault.grader) if fault else alert


def _quote_run(alert: Alert, run: AgentRun | None, grader: str) -> Alert:
    """Return the alert with this failed run as its example."""
    if run is None:
        return alert
    verb = {"error": "ended in an error", "timeout": "timed out"}.get(run.status, f"failed {grader}")
    example = EXAMPLE + quote(f"{run.task_id or f'run {run.id}'} {verb}: {quote_first_fault(run)}")
    others = [line for line in alert.details if not line.startswith(EXAMPLE)]
    return replace(alert, details=(*others, example), run_id=run.id)


def _bears_on(kind: CountedKind, alert: Alert) -> bool:
    """Say whether runs of this kind can move the alert's metric."""
    metric = alert.metric
    if not kind.grader:
        return False  # not yet sorted
    if metric in ("pass_rate", "score"):
        return kind.grader not in NOT_DETERMINISTIC
    if metric in _STATUSES:
        return kind.grader == _STATUSES[metric]
    if metric == "tool_errors":
        return alert.subject in kind.tools if alert.subject else bool(kind.tools)
    # A run that the judge failed is counted under its first fault, which may be any.
    return find_metric(metric).grader in (JUDGE, kind.grader) or metric.startswith(SCORE_PREFIX)
