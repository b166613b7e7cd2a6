from datetime import timedelta

import pytest
from on_call import CASES, OnCall
from receivers import Receiver

from coalmine.core.errors import InputError
from coalmine.core.run import AgentRun
from coalmine.monitor.alerting import actions, portions
from coalmine.monitor.alerting.stale import check_staleness, check_without_serving
from coalmine.monitor.commands.history import export_runs, import_runs
from coalmine.monitor.intake.records import ingest
from coalmine.monitor.scheduling.scheduled_tasks import do_if_due, list_scheduled_tasks
from coalmine.monitor.views.status import read_status

# A fake model's latency is the test machine's noise.
CALM = {"protect": ["pass_rate", "judge", "cost", "timeouts", "errors"]}
JUDGED = {"judge": {"model": "judge-model", "rubric": "rubric.md"}, "files": {"rubric.md": "Be fair."}}
TRAFFIC_ONLY = {"model": None, "golden": None}


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture
def start(make_monitor, receiver):
    return lambda agent=None, **keys: OnCall(make_monitor, receiver, CALM | (agent or {}), **keys)


@pytest.fixture
def team(start, copy_past):
    """With a baseline."""

    def learn(database):
        team = start(database=database)
        assert team.live(6) == []
        return team.monitor

    return start(database=copy_past(learn))


def page(team, broken=(0,)):
    team.broken = broken
    (title,) = team.live(3)
    return title


def test_a_page_says_what_fell_since_when_in_which_case_and_why_and_then_resolves(team, receiver):
    assert (
        page(team)
        == "travel: pass rate fell from 100% to 83.3% since 2 Mar 10:45 UTC; case-0 has failed 10 times in a row"
    )
    sample, cases, example, *_ = team.last_body.splitlines()
    assert sample == "Sample: 60 canary runs since then."
    assert cases == "Cases (from 100% to 0%): case-0"
    assert example.startswith("For example, case-0 failed answer: ")
    (alert,) = team.alerts
    assert receiver.received[0]["externalURL"] == f"http://127.0.0.1:8450/incident?id={alert.incident_id}"
    assert read_status(team.monitor).agents[0].state == "firing"

    team.broken = ()
    assert team.live() == [f"Resolved: {alert.summary}"]
    assert [(round.rerun, round.totals.runs) for round in team.rounds] == [(False, 30), (True, 10)]
    assert read_status(team.monitor).agents[0].state == "healthy"


def test_suspicion_is_run_again_within_the_tick(start, database):
    team = start({"trials": 1}, database=database)
    team.live(30)
    team.broken = (0,)
    while not team.live():
        assert len(team.rounds) == 1
    assert [round.rerun for round in team.rounds][:2] == [False, True]
    assert team.alerts[0].fired_at == team.rounds[-1].started_at


def test_reminders_go_on_across_restarts_until_someone_acknowledges(team):
    title = page(team)
    assert team.wait(hours=3) == []
    team.restart()
    assert team.wait(hours=1) == [f"Still firing after 4 h: {title}"]
    assert team.live() == team.wait(hours=1) == []
    actions.acknowledge(team.monitor, team.alerts[0].incident_id)
    team.restart()
    assert team.wait(days=1) == []
    team.broken = ()
    assert team.live() == [f"Resolved: {title}"]
    with pytest.raises(InputError, match="is not firing"):
        actions.acknowledge(team.monitor, team.alerts[0].id)


def test_another_symptom_of_an_acknowledged_incident_stays_quiet_but_a_further_fall_does_not(start):
    team = start({"max_run_cost_usd": 1, "protect": ["pass_rate"]})
    team.live(6)
    page(team)
    actions.acknowledge(team.monitor, team.alerts[0].id)
    team.cost = 2
    assert team.live(3) == team.wait(hours=5) == []
    assert len({alert.incident_id for alert in team.alerts}) == len(team.alerts) - 1
    team.broken = (0, 1, 2)
    assert [title[:29] for title in team.live(3)] == ["Update: travel: pass rate fel"]


def test_a_silence_outlasts_flapping_and_ends_with_a_reminder(team):
    page(team)
    actions.silence(team.monitor, team.alerts[0].id, team.clock() + timedelta(hours=8))
    assert team.wait(hours=5) == []
    team.broken = ()
    assert len(team.live()) == 1  # its end closes the ticket
    team.broken = (0,)
    assert team.live(4) == []
    assert [alert.state for alert in team.alerts] == ["resolved", "firing"]
    assert len(team.wait(hours=2)) == 1
    assert team.live() == []


def test_accepting_makes_the_level_normal(team):
    title = page(team)
    actions.accept(team.monitor, team.alerts[0].id)
    assert team.heard() == [f"Accepted as normal: {title}"]
    team.restart()
    assert team.live(5) == []
    assert read_status(team.monitor).agents[0].state == "healthy"


@pytest.mark.parametrize("order", ["at once", "newer half first"])
def test_importing_history_gives_the_alerts_of_living_through_it(team, start, tmp_path, order):
    page(team)
    team.broken = ()
    team.live(2)
    team.down = True
    team.live(3)
    history = list(export_runs(team.monitor, None, None, None, None))
    other = start(database=f"sqlite:///{tmp_path}/other.db")
    for part in [history] if order == "at once" else [history[120:], history[:120]]:
        import_runs(other.monitor, part)
    assert [(alert.rule, alert.state) for alert in team.alerts] == [("drift", "resolved"), ("outage", "firing")]
    assert other.alerts == team.alerts
    assert other.wait(days=1) == []
    other.down = True
    assert other.live() == [team.alerts[-1].summary]  # a live round bears it out


def test_edited_added_and_removed_cases_never_page(team):
    harder = [case | {"success_contains": "confirmed"} for case in CASES]
    team.files["golden.yaml"] = [*harder[:4], CASES[4], harder[5] | {"task_id": "new"}]
    team.restart()
    assert team.live(9) == []
    assert team.rounds[0].totals.passes == 5


def test_an_added_grader_never_pages(team):
    team.keys["agents"]["travel"]["graders"] = ["strict_checks:never"]
    team.files["strict_checks.py"] = "def never(run, case):\n    return 0, 'not good enough'\n"
    team.restart()
    assert team.live(4) == []
    assert team.rounds[0].totals.passes == 0


@pytest.mark.parametrize(("rubric", "told"), [("Be fair.", True), ("Be harsh.", False)])
def test_a_falling_judge_score_is_told_unless_the_rubric_changed(start, rubric, told):
    team = start({"trials": 2}, **JUDGED)
    team.live(5)
    team.files["rubric.md"], team.verdict = rubric, 0
    team.restart()
    team.live(4)
    assert any(alert.metric == "judge" for alert in team.alerts) == told


def test_one_providers_outage_is_one_page_for_several_agents_from_the_first_day(start, database):
    team = start({"trials": 1}, names=["travel", "hotels", "cars"], database=database)
    team.live()
    team.down = True
    (title,) = team.live(2)
    assert title.endswith(" is down: error rate rose from 0% to 100% since 2 Mar 09:30 UTC")
    assert team.last_body.count("Also: ") == 2
    assert "503 Service Unavailable" in team.last_body
    assert [alert.cause for alert in team.alerts] == ["outage"] * 3
    team.down = False
    assert [title[:9] for title in team.live()] == ["Resolved:"]


def test_on_a_daily_schedule_an_outage_pages_a_quarter_of_an_hour_after_its_first_round(start):
    team = start({"trials": 1, "schedule": "1d"})
    (duty,) = list_scheduled_tasks(team.monitor)

    def after(**span):
        team.clock.advance(**span)
        do_if_due(team.monitor, duty)
        return team.heard()

    assert after() == after(minutes=16) == []
    team.down = True
    assert after(days=1) == after(minutes=14) == []
    assert len(after(minutes=2)) == 1
    assert after(minutes=16) == after(minutes=16) == []
    assert len(list(export_runs(team.monitor, None, None, None, None))) == 3 * len(CASES)


@pytest.mark.parametrize(
    ("limit", "rounds", "title"),
    [
        ({"floors": {"score": 0.95}}, 2, "score is 0.917, under its floor of 0.950, since"),
        ({"ceilings": {"cost": 0.1}}, 2, "cost per run is $3.00, over its ceiling of $0.100, since"),
        ({"max_run_cost_usd": 1}, 1, "6 runs cost on average $3.00, over the cap of $1.00, at"),
    ],
)
def test_plain_limits_page_without_a_baseline_and_end_when_they_leave_the_config(start, database, limit, rounds, title):
    team = start({"trials": 1, **limit}, database=database)
    team.broken, team.cost = (0,), 3
    assert team.live(rounds - 1) == []
    assert team.live() == [f"travel: {title} 2 Mar 09:15 UTC"]
    del team.keys["agents"]["travel"][next(iter(limit))]
    team.restart()
    assert team.live()[0].startswith("Resolved: ")


def watch_silence(team, minutes):
    for _ in range(minutes // 5):
        team.clock.advance(minutes=5)
        check_staleness(team.monitor)
    return team.heard()


def test_rounds_that_stop_page_but_not_just_after_a_restart(start, database):
    team = start({"trials": 1}, database=database)
    team.live()
    team.clock.advance(days=1)
    assert read_status(team.monitor).agents[0].state == "stale"
    assert watch_silence(team, 30) == []
    assert watch_silence(team, 25) == ["travel: no canary has run since 2 Mar 09:15 UTC"]
    assert (team.alerts[0].metric, team.alerts[0].severity) == ("stale", "page")
    team.live()
    assert watch_silence(team, 5)[0].startswith("Resolved: ")


def test_traffic_that_stops_is_a_notice_but_a_usual_night_is_not(start, database):
    team = start(TRAFFIC_ONLY | {"schedule": "2h"}, database=database)

    def day(busy_hours):
        heard = []
        for hour in range(0, 24, 2):
            team.serve(1, runs=25 * (hour < busy_hours))
            team.clock.advance(minutes=100)
            heard += watch_silence(team, 5)
        return heard

    day(10)  # its night is the first, and so unusual
    assert [title[:9] for title in day(10)] == ["Resolved:"]
    assert day(10) == []
    assert day(2) == ["travel: no traffic has arrived since 5 Mar 09:00 UTC"]
    assert team.alerts[-1].severity == "notice"


def test_a_judge_that_leaves_runs_ungraded_is_a_notice_and_no_drop(start, database):
    team = start({"trials": 1}, database=database, **JUDGED)
    team.live(5)
    team.verdict = 7
    assert team.live(3) == []
    check_without_serving(team.monitor)
    assert team.heard() == ["travel: the judge left 12 of its last 12 runs ungraded"]
    team.verdict = 1
    team.live(2)
    assert watch_silence(team, 5)[0].startswith("Resolved: ")


def test_a_senders_score_on_traffic_pages(start, database):
    team = start(TRAFFIC_ONLY | {"protect": ["scores.thumbs_up"]}, database=database)
    assert team.serve(6, scores={"thumbs_up": 1}) == []
    assert team.serve(6, scores={"thumbs_up": 0}) == [
        "travel traffic: thumbs_up score fell from 1.000 to 0.000 since 2 Mar 10:30 UTC"
    ]


def test_a_huge_round_is_sampled_fairly_and_its_runaway_is_still_seen(start, database, monkeypatch):
    monkeypatch.setattr(portions, "MOST_RUNS", 100)
    team = start(TRAFFIC_ONLY | {"max_run_cost_usd": 1}, database=database)
    runs = [AgentRun(status="ok" if n % 10 else "error", cost_usd=9 if n == 501 else 0.1) for n in range(1000)]
    ingest(team.monitor, runs)
    assert team.serve(2, runs=0) == ["travel traffic: a run cost $9.00, over the cap of $1.00, at 2 Mar 09:00 UTC"]
    errors = next(each for each in read_status(team.monitor).agents[0].sources[0].metrics if each.metric == "errors")
    assert (errors.last, errors.n) == (pytest.approx(0.1, abs=0.02), pytest.approx(100, abs=3))


def test_status_says_how_to_hurry_the_learning_and_which_metrics_have_no_data(start, database):
    team = start(database=database)
    team.live()
    (agent,) = read_status(team.monitor).agents
    assert agent.state == "learning"
    assert "`coalmine run --agent travel --rounds 3`" in agent.note
    team.live(3)
    (agent,) = read_status(team.monitor).agents
    states = {each.metric: each.state for each in agent.sources[0].metrics}
    assert (agent.state, states["pass_rate"], states["judge"]) == ("healthy", "healthy", "no data")
