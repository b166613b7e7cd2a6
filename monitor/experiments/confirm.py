"""`coalmine confirm`: trying an incident's broken cases on earlier commits, and telling people what that showed."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import timedelta
from statistics import fmean

from coalmine.alerts.alert import Alert
from coalmine.alerts.cause.own_changes import make_compare_url
from coalmine.alerts.confirmation import CommitRuns, Confirmation
from coalmine.alerts.incident import Incident
from coalmine.collectors.agents.worktree import GitError, Repository
from coalmine.core.case import Case
from coalmine.core.errors import CannotMeasure, InputError
from coalmine.core.run import AgentRun
from coalmine.core.words import format_dollars, quote
from coalmine.evals.experiments.bisection import CannotRun, OutOfRuns, Proof, bisect
from coalmine.evals.failures.masking import measure_likeness
from coalmine.evals.gate.decision import count_passes
from coalmine.evals.gate.pass_counts import PassCount
from coalmine.evals.spending.menu import Menu
from coalmine.monitor import budget, reserve
from coalmine.monitor.alerting.experiments import CONFIRMATION, explain_with_experiments
from coalmine.monitor.canaries.agents import Variant, find_home
from coalmine.monitor.canaries.menus import is_about_failures, read_menu
from coalmine.monitor.notify import transitions
from coalmine.monitor.project.context import Monitor
from coalmine.monitor.project.leases import hold_lease
from coalmine.store.alerting import alerts
from coalmine.store.database import StoreUnavailable
from coalmine.store.runs import case_history, runs

from .side_runs import SideRuns

MOST_CASES, USUAL_RUNS, MOST_RUNS = 3, 40, 200
PASSES_IN_A_ROW = 4  # that mark a commit as good; fewer may be luck, if the estimated onset is late
RUNS_READ, ERRORS_READ = 2000, 20
CONTROL_RUNS, RELIABLE = 3, 0.8  # the latter is the least pass rate of a control
SAME_ERROR = 0.6  # the likeness of two errors' words
WORTH_TRYING_FOR = timedelta(days=1)  # after its page, with `confirm: true`


def confirm_incident(
    monitor: Monitor, incident: Incident, advance: Callable[[int], None] = lambda steps: None
) -> Confirmation:
    """Look for the commit behind an incident. Store the result as part of its explanation, and send it."""
    agent = incident.lead.agent
    settings = monitor.config.agents.get(agent)
    if settings is None or not (settings.has_canaries and (settings.python or settings.command)):
        raise InputError("confirm needs an incident of a `python` or `command` agent that has cases")
    if not _list_failure_alerts(incident):
        raise InputError(f"confirm is for canaries that fail more often than before, which {incident.id} is not")
    with hold_lease(monitor.store, _name_lease(agent)) as ours:
        if not ours:
            raise CannotMeasure(f"another process is confirming an incident of {agent}; try again when it has finished")
        return _confirm(monitor, incident, advance)


def confirm_new_pages(monitor: Monitor, agent: str) -> None:
    """Confirm each of the agent's recent pages that has not been tried yet."""
    if not (incident := _find_untried(monitor, agent)):
        return
    if (spare := reserve.read_spare_usd(monitor, agent)) is not None:
        # The bursts that led to the page may have emptied the reserve, so it gets some hours to fill again.
        is_short = spare < USUAL_RUNS * fmean(read_menu(monitor, agent).prices.values() or [0])
        if is_short and monitor.now() - incident.fired_at < WORTH_TRYING_FOR / 2:
            return
    with hold_lease(monitor.store, _name_lease(agent)) as ours:
        if ours and (incident := _find_untried(monitor, agent)):
            _confirm(monitor, incident, lambda steps: None)


def _name_lease(agent: str) -> str:
    return f"confirm {agent}"


def _find_untried(monitor: Monitor, agent: str) -> Incident | None:
    with monitor.store.read() as tx:
        for incident in alerts.list_incidents(tx, agent, firing=True):
            is_fresh = incident.notified_at and monitor.now() - incident.fired_at <= WORTH_TRYING_FOR
            is_ours = incident.severity == "page" and incident.lead.agent == agent and _list_failure_alerts(incident)
            if is_fresh and is_ours and CONFIRMATION.get(tx, incident.id) is None:
                return incident
    return None


def _list_failure_alerts(incident: Incident) -> list[Alert]:
    return [alert for alert in incident.alerts if alert.agent == incident.lead.agent and is_about_failures(alert)]


def _confirm(monitor: Monitor, incident: Incident, advance: Callable[[int], None]) -> Confirmation:
    try:
        found = _experiment(monitor, _read_fault(monitor, incident), advance)
    except (CannotRun, GitError) as error:
        found = Confirmation("unsure", quote(str(error)))
    except StoreUnavailable:
        raise
    except Exception as error:  # it is stored, or it would come again and cost again
        _record(monitor, incident, Confirmation("unsure", f"the experiment failed: {quote(str(error))}"))
        raise
    if not monitor.stopping.is_set():  # otherwise the next start tries again
        _record(monitor, incident, found)
    return found


def _record(monitor: Monitor, incident: Incident, found: Confirmation) -> None:
    """Store and send a result. `unsure` does not take the place of an earlier answer."""
    with monitor.store.write() as tx:
        alerts.lock(tx)
        earlier = CONFIRMATION.get(tx, incident.id)
        is_news = found.result != "unsure" or earlier is None or earlier.result == "unsure"
        if is_news and (latest := alerts.get_incident(tx, incident.id)):
            CONFIRMATION.put(tx, incident.id, value=found)
            explanation = explain_with_experiments(monitor, tx, latest, monitor.now())
            transitions.tell_result(monitor, tx, incident.id, explanation)


@dataclass(frozen=True)
class _Fault:
    """What the stored runs say of an incident."""

    agent: str
    menu: Menu
    cases: Sequence[Case]  # those that show it best
    good: str  # the last commit on which they passed
    bad: str  # the one on which they were failing when it paged
    good_rate: float
    bad_rate: float
    errors: Sequence[str]  # of its runs that crashed or timed out
    controls: Sequence[Case]  # reliable cases that went on passing


def _read_fault(monitor: Monitor, incident: Incident) -> _Fault:
    """Choose the cases to try, and the commits to search between. Raise `CannotRun` if the runs do not show them."""
    agent, signs = incident.lead.agent, _list_failure_alerts(incident)
    onset = min(alert.onset_at for alert in signs)
    menu = read_menu(monitor, agent, onset)
    with monitor.store.read() as tx:
        before = case_history.list_between(tx, agent, None, onset, RUNS_READ)
        during = case_history.list_between(tx, agent, onset, incident.resolved_at, RUNS_READ)
    paged_in = max(alert.fired_at for alert in signs) + timedelta(minutes=1)
    failed = [run for run in during if run.passed is False]
    bad = next((run.commit for run in failed if run.started_at and run.started_at <= paged_in and run.commit), None)
    on_bad = [run for run in during if run.commit == bad]

    usual = {each.task_id: each.passes for each in menu.records if each.passes.passed}
    now = {task_id: count_passes([run for run in on_bad if run.task_id == task_id]) for task_id in usual}
    lost = {task_id: _find_rate([usual[task_id]]) * now[task_id].n - now[task_id].passed for task_id in usual}
    worst = sorted(lost, key=lambda task_id: -lost[task_id] / (now[task_id].n + 1))[:MOST_CASES]
    named = {task_id for alert in signs for task_id in alert.cases}
    worst = [task_id for task_id in worst if lost[task_id] > 0.5 and (task_id in named or not named & set(worst))]
    if not worst:
        raise CannotRun("no case that used to pass is seen to fail")
    good = _find_good_commit([run for run in before if run.task_id in worst and run.commit and run.passed is not None])
    if not (good and bad):
        raise CannotRun("the runs name no commit on which the cases passed, or none on which they failed")
    crashed = [run for run in failed if run.status != "ok" and run.task_id in worst][:ERRORS_READ]
    with monitor.store.read() as tx:
        errors = [whole.error for run in crashed if (whole := runs.get(tx, agent, str(run.id))) and whole.error]
    cases = [case for case in monitor.load_cases(agent) if case.task_id in worst]
    good_rate, bad_rate = (_find_rate([counts[task_id] for task_id in worst]) for counts in (usual, now))
    intact = {task_id for task_id in usual if now[task_id].n and not now[task_id].failed}
    reliable = (case for case in monitor.load_cases(agent) if case.task_id in intact)
    controls = [case for case in reliable if _find_rate([usual[case.task_id]]) >= RELIABLE][:CONTROL_RUNS]
    return _Fault(agent, menu, cases, good, bad, good_rate, bad_rate, errors, controls)


def _find_good_commit(newest_first: Sequence[AgentRun]) -> str | None:
    """Return the commit at the start of the latest streak of passes."""
    streak = 0
    for run in newest_first:
        streak = streak + 1 if run.passed else 0
        if streak == PASSES_IN_A_ROW:
            return run.commit
    return None


def _find_rate(counts: Sequence[PassCount]) -> float:
    return sum(each.passed for each in counts) / max(sum(each.n for each in counts), 1)


def _experiment(monitor: Monitor, fault: _Fault, advance: Callable[[int], None]) -> Confirmation:
    repository = Repository(find_home(monitor.config, fault.agent))
    commits = repository.list_commits(fault.good, fault.bad)
    with ExitStack() as worktrees:
        bench = _Bench(monitor, fault, repository, worktrees, advance)
        proof = bisect(commits, fault.good_rate, fault.bad_rate, bench.try_commit)
        tried = {commit: list(bench.sides[commit].runs) for commit in commits if commit in bench.sides}
        if proof.result == "not_commit":
            proof = bench.check_clearing(proof, commits[0])
    costs = [run.cost_usd for side in bench.sides.values() for run in side.runs if run.cost_usd is not None]
    return Confirmation(
        proof.result,
        proof.reason,
        proof.commit,
        proof.commit and quote(repository.describe(proof.commit)),
        make_compare_url(monitor.config.agents[fault.agent].repository, proof.parent, proof.commit),
        tuple(case.task_id for case in fault.cases),
        tuple(CommitRuns(commit, count_passes(made).passed, len(made)) for commit, made in tried.items()),
        sum(costs) if costs or not tried else None,
    )


class _Bench:
    """The worktrees of one experiment, and the runs that were made in each."""

    def __init__(
        self, monitor: Monitor, fault: _Fault, repository: Repository, stack: ExitStack, advance: Callable[[int], None]
    ) -> None:
        self._monitor, self._fault, self._repository = monitor, fault, repository
        self._stack, self._advance = stack, advance
        self.sides: dict[str, SideRuns] = {}

    def try_commit(self, commit: str, count: int) -> PassCount:
        """Make some runs on a commit, taking the cases in turn."""
        monitor, fault = self._monitor, self._fault
        done = len(self.sides[commit].runs) if commit in self.sides else 0
        cases = [fault.cases[(done + number) % len(fault.cases)] for number in range(count)]
        if commit not in self.sides:
            variant = Variant(worktree=self._stack.enter_context(self._repository.check_out(commit)), commit=commit)
            self.sides[commit] = SideRuns(monitor, fault.agent, "confirm", variant)
        made = self._run(commit, cases)
        # A commit that crashes in its own way, as for lack of a file that git does not track, says nothing.
        telling = [run for run in made if not self._is_another_fault(run)]
        every = self.sides[commit].runs
        if 2 * sum(run.passed is None or self._is_another_fault(run) for run in every) > max(len(every), 2):
            cause = next((run.error for run in reversed(every) if run.error), "its runs could not be graded")
            raise CannotRun(f"commit {commit} cannot run: {quote(cause)}")
        return count_passes(telling)

    def check_clearing(self, proof: Proof, commit: str) -> Proof:
        """Let the failures on the last good commit clear the code only if other cases pass there.

        An agent that lacks a key or a data file in the worktree may fail every case without crashing.
        """
        if not (controls := self._fault.controls):
            doubt = "no case was seen to go on passing, so nothing shows that the agent works in a temporary folder"
            return proof._replace(reason=f"{proof.reason}; {doubt}")
        try:
            passes = count_passes(self._run(commit, (list(controls) * CONTROL_RUNS)[:CONTROL_RUNS]))
        except OutOfRuns as error:
            return Proof("unsure", str(error))
        if passes.passed:
            return proof
        lack = "the agent may need a file that git does not track"
        return Proof("unsure", f"commit {commit} cannot run: it also fails cases that still pass today; {lack}")

    def _run(self, commit: str, cases: Sequence[Case]) -> list[AgentRun]:
        menu = self._fault.menu
        self._pay(menu.price(case.task_id for case in cases), len(cases))
        made = self.sides[commit].run(cases)
        reserve.settle(self._monitor, self._fault.agent, menu.prices, made)
        self._advance(len(cases))
        return made

    def _pay(self, usd: float, count: int) -> None:
        monitor, agent = self._monitor, self._fault.agent
        if monitor.stopping.is_set():
            raise OutOfRuns("Coalmine was stopped")
        if sum(len(side.runs) for side in self.sides.values()) + count > MOST_RUNS:
            raise OutOfRuns(f"{MOST_RUNS} runs were not enough")
        if not budget.allows(monitor, "trial"):
            raise OutOfRuns("today's budget (daily_budget_usd) is spent")
        if not reserve.withdraw(monitor, agent, usd):
            raise OutOfRuns(f"the reserve of canary_budget_usd cannot spare {format_dollars(usd)} for the next runs")

    def _is_another_fault(self, run: AgentRun) -> bool:
        """Say whether a run crashed or timed out, and not in the way that the incident's runs did."""
        is_alike = any(measure_likeness(run.error or "", error) >= SAME_ERROR for error in self._fault.errors)
        return run.status in ("error", "timeout") and not is_alike
