import numpy as np

from coalmine.alerts.cause.timing import compute_onset_odds, compute_step_odds


def test_a_drop_soon_after_an_edit_is_dated_right_although_the_detector_dated_it_late():
    """Twenty cases are edited in round 40. From round 44, a quarter of them fail in each round."""
    counts, bad = np.zeros((54, 40)), np.zeros((54, 40))
    counts[:40, :20] = counts[40:, 20:] = 1
    for round in range(40):
        bad[round, round % 20] = 1
    for round in range(44, 54):
        bad[round, 20 + round % 4 :: 4] = 1
    assert np.argmax(compute_onset_odds(counts, bad, healthy=49)) == 44


def step_odds(levels, healthy):
    counts = np.full((len(levels), 1), 10.0)
    noise = np.random.default_rng(0).normal(0, 0.1, len(levels))
    return compute_step_odds(counts, counts * (levels + noise)[:, None], healthy)


def test_rare_costly_runs_may_have_begun_a_little_before_the_first_of_them():
    odds = step_odds(np.array([1.0] * 60 + [1, 1, 4, 1, 1, 1, 4, 4, 1, 1, 4, 1]), healthy=66)
    assert np.argmax(odds) == 62
    assert odds[60] > 0.2
    assert odds[45] < 0.02


def test_a_steady_step_keeps_a_sharp_onset():
    odds = step_odds(np.array([1.0] * 60 + [2.0] * 8), healthy=60)
    assert odds[60] == 1
    assert sum(odds) < 1.05
