import copy
from dataclasses import replace

import numpy as np
import pytest
from simulated_agent import DAY, PASS_RATES, START, TICK, Installation, Suite

from coalmine.alerts.round_values import RoundValues
from coalmine.alerts.watch import MOST_RERUNS, compute_allowance

HEALTHY = Suite()
ONE_BROKEN = HEALTHY.with_cases(0, 0)


@pytest.fixture(scope="module")
def three_days():
    agent = Installation(1)
    assert agent.run(HEALTHY, 3 * DAY) == []
    return agent


@pytest.fixture
def agent(three_days):
    return copy.deepcopy(three_days)


def kinds(changes):
    return [(change.kind, change.metric) for change in changes]


def traffic(agent, ticks, segments, runs=200):
    """`segments` gives each one's share and pass rate."""
    shares, rates = np.transpose(list(segments.values()))
    known = len(agent.changes)
    for _ in range(ticks):
        cases = agent.rng.choice(len(shares), runs, p=shares)
        values = {"pass_rate": (agent.rng.random(runs) < rates[cases]) * 1.0}
        agent.observe("traffic", RoundValues(START + agent.ticks * TICK, [list(segments)[it] for it in cases], values))
        agent.ticks += 1
    return [change for _, change in agent.changes[known:]]


def test_one_broken_case_pages_with_its_name_and_onset(agent):
    rounds, change = agent.until(ONE_BROKEN, "fired")
    assert rounds <= 5
    assert (change.metric, change.keys, change.onset_at) == ("pass_rate", ("case-0",), START + 3 * DAY * TICK)
    assert change.among[0] > 0.98
    assert change.among[1] == 0


def test_a_large_drop_pages_while_the_baseline_is_still_being_learned():
    agent = Installation(1)
    agent.run(HEALTHY, 5)
    assert agent.until(HEALTHY.with_cases(slice(0, 12), 0), "fired")[0] <= 4


@pytest.mark.parametrize(("cases", "rate"), [(300, 0.05), (300, 0.15), (1000, 0.7), (1000, 0.97)])
def test_a_large_flaky_suite_does_not_page_for_its_lucky_baselines(cases, rate):
    assert Installation(0, protect=["pass_rate"]).run(Suite(np.full(cases, rate)), 90) == []


def test_a_broad_drop_pages_with_the_levels_before_and_after(agent):
    rounds, change = agent.until(HEALTHY.thinned(0.15), "fired")
    assert rounds <= 6
    assert change.before == pytest.approx(PASS_RATES.mean(), abs=0.01)
    assert change.after == pytest.approx(PASS_RATES.mean() - 0.15, abs=0.08)
    assert change.n % 30 == 0


def test_an_alert_stays_while_broken_and_resolves_soon_after_the_fix(agent):
    assert kinds(agent.run(ONE_BROKEN, DAY)) == [("fired", "pass_rate")]
    calls = agent.calls
    rounds, _ = agent.until(HEALTHY, "resolved")
    assert rounds <= 4
    assert agent.calls - calls < 30 * rounds  # just the broken case was run again


def test_a_thin_drop_does_not_resolve_when_its_unluckiest_cases_pass_again(three_days):
    for seed in range(12):
        agent, lower = copy.deepcopy(three_days), HEALTHY.thinned(0.035)
        agent.rng = np.random.default_rng(seed)
        assert agent.until(lower, "fired")[0] < np.inf
        assert ("resolved", "pass_rate") not in kinds(agent.run(lower, 12))


@pytest.mark.parametrize("blip", [[0.9] * 30, [0] + [0.995] * 29])
def test_with_many_trials_one_mildly_or_narrowly_bad_round_does_not_page(blip):
    agent = Installation(1)
    keys = [f"case-{n}" for n in range(30)] * 20
    for rates in [[0.995] * 30] * 30 + [blip] + [[0.995] * 30] * 3:
        verdict = agent.observe("canary", RoundValues(START, keys, {"pass_rate": agent.rng.random(600) < rates * 20}))
        assert not verdict.changes
        assert not (verdict.rerun and rates is blip)


def test_fixing_two_of_three_cases_resolves_nothing(agent):
    agent.run(HEALTHY.with_cases([0, 1, 2], 0), 10)
    assert agent.run(ONE_BROKEN, DAY) == []


def test_a_further_fall_during_an_incident_is_told(agent):
    agent.run(ONE_BROKEN, 60)
    rounds, change = agent.until(HEALTHY.with_cases([0, 7, 8], 0), "worsened")
    assert rounds <= 10
    assert set(change.keys) == {"case-7", "case-8"}


@pytest.mark.parametrize("errors", [0, 1])
def test_one_terrible_round_is_neither_paged_nor_run_again_nor_learned(agent, errors):
    baseline, rounds = agent.watches["canary"].detector.get_baseline("pass_rate"), agent.rounds
    assert agent.run(Suite(0 * PASS_RATES, errors=errors), 1) == []
    assert agent.rounds == rounds + 1
    assert agent.run(HEALTHY, 20) == []
    assert agent.watches["canary"].detector.get_baseline("pass_rate") == pytest.approx(baseline, abs=0.002)


def test_two_blips_in_a_row_are_not_run_again_into_a_third(agent):
    rounds = agent.rounds
    assert agent.run(HEALTHY.thinned(0.4), 2) == []
    assert agent.rounds == rounds + 2
    assert agent.run(HEALTHY, 5) == []


def test_suspicion_is_run_again_at_once_but_only_so_often(agent):
    assert agent.until(ONE_BROKEN, "fired")[0] > agent.ticks - 3 * DAY
    for _ in range(30):
        rounds = agent.rounds
        agent.tick(HEALTHY.with_cases(0, 0.7))
        assert agent.rounds - rounds <= 1 + MOST_RERUNS


def test_an_edited_case_never_pages(agent):
    agent.hashes["case-0"] = "edited"
    assert agent.run(ONE_BROKEN, DAY) == []


def test_added_cases_never_page_even_if_they_all_crash():
    agent = Installation(2, protect=["pass_rate", "errors"])
    agent.run(Suite(np.full(10, 0.995)), 30)
    assert agent.run(Suite(np.r_[np.full(10, 0.995), np.zeros(100)], errors=1), 40) == []


def test_a_changed_grader_never_pages_and_is_then_watched_again():
    agent = Installation(2)
    agent.graders["truth"] = "1"
    agent.run(HEALTHY, 40)
    agent.graders["truth"] = "2"
    stricter = HEALTHY.with_cases(slice(0, 28), 0)
    assert agent.run(stricter, 40) == []
    agent.graders["truth"] = "3"
    agent.run(HEALTHY, 40)
    assert agent.until(HEALTHY.thinned(0.4), "fired")[0] <= 5


def test_editing_the_broken_case_resolves_its_alert(agent):
    agent.run(ONE_BROKEN, 6)
    agent.hashes["case-0"] = "edited"
    assert kinds(agent.run(ONE_BROKEN, 1)) == [("resolved", "pass_rate")]


def test_removing_the_broken_case_resolves_its_alert():
    agent = Installation(3)
    agent.run(Suite(np.full(20, 0.995)), DAY)
    assert kinds(agent.run(Suite(np.r_[np.full(19, 0.995), 0]), 8)) == [("fired", "pass_rate")]
    assert kinds(agent.run(Suite(np.full(19, 0.995)), 10)) == [("resolved", "pass_rate")]


def test_a_suspect_case_that_is_removed_does_not_keep_the_suite_re_running():
    agent = Installation(3, reruns=False)
    agent.run(Suite(np.full(20, 0.995)), 2 * DAY)
    detector = agent.watches["canary"].detector
    while not detector.suspicious:
        agent.tick(Suite(np.r_[np.full(19, 0.995), 0]))
    assert agent.run(Suite(np.full(19, 0.995)), DAY) == []
    assert not detector.suspicious


def test_an_improvement_that_came_with_a_version_is_a_notice_and_falling_back_then_pages():
    agent = Installation(4)
    old = HEALTHY.with_cases(slice(0, 5), 0)
    agent.run(old, 60)
    agent.version = "second"
    assert kinds(agent.run(HEALTHY, 60)) == [("improved", "pass_rate")]
    assert agent.until(old, "fired")[0] <= 5


def test_accepting_makes_the_lower_level_normal_and_watches_it(agent):
    lower = HEALTHY.with_cases(slice(0, 5), 0)
    agent.run(lower, 6)
    agent.watches["canary"].accept("drift", "pass_rate")
    assert agent.run(lower, DAY) == []
    assert agent.until(lower.with_cases(9, 0), "fired")[1].keys == ("case-9",)


@pytest.mark.parametrize(("factor", "pages"), [(1.45, False), (2, True)])
def test_latency_pages_only_past_min_change(agent, factor, pages):
    assert kinds(agent.run(Suite(latency=factor), 2 * DAY)) == [("fired", "latency")] * pages


def steady_cost(agent, costs, ticks):
    readings = RoundValues(START, [f"case-{n}" for n in range(len(costs))], {"cost": np.array(costs, float)})
    return [change for _ in range(ticks) for change in agent.observe("canary", readings).changes]


@pytest.mark.parametrize(
    ("costs", "pages"), [([1.19] * 30, False), ([1.25] * 30, True), ([2] + [1] * 29, False), ([12] + [1] * 29, True)]
)
def test_a_cost_that_never_varies_pages_only_when_its_mean_passes_min_change(costs, pages):
    agent = Installation(0)
    steady_cost(agent, [1] * 30, 40)
    assert kinds(steady_cost(agent, costs, 60)) == [("fired", "cost")] * pages


def test_an_agent_that_is_cheap_because_it_is_broken_does_not_page_when_repaired(agent):
    assert kinds(agent.run(replace(HEALTHY.thinned(0.3), cost=0.1), 60)) == [("fired", "pass_rate")]
    assert kinds(agent.run(HEALTHY, 60)) == [("resolved", "pass_rate")]


def test_a_senders_score_is_watched_by_rank():
    agent = Installation(5, protect=["scores.relevance"])

    def run(mean, ticks):
        rounds = (agent.rng.beta(10 * mean, 10 - 10 * mean, 30) for _ in range(ticks))
        return [
            c
            for it in rounds
            for c in agent.observe("canary", RoundValues(START, list("abc") * 10, {"scores.relevance": it})).changes
        ]

    assert run(0.8, DAY) == []
    assert kinds(run(0.72, 20)) == [("fired", "scores.relevance")]


def test_traffic_is_compared_within_each_segment():
    agent = Installation(6, ["traffic"])
    assert traffic(agent, 2 * DAY, {"search": (0.8, 0.98), "refunds": (0.2, 0.6)}) == []
    assert traffic(agent, 30, {"search": (0.2, 0.98), "refunds": (0.8, 0.6)}) == []
    (change,) = traffic(agent, 10, {"search": (0.5, 0.85), "refunds": (0.5, 0.6)})
    assert change.keys[0] == "search"


def test_a_daily_swing_in_heavy_traffic_is_learned():
    agent = Installation(7, ["traffic"])
    for tick in range(4 * DAY):
        assert traffic(agent, 1, {"": (1, 0.9 + 0.035 * np.cos(2 * np.pi * tick / DAY))}, 1000) == []
    assert kinds(traffic(agent, 5, {"": (1, 0.75)}, 1000)) == [("fired", "pass_rate")]


def test_a_restart_before_every_round_changes_nothing():
    steady, restarted = Installation(8, floors={"pass_rate": 0.8}), Installation(8, floors={"pass_rate": 0.8})
    for suite in (
        [HEALTHY] * 30 + [HEALTHY.thinned(0.3)] * 6 + [HEALTHY] * 6 + [Suite(0 * PASS_RATES)] * 3 + [HEALTHY] * 3
    ):
        steady.tick(suite)
        restarted.restart()
        restarted.tick(suite)
    assert {change.rule for _, change in steady.changes} == {"drift", "floor", "outage"}
    assert restarted.changes == steady.changes
    assert restarted.watches["canary"].dump_state() == steady.watches["canary"].dump_state()


def test_protecting_another_metric_keeps_the_baselines_of_the_rest(agent):
    agent.restart(protect=["score", "pass_rate"])
    assert agent.until(ONE_BROKEN, "fired")[0] <= 5


def test_a_large_round_overflows_nothing():
    agent = Installation(9, ["traffic"])
    traffic(agent, 2, {"": (1, 0.999)}, 50_000)
    agent.ticks += 2 * DAY
    with np.errstate(over="raise", invalid="raise", divide="raise"):
        assert kinds(traffic(agent, 4, {"": (1, 0.5)}, 50_000)) == [("fired", "pass_rate")]


@pytest.mark.parametrize("interval", [TICK / 15, TICK, 24 * TICK])
def test_the_streams_share_one_years_budget_whatever_the_schedule(interval):
    streams = ("canary", "traffic", "verdicts")
    rounds = 365 * DAY * TICK / interval
    assert sum(compute_allowance(2, interval, stream, streams) for stream in streams) * rounds == pytest.approx(2)


def test_an_agent_that_crashes_in_one_round_of_four_pages(agent):
    down = Suite(0 * PASS_RATES, errors=1)
    changes = [change for _ in range(6) for change in agent.run(down, 1) + agent.run(HEALTHY, 3)]
    assert ("fired", "pass_rate") in kinds(changes)
    assert agent.calls <= 1.05 * 30 * agent.ticks


@pytest.mark.parametrize("every", [4, 8])
def test_an_agent_that_keeps_flapping_has_one_alert_until_it_has_been_calm_for_six_hours(agent, every):
    changes = []
    for _ in range(DAY // every):
        changes += agent.run(HEALTHY, every - 1) + agent.run(Suite(0 * PASS_RATES), 1)
    assert kinds(changes) == [("fired", "pass_rate")]
    agent.restart()
    calls = agent.calls
    assert (agent.run(HEALTHY, 23), agent.calls - calls) == ([], 23 * 30)  # re-runs could not show that it is over
    assert kinds(agent.run(HEALTHY, 3)) == [("resolved", "pass_rate")]


def test_while_an_agent_flaps_only_a_lasting_outage_pages_again(agent):
    down = Suite(0 * PASS_RATES, errors=1)
    for _ in range(8):
        agent.run(down, 1)
        agent.run(HEALTHY, 3)
    assert agent.run(down, 2) + agent.run(HEALTHY, 6) == []
    assert [change.kind for change in agent.run(down, 5) if change.rule == "outage"] == ["fired"]


def test_a_terrible_round_is_suspicious_at_once(agent):
    agent.run(HEALTHY.thinned(0.55), 1)
    assert "pass_rate" in agent.watches["canary"].detector.suspicious


def test_a_drop_pages_an_hour_after_every_case_was_edited(agent):
    agent.hashes = {f"case-{number}": "edited" for number in range(30)}
    assert agent.run(HEALTHY, 4) == []
    assert agent.until(HEALTHY.thinned(0.2), "fired")[0] <= 10


def test_cases_that_never_failed_vouch_for_each_other():
    agent = Installation(1, reruns=False, protect=["pass_rate"])
    steady = Suite(np.r_[np.ones(75), np.zeros(7)], timeouts=0, errors=0)
    agent.run(steady, 25)
    assert kinds(
        agent.run(steady.with_cases(slice(0, 5), 0), 1)
        + agent.run(steady.with_cases(slice(5, 10), 0), 1)
        + agent.run(steady.with_cases(slice(10, 15), 0), 1)
    ) == [("fired", "pass_rate")]


def test_a_second_fall_ends_while_the_first_goes_on(agent):
    agent.run(ONE_BROKEN, 30)
    detector = agent.watches["canary"].detector
    (first,) = detector.list_fall_times("pass_rate")
    assert kinds(agent.run(HEALTHY.with_cases([0, 7, 8], 0), 10)) == [("worsened", "pass_rate")]
    assert detector.list_fall_times("pass_rate")[-1] > first
    assert agent.run(ONE_BROKEN, 10) == []
    assert detector.list_fall_times("pass_rate") == [first]
    assert kinds(agent.run(HEALTHY, 10)) == [("resolved", "pass_rate")]


@pytest.mark.parametrize(("accepted", "still_broken"), [("until", [0]), ("since", [7, 8])])
def test_accepting_one_of_two_falls_leaves_the_other_open(agent, accepted, still_broken):
    both, detector = HEALTHY.with_cases([0, 7, 8], 0), agent.watches["canary"].detector
    agent.run(ONE_BROKEN, 30)
    agent.run(both, 10)
    detector.accept("pass_rate", **{accepted: detector.list_fall_times("pass_rate")[-1]})
    assert (agent.run(both, 10), detector.firing) == ([], {"pass_rate"})
    assert kinds(agent.run(HEALTHY.with_cases(still_broken, 0), 10)) == [("resolved", "pass_rate")]


def test_a_much_further_rise_in_cost_is_told(agent):
    assert kinds(agent.run(Suite(cost=1.8), 40)) == [("fired", "cost")]
    assert kinds(agent.run(Suite(cost=3.5), 40)) == [("worsened", "cost")]
    assert kinds(agent.run(HEALTHY, 60)) == [("resolved", "cost")]


def test_where_latency_swings_a_slow_spell_passes_and_a_slow_day_pages():
    agent = Installation(1, protect=["latency"])
    for level in np.exp(0.3 * agent.rng.standard_normal(18)):
        agent.run(Suite(latency=level), 16)
    calls = agent.calls
    assert agent.run(Suite(latency=8), 16) + agent.run(HEALTHY, 40) == []
    assert agent.calls - calls == 56 * 30  # and nothing was run again
    assert kinds(agent.run(Suite(latency=8), DAY)) == [("fired", "latency")]


def test_a_steady_case_that_fails_twice_is_run_again_at_once_and_pages_in_that_tick():
    agent, steady = Installation(1), Suite(np.ones(30), timeouts=0, errors=0).with_cases(slice(20, 30), 0.9)
    agent.run(steady, DAY + DAY // 2)
    assert [kinds(agent.run(steady.with_cases(0, 0), 1)) for _ in range(2)] == [[], [("fired", "pass_rate")]]


def test_a_young_baseline_does_not_learn_a_doubtful_round_that_follows_a_rare_commit():
    def learn_after(version):
        agent = Installation(1, protect=["pass_rate"], reruns=False)
        for failures in (2, 1, 1, 1, 5):
            agent.version = version if failures == 5 else "first"
            failing = (agent.ticks * 3 + np.arange(failures)) % 20
            agent.tick(Suite(np.ones(20), timeouts=0).with_cases(failing, 0))
        return agent.watches["canary"].detector.get_baseline("pass_rate")

    assert (learn_after("first"), learn_after("second")) == pytest.approx((1 - 10 / 100, 1 - 5 / 80))


def test_a_case_that_failed_twice_and_then_has_no_result_is_not_run_again_for_ever():
    agent, keys = Installation(1, protect=["pass_rate"]), [f"case-{number}" for number in range(30)]

    def asks_for_a_rerun(first_case):
        values, agent.ticks = {"pass_rate": np.array([first_case] + [1.0] * 29)}, agent.ticks + 1
        return bool(agent.observe("canary", RoundValues(START + agent.ticks * TICK, keys, values)).rerun)

    assert not any(asks_for_a_rerun(1.0) for _ in range(DAY + DAY // 2))
    assert [asks_for_a_rerun(each) for each in (0.0, 0.0, np.nan, np.nan)] == [False, True, False, False]
