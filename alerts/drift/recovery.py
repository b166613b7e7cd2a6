"""Falls that have fired, and whether they are over: a CUSUM of "normal" against "half as bad as it has been"."""

from dataclasses import dataclass

import numpy as np

from .arrays import Array, Arrays, per_gauge, per_key
from .baseline import HIGHEST_LIMIT, tilt
from .damage import Damage
from .gauges import KeyTally

DEEPEST = 3  # falls of one gauge that are followed apart; any further one counts as part of the last
PROOF = float(np.log(10_000))  # so that about one alert in a thousand resolves during a week of being broken
MOST_PROOF_A_ROUND = 0.6 * PROOF  # one good round, however large, is not enough
CALM_SECONDS = 6 * 3600  # the least that a fall takes to recover, if its bad rounds came and went
LEAST_DAMAGE = float(np.log(1.1))  # in odds; without it an alert whose damage has averaged away could never resolve
NEARLY_WELL, MOST_LEFT = float(np.log(1.2)), 0.25  # in odds, and as a share of the damage; the less of the two counts
STILL_BAD, LOOKS_WELL = 3.0, 1.0  # standard errors of the results since the recovery began; between them, wait


@dataclass
class Fall(Arrays):
    """What is kept of a fall while it is open. A gauge with no such fall has zeros."""

    fired_at: Array = per_gauge()
    proof: Array = per_gauge()  # of its recovery
    flaps: Array = per_gauge()  # 1 if it was made of very bad rounds with good ones between them
    dispersion: Array = per_gauge()  # as in `Baseline`; the larger of that before and that since the onset
    limit: Array = per_key()  # that a recovery has to reach; 0 for a key that was not watched
    # The baseline of the keys that fell, which comes back when it is over.
    normal_count: Array = per_key()
    normal_badness: Array = per_key()
    normal_squares: Array = per_key()
    normal_value: Array = per_key()
    # The results since the onset. The latest wait in `hope` while they look well, so as not to dilute the damage.
    damage_count: Array = per_key()
    damage_badness: Array = per_key()
    hope_count: Array = per_key()
    hope_badness: Array = per_key()
    hope_seconds: Array = per_gauge()

    @property
    def normal(self) -> KeyTally:
        """The baseline from before the fall."""
        return KeyTally(self.normal_count, self.normal_badness, self.normal_squares, self.normal_value)

    @property
    def damage(self) -> Damage:
        """The results of one gauge's fall, beside their old limits."""
        return Damage(self.damage_count, self.damage_badness, self.limit, self.dispersion.item()).select(self.limit > 0)


def relax(damage: Damage, min_change: float) -> Array:
    """Return the limits that a recovery has to reach. A level that would hardly page should not hold an alert open.

    A `min_change` has given the limits such room already.
    """
    room = max(NEARLY_WELL - np.log1p(min_change), 0)
    return np.minimum(tilt(damage.limit, room), damage.limit + damage.estimate_rises() * MOST_LEFT)


def advance(fall: Fall, results: KeyTally, clumping: float, trough: float, elapsed: float) -> bool:
    """Add a round's results to one gauge's fall, and say whether it is over.

    `trough` is how much better than normal this hour usually is, in log odds. That must not pass for a recovery.
    `elapsed` is the seconds since the round before.
    """
    noise = fall.dispersion.item() * clumping
    is_watched = fall.limit > 0
    count, badness = results.count * is_watched, results.badness * is_watched
    limit = fall.limit.clip(1e-9, HIGHEST_LIMIT)
    halfway = 1 - np.sqrt((1 - limit) * np.maximum(1 - limit - fall.damage.estimate_rises(), 0))
    halfway = np.minimum(np.maximum(halfway, tilt(limit, LEAST_DAMAGE)), HIGHEST_LIMIT)
    well, ill = tilt(limit, -trough), tilt(halfway, -trough)
    gains = badness * np.log(well / ill) + (count - badness) * np.log((1 - well) / (1 - ill))
    gain = gains[fall.damage.find_confined() or ...].sum()  # healthy keys cannot speak for a broken one that is absent
    fall.proof[:] = np.minimum(fall.proof + min(gain / noise, MOST_PROOF_A_ROUND), PROOF)
    fall.hope_seconds += elapsed
    fall.hope_count += count
    fall.hope_badness += badness

    hope = Damage(fall.hope_count, fall.hope_badness, limit, noise)
    if fall.proof[0] <= 0:
        _give_up_hope(fall, keeps_damage=True)
    elif fall.proof[0] < PROOF:
        return False
    elif hope.measure_excess() >= STILL_BAD or hope.find_confined():
        _give_up_hope(fall, keeps_damage=False)  # it is better than it was, but not well
    elif fall.hope_seconds[0] >= CALM_SECONDS * fall.flaps[0]:
        return hope.measure_excess() < LOOKS_WELL and not hope.find_damaged()
    return False


def _give_up_hope(fall: Fall, *, keeps_damage: bool) -> None:
    fall.damage_count[:] = fall.damage_count * keeps_damage + fall.hope_count
    fall.damage_badness[:] = fall.damage_badness * keeps_damage + fall.hope_badness
    fall.hope_count[:] = fall.hope_badness[:] = fall.hope_seconds[:] = fall.proof[:] = 0
