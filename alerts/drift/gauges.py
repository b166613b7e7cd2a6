"""Gauges: the ways in which a metric's values become badness, a number from 0 to 1."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import log
from typing import Literal

import numpy as np

from coalmine.core.metrics import Metric

from .arrays import TINY, Array, Arrays, Mask, divide, per_key

# How false pages are shared out; the rest have 1. Failures matter most, timeouts are rare, and cost has two gauges.
WEIGHTS = {"pass_rate": 6.0, "timeouts": 2.0, "cost": 2.0}
LEAST_LEEWAY = log(1.05)  # in odds; without it, enough runs would page for a score of 0.900 that became 0.899
LEAST_RISE = log(1.01)  # the same for an amount whose `min_change` is 0
REFERENCE_SIZE = 10  # values; a rough scale is enough, since the baseline is then learned on that scale
STEEPNESS = 2  # about as telling as logs for values that vary threefold
LONGEST_TAIL = 50  # times the usual value; one run counts as no more in the mean

Scale = Literal["share", "typical", "mean"]


@dataclass(frozen=True)
class Gauge:
    """One way of looking at a metric.

    A `share` is badness as it stands. An amount's `typical` badness is one half at its key's usual value, and is hardly
    moved by rare huge values. Its `mean` badness is in proportion to the value, so it is moved by just those.
    """

    metric: Metric
    scale: Scale

    @property
    def name(self) -> str:
        """The name under which the gauge's memory is stored."""
        return f"{self.scale} {self.metric.name}"


def list_gauges(metric: Metric) -> list[Gauge]:
    """Return the gauges on one metric."""
    if not metric.unit.is_amount:
        return [Gauge(metric, "share")]
    return [Gauge(metric, "typical"), *([Gauge(metric, "mean")] if metric.adds_up else [])]


@dataclass
class KeyTally(Arrays):
    """The sums of some results, for each gauge and key."""

    count: Array = per_key()
    badness: Array = per_key()
    squares: Array = per_key()  # of the badness
    value: Array = per_key()  # in the metric's own unit

    def mirror(self) -> "KeyTally":
        """Return the tally for both directions. Seen from the better side, a good result is a bad one."""
        goodness = np.maximum(self.count - self.badness, 0)
        squares = np.maximum(goodness - self.badness + self.squares, 0)
        return KeyTally(self.count, np.array([self.badness, goodness]), np.array([self.squares, squares]), self.value)

    def magnify(self, centre: Array, zoom: Array) -> "KeyTally":
        """Return the tally with each distance from the centre multiplied. The badness may then pass 1, but not 0."""
        mean = divide(self.badness, self.count)
        spread = np.maximum(self.squares - self.badness * mean, 0)
        mean = np.maximum(centre + (mean - centre) * zoom, 0)
        return KeyTally(self.count, self.count * mean, self.count * mean**2 + spread * zoom**2, self.value)


@dataclass
class Reference(Arrays):
    """The first values of an amount, which set the scale of its badness for each key."""

    count: Array = per_key()
    roots: Array = per_key()  # the sum of square roots, which allows zeros and is little moved by one huge value

    @property
    def usual(self) -> Array:
        """The usual value of each key."""
        return divide(self.roots, self.count) ** 2


class Panel:
    """Gauges side by side. Each array has a row for each gauge."""

    def __init__(self, gauges: Sequence[Gauge]) -> None:
        def tabulate(values: Sequence[object]) -> Array:
            return np.array(values, float).reshape(-1, 1)

        metrics = [gauge.metric for gauge in gauges]
        self.gauges = gauges
        self.is_amount = tabulate([gauge.scale != "share" for gauge in gauges]) > 0
        self.is_mean = tabulate([gauge.scale == "mean" for gauge in gauges]) > 0
        self.is_typical = self.is_amount & ~self.is_mean
        self.pages = tabulate([not metric.is_behaviour for metric in metrics]) > 0
        self.wanders = tabulate([metric.wanders for metric in metrics]) > 0
        self.least_leeway = tabulate([np.log1p(metric.min_change) for metric in metrics])
        self.least_leeway = np.maximum(self.least_leeway, np.where(self.is_amount, LEAST_RISE, LEAST_LEEWAY))
        self.same_metric = np.array([[one.name == other.name for other in metrics] for one in metrics], float)
        self.steadiest_rows = [self.find_rows(metric.name)[0] for metric in metrics]  # the first gauge on its metric
        self.shares = tabulate(share_out(metrics))
        self.relative_shares = compare_shares(self.shares, self.pages)
        self._is_flipped = tabulate([not metric.lower_is_better for metric in metrics]) > 0

    def find_rows(self, metric: str) -> list[int]:
        """Return the rows of a metric's gauges."""
        return [row for row, gauge in enumerate(self.gauges) if gauge.metric.name == metric]

    def extend_to_metrics(self, chosen: Mask) -> Mask:
        """Add to the chosen gauges the other gauges on their metrics."""
        return np.asarray(self.same_metric @ chosen > 0)

    def measure_badness(self, values: Array, usual: Array) -> Array:
        """Return the badness of each value. `usual` is the usual value of each one's key."""
        ratio = np.minimum(divide(values, usual), 1 / TINY)
        steep = ratio**STEEPNESS
        amount = np.where(self.is_mean, ratio / LONGEST_TAIL, steep / (1 + steep))
        share = np.where(self._is_flipped, 1 - values, values)
        return np.asarray(np.where(self.is_amount, amount, share).clip(0, 1))

    def tally(self, reference: Reference, columns: Sequence[int], values: Array, weights: Array) -> KeyTally:
        """Sum a round's results by key. A value that is missing, or that goes to the reference, is left out."""
        places = np.arange(len(values))[:, None] * reference.count.shape[-1] + columns

        def sum_by_key(per_result: Array) -> Array:
            sums = np.bincount(places.ravel(), per_result.ravel(), reference.count.size)
            return sums.reshape(reference.count.shape).astype(float, copy=False)

        count = np.isfinite(values) * weights
        values = np.where(count > 0, np.maximum(values, 0), 0)
        is_early = (self.is_amount & (reference.count < REFERENCE_SIZE)).take(places)
        badness = self.measure_badness(values, reference.usual.take(places))
        if is_early.any():
            reference += Reference(sum_by_key(count * is_early), sum_by_key(count * is_early * np.sqrt(values)))
            count = count * ~is_early
        weighted = count * badness
        return KeyTally(*map(sum_by_key, (count, weighted, weighted * badness, count * values)))


def share_out(metrics: Sequence[Metric]) -> list[float]:
    """Return each gauge's share of the false alerts, given its metric. Pages' shares sum to 1, and so do notices'.

    The gauges of one family, such as the error rates of all tools, split that family's weight evenly.
    """
    weights = [WEIGHTS.get(one.family, 1.0) / sum(other.family == one.family for other in metrics) for one in metrics]
    totals = {False: 0.0, True: 0.0}
    for metric, weight in zip(metrics, weights, strict=True):
        totals[metric.is_behaviour] += weight
    return [weight / totals[metric.is_behaviour] for metric, weight in zip(metrics, weights, strict=True)]


def compare_shares(shares: Array, pages: Mask) -> Array:
    """Return each gauge's share of the false pages against the largest. A gauge that never pages gets 1."""
    return np.where(pages, divide(shares, shares[pages].max(initial=0)), 1)
