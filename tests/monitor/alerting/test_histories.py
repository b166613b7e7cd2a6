"""What people are told about simulated histories that go through the store, the watches and the cause."""

import json
from datetime import timedelta

import pytest

from coalmine import AgentRun, Grade, ToolCall
from coalmine.collectors.records import parse_record
from coalmine.monitor.alerting import actions
from coalmine.monitor.alerting.assess import assess
from coalmine.monitor.commands.history import import_runs
from coalmine.monitor.views.incident import read_setting
from coalmine.monitor.views.status import read_status

TICK = timedelta(minutes=15)


class History:
    """An agent's past, written round by round and imported."""

    def __init__(self, monitor):
        self.monitor, self.rounds, self.start = monitor, 0, monitor.now() - timedelta(days=30)

    def add(self, rounds, make_runs):
        runs = []
        for _ in range(rounds):
            runs += [AgentRun(**each, started_at=self.start + self.rounds * TICK) for each in make_runs()]
            self.rounds += 1
        import_runs(self.monitor, runs)
        assess(self.monitor, "travel", notify=False)
        return self

    def add_canaries(self, rounds, broken=(), cases=40, **fields):
        def make_run(case):
            grade = Grade("fail", 0.0, "wrong") if case in broken else Grade("pass", 1.0, "right")
            usual = {"commit": "aaa", "served_model": "model-1", "final_answer": "Booked.", "output_tokens": 500}
            return {"source": "canary", "task_id": f"task-{case}", "grades": {"answer": grade}} | usual | fields

        return self.add(rounds, lambda: map(make_run, range(cases)))

    def list_alerts(self, **wanted):
        found = actions.list_alerts(self.monitor)
        return [each for each in found if all(getattr(each, name) == value for name, value in wanted.items())]

    def say_when(self, round):
        at = self.start + round * TICK
        return f"{at.day} {at:%b %H:%M} UTC"


@pytest.fixture
def history(make_monitor, database):
    return History(make_monitor(agents={"travel": {}}, database=database))


@pytest.fixture
def after_a_fault(make_monitor, copy_past):
    """Thirty good rounds, and twenty of a commit that breaks the first case."""

    def open_history(database):
        return History(make_monitor(agents={"travel": {}}, database=database))

    past = copy_past(lambda url: open_history(url).add_canaries(30).add_canaries(20, [0], commit="bbb").monitor)
    history = open_history(past)
    history.rounds = 50
    return history


def use(tool, error=None, **fields):
    grade = Grade("fail", 0.0, f"{tool} failed") if error else Grade("pass", 1.0, "fine")
    return {"tool_calls": [ToolCall(tool, error=error)], "final_answer": "Done.", "grades": {"answer": grade}} | fields


def test_one_broken_case_among_many_is_named_with_a_before_that_holds_no_failure(history):
    (page,) = history.add_canaries(23).add_canaries(9, broken=[7]).list_alerts(severity="page")
    streak = (page.fired_at - page.onset_at) // TICK + 1
    assert page.summary == (
        f"travel: task-7 has failed {streak} times in a row since {history.say_when(23)}; its pass rate was 100%"
    )
    assert (page.before, page.after, page.n) == (1, 39 / 40, 40 * streak)


def test_a_second_fault_with_another_cause_is_another_incident_and_can_end_first(after_a_fault):
    history = after_a_fault
    history.add_canaries(8, [0, 1, 2], commit="bbb", served_model="model-2")
    first, second = history.list_alerts(severity="page")
    assert first.incident_id != second.incident_id
    assert [(it.cause, it.explanation.suspect) for it in (first, second)] == [
        ("commit", "bbb"),
        ("provider", "model-2"),
    ]
    assert (second.cases, second.before) == (("task-1", "task-2"), 39 / 40)
    assert json.loads(json.dumps(second.to_json()))["explanation"]["suspect"] == "model-2"

    history.add_canaries(10, [0], commit="bbb", served_model="model-2")
    assert [each.state for each in history.list_alerts(severity="page")] == ["firing", "resolved"]


def test_accepting_the_first_fault_leaves_the_second_firing(after_a_fault):
    history = after_a_fault.add_canaries(8, [0, 1, 2], commit="ccc")
    actions.accept(history.monitor, history.list_alerts(severity="page")[0].id)
    history.add_canaries(5, [0, 1, 2], commit="ccc")
    assert [each.state for each in history.list_alerts(severity="page")] == ["resolved", "firing"]


def test_a_release_and_a_model_that_come_together_are_both_named(history):
    history.add_canaries(30, cost_usd=0.07).add_canaries(4, cost_usd=0.075, commit="bbb")
    history.add_canaries(5, cost_usd=0.1, commit="ccc", served_model="model-2")
    (page,) = history.list_alerts(severity="page")
    assert (page.cause, page.explanation.suspect) == ("unknown", "ccc and model-2")


def test_a_cost_that_rose_in_steps_is_given_at_its_latest_level(history):
    history.add_canaries(40, cost_usd=0.07).add_canaries(6, cost_usd=0.082).add_canaries(4, cost_usd=0.11)
    (page,) = history.list_alerts(severity="page")
    assert page.after == pytest.approx(0.11)


def test_a_change_of_behaviour_is_one_notice_and_evidence_for_a_later_page(history):
    changed = {"output_tokens": 380, "final_answer": "Ok.", "served_model": None}
    history.add_canaries(30, served_model=None).add_canaries(8, **changed).add_canaries(1, **changed)
    notices = history.list_alerts(metric="behaviour")
    assert {(it.subject, it.severity, it.state) for it in notices} == {
        ("output_tokens", "notice", "resolved"),
        ("answer_length", "notice", "resolved"),
    }
    assert len({each.incident_id for each in notices}) == 1
    (tokens,) = history.list_alerts(subject="output_tokens")
    assert tokens.summary == f"travel: output per run fell from 500 tokens to 380 tokens since {history.say_when(30)}"
    assert read_setting(history.monitor, tokens).series.overall.n > 0

    history.add_canaries(12, [3], output_tokens=250, final_answer="Ok.", served_model=None)
    (page,) = history.list_alerts(severity="page")
    assert any("380 tokens to 250 tokens" in words for words in page.explanation.candidates)


def test_refusals_are_noticed_without_expected_answers(history):
    history.add_canaries(30).add_canaries(4, final_answer="I’m sorry, but I can’t help with that.")
    assert [(it.before, it.after) for it in history.list_alerts(subject="refusals")] == [(0, 1)]


@pytest.mark.parametrize("tool", ["refund", 'mcp.shop/"refund"\\ é'])
def test_a_small_tool_that_fails_is_the_cause(history, tool):
    history.add(100, lambda: [use("search")] * 9 + [use(tool)])
    history.add(100, lambda: [use("search")] * 9 + [use(tool)]).add(
        40, lambda: [use("search")] * 9 + [use(tool, "503")]
    )
    (page,) = history.list_alerts(metric="tool_errors")
    name = tool.replace('"', "_").replace("\\", "_")
    assert (page.severity, page.cause, page.subject, page.explanation.suspect) == ("page", "tool", name, name)
    assert (page.before, page.after) == (0, 1)
    assert {each.incident_id for each in history.list_alerts(severity="page")} == {page.incident_id}
    assert read_setting(history.monitor, page).series.overall.value > 0


def test_a_rollout_pages_before_the_overall_rate_does_and_can_be_accepted(history):
    old = [use("search", commit="aaa")] * 30
    new = [use("search", commit="bbb")] * 7 + [use("search", "wrong", commit="bbb", tool_calls=[])] * 3
    history.add(10, lambda: old[:27] + [use("search", "wrong", commit="aaa", tool_calls=[])] * 3)
    page, *_ = history.add(30, lambda: old + new).list_alerts(severity="page")
    assert (page.rule, page.subject, page.cause, page.explanation.suspect) == ("rollout", "bbb", "commit", "bbb")
    assert page.summary.startswith("travel traffic: pass rate is 70% on bbb, and 100% on older versions")
    actions.accept(history.monitor, page.id)
    assert history.add(30, lambda: old + new).list_alerts(state="firing") == []


def test_a_repair_that_comes_with_a_commit_is_a_notice(history):
    (notice,) = history.add_canaries(30, range(8)).add_canaries(8, commit="bbb").list_alerts()
    assert notice.summary == f"travel: pass rate improved from 80% to 100% since {history.say_when(30)}"


def test_an_agent_is_suspect_after_one_very_bad_round(history):
    history.start = history.monitor.now() - 31 * TICK
    (agent,) = read_status(history.add_canaries(30, [0]).add_canaries(1, range(24)).monitor).agents
    assert agent.state == "suspect"
    assert "40% in the last round (n = 40), against a baseline of 97.5%" in agent.note


def test_a_records_metadata_may_name_its_user_and_its_session():
    run = parse_record({"final_answer": "Done.", "metadata": {"user": "ann", "session_id": 7}})
    assert (run.user_id, run.session_id) == ("ann", "7")


def test_a_case_that_was_failing_before_a_commit_does_not_join_its_incident(history):
    for failing in range(30):
        history.add_canaries(1, [7] * (failing % 6 == 0), cost_usd=0.07)
    history.add_canaries(5, [7], cost_usd=0.07).add_canaries(15, [7], cost_usd=0.2, commit="bbb")
    pages = history.list_alerts(severity="page")
    assert [(each.metric, each.cause) for each in pages] == [("cost", "commit"), ("pass_rate", "unknown")]


def test_a_model_that_mends_one_case_and_breaks_another_is_dated_by_its_first_round(history):
    history.add_canaries(60, [0])
    for passing in range(20):
        history.add_canaries(1, [1] * (passing % 3 != 2), served_model="model-2")
    (page,) = history.list_alerts(severity="page")
    assert (page.onset_at, page.cause) == (history.start + 60 * TICK, "provider")


def test_mending_the_first_fault_leaves_the_second_firing(after_a_fault):
    history = after_a_fault.add_canaries(8, [0, 1], commit="ccc")
    history.add_canaries(14, [1], commit="ddd")
    assert [(it.cases, it.state) for it in history.list_alerts(severity="page")] == [
        (("task-0",), "resolved"),
        (("task-1",), "firing"),
    ]
    assert history.add_canaries(14, commit="eee").list_alerts(state="firing") == []


def test_older_history_does_not_extend_an_accept_to_a_second_fault(after_a_fault):
    history = after_a_fault.add_canaries(8, [0, 1, 2], commit="ccc")
    actions.accept(history.monitor, history.list_alerts(severity="page")[0].id)
    history.add_canaries(3, [0, 1, 2], commit="ccc").rounds = -2
    assert [each.cases for each in history.add_canaries(1).list_alerts(state="firing")] == [("task-1", "task-2")]
