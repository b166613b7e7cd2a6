"""What the views say of cases, incidents and the judge must not depend on the zoom, or on when a link is opened."""

from datetime import timedelta

import pytest
from past import CASES, GOLDEN, HOUR, PROJECT, a_run, break_with_a_commit, live, notice
from watched_agent import AGENT, Provider, anchor_lines, raised
from watched_agent import CASES as FLIGHTS

from coalmine import Grade, ToolCall
from coalmine.monitor.alerting import actions
from coalmine.monitor.intake.records import ingest
from coalmine.monitor.judge.health import read_judge_health
from coalmine.monitor.judge.judge_drift import judge_anchors
from coalmine.monitor.views.cases import read_case_grid
from coalmine.monitor.views.failures import read_incident_growth
from coalmine.monitor.views.incident import read_setting
from coalmine.monitor.views.incident_list import list_incidents
from coalmine.monitor.views.judge import list_drifted_anchors, read_anchor, read_judging
from coalmine.monitor.views.now import read_overview
from coalmine.monitor.views.view import make_view


@pytest.fixture
def monitor(make_monitor):
    return make_monitor(**PROJECT)


def view_of(monitor, span=None, until=None):
    return make_view(monitor, "travel", "canary", span, until)


def read_states(monitor, span=None, until=None):
    return {case.case_key: case.state for case in read_case_grid(monitor, view_of(monitor, span, until)).cases}


@pytest.mark.parametrize("every", [HOUR / 60, HOUR / 4, 24 * HOUR])
def test_a_case_that_failed_its_last_rounds_is_broken_at_every_zoom(make_monitor, database, clock, every):
    monitor = make_monitor(**PROJECT, database=database)
    live(monitor, clock, 56, cases=CASES[:2], every=6 * HOUR)
    live(monitor, clock, 40, cases=CASES[:2], every=every)
    onset = clock.time
    live(monitor, clock, 11, cases=CASES[:2], every=every, broken=CASES[:1])
    for span in (max(HOUR, 2 * every), 72 * HOUR, timedelta(days=14), timedelta(days=90), None):
        broken, steady = read_states(monitor, span).values()
        assert (broken.kind, broken.broken_since, broken.since_break, steady.kind) == (
            "broken",
            onset,
            (0, 11),
            "steady",
        )


def test_one_spell_is_not_flaky_and_a_long_break_is_still_a_break(monitor, clock):
    live(monitor, clock, 2, cases=CASES[:2], every=24 * HOUR)
    live(monitor, clock, 40, cases=CASES[:2], every=12 * HOUR, broken=CASES[:1])
    live(monitor, clock, 2, cases=CASES[:2], every=12 * HOUR, broken=CASES[:2])
    live(monitor, clock, 3, cases=CASES[:2], every=12 * HOUR, broken=CASES[:1])
    assert [state.kind for state in read_states(monitor).values()] == ["broken", "recovered"]


def test_a_deleted_case_is_marked_but_not_in_a_view_from_before(make_monitor, monitor, clock):
    live(monitor, clock, 6)
    before = clock.time
    monitor = make_monitor({"golden.yaml": GOLDEN[1:]}, agents=PROJECT["agents"])
    live(monitor, clock, 2, cases=CASES[1:])
    assert [read_states(monitor, until=it)["case-0"].kind for it in (None, before)] == ["removed", "steady"]


def test_a_case_is_not_called_well_while_an_alert_names_it(monitor, clock):
    break_with_a_commit(monitor, clock)
    live(monitor, clock, 1)
    state = read_states(monitor)["case-0"]
    assert (state.kind, state.is_in_alert, state.since_break) == ("broken", True, (1, 7))


def test_a_case_stays_broken_under_an_old_alert_and_says_when_the_runs_stopped(monitor, clock):
    break_with_a_commit(monitor, clock)
    for broken in (CASES[:3], ()) * 20:
        live(monitor, clock, 1, broken, cases=CASES[:4], every=12 * HOUR)
    last_at = clock.time - 12 * HOUR
    grid = read_case_grid(monitor, view_of(monitor))
    assert ([case.state.kind for case in grid.cases[:4]], grid.stopped_at) == (["broken"] * 3 + ["steady"], last_at)


def test_a_resolved_incident_counts_no_run_from_after_the_fix(make_monitor, database, clock):
    monitor = make_monitor(**PROJECT, database=database)
    break_with_a_commit(monitor, clock)
    fixed_at = clock.time
    live(monitor, clock, 16, commit="ccc3333")
    notice(monitor, clock)
    alert = next(it for it in list_incidents(monitor) if it.severity == "page").lead
    setting = read_setting(monitor, alert)
    assert alert.resolved_at > setting.recovered_at == fixed_at
    assert {(it.before.value, it.after.value, it.after.n, it.recovered.value) for it in setting.cases} == {(1, 0, 6, 1)}
    assert read_incident_growth(monitor, alert).runs == 6 * len(CASES)


def test_a_pinned_view_stays_as_it_was(monitor, clock):
    break_with_a_commit(monitor, clock)
    live(monitor, clock, 1, every=HOUR / 6, broken=CASES[:3])
    pinned_at = clock.time
    then = read_overview(monitor, view_of(monitor, 24 * HOUR, pinned_at))
    clock.advance(minutes=1)
    actions.acknowledge(monitor, then.incidents[0].id)
    live(monitor, clock, 30, every=HOUR / 3, commit="ccc3333")
    notice(monitor, clock)
    assert read_overview(monitor, view_of(monitor)).incidents == []
    later = read_overview(monitor, view_of(monitor, 24 * HOUR, pinned_at))
    assert (later.agents[0].state, later.incidents[0].state, later.incidents[0].lead.acknowledged_at) == (
        "firing",
        "firing",
        None,
    )
    assert [it.totals for it in later.timeline.periods] == [pytest.approx(it.totals) for it in then.timeline.periods]
    assert [it.totals for it in later.versions["version"]] == [it.totals for it in then.versions["version"]]
    earlier = read_overview(monitor, view_of(monitor, until=pinned_at - 20 * HOUR))
    assert (earlier.agents[0].state, earlier.incidents, earlier.timeline.incidents) == ("no page", [], [])


def test_a_notice_of_the_mix_of_tools_is_shown_with_its_own_tool(monitor, clock):
    live(monitor, clock, 40)
    booking = list(a_run("case-0", clock.time).tool_calls)
    live(monitor, clock, 8, tool_calls=[ToolCall("look up", {}), *booking[1:]])
    notice(monitor, clock)
    [alert] = [alert for alert in actions.list_alerts(monitor) if alert.subject == "tool_mix"]
    setting = read_setting(monitor, alert)
    assert setting.series.metric.removeprefix("tool_mix.") in alert.summary
    assert {(case.before.value, case.after.value) for case in setting.cases} == {(alert.before, alert.after)}


@pytest.fixture
def judged(make_monitor, clock):
    provider = Provider()
    files = {"golden.yaml": FLIGHTS, "anchors.jsonl": anchor_lines()}
    monitor = make_monitor(
        files, provider, agents={"travel": AGENT}, judge={"model": "judge", "anchors": "anchors.jsonl"}
    )

    def check(times=1):
        for _ in range(times):
            judge_anchors(monitor, "travel")
            clock.advance(hours=6)

    ingest(monitor, [a_run("case-0", clock.time)])
    check(3)
    assert read_judge_health(monitor, "travel").state == "calibrated"
    return monitor, provider, check


def test_a_past_drift_stays_in_its_range_with_all_its_anchors(judged, clock):
    monitor, provider, check = judged
    before, provider.disliked = clock.time, range(14)
    check(2)
    during, provider.disliked = clock.time, ()
    check(8)
    [drift] = raised(monitor, "judge_agreement")
    seen = [read_judging(monitor, view_of(monitor, until=until)) for until in (before, during, None)]
    assert [(it.health.state, len(it.drifts), it.unsteady_checks) for it in seen] == [
        ("calibrated", 0, 0),
        ("drifting", 1, 2),
        ("calibrated", 1, 2),
    ]
    assert any(line.startswith("Anchors: ") and line.endswith(" and 6 more") for line in drift.details)
    assert len(list_drifted_anchors(monitor, drift)) == 14
    assert read_anchor(monitor, "travel", "judge", "a3")[1].input == "Book flight 3"


def test_accepting_the_judge_can_be_undone(judged):
    monitor, provider, check = judged
    provider.disliked = range(14)
    check()
    actions.accept(monitor, raised(monitor)[0].id)
    check(2)
    actions.undo(monitor, raised(monitor)[0].id)
    check()
    assert read_judge_health(monitor, "travel").state == "drifting"
    provider.disliked = ()
    check(8)
    assert [alert.state for alert in raised(monitor)] == ["resolved"]


def test_a_judge_that_gives_no_verdicts_is_not_trusted(judged, clock):
    monitor, provider, check = judged
    provider.judge_is_down = True
    check()
    assert str(read_judge_health(monitor, "travel")) == "failing (it gave no verdict on 20 anchors in its last check)"
    provider.judge_is_down = False
    check()
    assert read_judge_health(monitor, "travel").state == "calibrated"
    live(monitor, clock, 3, grades={"judge": Grade("ungraded", None, "it refused")})
    assert read_judge_health(monitor, "travel").state == "failing"
    clock.advance(days=5)
    assert read_judge_health(monitor, "travel").state == "not checked"
