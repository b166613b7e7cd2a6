import copy
from dataclasses import replace

import pytest
from simulated_agent import DAY, START, TICK, WEEK, Installation
from simulated_traffic import HABITS, USUAL, Crowd, has_heavy_weekends, serve, steadily

REFUNDS = Crowd(45, tool="refund")


@pytest.fixture(scope="module")
def eight_days():
    agent = Installation(1, ["traffic"])
    assert serve(agent, steadily(USUAL, REFUNDS), 8 * DAY + 40) == []
    return agent


@pytest.fixture
def agent(eight_days):
    return copy.deepcopy(eight_days)


def kinds(changes):
    return [(change.kind, change.rule, change.metric) for change in changes]


@pytest.mark.parametrize("habit", ["light weekends", "a nightly batch", "sessions", "an angry user"])
def test_a_habit_of_healthy_traffic_pages_nobody_who_installs_on_a_saturday(habit):
    agent = Installation(2, ["traffic"], behaviour=False)
    agent.ticks = 5 * DAY + 20
    assert serve(agent, HABITS[habit], 10 * DAY) == []


def test_a_costly_weekend_vouches_for_the_next_and_a_rise_still_pages():
    agent = Installation(3, ["traffic"], protect=["cost"], behaviour=False)
    assert serve(agent, has_heavy_weekends, 2 * WEEK + 2 * DAY) == []
    assert kinds(serve(agent, steadily(Crowd(cost=2.5)), DAY)) == [("fired", "drift", "cost")]


def test_a_holiday_is_not_adopted_so_its_end_pages_nobody(agent):
    agent.restart(behaviour=False)
    assert serve(agent, steadily(Crowd(cost=0.5)), 5 * DAY) + serve(agent, steadily(USUAL), 2 * DAY) == []


def test_a_better_level_is_adopted_at_once_with_a_new_version_and_else_after_three_weeks(agent):
    agent.restart(protect=["cost"], behaviour=False)
    twin, improved = copy.deepcopy(agent), [("improved", "improvement", "cost")]
    assert kinds(serve(agent, steadily(Crowd(cost=0.5, version="second")), DAY // 2)) == improved
    assert kinds(serve(agent, steadily(replace(USUAL, version="second")), DAY // 2)) == [("fired", "drift", "cost")]
    assert serve(twin, steadily(Crowd(cost=0.5)), DAY // 2) == []
    days = []
    for _ in range(22):
        twin.ticks += DAY - 4
        days.append(kinds(serve(twin, steadily(Crowd(cost=0.5)), 4)))
    assert (any(days[:20]), days[20] + days[21]) == (False, improved)


def test_a_drop_that_comes_with_a_version_pages_on_the_first_day():
    agent = Installation(4, ["traffic"], protect=["pass_rate"])
    serve(agent, steadily(Crowd(2000, 0.1)), DAY // 2)
    assert kinds(serve(agent, steadily(Crowd(2000, 0.3, version="second")), 8)) == [("fired", "drift", "pass_rate")]


def test_a_small_tool_that_always_fails_pages_within_hours_and_resolves(agent):
    changes = serve(agent, steadily(USUAL, replace(REFUNDS, fails=1)), 20)
    assert kinds(changes)[0] == ("fired", "drift", "tool_errors.refund")
    assert ("resolved", "drift", "tool_errors.refund") in kinds(serve(agent, steadily(USUAL, REFUNDS), DAY))


def test_a_few_runs_that_loop_and_double_the_bill_page(agent):
    changes = serve(agent, steadily(USUAL, REFUNDS, Crowd(30, cost=21)), 2 * DAY)
    assert kinds(changes) == [("fired", "drift", "cost")]
    assert changes[0].after > 1.5 * changes[0].before


def test_a_bad_version_pages_at_a_quarter_of_the_traffic_and_resolves_when_it_is_withdrawn(agent):
    agent.restart(behaviour=False)
    change, *_ = serve(agent, steadily(Crowd(1100), Crowd(370, 0.2, version="second")), 48)
    assert (change.rule, change.metric, change.version) == ("rollout", "pass_rate", "second")
    assert (change.before, change.after) == (pytest.approx(0.95, abs=0.03), pytest.approx(0.8, abs=0.08))
    serve(agent, steadily(USUAL), DAY)
    assert agent.watches["traffic"].dump_state().rollouts.list_firing() == []


def test_a_new_version_that_is_as_good_or_better_is_left_alone_even_in_a_bad_hour(agent):
    both = [Crowd(3000), Crowd(3000, version="second"), Crowd(3000, 0.01, version="third")]
    changes = serve(agent, steadily(*both), 30) + serve(agent, steadily(*(replace(it, fails=0.5) for it in both)), 10)
    assert {change.rule for change in changes if change.kind == "fired"} == {"drift"}


def test_one_name_for_all_requests_is_not_taken_for_one_user():
    agent = Installation(5, ["traffic"], protect=["pass_rate"])
    serve(agent, steadily(Crowd(3000, user="our-backend")), 2 * DAY + 40)
    assert kinds(serve(agent, steadily(Crowd(3000, 0.3, user="our-backend")), 16)) == [("fired", "drift", "pass_rate")]


@pytest.mark.parametrize(("factor", "notices"), [(0.8, 1), (1.25, 1), (1.03, 0)])
def test_a_change_of_behaviour_is_one_notice_either_way(agent, factor, notices):
    changes = serve(agent, steadily(*(replace(it, tokens=factor) for it in (USUAL, REFUNDS))), 3 * DAY)
    assert kinds(changes) == [("shifted", "behaviour", "behaviour.output_tokens")] * notices
    for change in changes:
        assert change.is_reversed == (factor < 1)
        assert abs(change.onset_at - (START + (8 * DAY + 40) * TICK)) <= 8 * TICK


def test_a_tool_that_is_no_longer_called_changes_the_mix(agent):
    assert ("shifted", "behaviour", "tool_mix.refund") in kinds(serve(agent, steadily(USUAL), DAY))


def test_invented_tools_do_not_crowd_out_the_real_ones(agent):
    serve(agent, lambda tick: [USUAL, REFUNDS, *(Crowd(100, tool=f"{tick}-{n}") for n in range(10))], 30)
    watched = {metric.name for metric in agent.watches["traffic"].detector.metrics}
    assert {"tool_errors.search", "tool_errors.refund"} <= watched
    assert len(watched) < 110


def test_an_agent_with_many_healthy_tools_is_seldom_under_suspicion():
    agent = Installation(6, ["traffic"], behaviour=False)
    habit, suspicious = steadily(*(Crowd(300, tool=f"tool-{number}") for number in range(20))), 0
    serve(agent, habit, WEEK)
    for _ in range(4 * DAY):
        serve(agent, habit, 1)
        suspicious += bool(agent.watches["traffic"].detector.suspicious)
    assert suspicious < 0.03 * 4 * DAY


@pytest.mark.parametrize(("turns", "pages"), [(1, True), (5, False)])
def test_a_bad_hour_is_taken_for_one_session_only_where_the_cost_shows_sessions(turns, pages):
    agent, usual = Installation(7, ["traffic"], protect=["pass_rate", "cost"]), Crowd(fails=0.01, turns=turns)
    serve(agent, steadily(usual), 9 * DAY)
    assert bool(serve(agent, steadily(usual, Crowd(8 * DAY, 0.6, follows_the_day=False)), 3)) == pages
