from collections import Counter
from datetime import timedelta

import numpy as np
import pytest
from clock import START
from hypothesis import given, settings
from hypothesis import strategies as st

from coalmine.evals.gate.pass_counts import PassCount
from coalmine.evals.spending.choice import Signs, plan_burst, plan_check, plan_tick
from coalmine.evals.spending.menu import Menu, TrackRecord
from coalmine.evals.spending.purse import CanaryBudget, Purse

TICK = timedelta(minutes=15)


def record(name, passed, usd=0.05, **more):
    return TrackRecord(name, PassCount(passed, 100), usd, **more)


def run_ticks(menu, usd, count):
    budget, rng = CanaryBudget(usd, TICK), np.random.default_rng(0)
    purse = Purse.fill(budget, START)
    for number in range(count):
        purse.refill(budget, START + number * TICK)
        yield plan_tick(purse, budget, menu, Signs(), rng)


def test_runs_favour_reliable_cheap_and_critical_cases_but_each_has_its_turn():
    plain = [record(f"plain-{n}", 99) for n in range(8)]
    menu = Menu(
        [*plain, record("flaky", 50), record("never", 0), record("dear", 99, 0.5), record("vital", 60, critical=True)]
    )
    orders = list(run_ticks(menu, 10, 1000))
    runs = Counter(case for order in orders for case in order.task_ids)
    in_turn = Counter(case for order in orders if order.kind == "in-turn" for case in order.task_ids)
    assert runs["vital"] > runs["plain-0"] > 1.5 * max(runs["flaky"], runs["dear"], runs["never"])
    assert len(in_turn) == 12
    assert max(in_turn.values()) - min(in_turn.values()) <= 1
    assert menu.list_untelling() == ["never"]


def test_a_budget_that_covers_whole_rounds_runs_them_and_no_more():
    for usd in (0.0, 0.001):
        menu = Menu([record(str(n), 90, usd) for n in range(30)])
        assert {(order.kind, len(order.task_ids)) for order in run_ticks(menu, 10, 50)} == {(None, 30)}


def test_ticks_leave_most_of_a_large_income_to_a_drained_reserve_but_still_watch_for_outages():
    menu, rng = Menu([record(str(n), 90) for n in range(30)]), np.random.default_rng(0)
    for usd, fewest, most in ((10, 96, 100), (100, 350, 384)):
        budget, purse, runs = CanaryBudget(usd, TICK), Purse(START, 0, 0), 0
        for number in range(1, 97):
            purse.refill(budget, START + number * TICK)
            runs += len(plan_tick(purse, budget, menu, Signs(), rng).task_ids)
            purse.pay(purse.reserve)  # as many deploys would
        assert fewest <= runs <= most


def test_an_unknown_price_is_not_taken_as_free_and_no_income_is_lost_on_runs_dearer_than_a_tick():
    menu = Menu([record(str(n), 90, None) for n in range(30)])
    assert sum(len(order.task_ids) for order in run_ticks(menu, 10, 96)) == pytest.approx(70, abs=2)


@settings(max_examples=15)
@given(st.sampled_from([1, 4, 48, 96]), st.floats(0.01, 3), st.integers(0, 1000))
def test_no_week_spends_more_than_seven_budgets_whatever_happens(quarters, price, seed):
    rng, interval = np.random.default_rng(seed), quarters * TICK
    budget, menu = CanaryBudget(10, interval), Menu([record(str(n), 90, price * rng.random()) for n in range(20)])
    purse, spent = Purse.fill(budget, START), [0.0]
    for number in range(10 * 96 // quarters):
        purse.refill(budget, START + number * interval)
        signs = Signs(doubt=10, is_alarming=True) if rng.random() < 0.02 * quarters else Signs()
        orders = [plan_tick(purse, budget, menu, signs, rng)]
        orders += [plan_burst(purse, budget, menu, signs, rng) for _ in range(30 if signs.doubt else 0)]
        orders += [plan_check(purse, budget, menu)] if signs.doubt else []
        spent.append(spent[-1] + sum(order.usd for order in orders))
    week = 7 * 96 // quarters + 1
    assert 0 < max(np.array(spent[week:]) - spent[:-week]) <= 70
