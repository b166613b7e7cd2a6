"""`coalmine check`: trying a project's settings now, so that a mistake does not first show at night."""

import socket
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from datetime import timedelta
from math import ceil
from typing import Any, Literal
from urllib.parse import urlsplit

from coalmine.alerts.channels import DeliveryError
from coalmine.alerts.channels.apprise import load_service
from coalmine.collectors.model_calls import ModelError, ModelReply, ModelRequest
from coalmine.collectors.probes.discovery import greet
from coalmine.collectors.probes.prompts import WORDS
from coalmine.core.case import Case
from coalmine.core.errors import InputError
from coalmine.core.grade import JUDGE
from coalmine.core.run import AgentRun
from coalmine.core.words import format_count, format_dollars, format_time, quote
from coalmine.evals.case_checks import describe_missing_judge, find_case_faults, suggest_read_only
from coalmine.evals.graders.path import PathGrader
from coalmine.evals.graders.rules import RulesGrader
from coalmine.evals.graders.table import GRADERS
from coalmine.evals.grading import grade_run
from coalmine.evals.judge.criteria import list_rubrics
from coalmine.evals.spending.menu import ASSUMED_USD
from coalmine.monitor.canaries.agents import run_trials, was_never_reached
from coalmine.monitor.canaries.plan import summarise
from coalmine.monitor.config import AgentConfig, ChannelConfig, JudgeConfig, ProbeConfig, Schedule
from coalmine.monitor.config.grader_sections import read_options
from coalmine.monitor.judge.anchor_files import read_anchors
from coalmine.monitor.judge.anchors import SAMPLE, count_criteria_anchors
from coalmine.monitor.judge.ask import judge_runs
from coalmine.monitor.judge.case_criteria import decide_unredacted
from coalmine.monitor.project.context import Monitor
from coalmine.monitor.providers.probes import list_probe_agents, list_probes, make_endpoint
from coalmine.monitor.providers.retirements import list_retirements
from coalmine.store.alerting import anchors
from coalmine.store.runs import runs as stored_runs
from coalmine.store.sums import spending

ENOUGH_CASES = 20
RECENT_RUNS = 100  # of each source
_CONNECT_SECONDS = 5
_EXAMPLE = AgentRun(input="Say hello.", final_answer="Hello.")


@dataclass(frozen=True)
class Finding:
    """One result of the check."""

    level: Literal["ok", "warning", "error"]
    subject: str
    text: str
    is_outage: bool = False  # an error whose cause may lie outside the project's files


@dataclass(frozen=True)
class _Load:
    """Scheduled work, with the cost of the one call that was tried."""

    subject: str
    noun: str
    per_day: float
    usd_each: float | None


def check_project(monitor: Monitor, agent: str | None) -> Iterator[Finding]:
    """Try the cases, agents, judges, probes and channels, and yield the findings. Only the calls' cost is stored."""
    config = monitor.config
    loads: list[_Load] = []
    for name in [config.resolve_agent(agent)] if agent else config.agents:
        yield from _AgentCheck(monitor, name, loads).check_all()
    for probe in list_probes(config, agent):
        yield _check_probe(monitor, probe, loads)
    for retirement in list_retirements(monitor, agent):
        yield Finding("warning", ", ".join(retirement.users), retirement.describe(monitor.now().date()))
    yield from map(_check_channel, config.notify)
    if not config.notify:
        yield Finding("warning", "notify", "no channel is set, so alerts show only in the dashboard and in `status`")
    yield from _estimate_daily_cost(loads, config.daily_budget_usd)


class _AgentCheck:
    """The checks of one agent. They add the work that its schedules will cause to `loads`."""

    def __init__(self, monitor: Monitor, name: str, loads: list[_Load]) -> None:
        self.monitor, self.name, self.loads = monitor, name, loads
        self.settings, self.judge = monitor.config.agents[name], monitor.config.resolve_judge(name)
        self.cases: Sequence[Case] = ()
        self.tried: tuple[AgentRun, Case | None] = (_EXAMPLE, None)

    def check_all(self) -> Iterator[Finding]:
        """Yield the findings of each check in order. Bad input fails one check, and the others still run."""
        for part in (self._check_cases, self._check_metrics, self._check_agent, self._check_plan, self._check_judge):
            try:
                yield from part()
            except InputError as error:
                yield Finding("error", self.name, str(error))

    @property
    def _runs_per_day(self) -> float:
        settings = self.settings
        whole = len(self.cases) * settings.trials * settings.schedule.per_day if settings.kind else 0
        usd = ASSUMED_USD if (cost := self.tried[0].cost_usd) is None else cost
        return min(whole, settings.canary_budget_usd / usd) if settings.canary_budget_usd and usd else whole

    def _check_cases(self) -> Iterator[Finding]:
        settings = self.settings
        if settings.golden is None:
            text = "no `golden` cases, so no canary is sent, and only traffic and imports are watched"
            yield Finding("warning" if settings.kind else "ok", self.name, text)
            return
        self.cases = cases = self.monitor.load_cases(self.name)
        yield Finding("ok" if cases else "error", self.name, f"{format_count(len(cases), 'case')} in {settings.golden}")
        forbidden = (read_options(settings, RulesGrader) or {}).get("forbid_tools", ())
        for task_id, fault, is_error in find_case_faults(cases, forbidden, bool(settings.graders)):
            yield Finding("error" if is_error else "warning", self.name, f"case {task_id} {fault}")
        if self.judge is None and (lack := describe_missing_judge(cases)):
            yield Finding("error", self.name, lack)
        if 0 < len(cases) < ENOUGH_CASES:
            text = f"under {ENOUGH_CASES} cases give rough results: one case is {1 / len(cases):.0%} of the pass rate"
            yield Finding("warning", self.name, text)

    def _check_metrics(self) -> Iterator[Finding]:
        settings = self.settings
        named = {*settings.floors, *(settings.protect if "protect" in settings.model_fields_set else ())}
        unset = [name for name, grader in GRADERS.items() if read_options(settings, grader) is None]
        for metric in unset if self.judge else [JUDGE, *unset]:
            if metric in named:
                yield Finding("warning", self.name, f"{metric} is watched, but gets no data: `{metric}` is not set")

    def _check_agent(self) -> Iterator[Finding]:
        settings = self.settings
        graders = self.monitor.graders.load(self.name)
        if settings.kind is None:
            return
        if settings.model:
            yield from _check_context_size(self.name, settings.model.name, settings.model.params)
        runnable = (case for case in self.cases if self.judge or not case.simulated_user)
        case = next(runnable, Case("a greeting", _EXAMPLE.input))
        [run] = run_trials(self.monitor, self.name, [(case, 0)], "canary")
        with self.monitor.store.write() as tx:
            spending.charge_runs(tx, [run], "own")
        if run.status != "ok":
            yield _describe_failed_run(self.name, settings, run)
        else:
            run = decide_unredacted(self.monitor, self.name, grade_run(run, case, graders), case)
            self.tried = run, case
            yield Finding("ok", self.name, f"the agent answered {case.task_id} in {(run.latency_ms or 0) / 1000:.2f} s")
            if not run.tool_calls and not run.final_answer:
                others = f", only {', '.join(run.metadata)}" if run.metadata else ""
                yield Finding("error", self.name, f"its reply has no final_answer, tool_calls or messages{others}")
            for grader, grade in run.grades.items():
                if grade.outcome != "pass":
                    verb = "failed" if grade.outcome == "fail" else "could not grade"
                    yield Finding("warning", self.name, f"{grader} {verb} {case.task_id}: {grade.reason}")
        if self.cases:
            yield from self._check_call_limits(run)
            yield from self._check_schedule(run)

    def _check_call_limits(self, tried: AgentRun) -> Iterator[Finding]:
        """Point to `read_only` if this run and the stored ones call for it, going by today's settings."""
        with self.monitor.store.read() as tx:
            stored = [
                run
                for source in ("canary", "gate")
                for run in stored_runs.list_newest(tx, self.name, source, RECENT_RUNS, contents=True)
            ]
        cases = {case.hash: case for case in self.cases}
        path = self.monitor.graders.load(self.name)[PathGrader.name]
        known = [(run, cases[run.case_hash]) for run in (tried, *stored) if run.case_hash in cases]
        again = [(replace(run, grades={**run.grades, PathGrader.name: path(run, case)}), case) for run, case in known]
        if advice := suggest_read_only(again):
            yield Finding("warning", self.name, advice)

    def _check_schedule(self, run: AgentRun) -> Iterator[Finding]:
        settings = self.settings
        schedule = self.monitor.config.resolve_schedule(self.name)
        yield Finding("ok", self.name, f"next rounds: {_format_next_times(self.monitor, schedule)}")
        self.loads.append(_Load(self.name, "agent run", self._runs_per_day, run.cost_usd))
        if settings.canary_budget_usd and run.status == "ok" and run.cost_usd is None:
            text = f"its cost is unknown, so canary_budget_usd counts {format_dollars(ASSUMED_USD)} for each run"
            yield Finding("ok", self.name, f"{text}; report its cost or set `prices`")
        waves = ceil(round(self._runs_per_day / settings.schedule.per_day, 9) / settings.concurrency)
        if run.status == "ok" and timedelta(milliseconds=waves * (run.latency_ms or 0)) > settings.schedule.interval:
            text = "at this speed a round takes longer than its interval; raise `concurrency` or run it less often"
            yield Finding("warning", self.name, text)

    def _check_plan(self) -> Iterator[Finding]:
        if self.cases:
            yield Finding("ok", self.name, summarise(self.monitor, self.name))

    def _check_judge(self) -> Iterator[Finding]:
        if self.judge is None:
            return
        subject = f"{self.name}'s judge"
        yield from _check_context_size(subject, self.judge.model, self.judge.params)
        outcomes: list[ModelReply | ModelError] = []

        def complete(request: ModelRequest) -> ModelReply:  # a grade holds neither the cost nor the kind of error
            try:
                reply = self.monitor.complete(request)
            except ModelError as error:
                outcomes.append(error)
                raise
            outcomes.append(reply)
            return reply

        watched = copy(self.monitor)
        watched.complete = complete
        [grade] = judge_runs(watched, self.name, [self.tried])
        outcome = outcomes[-1] if outcomes else None
        if isinstance(outcome, ModelError):
            yield _describe_failed_call(subject, outcome)
        elif grade.outcome == "ungraded":
            yield Finding("error", subject, f"{self.judge.model} gave no verdict: {grade.reason}")
        else:
            yield Finding("ok", subject, f"{self.judge.model} gave a verdict: {grade.outcome}, {quote(grade.reason)}")
        usd = outcome.cost_usd if isinstance(outcome, ModelReply) else None
        self.loads.append(_Load(subject, "call", self._count_judge_calls(self.judge), usd))
        turns = sum(case.most_turns - 1 - len(case.next_turns) for case in self.cases)
        if turns and self._runs_per_day:
            most = turns * self._runs_per_day / len(self.cases)
            self.loads.append(_Load(f"{self.name}'s simulated users, at most", "call", most, usd))
        schedule = self.monitor.config.stagger(self.name, self.judge.schedule)
        yield Finding("ok", subject, f"next checks for drift: {_format_next_times(self.monitor, schedule)}")

    def _count_judge_calls(self, judge: JudgeConfig) -> float:
        """Return the judge's calls in a day, for canaries and for anchors."""
        questions = [JUDGE, *judge.named_criteria]
        rubrics = [len(list_rubrics(case)) for case in self.cases if case.has_criteria]
        of_a_run = len(questions) + sum(rubrics) / max(len(self.cases), 1)
        of_a_round = sum(self._count_anchors(judge, question) for question in questions)
        of_a_round += sum(rubrics) * count_criteria_anchors(len(rubrics))
        return of_a_run * self._runs_per_day + of_a_round * judge.schedule.per_day

    def _count_anchors(self, judge: JudgeConfig, question: str) -> int:
        if judge.anchors and (in_file := read_anchors(self.monitor, self.name, judge.anchors, question)):
            return len(in_file)
        with self.monitor.store.read() as tx:
            return len(anchors.list_anchors(tx, self.name, question)) or SAMPLE


def _check_context_size(subject: str, model: str, params: Mapping[str, Any]) -> Iterator[Finding]:
    """Warn of a limit that the one short call of a check would not meet."""
    if model.startswith(("ollama/", "ollama_chat/")) and "num_ctx" not in params:
        text = "Ollama cuts a prompt that is longer than its context, without an error; set `params: {num_ctx: 16384}`"
        yield Finding("warning", subject, text)


def _describe_failed_run(name: str, settings: AgentConfig, run: AgentRun) -> Finding:
    if run.status == "skipped":
        return Finding("error", name, f"the agent could not be tried: {run.error}", is_outage=True)
    if was_never_reached(run):
        is_local = settings.kind in ("python", "command")
        return Finding("error", name, f"the agent was never reached: {run.error}", is_outage=not is_local)
    return Finding(
        "error", name, f"the agent's run of {run.task_id} ended in {run.status}: {run.error}", is_outage=True
    )


def _describe_failed_call(subject: str, error: ModelError) -> Finding:
    return Finding("error", subject, str(error), is_outage=error.kind != "refused")


def _check_probe(monitor: Monitor, probe: ProbeConfig, loads: list[_Load]) -> Finding:
    subject = f"probe {probe.model}"
    try:
        reply = greet(make_endpoint(monitor, probe))
    except ModelError as error:
        return _describe_failed_call(subject, error)
    with monitor.store.write() as tx:
        payer = list_probe_agents(monitor.config, probe)[0]
        spending.add(tx, [spending.Charge(payer, "probe", monitor.now(), reply.cost_usd)])
    if reply.fault and not reply.is_cut_off:
        return Finding("error", subject, reply.fault)
    loads.append(_Load(subject, "call", len(WORDS) * probe.schedule.per_day, reply.cost_usd))
    return Finding("ok", subject, f"it answered; next checks: {_format_next_times(monitor, probe.schedule)}")


def _check_channel(channel: ChannelConfig) -> Finding:
    subject = f"channel {channel.name}"
    try:
        if channel.kind == "apprise":
            load_service(channel.url)
        else:
            url = urlsplit(channel.url)
            port = url.port or (443 if url.scheme == "https" else 80)
            socket.create_connection((url.hostname, port), _CONNECT_SECONDS).close()
    except DeliveryError as error:
        return Finding("error", subject, str(error))
    except ValueError:
        return Finding("error", subject, "its URL has no valid host and port")
    except OSError as error:  # only a warning, since a proxy may get through
        return Finding("warning", subject, f"cannot connect to it from here: {error.strerror or error}")
    return Finding("ok", subject, "its settings look right; `coalmine alerts test` sends it a message")


def _format_next_times(monitor: Monitor, schedule: Schedule) -> str:
    times = [monitor.now()]
    for _ in range(3):
        times.append(schedule.find_next_slot(times[-1]))
    return ", ".join(dict.fromkeys(map(format_time, times[1:])))


def _estimate_daily_cost(loads: Sequence[_Load], budget: float | None) -> Iterator[Finding]:
    total = 0.0
    for load in loads:
        calls = f"{load.per_day:.2g} {load.noun}s" if load.per_day < 1 else format_count(round(load.per_day), load.noun)
        if load.usd_each is None:
            uncapped = "" if budget is None else ", which the budget cannot limit; report its cost or set `prices`"
            yield Finding("warning" if uncapped else "ok", load.subject, f"{calls} a day, at unknown cost{uncapped}")
        else:
            usd = load.per_day * load.usd_each
            total += usd
            yield Finding("ok", load.subject, f"{calls} a day, about ${usd:,.2f} a day if each costs as this one did")
    if budget is not None and total > budget:
        text = f"about ${total:,.2f} a day is over the budget of ${budget:,.2f}, so some work will be left out"
        yield Finding("warning", "daily_budget_usd", text)
