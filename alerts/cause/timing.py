"""How likely each round is to be the first of a drop, so that a change can be matched to it or cleared of it."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from statistics import median

import numpy as np
from numpy.typing import NDArray

from coalmine.core.metrics import find_metric

from .scene import Course

# The share of good results that a drop turns bad.
SIZES = np.array([0.02, 0.05, 0.1, 0.2, 0.4, 0.7, 0.97])
# Traffic's level varies by itself, so a huge round proves less than its count suggests.
MOST_RESULTS_A_ROUND = 200
STEPS = np.array([0.7, 1.0, 1.4])  # the sizes that a step in an amount may have, against its size when it fired
# The share of rounds in which a step shows. A rise from a few very costly runs leaves most rounds as they were.
SHOWING = np.array([1.0, 0.5, 0.25])
WELL_KNOWN = 20  # results of a case; with fewer, some bad ones from before the alert's onset would pass for its usual
MOST_GAIN_A_ROUND = 8.0  # in logs; amounts have stray rounds, which a normal law would take for proof
LEAST_SPAN = 0.1  # of the usual time between rounds


@dataclass(frozen=True)
class Timing:
    """The odds that each round was the first of a drop."""

    ends: Sequence[datetime]  # when each round's last run started
    odds: Sequence[float]  # for each round; the likeliest has 1
    spans: Sequence[float]  # for each round, the time since the one before, against the usual; a re-run's is short

    @property
    def likeliest(self) -> int:
        """The index of the round in which the drop most likely began."""
        return int(np.argmax(np.multiply(self.odds, self.spans)))

    def find_rounds_between(self, after: datetime, by: datetime) -> range:
        """Return the rounds that may have been the first to run after a change between these two times."""
        last = bisect_left(self.ends, by)
        first = min(bisect_right(self.ends, after), last)
        return range(first, last + 1)

    def measure_fit(self, rounds: range, lag: int = 0) -> float:
        """Return the best odds among these rounds and the `lag` rounds that follow them."""
        return max(self.odds[rounds.start : rounds.stop + lag], default=0.0)

    def measure_chance(self, rounds: range) -> float:
        """Return the mean chance, for these rounds, that the drop began in one usual span of time there."""
        fitting = self.odds[rounds.start : rounds.stop]
        return float(np.mean(fitting) / np.dot(self.odds, self.spans)) if fitting and any(self.odds) else 0.0


def time_the_onset(course: Course) -> Timing:
    """Work out, from the rounds up to the alert, how likely each is to be the first of the change."""
    rounds = [each for each in course.rounds if each.first_at <= course.fired_at] or course.rounds[:1]
    healthy = sum(each.last_at < course.onset_at for each in rounds)
    keys = sorted({key for each in rounds for key in each.results})
    ends = list(np.maximum.accumulate(np.array([each.last_at for each in course.rounds], dtype=object)))
    if not keys:
        return Timing(ends, [float(place == healthy) for place in range(healthy + 1)], [1.0] * (healthy + 1))
    table = np.array([[each.results.get(key, (0, 0.0)) for key in keys] for each in rounds], dtype=float)
    # A drop that has ended is neither the usual level nor the start of this one.
    past = [place for place, each in enumerate(rounds[:-1]) if course.is_in_earlier_drop(each)]
    table[past] = 0
    counts, sums = table[..., 0], table[..., 1]
    if find_metric(course.metric).is_graded_finely:
        odds = np.array(compute_step_odds(counts, sums, healthy))
    else:
        odds = np.array(compute_onset_odds(counts, sums if course.has_risen else counts - sums, healthy))
    odds[: max(past, default=-1) + 1] = 0
    gaps = [(later.first_at - earlier.first_at).total_seconds() for earlier, later in pairwise(rounds)]
    usual = median(gaps or [0])
    spans = [1.0, *(min(max(gap / usual, LEAST_SPAN), 1) if usual else 1.0 for gap in gaps)]
    return Timing(ends, (odds / (odds.max() or 1)).tolist(), spans)


def compute_step_odds(counts: NDArray[np.float64], sums: NDArray[np.float64], healthy: int) -> list[float]:
    """Return each round's odds of being the first at an amount's new level, against the likeliest round.

    Only a step of about the size that fired is looked for, so a smaller rise before it does not pass for its onset.
    """
    usual = sums[:healthy].sum(axis=0) / np.maximum(counts[:healthy].sum(axis=0), 1)
    expected, is_known = counts @ usual, counts[:healthy].any(axis=0)
    levels = sums @ is_known / np.maximum(expected, 1e-12) - 1
    size = counts @ is_known
    earlier = levels[:healthy][size[:healthy] > 0]
    if len(earlier) < 3 or not size[healthy:].any():
        return [float(place == min(healthy, len(counts) - 1)) for place in range(len(counts))]
    showing = SHOWING.repeat(len(STEPS))[:, None]
    steps = np.tile(STEPS, len(SHOWING))[:, None] / showing * np.average(levels[healthy:], weights=size[healthy:])
    noise = max(np.mean(np.diff(earlier) ** 2) / 2, 1e-6)
    noise = noise * np.maximum(np.median(size[size > 0]) / np.maximum(size, 1), 1)  # a small round varies more
    gain = ((levels * steps - steps**2 / 2) / noise).clip(-MOST_GAIN_A_ROUND, MOST_GAIN_A_ROUND) * (size > 0)
    logs = _average_logs(_sum_onwards(np.log(1 - showing + showing * np.exp(gain)), axis=1))
    return [float(odds) for odds in np.exp(logs - logs.max())]


def compute_onset_odds(counts: NDArray[np.float64], bad: NDArray[np.float64], healthy: int) -> list[float]:
    """Return each round's odds of being the first of the drop, against the likeliest round.

    `counts` and `bad` hold the results by round and case. The first `healthy` rounds give each case's usual share of
    bad results. The drop may be spread over all cases or confined to a few; the results decide which matters.
    """
    pooled = (bad[:healthy].sum() + 0.5) / (counts[:healthy].sum() + 5)
    usual = np.clip((bad[:healthy].sum(axis=0) + pooled) / (counts[:healthy].sum(axis=0) + 1), 0.005, 0.995)
    weight = MOST_RESULTS_A_ROUND / np.maximum(MOST_RESULTS_A_ROUND, counts.sum(axis=1, keepdims=True))
    sizes = SIZES[:, None, None]
    gain = weight * (bad * np.log1p(sizes * (1 / usual - 1)) + (counts - bad) * np.log1p(-sizes))
    from_then_on = _sum_onwards(gain, axis=1)
    little = counts[:healthy].sum(axis=0) < WELL_KNOWN
    from_then_on[..., little] = _weigh_while_learning((weight * counts)[:, little], (weight * bad)[:, little], pooled)
    spread = _average_logs(from_then_on.sum(axis=2))
    struck = min(0.5, 2 / counts.shape[1])
    confined = np.logaddexp(np.log1p(-struck), np.log(struck) + _average_logs(from_then_on)).sum(axis=1)
    either = np.logaddexp(spread, confined)
    return [float(odds) for odds in np.exp(either - either.max())]


def _weigh_while_learning(counts: NDArray[np.float64], bad: NDArray[np.float64], pooled: float) -> NDArray[np.float64]:
    """Return the log odds of a drop, by size, first round and case, with the usual share from earlier rounds only."""
    usual = np.clip((bad.cumsum(axis=0) - bad + pooled) / (counts.cumsum(axis=0) - counts + 1), 0.005, 0.995)
    dropped, good = usual + SIZES[:, None, None] * (1 - usual), counts - bad
    if_dropped = _sum_onwards(bad) * np.log(dropped) + _sum_onwards(good) * np.log1p(-dropped)
    logs: NDArray[np.float64] = if_dropped - _sum_onwards(bad * np.log(usual) + good * np.log1p(-usual))
    return logs


def _sum_onwards(values: NDArray[np.float64], axis: int = 0) -> NDArray[np.float64]:
    """Return, for each round, the sum of its value and those of all later rounds."""
    return np.flip(np.flip(values, axis).cumsum(axis), axis)


def _average_logs(logs: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the log of the mean of the values whose logs are given, along the first axis."""
    mean: NDArray[np.float64] = np.logaddexp.reduce(logs, axis=0) - np.log(len(logs))
    return mean
