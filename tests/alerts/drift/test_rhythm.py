from copy import deepcopy
from functools import cache

import numpy as np
import pytest
from simulated_agent import DAY, START, TICK, Installation, Suite

from coalmine.alerts.drift.rhythm import HOURS, Hours, find_usual_shifts
from coalmine.alerts.round_values import RoundValues

SHAPES = {
    "cost follows the day": ("cost", lambda hour: np.exp(0.4 * np.sin(2 * np.pi * hour / 24))),
    "a costly job at night": ("cost", lambda hour: 2.5 if 2.5 <= hour < 5.5 else 1),
    "slow afternoons": ("latency", lambda hour: 2.2 if 13 <= hour < 19 else 1),
}


def live(agent, shape, days, times=1, restarts=False):
    """The kinds of change that these days of 300 runs a round bring."""
    (metric, level), known = SHAPES[shape], len(agent.changes)
    for _ in range(round(days * DAY)):
        suite = Suite(**{metric: times * level(agent.ticks % DAY / 4)})
        values = suite.draw(agent.rng, np.zeros(300, int))
        agent.observe("traffic", RoundValues(START + agent.ticks * TICK, [""] * 300, values))
        agent.ticks += 1
        if restarts:
            agent.restart()
    return [change.kind for _, change in agent.changes[known:]]


def installation(shape):
    return Installation(3, ["traffic"], protect=[SHAPES[shape][0]])


@cache
def _live_once(shape, days):
    earlier = {8: 7.5, 7.5: 1}.get(days, 0)
    agent = after(shape, earlier) if earlier else installation(shape)
    live(agent, shape, days - earlier)
    return agent


def after(shape, days):
    """An installation that has seen so many healthy days. Each test gets a copy, so the days are lived only once."""
    return deepcopy(_live_once(shape, days))


@pytest.mark.parametrize("shape", SHAPES)
def test_a_daily_peak_past_min_change_is_quiet_once_it_has_been_seen(shape):
    agent = after(shape, 8)
    live(agent, shape, 2)
    assert agent.changes[len(after(shape, 1).changes) :] == []


@pytest.mark.parametrize("days", [7.5, 8])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_lasting_rise_pages_and_stays_firing_until_it_is_fixed(shape, days):
    agent = after(shape, days)
    assert live(agent, shape, 0.25, times=2) == ["fired"]
    assert live(agent, shape, 9, times=2) == []
    assert live(agent, shape, 3) == ["resolved"]


def test_one_bad_afternoon_does_not_excuse_the_next():
    shape = "a costly job at night"
    agent = after(shape, 7.5)
    for _ in range(2):
        assert live(agent, shape, 0.25, times=2) + live(agent, shape, 0.75) == ["fired", "resolved"]


@pytest.mark.parametrize(("nights", "shift"), [((1, 2, 3, 4, 5, 6), 0.8), ((2, 3, 5, 6), 0.8), ((1, 3, 5), 0)])
def test_a_peak_that_is_too_faint_on_any_one_day_counts_if_it_came_on_most(nights, shift):
    count = np.full((1, HOURS), 100.0)
    hours = Hours(count, 0.05 * count, 0.05 * count, 0.05 * 0.95 * count)
    hours.badness[0, [-1 - 24 * night for night in nights]] = 10.5  # under two standard errors in log odds
    assert find_usual_shifts(hours, 6 * 24).ravel() == pytest.approx([shift, 0], abs=0.02)


def test_the_shape_survives_restarts():
    shape = "slow afternoons"
    steady, restarted = installation(shape), installation(shape)
    assert live(steady, shape, 2) == live(restarted, shape, 2, restarts=True)
    assert steady.watches["traffic"].dump_state() == restarted.watches["traffic"].dump_state()
