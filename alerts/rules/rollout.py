"""Comparing a new version with the older ones that are live beside it. This needs no baseline.

If the versions are equally good, it is chance which of a segment's runs in a round got the new one. The bet below then
gains nothing on average, however that round as a whole went.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from math import exp, log

import numpy as np

from coalmine.alerts.change import Change
from coalmine.alerts.drift.arrays import Array, Mask, divide
from coalmine.alerts.round_values import RoundValues
from coalmine.core.metrics import Metric

ODDS = 2.0  # the bet is that the new version's odds of a bad run are this much higher; it gains from about 1.45 on
MOST_GAIN = log(100)  # in one round, as for a blip
GONE_AFTER = 24  # rounds without the version, and at least
GONE_AFTER_RUNS = 200  # runs of other versions
MOST_COMPARED = 3  # of the newest versions in a round


@dataclass
class VersionComparison:
    """The evidence that one version is worse in one metric, with the sums since that evidence began to rise."""

    evidence: float = 0.0
    since: float = 0.0
    own_count: float = 0.0
    own_badness: float = 0.0
    other_count: float = 0.0
    other_badness: float = 0.0
    firing: bool = False


@dataclass
class LiveVersion:
    """A version that has had runs lately."""

    first_seen_at: float  # 0 once a person has accepted it
    rounds_absent: int = 0
    runs_absent: int = 0
    comparisons: dict[str, VersionComparison] = field(default_factory=dict)  # by metric


@dataclass
class Rollouts:
    """The state of the rule for one stream."""

    versions: dict[str, LiveVersion] = field(default_factory=dict)

    def list_firing(self) -> list[tuple[str, str]]:
        """Return each metric and version that has fired. It stays so until the version goes or proves as good."""
        versions = self.versions.items()
        return [(metric, name) for name, live in versions for metric, each in live.comparisons.items() if each.firing]

    def accept(self, version: str) -> None:
        """Stop comparing a version."""
        self.versions[version] = LiveVersion(0.0)

    def observe(
        self,
        round: RoundValues,
        weights: Array,
        metrics: Sequence[Metric],
        get_clumping: Callable[[str], float],
        allowance: float,
    ) -> Iterator[Change]:
        """Take a round, and yield the versions that are now surely worse in one of these metrics."""
        present = self._note_versions(round)
        fired = {name for _, name in self.list_firing()}
        if len(present) < 2 and fired.isdisjoint(present):
            return
        ages = np.array([self.versions[name].first_seen_at if name else np.inf for name in round.versions])
        newest = [it for it in present[-MOST_COMPARED:] if self.versions[it].first_seen_at > ages.min() or it in fired]
        _, groups = np.unique(round.keys, return_inverse=True)
        for name in newest:
            live = self.versions[name]
            is_own = np.array([version == name for version in round.versions])
            for metric in metrics:
                values = round.get_values(metric.name)
                counts = weights * (np.isfinite(values) & (is_own | (ages < live.first_seen_at)))
                badness = np.nan_to_num(values if metric.lower_is_better else 1 - values)
                comparison = live.comparisons.setdefault(metric.name, VersionComparison())
                if counts[~is_own].any():
                    log_factor = compute_log_factor(groups, is_own, counts, badness)
                elif comparison.firing:
                    log_factor = _compare_with_past(comparison, counts, badness)
                else:
                    continue
                gain = min(log_factor / get_clumping(metric.name), MOST_GAIN)
                if _advance(
                    comparison, round.at, gain, is_own, counts, badness, 1 / len(newest), len(metrics) / allowance
                ):
                    yield _describe(comparison, metric, name)

    def _note_versions(self, round: RoundValues) -> list[str]:
        """Note which versions came and went. Return those of this round, the oldest first."""
        present = set(filter(None, round.versions))
        for name in present:
            live = self.versions.setdefault(name, LiveVersion(round.at.timestamp()))
            live.rounds_absent = live.runs_absent = 0
        for name in self.versions.keys() - present:
            live = self.versions[name]
            live.rounds_absent += 1
            live.runs_absent += len(round.keys)
            if live.rounds_absent >= GONE_AFTER and live.runs_absent >= GONE_AFTER_RUNS:
                del self.versions[name]
        return sorted(present, key=lambda name: (self.versions[name].first_seen_at, name))


def compute_log_factor(groups: np.ndarray, is_own: Mask, counts: Array, badness: Array) -> float:
    """Return the log of the bet's factor: each of the version's runs against the mean of its group."""
    stakes = 1 + (ODDS - 1) * badness
    usual = divide(np.bincount(groups, counts * stakes), np.bincount(groups, counts))[groups]
    is_bet = is_own & (counts > 0)
    return float((counts[is_bet] * np.log(stakes[is_bet] / usual[is_bet])).sum())


def _compare_with_past(it: VersionComparison, counts: Array, badness: Array) -> float:
    """Return the same for a version that now has all the runs, against the level that the older ones had."""
    return float(counts @ np.log((1 + (ODDS - 1) * badness) / (1 + (ODDS - 1) * it.other_badness / it.other_count)))


def _advance(
    it: VersionComparison,
    at: datetime,
    gain: float,
    is_own: Mask,
    counts: Array,
    badness: Array,
    opened: float,
    limit: float,
) -> bool:
    """Add a round to a comparison, and say whether it fires with it."""
    if not counts[is_own].any():
        return False
    if it.evidence < 1:
        vars(it).update(vars(VersionComparison(it.evidence, at.timestamp())))
    it.own_count += float(counts[is_own].sum())
    it.own_badness += float(counts[is_own] @ badness[is_own])
    it.other_count += float(counts[~is_own].sum())
    it.other_badness += float(counts[~is_own] @ badness[~is_own])
    it.evidence = min((it.evidence + opened * (not it.firing)) * exp(gain), limit)
    fires = it.evidence >= limit and not it.firing
    it.firing = (it.firing or fires) and it.evidence >= 1
    return fires


def _describe(it: VersionComparison, metric: Metric, version: str) -> Change:
    others, own = it.other_badness / it.other_count, it.own_badness / it.own_count
    before, after = (others, own) if metric.lower_is_better else (1 - others, 1 - own)
    onset_at = datetime.fromtimestamp(it.since, UTC)
    return Change("fired", metric.name, onset_at, before, after, round(it.own_count), rule="rollout", version=version)
