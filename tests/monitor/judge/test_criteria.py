"""The criteria of cases and the named ones: their verdicts, their budget and their anchors."""

import json
import re
from dataclasses import replace

import pytest
from watched_agent import raised

from coalmine.collectors.model_calls import ModelError, ModelReply
from coalmine.core.errors import InputError
from coalmine.core.metrics import METRICS
from coalmine.core.run import AgentRun
from coalmine.monitor.alerting import actions, watches
from coalmine.monitor.alerting.assess import assess
from coalmine.monitor.canaries.gate import run_gate
from coalmine.monitor.canaries.round import run_round
from coalmine.monitor.commands.check import check_project
from coalmine.monitor.intake.records import ingest
from coalmine.monitor.judge.anchors import label
from coalmine.monitor.judge.calibrating import judge_labelled_runs
from coalmine.monitor.judge.health import read_judge_health
from coalmine.monitor.judge.judge_drift import judge_anchors
from coalmine.monitor.judge.traffic_judge import judge_traffic
from coalmine.store.alerting import anchors
from coalmine.store.runs import runs

AGENT = {"model": {"name": "agent"}, "golden": "golden.yaml"}
CASES = [{"task_id": f"case-{n}", "input": f"Question {n}", "expect_criteria": ["Says hello"]} for n in range(6)]
NAMED = {"model": "judge", "criteria": {"polite": "Says please"}}


class Models:
    """An agent with one answer, and a judge for whom "Says X" holds if the answer has X."""

    def __init__(self):
        self.answer, self.is_down, self.dislikes, self.criteria = "hello, please", False, None, []

    def __call__(self, request):
        if request.model == "agent":
            return ModelReply(self.answer, cost_usd=0.0)
        if self.is_down:
            raise ModelError("unreachable", "connection refused")
        prompt = request.messages[0]["content"]
        wanted = re.search("(?:Criterion: Says|Reference answer:) (.*)", prompt)
        self.criteria += [wanted[1]] if wanted else []
        holds = not wanted or (wanted[1] in prompt.partition("Final answer:")[2] and wanted[1] != self.dislikes)
        return ModelReply(json.dumps({"score": int(holds), "reason": "so it seems"}), cost_usd=0.01)


@pytest.fixture
def models():
    return Models()


@pytest.fixture
def project(make_monitor, models):
    def make(cases=CASES, agent=None, files=None, **keys):
        keys = {"agents": {"travel": AGENT | (agent or {})}, "judge": {"model": "judge"}} | keys
        return make_monitor({"golden.yaml": cases, **(files or {})}, models, **keys)

    return make


@pytest.fixture
def rounds(clock):
    def run(monitor, count):
        for _ in range(count):
            clock.advance(minutes=15)
            run_round(monitor, "travel")

    return run


def stored(monitor, source="canary"):
    return list(runs.scan(monitor.store, "travel", source))


def test_each_criterion_is_decided_and_counts_in_passed(project, models):
    monitor = project([CASES[0] | {"expect_criteria": ["Says hello", "Says sorry"], "expect_reference": "please"}])
    [round] = run_round(monitor, "travel")
    [run] = stored(monitor)
    assert (round.totals.decided, round.totals.passes, models.criteria) == (1, 0, ["hello", "sorry", "please"])
    assert tuple(run.grades["criteria"]) == (pytest.approx(2 / 3), 'expected "Says sorry", but: so it seems')


def test_the_gate_passes_fails_or_cannot_measure(project, models):
    monitor = project(CASES[:1])
    assert run_gate(monitor, "travel").result == "pass"
    models.answer = "go away"
    assert run_gate(monitor, "travel").result == "regression"
    models.is_down = True
    assert run_gate(monitor, "travel").result == "unmeasured"


def test_with_no_judge_check_and_gate_say_so(project):
    monitor = project(CASES[:1], judge=None)
    decision = run_gate(monitor, "travel")
    assert (decision.result, any("no judge is configured" in note for note in decision.notes)) == ("unmeasured", True)
    errors = [finding.text for finding in check_project(monitor, None) if finding.level == "error"]
    assert errors == [
        "no judge is configured, so 1 of 1 cases have criteria or a reference, and are ungraded; set judge.model"
    ]


def test_an_empty_reply_does_not_pass_a_criterion_that_forbids_something(project, models):
    models.answer = ""
    monitor = project([CASES[0] | {"expect_criteria": "Offers no voucher"}])
    run_round(monitor, "travel")
    assert stored(monitor)[0].passed is None


def test_criteria_stop_at_the_budget_and_are_then_ungraded(project, models):
    cases = [CASES[0] | {"task_id": str(n), "input": f"Question {n}"} for n in range(30)]
    monitor = project(cases, daily_budget_usd=0.05)
    run_round(monitor, "travel")
    assert 5 <= len(models.criteria) < 5 + 8
    assert sum(run.passed is True for run in stored(monitor)) == len(models.criteria)
    assert not any(run.passed is False for run in stored(monitor))


def test_a_criterion_is_redacted_as_the_run_is(project, models):
    models.answer = "Write to jane@example.com"
    monitor = project([CASES[0] | {"expect_criteria": "Says jane@example.com"}])
    run_round(monitor, "travel")
    assert (stored(monitor)[0].passed, "jane" in models.criteria[0]) == (True, False)


def test_a_posted_run_of_a_case_gets_its_verdict_later(project):
    monitor = project(agent={"traffic": {"sample": 0}})
    ingest(monitor, [AgentRun("case-0", [], "hello")])
    assert stored(monitor, "traffic")[0].passed is None
    judge_traffic(monitor)
    assert stored(monitor, "traffic")[0].passed is True


@pytest.mark.parametrize("is_late", [False, True])
def test_a_posted_runs_criteria_are_watched_once_even_if_their_round_was_assessed_first(project, clock, is_late):
    monitor = project(agent={"traffic": {"sample": 0}, "protect": ["pass_rate", "criteria"]})
    for number in range(10):
        answer = "hello" if number < 6 else "go away"
        ingest(monitor, [AgentRun("case-0", [], answer, id=f"{number}-{n}") for n in range(20)])
        if not is_late:
            judge_traffic(monitor)
        clock.advance(minutes=17)
        assess(monitor, "travel")
        judge_traffic(monitor)
    assert ("traffic", "pass_rate") in {(alert.source, alert.metric) for alert in raised(monitor)}
    with monitor.store.read() as tx:
        figures = watches.read_progress(tx, "travel").figures["traffic"]
    assert figures == {"pass_rate": (0, 20), "criteria": (0, 20)}


@pytest.mark.parametrize("was_anchored", [True, False])
def test_a_judge_that_drifts_on_criteria_is_no_page_and_fails_no_build(project, models, rounds, was_anchored):
    monitor = project()
    rounds(monitor, 8)
    if was_anchored:
        judge_anchors(monitor, "travel")
    rounds(monitor, 1)
    models.dislikes = "hello"
    rounds(monitor, 4)
    alerts = raised(monitor)
    assert {(alert.metric, alert.subject) for alert in alerts} == {("judge_agreement", "criteria"), ("pass_rate", "")}
    assert {(alert.severity, alert.cause) for alert in alerts} == {("notice", "judge")}
    assert run_gate(monitor, "travel", only=["case-0"]).result == "unmeasured"


def test_an_agent_that_breaks_its_criteria_pages(project, models, rounds):
    monitor = project()
    rounds(monitor, 8)
    judge_anchors(monitor, "travel")
    models.answer = "go away"
    rounds(monitor, 4)
    assert {(alert.metric, alert.severity) for alert in raised(monitor)} == {("pass_rate", "page")}


def test_a_drifting_judge_does_not_hide_an_agent_that_fails_other_checks(project, models, rounds):
    monitor = project([case | {"success_contains": "please"} for case in CASES])
    rounds(monitor, 8)
    judge_anchors(monitor, "travel")
    models.answer, models.dislikes = "hello", "hello"
    rounds(monitor, 4)
    assert ("pass_rate", "page") in {(alert.metric, alert.severity) for alert in raised(monitor)}


def test_the_anchors_of_criteria_follow_the_cases(project, rounds, database):
    for cases in (CASES[:2], [CASES[0], CASES[2]]):
        monitor = project(cases, database=database)
        rounds(monitor, 1)
        judge_anchors(monitor, "travel")
    with monitor.store.read() as tx:
        assert {anchor.task_id for anchor in anchors.list_anchors(tx, "travel", "criteria")} == {"case-0", "case-2"}


PLAIN = [{"task_id": f"case-{n}", "input": f"Question {n}", "success_contains": "hello"} for n in range(6)]


def test_a_named_criterion_pages_under_its_own_metric_and_fails_no_run(project, models, rounds):
    monitor = project(PLAIN, judge=NAMED)
    rounds(monitor, 8)
    models.answer = "hello"
    rounds(monitor, 4)
    assert [(alert.metric, alert.severity) for alert in raised(monitor)] == [("judge.polite", "page")]
    assert all(run.passed for run in stored(monitor))


def test_drift_on_a_named_criterion_is_its_own_notice_and_can_be_accepted(project, models, rounds, clock):
    monitor = project(PLAIN, judge=NAMED)
    rounds(monitor, 8)
    judge_anchors(monitor, "travel")
    models.dislikes = "please"
    rounds(monitor, 4)
    assert {(alert.severity, alert.cause) for alert in raised(monitor)} == {("notice", "judge")}
    assert [read_judge_health(monitor, "travel", name).drifting for name in ("judge", "judge.polite")] == [False, True]
    [notice] = [alert for alert in raised(monitor) if alert.subject == "judge.polite"]
    actions.accept(monitor, notice.id)
    clock.advance(hours=6)
    judge_anchors(monitor, "travel")
    assert not read_judge_health(monitor, "travel", "judge.polite").drifting


def test_a_named_criterion_is_watched_on_traffic(project, clock):
    monitor = project(PLAIN, judge=NAMED, agent={"traffic": {"sample": 1}})
    for number in range(10):
        answer = "please" if number < 6 else "no"
        ingest(monitor, [AgentRun(final_answer=answer, input="Hi", id=f"{number}-{n}") for n in range(20)])
        judge_traffic(monitor)
        clock.advance(minutes=17)
        assess(monitor, "travel")
    assert [(alert.source, alert.metric) for alert in raised(monitor)] == [("traffic", "judge.polite")]


def test_faithful_needs_something_to_compare_with(project):
    monitor = project(judge={"model": "judge", "criteria": {"faithful": True}}, agent={"traffic": {"sample": 1}})
    ingest(monitor, [AgentRun(final_answer="5 days", id=str(n), retrieved=["5 days"] * n) for n in (0, 1)])
    judge_traffic(monitor)
    assert [run.grades["judge.faithful"].outcome for run in stored(monitor, "traffic")] == ["ungraded", "pass"]


def test_a_named_criterion_is_calibrated_on_its_own_labels(project):
    rows = [
        {"id": "a", "final_answer": "no", "label": "pass", "criterion": "polite"},
        {"id": "a", "final_answer": "no", "label": "fail"},
    ]
    files = {"anchors.jsonl": "\n".join(map(json.dumps, rows))}
    monitor = project(PLAIN, files=files, judge=NAMED | {"anchors": "anchors.jsonl"})
    ingest(monitor, [AgentRun(final_answer="please", id="b")])
    label(monitor, None, "b", "pass", "polite")
    verdicts = {
        question: [(it.id, it.human, it.judge) for it in judge_labelled_runs(monitor, "travel", None, int, question)]
        for question in ("judge", "judge.polite")
    }
    assert verdicts == {"judge": [("a", False, True)], "judge.polite": [("a", True, False), ("b", True, True)]}
    assert stored(monitor, "traffic")[0].label is None
    with pytest.raises(InputError, match="did you mean 'polite'"):
        label(monitor, None, "b", "pass", "polit")


def test_an_agent_adds_to_the_shared_criteria_or_turns_one_off(project):
    config = project(judge=NAMED, agent={"judge": {"criteria": {"polite": False, "refusal": True}}}).config
    assert list(config.resolve_judge("travel").named_criteria) == ["judge.refusal"]
    assert [name for name in config.agents["travel"].protect if "." in name] == ["judge.refusal"]


@pytest.mark.parametrize(
    ("agent", "cause"),
    [
        ({"judge": {"criteria": {"faithfull": True}}}, "did you mean 'faithful'"),
        ({"judge": {"criteria": {"a b": "x"}}}, "not a valid metric name"),
        ({"judge": {"criteria": {"brief": " "}}}, "empty text"),
        ({"judge": {"criteria": {f"c{n}": "x" for n in range(21)}}}, "the limit is 20"),
        ({"floors": {"judge.polit": 0.9}}, "did you mean 'judge.polite'"),
    ],
)
def test_a_wrong_named_criterion_is_refused(project, agent, cause):
    with pytest.raises(InputError, match=cause):
        project(judge=NAMED, agent=agent)


@pytest.mark.parametrize(("name", "metric"), [("criteria", "criteria"), ("tool_errors", "grades.tool_errors")])
def test_a_users_grader_with_a_built_in_name_pages_as_its_own(project, models, rounds, monkeypatch, name, metric):
    if name not in (*METRICS, "criteria"):
        monkeypatch.setitem(METRICS, name, replace(METRICS["errors"], name=name, sums=None))
    source = f"def {name}(run, case):\n    return 'please' in run.final_answer, 'manners'"
    monitor = project(PLAIN, {"graders": [f"mine:{name}"], "protect": [name]}, {"mine.py": source})
    rounds(monitor, 8)
    models.answer = "hello"
    rounds(monitor, 4)
    [alert] = raised(monitor)
    assert (alert.metric, alert.severity) == (metric, "page")
    assert any(f"manners ({name})" in line for line in alert.details)
