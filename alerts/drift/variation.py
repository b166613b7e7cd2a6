"""How much rounds really vary, beyond the chance of their single results.

Runs that share a session, a busy provider or a mix of requests are not independent. What they share within a round is
*clumping*, which makes each result count for less. What lasts from round to round is *swing*, which widens the limits.
"""

from dataclasses import dataclass

import numpy as np

from .arrays import Array, Arrays, Mask, divide, per_gauge, sum_keys

# Rounds. A slow swing is faint in neighbouring rounds, and a quick one averages out over many. The first must be 1.
HORIZONS = (1, 8, 32)
SURE = 2.0  # standard errors that are taken off the swing, so that an agent without one gets no wider limits by chance
# A round that is more standard deviations out counts as only so far. Traffic's long sessions lie far out, and have
# to be seen as they are. Canaries have none, and their blips should not slow the bets.
WIDEST, WIDEST_IN_TRAFFIC = 4.0, 10.0
TAIL = 2.0  # a few sessions are very long, so clumps do more harm to a bet than their variance says
REMEMBERED = 3000  # rounds; a month of the default schedule
# A hosted model's latency swings by this much, in logs. It is assumed until about so many rounds have said otherwise.
WANDER, WANDER_ROUNDS = 0.35, 64
_KEPT = 1 - 1 / np.array(HORIZONS, float).reshape(-1, 1, 1)


@dataclass
class Residual(Arrays):
    """How far some rounds lay from the baseline, for each gauge."""

    excess: Array = per_gauge()  # the badness above what was expected
    slope: Array = per_gauge()  # the excess that a shift of 1 in log odds would give
    variance: Array = per_gauge()  # of the excess, if results were independent


@dataclass
class Variation(Arrays):
    """The sums from which clumping and swing are estimated."""

    rounds: Array = per_gauge()
    variance: Array = per_gauge()  # of the steps from round to round, if results were independent
    squares: Array = per_gauge()  # of those steps; a lasting change is only one step, so it is not taken for clumping
    fourths: Array = per_gauge()
    echo: Array = per_gauge(len(HORIZONS))  # each round's excess, times that of the rounds before it
    echo_squares: Array = per_gauge(len(HORIZONS))
    echo_slopes: Array = per_gauge(len(HORIZONS))

    def estimate_clumping(self, has_long_tail: Mask | np.bool_) -> Array:
        """Return the factor by which rounds vary more than independent results would, with room for long tails."""
        ratio = divide(self.squares - np.sqrt(2 * self.fourths), self.variance)  # less what one stray round could add
        return np.asarray(1 + np.where(has_long_tail, TAIL, 1) * np.maximum(ratio - 1, 0))

    def estimate_swing(self) -> Array:
        """Return the standard deviation of the level that neighbouring rounds share, in log odds of the badness."""
        variance = divide(self.echo - SURE * np.sqrt(self.echo_squares), self.echo_slopes)
        return np.asarray(np.sqrt(np.maximum(variance.max(axis=0), 0)))

    def assume_wander(self, swing: Array) -> Array:
        """Blend a measured swing, in logs of an amount, with what is usual for a provider's latency."""
        doubt = WANDER_ROUNDS / (WANDER_ROUNDS + self.rounds)
        return np.asarray(np.sqrt(swing**2 + (doubt * WANDER) ** 2))

    def fade_swing(self, kept: float) -> None:
        """Keep the estimate of the swing, but give it only this share of its weight against later rounds."""
        self.echo *= kept
        self.echo_slopes *= kept
        self.echo_squares *= kept**2

    def forget_oldest(self) -> None:
        """Let the sums fade, once they hold more than is remembered."""
        self *= REMEMBERED / np.maximum(self.rounds, REMEMBERED)


def measure_residual(count: Array, badness: Array, mean: Array, floored_mean: Array, dispersion: Array) -> Residual:
    """Compare a round's results with each key's mean."""
    slope = sum_keys(count * floored_mean * (1 - floored_mean))
    return Residual(sum_keys(badness - count * mean), slope, slope * dispersion)


def compare_with_recent(residual: Residual, recent: Residual, widest: Array, is_blip: Mask) -> Variation:
    """Return what one round adds to the variation, and add the round to the `recent` ones of each horizon.

    `widest` caps the excess. A blip counts towards clumping, since a long session that goes badly looks like one.
    It is no swing.
    """
    excess = np.minimum(np.maximum(residual.excess, -widest), widest)
    last = recent[0]
    both = residual.slope + last.slope
    own_share, last_share = divide(last.slope, both), divide(residual.slope, both)  # they cancel a shared level
    squares = (excess * own_share - last.excess * last_share) ** 2
    variance = residual.variance * own_share**2 + last.variance * last_share**2
    echo, slopes = excess * recent.excess * ~is_blip, residual.slope * recent.slope * ~is_blip
    recent *= np.where(residual.slope > 0, _KEPT, 1)
    recent += Residual(excess, residual.slope, residual.variance)
    return Variation(np.sign(residual.slope), variance, squares, squares**2, echo, echo**2, slopes)
