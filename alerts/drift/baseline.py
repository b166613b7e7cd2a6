"""What is normal: each key's usual badness, and the highest mean badness that is no news."""

from dataclasses import dataclass

import numpy as np

from .arrays import TINY, Array, Mask, divide, sum_keys
from .gauges import STEEPNESS, KeyTally, Panel

PRIOR = 0.35  # bad results that are assumed beside those seen, so that "never yet" is not taken for "never"
RAREST = 0.002  # no rate counts as lower, or two bad runs in a month of perfect ones would page
# A key stands alone if it is worse than the mean of all by this surprise, beyond the log of the number of keys.
# If unlucky keys stood alone too, the rest would look better than they are.
ALONE_FROM = 1.0
MOST_BORROWED = 3.0  # times its own results, so that a new key that began well by chance is not trusted at once
DOUBT = 1.4  # standard errors by which the baseline of all keys together may be too good
FEWEST_BAD = 4.0  # results that are assumed in all; a standard error says little of a start that had hardly any
MOST_KEYS = 40  # in that doubt; pooling is never quite right, and its error does not shrink with more keys
OWN_DOUBT = 1.5  # the same for one key, where the bet's small weight is a further margin
# A result that is better than its limit by more standard deviations counts as only so much better, since a bet
# cannot lose more than all. That raises the mean by a tenth of a deviation at the very most.
WIDEST_LOSS, MOST_ZOOM = 2.5, 10.0
HIGHEST_LIMIT = 1 - 1e-9  # keeps logarithms finite


@dataclass(frozen=True)
class Baseline:
    """What a tally says of each key. The arrays that have directions lead with them."""

    count: Array
    own_mean: Array  # by direction: of the key's own results
    mean: Array  # by direction: after pooling with its peers
    support: Array  # by direction: the results that the mean rests on, borrowed ones included
    dispersion: Array  # a result's variance, as a share of that of a result that is 0 or 1
    response: Array  # how far the log odds of the badness move when the metric moves by one in logs

    def compute_limits(self, leeway: Array, clumping: Array) -> Array:
        """Return the limits for bets on all keys together. `leeway` is in logs of the metric's odds or amount."""
        keys = divide(sum_keys(self.count) ** 2, sum_keys(self.count**2))  # how many there are, if they were equal
        keys = np.minimum(keys, MOST_KEYS)
        variance = clumping * self.dispersion * self.mean * (1 - self.mean)
        unseen = np.maximum(FEWEST_BAD * self.dispersion - sum_keys(self.count * self.own_mean), 0)
        doubtful = self.mean + DOUBT * np.sqrt(divide(variance, (self.count + 1) * keys))
        doubtful += unseen / (sum_keys(self.count) + FEWEST_BAD)
        return np.minimum(np.maximum(tilt(self.mean, leeway * self.response), doubtful), HIGHEST_LIMIT)

    def compute_zoom(self, limits: Array) -> Array:
        """Return by how much to magnify the distances from the limits, so that steady values can be staked on."""
        deviation = np.sqrt(self.dispersion * self.mean * (1 - self.mean))
        return np.asarray(divide(limits, WIDEST_LOSS * deviation).clip(1, MOST_ZOOM))

    def compute_own_limits(self, limits: Array) -> Array:
        """Return the limits for bets that single keys out. Such bets would find the keys that were lucky at first."""
        mean = (self.own_mean * self.count + PRIOR) / (self.count + PRIOR)
        doubtful = mean + OWN_DOUBT * np.sqrt(self.dispersion * mean * (1 - mean) / (self.count + 1))
        return np.minimum(np.maximum(limits, doubtful), HIGHEST_LIMIT)


def estimate_baseline(learned: KeyTally, panel: Panel) -> Baseline:
    """Work out each key's usual badness from the results that have been learned."""
    count = learned.count
    own = divide(learned.badness, count).clip(0, 1)
    own_mean = np.array([own, 1 - own])
    dispersion = measure_dispersion(learned)
    mean, borrowed = _pool(count, own_mean, dispersion)
    # Values that vary much flatten the curve that turns them into badness.
    response = np.where(panel.is_typical, STEEPNESS * np.maximum(1 - dispersion, 0.2), 1.0)
    support = count + np.minimum(borrowed, MOST_BORROWED * count)
    return Baseline(count, own_mean, np.maximum(mean, RAREST), support, dispersion, response)


def measure_dispersion(learned: KeyTally) -> Array:
    """Return a result's variance within its key, as a share of that of a result that is 0 or 1."""
    widest = sum_keys(learned.badness * (1 - divide(learned.badness, learned.count)))
    between = sum_keys(learned.badness - learned.squares)  # 0 if every result was 0 or 1
    return (1 - divide(between, widest + TINY**0.5)).clip(TINY, 1)


def _pool(count: Array, own_mean: Array, dispersion: Array) -> tuple[Array, Array]:
    """Move each key's mean towards that of its peers, and return it with the results that it has borrowed.

    Keys borrow much if they differ no more than chance explains. So 75 cases that passed 20 times each say as much as
    one that passed 1,500 times.
    """
    overall = divide(sum_keys(count * own_mean), sum_keys(count))
    most_surprise = dispersion * (ALONE_FROM + np.log(np.maximum(sum_keys(count > 0), 1)))
    is_peer: Mask = (own_mean <= overall) | (measure_surprise(count, own_mean, overall) <= most_surprise)
    results = count * is_peer
    total = sum_keys(results)
    common = (sum_keys(results * own_mean) + PRIOR * dispersion) / (total + PRIOR * dispersion)
    chance = dispersion * common * (1 - common)
    others = sum_keys(results > 0) - 1
    differences = sum_keys(results * (own_mean - common) ** 2) - chance * others
    # The strength of a beta distribution with that mean and those differences, by the method of moments.
    borrowed = np.minimum(divide(chance * (total - others), differences) - dispersion, total).clip(0) * is_peer
    return divide(count * own_mean + borrowed * common, count + borrowed), borrowed


def measure_surprise(count: Array, mean: Array, expected: Array) -> Array:
    """Return the log of the odds against so many results of 0 or 1 having this mean, where another is expected."""
    mean, expected = mean.clip(1e-9, HIGHEST_LIMIT), expected.clip(1e-9, HIGHEST_LIMIT)
    return np.asarray(count * (mean * np.log(mean / expected) + (1 - mean) * np.log((1 - mean) / (1 - expected))))


def tilt(mean: Array, log_odds: Array | float) -> Array:
    """Return the mean whose log odds are higher by this much."""
    raised = mean * np.exp(log_odds)
    return np.asarray(raised / (1 - mean + raised))


def average_values(tally: KeyTally, weights: Array) -> float | None:
    """Return the weighted mean of one gauge's values by key. Keys with no result are left out."""
    weights = weights * (tally.count > 0)
    return float(np.average(divide(tally.value, tally.count), weights=weights)) if weights.any() else None
