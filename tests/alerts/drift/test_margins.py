"""Margins that are too wide break no bound. They only make every page later, so each is held from both sides."""

import numpy as np
import pytest
from simulated_agent import DAY, Installation, Suite

from coalmine.alerts.drift.arrays import WORSE
from coalmine.alerts.drift.baseline import estimate_baseline
from coalmine.alerts.drift.gauges import KeyTally, Panel, list_gauges
from coalmine.core.metrics import find_metric

PANEL = Panel(list_gauges(find_metric("pass_rate")))


def learn(failures, runs):
    """Return the baseline of cases that each failed so often in so many runs."""
    bad = np.array([failures], float)
    return estimate_baseline(KeyTally(np.full_like(bad, runs), bad, bad, runs - bad), PANEL)


def compute_limits(baseline):
    return baseline.compute_limits(PANEL.least_leeway, clumping=np.array(1.0))


def test_after_a_long_history_the_odds_of_failing_may_rise_by_a_twentieth():
    limit = compute_limits(learn([20_000] * 30, 100_000))[WORSE]
    assert limit / (1 - limit) == pytest.approx(1.05 * 20 / 80, rel=0.001)


def test_one_case_alone_may_be_worse_than_its_past_by_one_and_a_half_standard_errors():
    baseline = learn([0] * 29 + [20], 100)
    assert baseline.compute_own_limits(compute_limits(baseline))[WORSE, 0, -1] == pytest.approx(0.263, abs=0.002)


def test_cases_that_never_failed_vouch_for_each_other_beside_one_that_always_does():
    assert compute_limits(learn([0] * 75 + [20], 20))[WORSE, 0, 0] < 0.01
    assert compute_limits(learn([0, 20], 20))[WORSE, 0, 0] > 0.02


@pytest.mark.parametrize("runs", [3, 10, 30])
def test_the_unlucky_cases_of_a_large_suite_do_not_make_the_rest_look_better(runs):
    failures = np.random.default_rng(0).binomial(runs, 0.03, 1000)
    assert np.median(compute_limits(learn(failures, runs))[WORSE]) > failures.mean() / runs


@pytest.mark.parametrize(("rise", "kinds"), [(1.005, []), (1.05, ["fired"])])
def test_with_no_min_change_a_steady_cost_pages_for_a_few_percent(rise, kinds):
    agent = Installation(0, protect=["cost"], min_change={"cost": 0})
    agent.run(Suite(cost_spread=0.02), DAY)
    assert [change.kind for change in agent.run(Suite(cost=rise, cost_spread=0.02), 20)] == kinds


def test_a_broad_recovery_is_confirmed_by_reruns_and_not_left_to_the_schedule():
    healthy, waits = Suite(), []
    for seed in range(6):
        agent = Installation(seed, protect=["pass_rate"])
        agent.run(healthy, DAY)
        agent.run(healthy.thinned(0.1), 20)
        began = agent.ticks
        waits.append((agent.until(healthy, "resolved")[0], agent.ticks - began))
    rounds, scheduled = np.sum(waits, axis=0)
    assert scheduled < 0.6 * rounds
