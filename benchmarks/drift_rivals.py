"""What the drift benchmark compares with: fixed thresholds, tuned windows and the oracle.

Each sees one figure a round, such as the number of failures, in arrays of runs by rounds.
"""

import numpy as np


def window(figures, width):
    sums = figures.cumsum(axis=-1, dtype=float)
    return sums - np.pad(sums, ((0, 0), (width, 0)))[:, :-width]


def pages(over, calm):
    """For each run. A page covers an excursion, which ends after `calm` rounds under the threshold."""
    return (over & (np.roll(window(over, calm), 1, axis=-1) == 0)).sum(axis=-1)


def tuned(statistic, calm):
    """The lowest threshold that pages at most once in each healthy year, on average."""
    low, high = np.median(statistic), statistic.max() + 1e-9
    for _ in range(16):
        middle = (low + high) / 2
        low, high = (middle, high) if pages(statistic >= middle, calm).mean() > 1 else (low, middle)
    return high


def cusum(log_ratios):
    sums = log_ratios.cumsum(axis=-1, dtype=float)
    return sums - np.minimum(np.minimum.accumulate(sums, axis=-1), 0)


def delays(over, history):
    """Rounds from the change to the first page, which is infinite for a miss."""
    after = over[:, history:]
    return np.where(after.any(axis=-1), after.argmax(axis=-1) + 1, np.inf)
