"""Having the judge decide the criteria that runs' cases expect."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from coalmine.core.case import Case
from coalmine.core.grade import CRITERIA, Grade, make_ungraded
from coalmine.core.run import AgentRun
from coalmine.evals.graders.criteria import UNDECIDED
from coalmine.evals.judge.criteria import awaits_verdict
from coalmine.monitor import budget
from coalmine.monitor.project.context import Monitor
from coalmine.monitor.project.redaction import make_redactor
from coalmine.store.runs import runs as stored_runs

from .ask import choose_batch_size, judge_runs


def index_criteria(monitor: Monitor, cases: Iterable[Case]) -> dict[str | None, Case]:
    """Return, by each case's hash, what the judge is told of it. It is redacted as the runs are, so that both agree."""
    redactor = make_redactor(monitor)
    told: dict[str | None, Case] = {}
    for case in cases:
        if case.has_criteria:
            part = Case(input=case.input, expect_criteria=case.expect_criteria, expect_reference=case.expect_reference)
            told[case.hash] = redactor.redact_case(part) if redactor else part
    return told


def decide_criteria(
    monitor: Monitor, agent: str, runs: Sequence[AgentRun], cases: Iterable[Case] | None = None
) -> list[AgentRun]:
    """Return redacted runs with the judge's verdict on their criteria. Only the spending is stored.

    The verdicts count in whether a run passed, so only the budget's cap holds them back.
    """
    decided = list(runs)
    if not any(map(awaits_verdict, runs)):
        return decided
    told = index_criteria(monitor, monitor.load_cases(agent) if cases is None else cases)
    waiting = [at for at, run in enumerate(runs) if awaits_verdict(run) and run.case_hash in told]
    step = choose_batch_size(monitor)
    for start in range(0, len(waiting), step):
        some = waiting[start : start + step]
        if obstacle := _find_obstacle(monitor, agent):
            grades = [obstacle] * len(some)
        else:
            grades = judge_runs(monitor, agent, [(runs[at], told[runs[at].case_hash]) for at in some], CRITERIA)
        for at, grade in zip(some, grades, strict=True):
            decided[at] = replace(runs[at], grades={**runs[at].grades, CRITERIA: grade})
    return decided


def decide_unredacted(monitor: Monitor, agent: str, run: AgentRun, case: Case) -> AgentRun:
    """Return one run as it is, with the verdict on its criteria. The judge is shown a redacted copy."""
    if not awaits_verdict(run):
        return run
    redactor = make_redactor(monitor)
    [decided] = decide_criteria(monitor, agent, [redactor.redact_run(run) if redactor else run], [case])
    return replace(run, grades={**run.grades, CRITERIA: decided.grades[CRITERIA]})


def decide_stored_criteria(monitor: Monitor, agent: str, runs: Sequence[AgentRun]) -> None:
    """Try once more for stored runs whose criteria got no reply, as when Coalmine was stopped."""
    decided = decide_criteria(monitor, agent, list(filter(awaits_verdict, runs)))
    late = {
        str(run.id): stored_runs.Late({CRITERIA: run.grades[CRITERIA]}) for run in decided if not awaits_verdict(run)
    }
    if late:
        with monitor.store.write() as tx:
            stored_runs.amend_all(tx, agent, late, monitor.now())


def _find_obstacle(monitor: Monitor, agent: str) -> Grade | None:
    """Return the grade that says why the judge cannot be asked, or None if it can."""
    if monitor.config.resolve_judge(agent) is None:
        return make_ungraded(f"{UNDECIDED}: no judge is configured; set judge.model")
    if not budget.allows(monitor, "trial"):
        return make_ungraded(f"{UNDECIDED}: today's budget (daily_budget_usd) is spent")
    return None
