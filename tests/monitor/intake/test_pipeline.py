from collections import Counter
from dataclasses import replace
from datetime import timedelta

import pytest
from traffic import counts, stored

from coalmine.collectors.records import parse_record, to_record
from coalmine.core.run import AgentRun, ToolCall
from coalmine.monitor.intake import retention
from coalmine.monitor.intake.pipeline import Live, prepare
from coalmine.monitor.intake.records import ingest
from coalmine.monitor.intake.segments import OTHER
from coalmine.store.runs import rounds, runs
from coalmine.store.sums import trends

MAIL = "jane@example.com"
GOLDEN = [{"task_id": "mail", "input": f"Write to {MAIL}", "expect_tools": [{"name": "send", "args": {"to": MAIL}}]}]


def prepared(monitor, agent, runs):
    return prepare(monitor, agent, runs, Live(monitor.now())).runs


def mailing(to):
    return AgentRun("mail", [ToolCall("send", {"to": to})], input=f"Write to {MAIL}")


@pytest.fixture
def with_cases(make_monitor):
    return make_monitor({"golden.yaml": GOLDEN}, agents={"travel": {"golden": "golden.yaml"}})


def test_redaction_does_not_spoil_grading_against_a_case(with_cases):
    right, wrong = prepared(with_cases, "travel", [mailing(MAIL), mailing("john@example.com")])
    assert (right.passed, wrong.passed) == (True, False)
    assert "example.com" not in repr([right, wrong])


def test_a_run_that_was_redacted_before_is_graded_against_the_redacted_case(with_cases):
    graded = prepared(with_cases, "travel", [mailing(MAIL), mailing("john@example.com")])
    again = prepared(with_cases, "travel", [parse_record(to_record(replace(run, grades={}))) for run in graded])
    assert [(run.passed, run.case_hash) for run in again] == [(run.passed, run.case_hash) for run in graded]


def test_the_key_is_the_installations_own_unless_the_environment_names_one(make_monitor, database, monkeypatch):
    def pseudonym(**keys):
        return prepared(make_monitor(**keys), "travel", [AgentRun(input=MAIL)])[0].input

    own = pseudonym(database=database)
    assert pseudonym(database=database) == own != pseudonym(database="sqlite:///other.db")
    monkeypatch.setenv("COALMINE_REDACTION_KEY", "shared")
    assert pseudonym(database=database) == pseudonym(database="sqlite:///other.db") != own
    assert pseudonym(redact=False) == MAIL


def test_what_an_own_grader_says_cannot_cost_the_batch(make_monitor, database):
    grader = "def odd(run, case):\n    return 0, 'a\\0b\\ud800'\n"
    monitor = make_monitor(
        {"odd_checks.py": grader}, database=database, agents={"travel": {"graders": ["odd_checks:odd"]}}
    )
    ingest(monitor, [AgentRun()])
    assert stored(monitor)[0].grades["odd"].reason == "a?b?"


def test_the_traffic_rounds_of_a_fleet_close_one_by_one_within_a_minute(make_monitor):
    names = [f"agent-{number}" for number in range(120)]
    monitor = make_monitor(agents={name: {} for name in names})
    ingest(monitor, [AgentRun(agent=name, final_answer="Hi") for name in names])
    with monitor.store.read() as tx:
        times = Counter(rounds.find_latest(tx, name, "traffic").closes_at for name in names)
    assert max(times.values()) == 2
    assert max(times) - min(times) < timedelta(minutes=1)


def test_each_run_is_counted_once_and_so_is_what_was_dropped(make_monitor):
    monitor = make_monitor()
    crashed = AgentRun(id="1", status="error")
    batch = [crashed, crashed, AgentRun(status="skipped"), AgentRun(agent="nobody")]
    receipt = ingest(monitor, batch, unreadable=["line 5", "line 6"])
    assert (receipt.stored, receipt.duplicates, len(receipt.refused)) == (2, 1, 3)
    assert str(counts(monitor)) == "2 received, 1 graded, 0 judged, 3 dropped"


def test_segments_beyond_the_cap_are_counted_together_until_one_falls_idle(make_monitor, database, clock):
    monitor = make_monitor(database=database, agents={"travel": {"traffic": {"max_segments": 2}}})

    def segments(*names):
        ingest(monitor, [AgentRun(segment=name) for name in names])
        clock.advance(days=20)
        return [run.segment for run in stored(monitor)[-len(names) :]]

    assert segments("a", None, "b", "c", "a") == ["a", None, "b", OTHER, "a"]
    assert stored(monitor)[3].metadata == {"segment": "c"}
    assert segments("d", "b") == [OTHER, "b"]
    assert segments("d", "a", "b") == ["d", OTHER, "b"]


def test_retention_removes_old_words_and_keeps_figures_and_trends(make_monitor, database, clock, monkeypatch):
    monkeypatch.setattr(retention, "BATCH", 2)
    monitor = make_monitor(database=database, retention="30d")
    run = AgentRun(None, [ToolCall("book")] * 2, "Done", input="Book", latency_ms=40)
    ingest(monitor, [replace(run, id=str(days), started_at=clock() - timedelta(days=days)) for days in range(28, 36)])

    def figures():
        with monitor.store.read() as tx:
            scope = trends.Scope("travel", "traffic")
            return (
                trends.sum_all(tx, scope),
                trends.sum_named(tx, scope, "tool"),
                [run.score for run in stored(monitor)],
            )

    before = figures()
    retention.prune(monitor)
    assert figures() == before
    assert [run.id for run in stored(monitor) if run.input or run.tool_calls or run.grades["path"].reason] == [
        "29",
        "28",
    ]
    with monitor.store.write() as tx:
        assert runs.amend_all(tx, "travel", {"35": runs.Late(scores={"thumbs_up": 1})}, None)[0].input is None
