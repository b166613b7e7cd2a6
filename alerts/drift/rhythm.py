"""Traffic's daily and weekly rhythm: an hour that stood out the last two times, or on most days, may do so again."""

from dataclasses import dataclass

import numpy as np

from .arrays import TINY, Array, Arrays, divide, per_gauge

DAY, WEEK = 24, 168  # hours
BLOCK = 6  # hours; thin traffic shows its rhythm only in stretches this long
HOURS = 2 * WEEK + BLOCK + 1  # two weeks, the block before them, and the present hour
LONGEST_GAP = 4 * DAY  # with no runs; after a longer one, the rhythm has to be seen again
SURE = 3.0  # standard errors by which a stretch has to stand out
MEDIAN_ERROR = 1.25  # the standard error of a median, as a multiple of that of a mean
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
    if age >= DAY:
        days = _measure_prominence(running, DAY, min(age // DAY, WEEK // DAY))
        usual = np.maximum(_find_least_of_last_two(*days), _find_typical(*days))
    if age >= WEEK:
        usual = np.maximum(usual, _find_least_of_last_two(*_measure_prominence(running, WEEK, min(age // WEEK, 2))))
    return usual


def _find_least_of_last_two(prominence: Array, certainty: Array) -> Array:
    """Return how far the hour stood out both last times, where that was beyond chance each time."""
    clear = (prominence * (certainty > SURE))[:, :, :2]
    return np.asarray(clear.max(axis=-1).min(axis=-1, keepdims=True))


def _find_typical(prominence: Array, certainty: Array) -> Array:
    """Return how far the hour stood out on most days. Together they can show what is too faint on any one."""
    days = prominence.shape[2]
    prominence, certainty = (np.sort(values, axis=2)[:, :, (days - 1) // 2] for values in (prominence, certainty))
    is_clear = certainty > SURE * min(1, MEDIAN_ERROR / days**0.5)
    return np.asarray((prominence * is_clear).max(axis=-1, keepdims=True))


def _measure_prominence(running: Array, period: int, times: int) -> tuple[Array, Array]:
    """Return how far the present hour stood out in each of the last periods, in log odds and in standard errors.

    The axes are direction, gauge, period (the latest first) and stretch. A stretch is compared with the rest of its own
    day or week, and not with the baseline, so that a lasting rise never becomes a rhythm.
    """
    blocks = [(start, start + BLOCK) for start in range(0, period, BLOCK)]
    then = HOURS - 1 - period * np.arange(1, times + 1).reshape(-1, 1)
    starts, ends = np.array([*_STRETCHES, *blocks]).T
    count, badness, expected, variance = running[..., then + ends] - running[..., then + starts]
    usual = divide(expected, count).clip(1e-6, 1 - 1e-6)
    shift = _convert_to_log_odds((badness + usual) / (count + 1)) - _convert_to_log_odds(usual)
    error = divide(np.sqrt(np.maximum(variance, 0)), count * usual * (1 - usual))
    near, whole = slice(len(_STRETCHES)), slice(len(_STRETCHES), None)
    is_seen = count > 0.5  # what is left by subtracting running sums is never exactly 0
    above = (shift[..., near] - _find_median(shift[..., whole], is_seen[..., whole])) * is_seen[..., near]
    prominence = np.maximum([above, -above], 0)
    return prominence, prominence / (error[..., near] + TINY)


def _find_median(values: Array, is_seen: Array) -> Array:
    """Return each row's median among the values that were seen, or 0 if none was."""
    ordered = np.sort(np.where(is_seen, values, np.inf), axis=-1)
    count = is_seen.sum(axis=-1, keepdims=True)
    middle = np.take_along_axis(ordered, np.concatenate([np.maximum(count - 1, 0) // 2, count // 2], axis=-1), axis=-1)
    return np.where(count > 0, middle.mean(axis=-1, keepdims=True), 0)


def _convert_to_log_odds(mean: Array) -> Array:
    mean = mean.clip(1e-6, 1 - 1e-6)
    return np.asarray(np.log(mean / (1 - mean)))
