"""Runs, spans and scores that come late, twice or out of order."""

import random
from collections import Counter
from dataclasses import replace
from datetime import timedelta

import pytest
from due_work import assemble
from on_call import OnCall
from receivers import Receiver
from sqlalchemy import func, select
from traffic import NOW, booking, send, stored

from coalmine.core.grade import make_fail, make_pass
from coalmine.core.run import AgentRun, ToolCall
from coalmine.monitor.alerting import assess as assessing
from coalmine.monitor.alerting.assess import assess
from coalmine.monitor.intake.records import ingest
from coalmine.monitor.views.status import read_status
from coalmine.store.runs import runs
from coalmine.store.tables.inbox import early_feedback, inbox

ROUND = timedelta(minutes=15)
TRAFFIC = {"model": None, "golden": None}
THUMBS = TRAFFIC | {"protect": ["pass_rate", "scores.thumb"]}


@pytest.fixture
def start(make_monitor):
    with Receiver() as receiver:
        yield lambda agent=TRAFFIC, **keys: OnCall(make_monitor, receiver, agent, **keys)


def make_runs(team, name, count, ago=timedelta(0), **fields):
    fields = {"final_answer": "Done.", "tool_calls": [ToolCall("search")], "latency_ms": 500.0} | fields
    return [AgentRun(id=f"{name}-{n}", started_at=team.clock() - ago, **fields) for n in range(count)]


def pass_a_round(team, *records):
    ingest(team.monitor, records)
    for _ in range(3):
        team.clock.advance(minutes=5)
        assess(team.monitor, "travel")
    return team.heard()


def settle(team):
    team.clock.advance(minutes=2)
    assess(team.monitor, "travel")
    return team.heard()


def test_runs_that_hang_and_are_reported_rounds_later_page(start, database):
    team, heard = start(database=database), []
    for tick in range(24):
        assert pass_a_round(team, *make_runs(team, f"well{tick}", 20)) == []
    for tick in range(8):
        hung = make_runs(team, f"hung{tick}", 12, 3 * ROUND, status="timeout", latency_ms=2_700_000.0)
        heard += pass_a_round(team, *make_runs(team, f"quick{tick}", 8), *hung)
    assert len(heard) == 1
    assert {alert.metric: alert.after for alert in team.alerts}["timeouts"] == pytest.approx(0.6)
    assert read_status(team.monitor).agents[0].state == "firing"


def test_runs_that_are_always_slow_and_late_are_part_of_what_is_normal(start):
    team, dice = start(), random.Random(1)
    for tick in range(120):
        ages = [dice.uniform(1, 6) * ROUND for _ in range(4)]
        slow = [
            make_runs(team, f"slow{tick}-{n}", 1, age, latency_ms=age.total_seconds() * 1000)[0]
            for n, age in enumerate(ages)
        ]
        assert pass_a_round(team, *make_runs(team, f"quick{tick}", 20), *slow) == []


@pytest.mark.parametrize("is_next_round_open", [False, True])
def test_a_late_runaway_pages_once(start, is_next_round_open):
    team = start(TRAFFIC | {"max_run_cost_usd": 2})
    pass_a_round(team, *make_runs(team, "cheap", 5, cost_usd=0.1))
    settle(team)
    runaway = make_runs(team, "runaway", 1, timedelta(minutes=10), cost_usd=500.0)
    heard = pass_a_round(team, *runaway, *make_runs(team, "next", 5 * is_next_round_open, cost_usd=0.1))
    assert [title.partition(", at")[0] for title in heard] == [
        "travel traffic: a run cost $500.00, over the cap of $2.00"
    ]
    assert pass_a_round(team, *runaway) == []
    assert team.alerts[0].run_id == "runaway-0"


def test_a_backlog_is_seen_as_the_hours_of_trouble_that_it_holds(start):
    team = start()
    for tick in range(24):
        pass_a_round(team, *make_runs(team, f"well{tick}", 50))
    began = team.clock() - 12 * ROUND
    backlog = [run for k in range(2, 13) for run in make_runs(team, f"cut{k}", 5, k * ROUND, status="timeout")]
    ingest(team.monitor, random.Random(1).sample(backlog, len(backlog)))
    assert len(settle(team)) == 1
    assert team.alerts[0].onset_at == began


def test_a_backlog_of_good_runs_does_not_end_an_outage(start):
    team = start()
    for tick in range(12):
        pass_a_round(team, *make_runs(team, f"well{tick}", 20))
    for tick in range(4):
        pass_a_round(team, *make_runs(team, f"down{tick}", 20, status="error"))
    settle(team)
    ingest(team.monitor, [run for k in range(6, 16) for run in make_runs(team, f"old{k}", 20, k * ROUND)])
    assert settle(team) == []
    assert {alert.state for alert in team.alerts} == {"firing"}


@pytest.mark.parametrize("rounds_late", [1, 3, 20])
def test_thumbs_that_fall_page_however_late_they_come(start, rounds_late):
    team, heard = start(THUMBS), []
    for tick in range(rounds_late + 16):
        rated = tick - rounds_late
        thumbs = [AgentRun(id=f"r{rated}-{n}", scores={"thumb": float(rated < 10)}) for n in range(10) if rated >= 0]
        heard += pass_a_round(team, *make_runs(team, f"r{tick}", 10), *thumbs)
    assert [title.partition(" since")[0] for title in heard] == ["travel traffic: thumb score fell from 1.000 to 0.000"]


def test_thumbs_that_come_all_at_once_page(start):
    team = start(THUMBS)
    for tick in range(20):
        pass_a_round(team, *make_runs(team, f"r{tick}", 10))
    settle(team)
    ingest(
        team.monitor, [AgentRun(id=f"r{t}-{n}", scores={"thumb": float(t < 12)}) for t in range(20) for n in range(10)]
    )
    assert [title.partition(" since")[0] for title in settle(team)] == [
        "travel traffic: thumb score fell from 1.000 to 0.000"
    ]


def test_verdicts_that_come_an_hour_late_page(start):
    team, heard = start(), []
    for tick in range(20):
        grade = (make_pass if tick < 14 else make_fail)("as it is")
        with team.monitor.store.write() as tx:
            late = {f"r{tick - 4}-{n}": runs.Late({"judge": grade}) for n in range(10)}
            runs.amend_all(tx, "travel", late, team.clock())
        heard += pass_a_round(team, *make_runs(team, f"r{tick}", 10))
    assert [title.partition(" from")[0] for title in heard] == ["travel traffic: judge score fell"]


def test_a_late_score_of_a_canary_is_assessed_and_changes_no_rerun(start):
    team = start({"floors": {"scores.review": 0.9}, "trials": 1})
    team.live(2)
    for _ in range(2):
        ingest(team.monitor, [AgentRun(id=run.id, scores={"review": 0}) for run in newest(team)])
        heard = settle(team) + team.live(1)
        assert len(team.rounds) == 1
    assert [title.partition(",")[0] for title in heard] == ["travel: review score is 0.000"]


def newest(team):
    with team.monitor.store.read() as tx:
        return runs.list_newest(tx, "travel", "canary", 6)


@pytest.fixture
def shown(monkeypatch):
    """Count how often each run and each of its scores was in a portion whose assessment was saved."""
    counts, update_alerts = Counter(), assessing.update_alerts

    def count(monitor, tx, assessed, **options):
        portion = assessed.portion
        for run in portion.own:
            names = [""] if portion.stream == "traffic" else [f"scores.{name}" for name in run.scores]
            counts.update((run.id, name) for name in names)
        counts.update((late.run.id, name) for late in portion.late for name in late.metrics)
        update_alerts(monitor, tx, assessed, **options)

    monkeypatch.setattr(assessing, "update_alerts", count)
    return counts


@pytest.mark.parametrize("seed", range(4))
def test_each_run_and_score_is_stored_once_and_assessed_once(make_monitor, clock, database, shown, monkeypatch, seed):
    dice, clock.time = random.Random(seed), NOW
    agent = {"protect": ["pass_rate", "scores.a", "scores.b"]}
    monitors = [make_monitor(database=database, agents={"travel": agent}) for _ in range(2)]
    expected, sendings = {}, []

    def plan(minute, deliver):
        for _ in range(dice.choice([1, 1, 2, 3])):
            sendings.append((minute + dice.choice([0, 0, 3, 20, 50, 200]) * dice.random(), dice.random(), deliver))

    for number in range(1, 41):
        minute = dice.uniform(0, 120)
        if number % 4:
            run = AgentRun(id=f"r{number}", started_at=NOW + timedelta(minutes=minute), final_answer="Done.")
            run = replace(run, scores={"a": 1.0} if number % 3 == 0 else {})
            run_id, expected[run.id] = run.id, dict(run.scores)
            plan(minute, lambda monitor, run=run: ingest(monitor, [run]))
        else:
            spans = booking(number, at=int((minute - 1) * 60_000))
            run_id, expected[f"{number:032x}"] = f"{number:032x}", {}
            plan(minute, lambda monitor, spans=spans: [send(monitor, span) for span in dice.sample(spans, len(spans))])
        for name in dice.sample(["a", "b"], dice.randint(0, 2)):
            expected[run_id][name] = value = expected[run_id].get(name, dice.random())
            thumb = AgentRun(id=run_id, scores={name: value})
            plan(minute, lambda monitor, thumb=thumb: ingest(monitor, [thumb]))
    sendings.sort(key=lambda sending: sending[:2], reverse=True)

    def deliver_next():
        minute, _, deliver = sendings.pop()
        clock.time = NOW + timedelta(minutes=minute)
        deliver(dice.choice(monitors))

    def arrive_between_deciding_and_saving(*_):
        if sendings and dice.random() < 0.5:
            deliver_next()

    monkeypatch.setattr(assessing.closer_look, "ask_before_paging", arrive_between_deciding_and_saving)
    while sendings:
        deliver_next()
        assemble(dice.choice(monitors))
        if dice.random() < 0.5:
            assess(dice.choice(monitors), "travel")
    for _ in range(3):
        clock.advance(minutes=20)
        assemble(monitors[0])
        assess(monitors[0], "travel")

    kept = stored(monitors[0])
    assert (len(kept), {run.id: run.scores for run in kept}) == (len(expected), expected)
    assert all(run.final_answer for run in kept)
    once = [
        (run_id, name) for run_id, scores in expected.items() for name in ("", *(f"scores.{each}" for each in scores))
    ]
    assert shown == Counter(once)
    with monitors[0].store.read() as tx:
        assert [tx.scalar(select(func.count()).select_from(table)) for table in (inbox, early_feedback)] == [0, 0]
