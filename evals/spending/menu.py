"""What a run of each case costs, and how much it would tell of a drop."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from coalmine.evals.gate.pass_counts import PassCount

ASSUMED_USD = 0.10  # for a run, while no run has a known price
CHEAPEST = 0.25  # of the mean price; a case that costs less counts as this, or it would take all the chosen runs
TYPICAL_DROP = 0.09  # the share of passes that become failures, in the drop that cases are chosen for
RAREST_FAILURE = 0.02  # cases that are more reliable than this are all equally good witnesses
CRITICAL_WORTH = 2.0  # times that of the best other case
FEWEST_TO_DISMISS, LEAST_TELLING_RATE = 10, 0.1


class TrackRecord(NamedTuple):
    """How one case has fared while all was well."""

    task_id: str
    passes: PassCount
    usd: float | None  # the mean cost of its latest runs
    critical: bool = False
    ungraded: int = 0  # runs that neither passed nor failed


class Menu:
    """An agent's cases, each with its pass rate, its price and its worth."""

    def __init__(self, records: Sequence[TrackRecord]) -> None:
        self.records = records
        self.task_ids = [record.task_id for record in records]
        known = [record.usd for record in records if record.usd is not None]
        self.is_priced = bool(known)
        usual = fmean(known) if known else ASSUMED_USD
        self.prices = {record.task_id: usual if record.usd is None else record.usd for record in records}

    def price(self, task_ids: Iterable[str]) -> float:
        """Return what one run of each of these cases is expected to cost."""
        return sum(self.prices[task_id] for task_id in task_ids)

    @cached_property
    def rates(self) -> NDArray[np.float64]:
        """Each case's pass rate. It is moved towards the suite's, as far as chance explains how the cases differ."""
        passed, n = np.array([record.passes for record in self.records], float).reshape(-1, 2).T
        overall = (passed.sum() + 0.5) / (n.sum() + 1)
        chance = overall * (1 - overall)
        others = max(np.count_nonzero(n) - 1, 1)
        differences = ((passed - n * overall) ** 2 / np.maximum(n, 1)).sum() - chance * others
        borrowed = max(chance * (n.sum() - others) / max(differences, 1e-9) - 1, 0.1)
        return np.asarray((passed + borrowed * overall) / (n + borrowed))

    @cached_property
    def shares(self) -> NDArray[np.float64]:
        """Each case's share of the chosen runs, which grows with the evidence that a dollar buys."""
        prices = np.array([self.prices[task_id] for task_id in self.task_ids])
        prices = np.maximum(prices, CHEAPEST * prices.mean()) if prices.any() else np.ones(len(prices))
        # A run that cannot be graded tells nothing.
        graded = np.array([(each.passes.n + 1) / (each.passes.n + each.ungraded + 1) for each in self.records])
        # Squared, so that most runs go to the best third of an uneven suite. The others still have their turn.
        worth = _measure_evidence(self.rates) ** 2 * graded / prices
        worth = np.where([record.critical for record in self.records], CRITICAL_WORTH * worth.max(), worth)
        return np.asarray(worth / worth.sum())

    def choose(self, count: int, rng: np.random.Generator) -> list[str]:
        """Draw cases by their shares, in random order. The draws are evenly spaced, so few cases are repeated."""
        order = rng.permutation(len(self.task_ids))
        places = np.searchsorted(np.cumsum(self.shares[order]), (rng.random() + np.arange(count)) / max(count, 1))
        return [self.task_ids[index] for index in rng.permutation(order[places.clip(max=len(order) - 1)])]

    def list_by_worth(self) -> list[str]:
        """Return the cases, with those that tell most for their cost first."""
        return [self.task_ids[index] for index in np.argsort(-self.shares, kind="stable")]

    def list_untelling(self) -> list[str]:
        """Return the cases that cannot show a drop, because they hardly ever pass or cannot be graded."""
        runs = ((each, each.passes.n + each.ungraded) for each in self.records)
        return [
            each.task_id for each, n in runs if n >= FEWEST_TO_DISMISS and each.passes.passed < LEAST_TELLING_RATE * n
        ]


def _measure_evidence(rates: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the mean log likelihood ratio that one run gives after a typical drop: the Kullback-Leibler divergence."""
    before = rates.clip(1e-3, 1 - RAREST_FAILURE)
    after = before * (1 - TYPICAL_DROP)
    return np.asarray(after * np.log(after / before) + (1 - after) * np.log((1 - after) / (1 - before)))
