"""Running the gate for an agent, and measuring a gate baseline."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from uuid import uuid4

from coalmine.core.case import Case
from coalmine.core.errors import CannotMeasure, InputError
from coalmine.core.grade import CRITERIA, JUDGE, make_ungraded
from coalmine.core.run import AgentRun
from coalmine.evals.case_checks import (
    checks_nothing,
    describe_missing_judge,
    describe_unread_expectations,
    suggest_read_only,
)
from coalmine.evals.gate.decision import CaseResult, GateDecision, count_passes, decide_gate
from coalmine.evals.gate.pass_counts import TRIES, PassCount
from coalmine.monitor import budget
from coalmine.monitor.intake import pipeline
from coalmine.monitor.judge.ask import judge_runs
from coalmine.monitor.judge.case_criteria import decide_criteria
from coalmine.monitor.judge.health import read_judge_health
from coalmine.monitor.judge.questions import read_rubric
from coalmine.monitor.project.context import Monitor

from . import gate_baseline
from .agents import number_trials, run_trials, was_never_reached

OnRun = Callable[[AgentRun], None] | None


def list_gated_agents(monitor: Monitor, name: str | None = None) -> list[str]:
    """Return the named agent, or else each one that can be run and has golden cases."""
    config = monitor.config
    names = [config.resolve_agent(name)] if name else list(config.agents)
    if ready := [name for name in names if config.agents[name].has_canaries]:
        return ready
    raise CannotMeasure(f"no cases to run: {', '.join(names)} needs `golden` and one of python, http, command, model")


def run_gate(
    monitor: Monitor,
    agent: str,
    *,
    baseline_file: Path | None = None,
    min_score: float | None = None,
    only: Collection[str] | None = None,
    on_run: OnRun = None,
) -> GateDecision:
    """Run the agent's cases, and decide whether it passes the gate.

    With `only`, just those cases are run, and each passes or fails on its own.
    """
    if min_score is not None and not 0 <= min_score <= 1:
        raise InputError(f"the minimum score is a share from 0 to 1, such as 0.9, not {min_score:g}")
    cases = [case for case in monitor.load_cases(agent) if only is None or case.task_id in only]
    if baseline_file:
        baseline = _read_fitting_baseline(monitor, agent, baseline_file)
        baseline = {case.task_id: baseline[case.task_id] for case in cases if case.task_id in baseline}
    else:
        baseline = gate_baseline.read_from_history(monitor, agent, cases)
    if only is None and not any(before.passed for before in baseline.values()):
        baseline = {}  # it is from an agent that never passed, so nothing could be worse than it
    trials = _Trials(monitor, agent, on_run)
    try:
        decision = decide_gate(cases, trials.run_and_judge, baseline, min_score, as_suite=only is None)
    except CannotMeasure as error:
        return GateDecision([CaseResult(case, None) for case in cases], "unmeasured", str(error))
    notes = [_write_baseline_note(baseline_file, len(baseline), len(cases)), _write_judge_note(decision.runs)]
    has_own_graders = bool(monitor.config.agents[agent].graders)
    notes.append(describe_unread_expectations(cases, has_own_graders))
    if monitor.config.resolve_judge(agent) is None and (lack := describe_missing_judge(cases)):
        notes.append(f"Warning: {lack}.")
    notes.append(suggest_read_only([(run, result.case) for result in decision.cases for run in result.in_rounds]))
    if not has_own_graders and (idle := sum(map(checks_nothing, cases))):
        notes.append(f"Cases that check nothing, and so pass on any answer: {idle}. `coalmine check` names them.")
    return replace(decision, notes=[note for note in notes if note])


def save_baseline(monitor: Monitor, agent: str, path: Path, trials: int, on_run: OnRun = None) -> dict[str, PassCount]:
    """Run each case `trials` times, save the counts of passes as a gate baseline, and return them."""
    gate_baseline.read_existing(path)
    cases = monitor.load_cases(agent)
    runner = _Trials(monitor, agent, on_run)
    # One pass first, so that an agent that is not there is found out at once.
    runs = [*runner.run_and_grade(cases), *runner.run_and_grade(cases * (trials - 1))]
    tallies = {case.task_id: count_passes(runs[index :: len(cases)]) for index, case in enumerate(cases)}
    if not any(result.passed for result in tallies.values()):
        raise CannotMeasure(f"{agent}: no run passed, so no baseline was saved; `coalmine gate` shows why")
    gate_baseline.save(path, agent, cases, tallies)
    return tallies


@dataclass
class _Trials:
    """The runs of one gate. They are stored as one round of the source `gate`, which no baseline reads."""

    monitor: Monitor
    agent: str
    on_run: OnRun
    round_id: str = field(default_factory=lambda: f"gate-{uuid4().hex[:12]}")
    tries: Counter[str] = field(default_factory=Counter)

    def run_and_grade(self, cases: Sequence[Case]) -> list[AgentRun]:
        """Run each case once, and return the graded runs, which are also stored."""
        return self._store(self._run(cases))

    def run_and_judge(self, cases: Sequence[Case]) -> list[AgentRun]:
        """Do as `run_and_grade`, and add the judge's verdict to first tries only, since it decides nothing here."""
        judge = None if self.tries else self.monitor.config.resolve_judge(self.agent)
        if judge:
            read_rubric(judge)  # a missing one is refused before a run is paid for
        ready = self._run(cases)
        runs = list(ready.runs)
        if judge:
            ended_well = [index for index, run in enumerate(runs) if run.status == "ok"]
            verdicts = judge_runs(self.monitor, self.agent, [(runs[index], cases[index]) for index in ended_well])
            for index, grade in zip(ended_well, verdicts, strict=True):
                runs[index] = replace(runs[index], grades={**runs[index].grades, JUDGE: grade})
        return self._store(replace(ready, runs=runs))

    def _run(self, cases: Sequence[Case]) -> pipeline.ReadyRuns:
        monitor, first = self.monitor, not self.tries
        if not cases:
            raise CannotMeasure(f"{monitor.config.agents[self.agent].golden} holds no cases")
        if not budget.allows_gate(monitor):
            raise CannotMeasure("the gate's own runs have spent today's budget (daily_budget_usd)")
        monitor.graders.load(self.agent)  # a wrong setting is refused before a run is paid for
        runs = run_trials(monitor, self.agent, number_trials(cases, self.tries), "gate", self.on_run)
        # After the first tries, an agent that cannot be reached has crashed, and that counts against it.
        if first and all(map(was_never_reached, runs)):
            raise CannotMeasure(f"the agent was never reached: {runs[0].error}")
        runs = [replace(run, round_id=self.round_id) for run in runs]
        ready = pipeline.prepare(monitor, self.agent, runs, pipeline.Own(monitor.now(), closes_at=monitor.now()))
        runs = decide_criteria(monitor, self.agent, ready.runs, cases)
        if any(map(_fails_criteria, runs)) and read_judge_health(monitor, self.agent, CRITERIA).drifting:
            runs = list(map(_withhold_criteria, runs))
        return replace(ready, runs=runs)

    def _store(self, ready: pipeline.ReadyRuns) -> list[AgentRun]:
        pipeline.store(self.monitor, ready)
        return list(ready.runs)


def _read_fitting_baseline(monitor: Monitor, agent: str, path: Path) -> dict[str, PassCount]:
    """Return a file's gate baseline, and refuse one that says nothing of any of the agent's cases."""
    cases = monitor.load_cases(agent)
    baseline = gate_baseline.read_from_file(path, agent, cases)
    if cases and not baseline:
        advice = f"save it again with `coalmine gate --save-baseline {path}`"
        raise InputError(f"{path} fits none of the cases of {agent}, which are new or edited; {advice}")
    return baseline


def _fails_criteria(run: AgentRun) -> bool:
    return CRITERIA in run.grades and run.grades[CRITERIA].outcome == "fail"


def _withhold_criteria(run: AgentRun) -> AgentRun:
    """Leave a run ungraded that a drifting judge has failed, so that no build is blamed for the drift."""
    if not _fails_criteria(run):
        return run
    grade = run.grades[CRITERIA]
    reason = f"the judge has drifted (see `coalmine alerts`), so this fail does not count: {grade.reason}"
    return replace(run, grades={**run.grades, CRITERIA: make_ungraded(reason, grade.version)})


def _write_baseline_note(file: Path | None, known: int, cases: int) -> str:
    if not known and file:
        return f"No baseline: {file} holds no pass of these cases. Save it again."
    if not known:
        return f"No baseline yet, so each case must pass within {TRIES} tries. `gate --save-baseline FILE` saves one."
    rest = f", for {known} of {cases} cases; the others are new or edited" if known < cases else ""
    return f"Baseline: {file or 'the stored canary history'}{rest}."


def _write_judge_note(runs: Sequence[AgentRun]) -> str:
    grades = [run.grades[JUDGE] for run in runs if JUDGE in run.grades]
    if not grades:
        return ""
    counts = Counter(grade.outcome for grade in grades)
    note = f"Judge, which never gates: {counts['pass']} passed, {counts['fail']} failed, {counts['ungraded']} ungraded"
    cause = next((f" ({grade.reason})" for grade in grades if grade.outcome == "ungraded"), "")
    return f"{note}{cause}."
