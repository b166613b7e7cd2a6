"""A bank of bets that a gauge has moved: a weighted sum of Shiryaev-Roberts statistics.

Each result multiplies a bet by `1 + slope * (badness - limit)`. While results stay within their limits, no bet gains on
average, so the total grows by at most 1 a round. Paging when it reaches A gives at most one false page in A rounds.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .arrays import TINY, WORSE, Array, Arrays, Mask, divide, per_gauge, per_key, sum_keys
from .gauges import KeyTally

# A stake of s suits a drop that turns that share of the good results bad. Neighbours are 2.5 times apart or less,
# so that one of them always has nine tenths of the best stake's gain.
CAREFUL_STAKES, BOLD_STAKES, SOLO_STAKES = (0.03, 0.08, 0.2), (0.3, 0.55, 0.9), (0.45, 0.9)
ODDS_RISES = (0.5, 1.5)  # for a drop that falls on the keys that were flaky already
BLIP_RATE = 0.01  # of very bad rounds in a healthy agent; so one round multiplies the evidence by 100 at most
AMOUNT_BLIP_RATE = 0.003  # what makes calls fail for a while seldom makes them dear
FLAP_RATE = 0.25  # of very bad rounds in an agent that is down now and then
# For any one bet in one round. With many runs, a mild or narrow blip gets past the guard, which goes by the bold bet.
MOST_GAIN = 10_000.0
FOLLOWING = 0.003  # the stake on a key with no evidence against it, in the bet that follows such evidence
# No bet is opened that a key is worse, if its limit is this high. It could hardly lose, and would pile up suspicion.
HOPELESS = np.array([0.98, np.inf]).reshape(-1, 1, 1)
# What a scheduled round leaves of the evidence, by direction. A bet that hardly loses, or that has no results, would
# otherwise pile up suspicion for ever. A slow improvement matters less than a slow decline.
KEPT = (0.997, 0.98)

# The weight with which each bet on all keys is opened. The bets on single keys have the rest.
WEIGHTS = {
    "careful 0.03": 0.08,
    "careful 0.08": 0.2,
    "careful 0.2": 0.12,
    "odds 0.5": 0.06,
    "odds 1.5": 0.09,
    "bold": 0.18,
    "flapping": 0.05,
    "following": 0.1,
}
SOLO_WEIGHT = 1 - sum(WEIGHTS.values())
FLAPPING = list(WEIGHTS).index("flapping")
_WEIGHTS = np.array(list(WEIGHTS.values())).reshape(-1, 1, 1, 1)
_LOG_KEPT = np.log(KEPT).reshape(-1, 1, 1)
_CAREFUL, _BOLD, _SOLO, _ODDS = (
    np.array(each).reshape(-1, 1, 1, 1) for each in (CAREFUL_STAKES, BOLD_STAKES, SOLO_STAKES, ODDS_RISES)
)


@dataclass
class SuiteBets(Arrays):
    """The bets on all keys together, by bet and direction."""

    evidence: Array = per_gauge(len(WEIGHTS), 2)
    age: Array = per_gauge(len(WEIGHTS), 2)  # the evidence, weighted by the rounds since each part was opened


@dataclass
class SoloBets(Arrays):
    """The bets on each key alone, by stake and direction."""

    evidence: Array = per_key(len(SOLO_STAKES), 2)
    age: Array = per_key(len(SOLO_STAKES), 2)


class Terms(NamedTuple):
    """The terms on which a round's bets are made, by direction, gauge and key."""

    limit: Array
    own_limit: Array  # for the bets that single keys out
    vagueness: Array  # how far a limit may be off by chance; staking by the limit alone would favour the lucky keys
    singles_out: Mask  # by gauge: whether one key alone may raise an alert
    clumping: Array  # by gauge: how many results say as much as one independent result
    blip_rate: Array  # by gauge
    is_small: bool = False  # whether the round holds only a few of the keys


class Factors(NamedTuple):
    """The logs of what one round multiplies the bets by."""

    suite: Array
    solo: Array
    is_blip: Mask  # by direction and gauge: whether the round was very bad by itself


def compute_factors(results: KeyTally, terms: Terms, solo: SoloBets) -> Factors:
    """Settle every bet on one round. `results` is mirrored, and holds only the keys that are watched."""
    limit, own_limit = terms.limit, terms.own_limit
    padded = limit + terms.vagueness
    pooled_slopes = np.concatenate([_CAREFUL / padded, _ODDS / (1 + _ODDS * limit), _BOLD / padded])
    pooled = sum_keys(_sum_log_factors(results, pooled_slopes, limit)) / terms.clumping
    steady, boldest = pooled[: -len(_BOLD)], pooled[-len(_BOLD) :]
    bold = np.logaddexp.reduce(boldest, axis=0) - np.log(len(_BOLD))

    lead = FOLLOWING * (1 + solo.evidence[0] * sum_keys(results.count > 0) / SOLO_WEIGHT)
    own_slopes = np.concatenate([_SOLO / own_limit, [0.5 * lead / ((1 + lead) * own_limit)]])
    own = np.where(terms.singles_out, _sum_log_factors(results, own_slopes, own_limit) / terms.clumping, -np.inf)
    single, following = own[:-1], sum_keys(own[-1])

    # A healthy agent has blips too. The guard divides by how well "a blip, or else normal" explains the round.
    guard = np.maximum(_mix(bold, terms.blip_rate), 0)
    if terms.is_small:  # each of many small rounds would pay for the doubt, so only a very bad one is held back
        guard = np.maximum(bold + np.log(terms.blip_rate), 0)
    is_blip = np.maximum(bold, steady.max(axis=0)) > -np.log(terms.blip_rate)
    is_blip |= single.max(axis=0).max(axis=-1, keepdims=True) > np.log(MOST_GAIN)
    suite = np.concatenate([steady, [bold, _mix(bold, FLAP_RATE), following]])
    return Factors(suite - guard, single - guard, is_blip)


def _sum_log_factors(results: KeyTally, slope: Array, limit: Array) -> Array:
    """Return, for each key, the log of the product of its results' factors.

    Only sums are known, so it takes the worst results that have those sums: some at 0, and the rest equal. That is
    exact for one result, for equal ones, and for those that are 0 or 1.
    """
    high = divide(results.squares, results.badness + TINY)
    highs = np.minimum(divide(results.badness, high), results.count)
    loss = slope * limit
    return np.asarray((results.count - highs) * np.log1p(-loss) + highs * np.log1p(slope * high - loss))


def _mix(log_factor: Array, rate: Array | float) -> Array:
    """Return the log factor of a bet that is made in this share of the rounds."""
    return np.asarray(np.logaddexp(np.log1p(-rate), log_factor + np.log(rate)))


def settle(suite: SuiteBets, solo: SoloBets, factors: Factors, betting: Mask, opening: float, most: Array) -> None:
    """Open new bets with a total weight of `opening` on each gauge that has results, and apply a round's factors.

    `betting` says which keys to bet on. `most` is the log of the most that a gauge's bets may gain.
    """
    keys = sum_keys(betting)
    fading = _LOG_KEPT * opening
    gain = np.minimum(factors.suite, most) + fading
    gain[FLAPPING] *= opening  # a re-run falls in the same good or bad minutes as its round
    _grow(suite, _WEIGHTS * ((keys > 0) * opening), gain)
    solo_weights = divide(betting * (opening * SOLO_WEIGHT / len(SOLO_STAKES)), keys)
    _grow(solo, solo_weights, np.minimum(factors.solo, most) + fading)


def _grow(bets: SuiteBets | SoloBets, opened: Array, log_factor: Array) -> None:
    bets.evidence += opened
    bets.age += bets.evidence
    bets *= np.exp(np.maximum(log_factor, -100))


def sum_evidence(suite: SuiteBets, solo: SoloBets) -> Array:
    """Return the total evidence, by direction and gauge."""
    return np.asarray(suite.evidence.sum(axis=0) + sum_keys(solo.evidence.sum(axis=0)))


def measure_flapping(suite: SuiteBets, solo: SoloBets) -> Array:
    """Return the share of the evidence that the bet on flapping holds, by direction and gauge."""
    return divide(suite.evidence[FLAPPING], sum_evidence(suite, solo))


def measure_streaks(solo: SoloBets, keys: Array) -> Array:
    """Return what the boldest bet that each key is worse has gained, beyond the weight that was put into it."""
    evidence = solo.evidence[-1, WORSE]
    rounds = divide(solo.age[-1, WORSE], evidence)
    return divide(evidence * keys * len(SOLO_STAKES), rounds * SOLO_WEIGHT)


def estimate_rounds_since_onset(suite: SuiteBets, solo: SoloBets) -> int:
    """Estimate how many rounds ago one gauge began to move in one direction.

    It is the mean age of the bets, weighted by their evidence. The last bet is left out, since it follows the others.
    """
    evidence = suite.evidence[:-1].sum() + solo.evidence.sum()
    return max(1, round(float(divide(suite.age[:-1].sum() + solo.age.sum(), evidence))))
