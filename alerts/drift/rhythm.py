"""Traffic's daily and weekly rhythm: an hour that stood out the last two times may stand out again."""

from dataclasses import dataclass

import numpy as np

from .arrays import Array, Arrays, divide, per_gauge

DAY, WEEK = 24, 168  # hours
BLOCK = 6  # hours; thin traffic shows its rhythm only in stretches this long
HOURS = 2 * WEEK + BLOCK + 1  # two weeks, the block before them, and the present hour
LONGEST_GAP = 4 * DAY  # with no runs; after a longer one, the rhythm has to be seen again
SURE = 3.0  # standard errors by which a stretch has to stand out
# The stretches around an hour, as offsets from it. Its neighbours count, since a peak may come a little early or late.
_STRETCHES = [(-1, 0), (0, 1), (1, 2), (1 - BLOCK, 1), (0, BLOCK)]


@dataclass
class Hours(Arrays):
    """The sums of each of the last hours, with the present one last."""

    count: Array = per_gauge(width=HOURS)
    badness: Array = per_gauge(width=HOURS)
    expected: Array = per_gauge(width=HOURS)  # the badness, by the baseline of that time
    variance: Array = per_gauge(width=HOURS)

    def advance(self, hours: int) -> None:
        """Make room for a later hour."""
        self[..., :-hours] = self[..., hours:]
        self.clear((..., slice(-hours, None)))


def find_usual_shifts(hours: Hours, age: int) -> Array:
    """Return, by direction and gauge, how far the present hour usually stands out, in log odds of the badness.

    `age` is the hours since the first round. Until there have been two such hours, one is enough.
    """
    running = np.cumsum([hours.count, hours.badness, hours.expected, hours.variance], axis=-1)
    running = np.concatenate([np.zeros((*running.shape[:-1], 1)), running], axis=-1)
    usual = np.zeros((2, len(hours.count), 1))
    for period in (DAY, WEEK):
        if earlier := [_measure_prominence(running, ago, period) for ago in (period, 2 * period) if ago <= age]:
            usual = np.maximum(usual, np.min(earlier, axis=0))
    return usual


def _measure_prominence(running: Array, ago: int, period: int) -> Array:
    """Return how far the stretches around an earlier hour stood above the rest of their day or week, and below it.

    They are compared with their own period, and not with the baseline, so that a lasting rise never becomes a rhythm.
    """
    blocks = [(start, start + BLOCK) for start in range(0, period, BLOCK)]
    starts, ends = (HOURS - 1 - ago + np.array([*_STRETCHES, *blocks])).T
    count, badness, expected, variance = running[..., ends] - running[..., starts]
    usual = divide(expected, count).clip(1e-6, 1 - 1e-6)
    shift = _convert_to_log_odds((badness + usual) / (count + 1)) - _convert_to_log_odds(usual)
    error = divide(np.sqrt(np.maximum(variance, 0)), count * usual * (1 - usual))
    near, whole = slice(len(_STRETCHES)), slice(len(_STRETCHES), None)
    is_seen = count > 0.5  # what is left by subtracting running sums is never exactly 0
    prominence = shift[:, near] - _find_median(shift[:, whole], is_seen[:, whole])
    prominence *= is_seen[:, near] & (abs(prominence) > SURE * error[:, near])
    return np.asarray(np.maximum([prominence, -prominence], 0).max(axis=-1, keepdims=True))


def _find_median(values: Array, is_seen: Array) -> Array:
    """Return each row's median among the values that were seen, or 0 if none was."""
    ordered = np.sort(np.where(is_seen, values, np.inf), axis=-1)
    count = is_seen.sum(axis=-1, keepdims=True)
    middle = np.take_along_axis(ordered, np.hstack([np.maximum(count - 1, 0) // 2, count // 2]), axis=-1)
    return np.where(count > 0, middle.mean(axis=-1, keepdims=True), 0)


def _convert_to_log_odds(mean: Array) -> Array:
    mean = mean.clip(1e-6, 1 - 1e-6)
    return np.asarray(np.log(mean / (1 - mean)))
