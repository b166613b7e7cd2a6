"""The bound on false pages rests on two things: no bet gains at its limit, and the budget is shared out."""

from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pytest
from simulated_agent import START, Installation, Suite

from coalmine.alerts.drift import bank
from coalmine.alerts.drift.arrays import WORSE
from coalmine.alerts.drift.detector import NOTICES_PER_PAGE, Detector, compute_thresholds
from coalmine.alerts.drift.gauges import KeyTally, Panel, list_gauges
from coalmine.alerts.round_values import RoundValues
from coalmine.alerts.rules.outage import Outage
from coalmine.alerts.rules.rollout import Rollouts, compute_log_factor
from coalmine.core.metrics import find_metric

BETS = len(bank.WEIGHTS)


def tally(results):
    """`results` has a list of badness for each key."""
    sums = ([len(each), sum(each), sum(it**2 for it in each), 0] for each in results)
    return KeyTally(*np.array(list(sums), float).T[:, None])


def settle_one_round(results, means, solo_evidence=0.0, clumping=1.0, vagueness=0.0):
    """Return the factors of a round in which each key's limit is its true mean, in both directions."""
    limit = np.array([[means], [1 - np.array(means)]])
    terms = bank.Terms(
        limit, limit, np.array(vagueness), np.array([[True]]), np.array([[clumping]]), np.array([[0.01]])
    )
    evidence = np.zeros((2, 2, 1, len(means))) + solo_evidence
    return bank.compute_factors(tally(results).mirror(), terms, bank.SoloBets(evidence, evidence))


def expect_factors(outcomes, each_key, **settings):
    """Return every bet's exact mean factor. `outcomes` has each key's chance of each badness."""
    means = [sum(badness * chance for badness, chance in each.items()) for each in outcomes]
    suite = solo = 0
    for drawn in product(*(product(each.items(), repeat=each_key) for each in outcomes)):
        factors = settle_one_round([[badness for badness, _ in key] for key in drawn], means, **settings)
        chance = np.prod([chance for key in drawn for _, chance in key])
        suite, solo = suite + chance * np.exp(factors.suite), solo + chance * np.exp(factors.solo)
    return np.concatenate([suite.ravel(), solo.ravel()])


PASS_OR_FAIL = [{1: 0.004, 0: 0.996}, {1: 0.2, 0: 0.8}, {1: 0.9, 0: 0.1}]
SCORES = [{0: 0.3, 0.4: 0.6, 1: 0.1}, {0.48: 0.5, 0.52: 0.5}]


@pytest.mark.parametrize("outcomes", [PASS_OR_FAIL, SCORES])
@pytest.mark.parametrize("settings", [{}, {"solo_evidence": np.array(50.0)}, {"clumping": 3}, {"vagueness": 0.05}])
def test_no_bet_gains_on_average_at_its_limit(outcomes, settings):
    factors = expect_factors(outcomes, 2, **settings)
    assert factors.max() <= 1 + 1e-9
    assert np.median(factors) > 0.9  # they are not safe merely because they always lose


def test_every_bet_gains_on_average_well_past_its_limit():
    rounds = [settle_one_round([[badness]], [0.1], np.array(1.0)) for badness in (1, 0)]
    for name in ("suite", "solo"):
        bad, good = (getattr(each, name)[:, WORSE] for each in rounds)
        assert (0.95 * bad + 0.05 * good > 0).all()


def test_a_scheduled_round_opens_bets_that_weigh_one_and_a_rerun_opens_none():
    for opening in (1.0, 0.0):
        suite = bank.SuiteBets(*np.zeros((2, BETS, 2, 1, 1)))
        solo = bank.SoloBets(*np.zeros((2, 2, 2, 1, 5)))
        even = bank.Factors(np.zeros((BETS, 2, 1, 1)), np.zeros((2, 2, 1, 5)), np.zeros((2, 1, 1), bool))
        bank.settle(suite, solo, even, np.array([[True] * 3 + [False] * 2]), opening, np.array([[9.0]]))
        assert bank.sum_evidence(suite, solo)[WORSE].item() == pytest.approx(opening, rel=0.005)
        assert bank.sum_evidence(suite, solo).max() <= opening


def test_one_round_of_nothing_but_failures_multiplies_no_bet_by_more_than_a_hundred():
    factors = settle_one_round([[1]] * 30, [0.01] * 30)
    assert np.exp(factors.suite[:, WORSE].max()) == pytest.approx(100)


def test_the_bet_that_follows_single_keys_stakes_next_to_nothing_on_those_without_evidence():
    clean = settle_one_round([[0]] * 30, [0.01] * 30)
    assert np.exp(clean.suite[-1, WORSE].item()) > 0.95


def test_magnifying_a_steady_amount_keeps_its_mean_at_the_limit():
    results = tally([[0.49], [0.51], [0.5, 0.52, 0.48]]).magnify(np.array(0.5), np.array(10.0))
    assert results.badness.tolist() == [pytest.approx([0.4, 0.6, 1.5])]
    assert results.squares[0, 2] == pytest.approx(0.5**2 + 0.7**2 + 0.3**2)


def test_the_bet_on_a_new_version_gains_nothing_if_it_is_chance_which_runs_got_it():
    groups, badness = np.array([0, 0, 0, 0, 1, 1, 1]), np.array([1, 0, 0, 0.5, 1, 1, 0])
    draws = [np.isin(np.arange(7), [*a, *b]) for a in combinations(range(4), 2) for b in combinations(range(4, 7), 1)]
    assert 0.95 < np.mean([np.exp(compute_log_factor(groups, own, np.ones(7), badness)) for own in draws]) <= 1


def make_panel(*names):
    return Panel([gauge for name in names for gauge in list_gauges(find_metric(name))])


@pytest.mark.parametrize("tools", [0, 1, 40])
def test_the_gauges_share_one_allowance_however_many_there_are(tools):
    of_tools = [f"{kind}.{number}" for number in range(tools) for kind in ("tool_errors", "tool_mix")]
    panel = make_panel("pass_rate", "cost", "timeouts", "latency", "behaviour.refusals", *of_tools)
    shares = 1 / compute_thresholds(panel, 0.001)
    assert shares[panel.pages].sum() == pytest.approx(0.001)
    assert 2 * shares[~panel.pages].sum() == pytest.approx(0.001 * NOTICES_PER_PAGE)
    assert shares[0].item() == pytest.approx(0.001 * 6 / (12 if tools else 11))


def test_the_rules_of_a_watch_share_its_allowance(monkeypatch):
    given = []
    monkeypatch.setattr(Detector, "update", lambda _, batch, allowance: given.append(allowance) or [])
    monkeypatch.setattr(Outage, "update", lambda *arguments, **_: given.append(arguments[-1]))
    monkeypatch.setattr(Rollouts, "observe", lambda *arguments: given.append(arguments[-1]) or [])
    agent = Installation(0, ["traffic"])
    agent.observe("traffic", RoundValues(START, [""], {}))
    assert (len(given), sum(given)) == (4, pytest.approx(agent.allowances["traffic"]))


def test_a_generous_budget_is_not_overspent():
    agent = Installation(0, reruns=False, protect=["pass_rate"])
    agent.allowances["canary"] = 1 / 50
    changes = agent.run(replace(Suite(), passes=np.full(30, 0.8)), 400)
    assert sum(change.kind in ("fired", "worsened") for change in changes) <= 400 / 50
