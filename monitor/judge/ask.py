"""Asking an agent's judge, and recording what that costs."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from coalmine.collectors.model_calls import ModelReply, ModelRequest
from coalmine.core.case import Case, as_case
from coalmine.core.errors import InputError
from coalmine.core.grade import CRITERIA, JUDGE, Grade, make_ungraded
from coalmine.core.run import AgentRun
from coalmine.evals.judge.criteria import BUILT_IN, FAITHFUL, grade_criteria, has_sources
from coalmine.evals.judge.prompt import VERDICT_SCHEMA, grade_judge
from coalmine.evals.reasons import make_storable
from coalmine.monitor import budget
from coalmine.monitor.config import JudgeConfig
from coalmine.monitor.project.context import Monitor
from coalmine.store.runs import runs as stored_runs
from coalmine.store.sums import spending

from .questions import hash_judge, read_rubric

AT_A_TIME = 8

Subject = tuple[AgentRun, Case | None]


@dataclass(frozen=True)
class JudgeAnswer:
    """What came of asking the judge about one run."""

    grade: Grade
    has_replied: bool  # False if a call failed; a reply that holds no verdict is still a reply


def judge_runs(monitor: Monitor, agent: str, runs: Sequence[Subject], question: str = JUDGE) -> list[Grade]:
    """Return the judge's grade for each run. Only the spending is stored. Never call it inside a transaction."""
    return [answer.grade for answer in ask_judge(monitor, agent, runs, question)]


def ask_judge(monitor: Monitor, agent: str, runs: Sequence[Subject], question: str = JUDGE) -> list[JudgeAnswer]:
    """Do as `judge_runs`, and also say for each run whether the judge's model replied."""
    judge = monitor.config.resolve_judge(agent)
    if judge is None:
        raise InputError(f"{agent} has no judge; set judge.model in the config")
    version = hash_judge(judge, question)
    rubric = "" if question == CRITERIA else read_rubric(judge, question)
    needs_sources = judge.named_criteria.get(question) == BUILT_IN[FAITHFUL]
    costs: list[float | None] = []

    def ask_about(subject: Subject) -> JudgeAnswer:
        run, case = subject
        asker = _Asker(monitor, judge, subject, costs)
        if question == CRITERIA:
            grade = grade_criteria(run, as_case(case), asker.decide)
        elif needs_sources and not has_sources(run):
            grade = make_ungraded("the run shows no retrieved text and no tool result to compare its answer with")
        else:
            grade = asker.decide(rubric)
        return JudgeAnswer(replace(grade, version=version), has_replied=not asker.has_failed)

    with ThreadPoolExecutor(AT_A_TIME, "judge") as pool:
        answers = list(pool.map(ask_about, runs))
    if costs:
        with monitor.store.write() as tx:
            spending.add(tx, [spending.Charge(agent, "judge", monitor.now(), cost) for cost in costs])
    return answers


def choose_batch_size(monitor: Monitor) -> int:
    """Return how many runs to judge together. The budget is checked between batches, so under one they are small."""
    return 100 if monitor.config.daily_budget_usd is None else AT_A_TIME


def judge_stored(monitor: Monitor, agent: str, runs: Sequence[AgentRun], purpose: budget.Work) -> None:
    """Add the verdicts that they lack to stored runs that ended well, for as long as the budget allows."""
    judge = monitor.config.resolve_judge(agent)
    if judge is None:
        return
    cases = {case.task_id: case for case in monitor.load_cases(agent)}
    step = choose_batch_size(monitor)
    for question in (JUDGE, *judge.named_criteria):
        waiting = [run for run in runs if run.status == "ok" and question not in run.grades]
        for start in range(0, len(waiting), step):
            if monitor.stopping.is_set() or not budget.allows(monitor, purpose):
                return
            some = waiting[start : start + step]
            grades = judge_runs(monitor, agent, [(run, cases.get(run.task_id or "")) for run in some], question)
            late = {str(run.id): stored_runs.Late({question: grade}) for run, grade in zip(some, grades, strict=True)}
            with monitor.store.write() as tx:
                stored_runs.amend_all(tx, agent, late, monitor.now())


@dataclass
class _Asker:
    """Puts rubrics to the judge's model for one run, and notes what each call costs."""

    monitor: Monitor
    judge: JudgeConfig
    subject: Subject
    costs: list[float | None]
    has_failed: bool = False  # whether a call brought no reply

    def decide(self, rubric: str) -> Grade:
        """Return the model's verdict on one rubric."""
        reply: ModelReply | None = None

        def chat(prompt: str) -> str:
            nonlocal reply
            if self.monitor.stopping.is_set():
                raise InterruptedError("Coalmine was stopping")
            request = replace(make_judge_request(self.judge), messages=[{"role": "user", "content": prompt}])
            reply = self.monitor.complete(replace(request, json_schema=VERDICT_SCHEMA))
            self.costs.append(reply.cost_usd)
            return reply.text

        grade = grade_judge(*self.subject, chat, rubric)
        self.has_failed = self.has_failed or reply is None
        if reply and reply.fault:  # a verdict in such a reply may be only a draft
            return make_ungraded(make_storable(_advise(reply)))
        return grade


def _advise(reply: ModelReply) -> str:
    """Return why a reply holds no verdict, and what the user can change."""
    if reply.is_cut_off:
        return "the judge's verdict was cut off; raise judge.max_tokens, or lower reasoning_effort in judge.params"
    return f"{reply.fault}; if this goes on, choose another judge.model or loosen its provider's filter"


def make_judge_request(judge: JudgeConfig) -> ModelRequest:
    """Return a request to the judge's model, with its settings and no messages yet."""
    return ModelRequest(
        judge.model,
        [],
        api_base=judge.api_base,
        api_key=judge.api_key.get_secret_value() if judge.api_key else None,
        max_tokens=judge.max_tokens,
        timeout=judge.timeout.total_seconds(),
        params=judge.params,
    )
