"""Noticing when metrics leave their learned baselines, and when they come back."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

import numpy as np

from coalmine.alerts.change import Change
from coalmine.core.metrics import Metric

from . import bank, learning, rhythm
from .arrays import BETTER, WORSE, Array, Axes, Mask, arrange, divide, name_arrays, pack, unpack
from .baseline import Baseline, average_values, estimate_baseline, tilt
from .conclusions import Conclusions
from .gauges import KeyTally, Panel, list_gauges
from .margins import Margins, Moment, choose_margins
from .memory import DetectorState, Memory

WARM = 20  # results of a key, after which it no longer counts as learning
EARLY = 3  # a case is watched from here on, within wide limits, so that a large drop is not learned as normal
# The evidence that is worth a re-run, in the gauge with the largest share of the false pages. A healthy one has this
# much in under 1% of its rounds. Others need more in proportion, or an agent with many tools would always be suspect.
SUSPICION = 100.0
SOLO_BOOST = 1 / bank.SOLO_WEIGHT  # the bets on one key start small, so their evidence is worth a re-run sooner
NOTICES_PER_PAGE = 2.0  # the false notices of behaviour that are allowed for each false page
REMEMBERED_ROUNDS = 500  # an onset is put no further back
KEPT_OF_FIRST_SWING = 0.04  # traffic's first weekend passes for a swing, so the second week soon overrules the first
NEWS_LASTS = timedelta(days=1)

FindMetric = Callable[[str], Metric | None]  # the metric of a name, if it is to be watched


@dataclass(frozen=True)
class Batch:
    """One round's results."""

    at: datetime
    keys: Sequence[str]  # of each result: a case, a segment or an anchor
    values: Mapping[str, Array]  # by metric, a value for each result; NaN where it is missing
    weights: Array | None = None  # what each result counts for, if not 1
    rerun: bool = False  # it opens no new bets, so it uses none of the false pages
    partial: bool = False  # it re-ran chosen keys, so it can show their recovery and nothing else
    changed_at: datetime | None = None  # when a version or a model last changed
    is_news: bool = False  # whether that was a rare event
    suite: Sequence[str] = ()  # all the keys, if the round holds only some of them


def compute_thresholds(panel: Panel, allowance: float) -> Array:
    """Return the evidence at which each gauge fires. For those that page, the inverses sum to the allowance."""
    for_each_direction = np.where(panel.pages, 1, NOTICES_PER_PAGE / 2)
    return np.asarray(1 / (allowance * panel.shares * for_each_direction))


class Detector:
    """The detector of drift in the metrics of one stream. It compares results with earlier ones of the same key."""

    def __init__(
        self, find_metric: FindMetric, state: DetectorState | None = None, *, warm: int = WARM, is_traffic: bool = False
    ) -> None:
        self._find_metric, self._warm, self._is_traffic = find_metric, warm, is_traffic
        self._early = warm if is_traffic else min(warm, EARLY)
        state = state or DetectorState()
        self._state = replace(state, times=list(state.times), arrays="")
        metrics = dict.fromkeys(name.partition(" ")[2] for name in state.gauges)
        self._arrange(list(metrics), state.keys, unpack(state.arrays) if state.arrays else {})

    def dump_state(self) -> DetectorState:
        """Return all that the detector remembers, to be stored."""
        return replace(self._state, times=list(self._state.times), arrays=pack(name_arrays(self._memory)))

    def update(self, batch: Batch, allowance: float) -> list[Change]:
        """Take a round, and return the changes that it shows. `allowance` is the false pages that it may cost."""
        self._make_room(batch)
        self._was_bet_on[:] = False
        if not (self._panel.gauges and len(batch.keys)):
            return []
        memory, panel = self._memory, self._panel
        results, moment = self._tally(batch), self._advance_clock(batch)
        changes = self._conclusions.follow_recoveries(batch.at, results, moment.elapsed)
        if batch.partial:
            return changes

        baseline = estimate_baseline(memory.learned, panel)
        is_watched = baseline.count >= self._early
        margins = choose_margins(memory, panel, baseline, moment)
        is_blip = self._bet(results * is_watched, baseline, margins, batch)
        thresholds = compute_thresholds(panel, allowance)
        evidence = self._weigh_evidence(thresholds)
        lesson = learning.Lesson(results, baseline, is_watched, margins, evidence, is_blip, moment)
        learning.learn(memory, panel, lesson, self._warm)

        for direction, row, _ in np.argwhere(evidence >= thresholds).tolist():
            normal = baseline.compute_limits(margins.normal_leeway, margins.clumping) * is_watched
            # Traffic and amounts get better by themselves, so a daily deploy says nothing about them.
            is_telling = batch.is_news or not (self._is_traffic or panel.is_amount[row])
            changed_at = batch.changed_at if is_telling else None
            changes += self._conclusions.conclude(direction, row, normal[direction, row], batch.at, changed_at)
        return changes

    def _make_room(self, batch: Batch) -> None:
        """Add the keys that are new, and the gauges of the metrics that have their first values."""
        known = self._metrics
        fresh = (name for name in batch.values.keys() - known.keys() if self._find_metric(name))
        metrics = sorted(name for name in fresh if np.isfinite(batch.values[name]).any())
        keys = [key for key in dict.fromkeys(batch.keys) if key not in self._columns]
        if metrics or keys:
            self._arrange([*known, *metrics], [*self._columns, *keys], name_arrays(self._memory))

    def _arrange(self, metrics: Sequence[str], keys: Sequence[str], arrays: Mapping[str, Array]) -> None:
        """Lay the memory out for these metrics and keys, with what the arrays hold about them."""
        self._metrics = {name: metric for name in metrics if (metric := self._find_metric(name))}
        self._panel = Panel([gauge for metric in self._metrics.values() for gauge in list_gauges(metric)])
        self._columns = {key: column for column, key in enumerate(keys)}
        state, gauges = self._state, [gauge.name for gauge in self._panel.gauges]
        self._memory = arrange(Memory, Axes(gauges, keys), arrays, Axes(state.gauges, state.keys))
        state.gauges, state.keys = gauges, list(keys)
        self._was_bet_on = np.zeros((len(gauges), len(keys)), bool)  # in the last round
        self._conclusions = Conclusions(self._memory, self._panel, state)

    def _tally(self, batch: Batch) -> KeyTally:
        missing = np.full(len(batch.keys), np.nan)
        values = np.array([batch.values.get(gauge.metric.name, missing) for gauge in self._panel.gauges], float)
        weights = np.ones(len(batch.keys)) if batch.weights is None else batch.weights
        return self._panel.tally(self._memory.reference, [self._columns[key] for key in batch.keys], values, weights)

    def _advance_clock(self, batch: Batch) -> Moment:
        """Note the round's time, and return where it stands."""
        state, time = self._state, batch.at.timestamp()
        elapsed = max(time - state.times[-1], 0) if state.times else 0.0
        if not batch.partial:
            state.times = [*state.times[1 - REMEMBERED_ROUNDS :], time]
            state.present_keys = list(dict.fromkeys(batch.suite or batch.keys))
        passed = max(int(time // 3600) - state.hour, 0)
        state.began_at = time if passed > rhythm.LONGEST_GAP else min(state.began_at or time, time)
        state.hour += passed
        age = state.hour - int(state.began_at // 3600)
        if self._is_traffic and passed:
            self._memory.hours.advance(min(passed, rhythm.HOURS))
            self._memory.usual_shift[:] = rhythm.find_usual_shifts(self._memory.hours, age)
            if age - passed <= rhythm.WEEK < age:
                self._memory.variation.fade_swing(KEPT_OF_FIRST_SWING)
        follows_news = batch.is_news and batch.changed_at is not None and batch.at - batch.changed_at < NEWS_LASTS
        return Moment(elapsed, age if self._is_traffic else None, follows_news)

    def _bet(self, watched: KeyTally, baseline: Baseline, margins: Margins, batch: Batch) -> Mask:
        """Settle the round's bets. Return the gauges for which it was a blip, in either direction."""
        memory, panel = self._memory, self._panel
        limits = tilt(baseline.compute_limits(margins.leeway, margins.clumping), memory.usual_shift)
        terms = bank.Terms(
            limit=limits,
            own_limit=baseline.compute_own_limits(limits),
            vagueness=baseline.dispersion / (baseline.support + 1),
            singles_out=panel.pages & ~panel.is_mean,
            clumping=margins.clumping,
            blip_rate=np.where(panel.is_amount & ~panel.wanders, bank.AMOUNT_BLIP_RATE, bank.BLIP_RATE),
            is_small=bool(batch.suite),
        )
        opening = 0.0 if batch.rerun else 1.0
        results = watched.mirror().magnify(limits, np.where(panel.is_typical, baseline.compute_zoom(limits), 1))
        factors = bank.compute_factors(results, terms, memory.solo_bets)
        betting = (watched.count > 0) & (limits < bank.HOPELESS)
        self._was_bet_on = betting[WORSE]
        bank.settle(memory.suite_bets, memory.solo_bets, factors, betting, opening, margins.most_gain)
        memory.blips[:] = (memory.blips + 1) * factors.is_blip[WORSE]
        memory.is_patient[:] = margins.is_patient
        return np.asarray(factors.is_blip.any(axis=0))

    def _weigh_evidence(self, thresholds: Array) -> Array:
        """Return the total evidence by direction and gauge, and note how suspicious it is."""
        memory, panel = self._memory, self._panel
        # A gauge that fell gets better by recovering. And if a broken agent's cost were adopted, its repair would page.
        is_void = panel.extend_to_metrics(memory.depth > 0) | learning.find_misleading(memory, panel)
        if is_void.any():
            for bets in (memory.suite_bets, memory.solo_bets):
                bets.clear((slice(None), BETTER, is_void[:, 0]))
        if memory.flaps.any():  # its bad rounds keep coming, and are no further fall
            memory.suite_bets.clear((bank.FLAPPING, WORSE, memory.flaps[:, 0]))
        evidence = bank.sum_evidence(memory.suite_bets, memory.solo_bets)
        if (evidence[BETTER] > 2 * thresholds).any():  # an improvement may wait for weeks, and must then fade quickly
            kept = np.minimum(2 * thresholds / np.maximum(evidence, 1), 1)
            memory.suite_bets *= kept
            memory.solo_bets *= kept
        enough = np.minimum(SUSPICION / panel.relative_shares, thresholds / 4)  # a slow schedule has low thresholds
        memory.suspicion[:] = evidence / enough
        return evidence

    def accept(self, metric: str, since: datetime | None = None, until: datetime | None = None) -> None:
        """Take the present level of a metric as normal. Falls that fired before `since`, or from `until`, stay open."""
        for row in self._panel.find_rows(metric):
            self._conclusions.accept(row, since.timestamp() if since else 0, until.timestamp() if until else np.inf)

    def forget(self, at: datetime, edited: Mapping[str, Collection[str]]) -> list[Change]:
        """Start afresh on these keys, each for these metrics. A fall that rested on them alone is resolved."""
        changes = []
        for row, gauge in enumerate(self._panel.gauges):
            keys = (key for key, metrics in edited.items() if gauge.metric.name in metrics)
            if columns := [self._columns[key] for key in keys if key in self._columns]:
                changes += self._conclusions.forget(at, row, columns)
        return changes

    def drop(self, keys: Collection[str] = (), metrics: Collection[str] = ()) -> None:
        """Remove all that is known of these keys and metrics."""
        kept = [name for name in self._metrics if name not in metrics]
        self._arrange(kept, [key for key in self._columns if key not in keys], name_arrays(self._memory))

    @property
    def metrics(self) -> list[Metric]:
        """The metrics that have had values."""
        return list(self._metrics.values())

    def _name_metrics(self, chosen: Mask) -> set[str]:
        return {self._panel.gauges[row].metric.name for row in np.flatnonzero(chosen & self._panel.pages).tolist()}

    @property
    def firing(self) -> set[str]:
        """The metrics that have fallen and not yet recovered."""
        return self._name_metrics(self._memory.depth > 0)

    @property
    def flapping(self) -> set[str]:
        """The firing metrics whose bad rounds came and went. Only time can show that they have recovered."""
        return self._name_metrics(self._memory.flaps)

    @property
    def suspicious(self) -> set[str]:
        """The metrics that look worse than their baseline, but not yet beyond doubt."""
        return self._name_metrics((self._memory.suspicion[WORSE] >= 1) | (self._memory.blips > 0))

    @property
    def doubt(self) -> float:
        """The most evidence that a re-run could settle, as a share of what makes a metric suspicious.

        Evidence against a single key counts for more, while that key has results. After a very bad round a re-run would
        fall in the same blip, so the detector waits for the next round.
        """
        memory = self._memory
        bets = memory.suite_bets, memory.solo_bets
        by_key = memory.solo_bets.evidence.sum(axis=0) * self._was_bet_on
        alone = divide(by_key.max(axis=-1, keepdims=True, initial=0), bank.sum_evidence(*bets))
        doubt = memory.suspicion * np.maximum(1 - bank.measure_flapping(*bets), SOLO_BOOST * alone)
        is_open = self._panel.pages & (memory.is_patient == 0)
        return 0.0 if self.blips else float((doubt[WORSE] * is_open).max(initial=0))

    @property
    def blips(self) -> int:
        """The very bad rounds in a row, up to the last one."""
        return int((self._memory.blips * (self._panel.pages & (self._memory.is_patient == 0))).max(initial=0))

    @property
    def is_watching(self) -> bool:
        """Whether any key is watched for a drop yet."""
        return bool((self._memory.learned.count >= self._early).any())

    def get_recovery(self, metric: str) -> tuple[float, tuple[str, ...]]:
        """Return how far a metric's latest fall has recovered, from 0 to 1, and the keys that it is confined to."""
        return self._conclusions.get_recovery(self._panel.find_rows(metric))

    def find_blamed_keys(self) -> set[str]:
        """Return the keys that an open fall is confined to, or that are suspicious by themselves."""
        is_suspect = (self._memory.solo_bets.evidence[:, WORSE].sum(axis=0) >= 1).any(axis=0)
        suspects = {key for key, column in self._columns.items() if is_suspect[column]}
        return suspects.union(*(self.get_recovery(name)[1] for name in self.firing))

    def list_fall_times(self, metric: str) -> list[datetime]:
        """Return when each of a metric's open falls fired, the oldest first."""
        times = self._memory.falls.fired_at[:, self._panel.find_rows(metric)]
        return [datetime.fromtimestamp(time, UTC) for time in np.unique(times[times > 0])]

    def get_clumping(self, metric: str) -> float:
        """Return how many of a metric's results say as much as one independent result. Canaries' are taken as such."""
        if not self._is_traffic:
            return 1.0
        clumping = self._memory.variation.estimate_clumping(has_long_tail=np.True_)
        return float(clumping[self._panel.find_rows(metric)].max(initial=1))

    def get_baseline(self, metric: str) -> float | None:
        """Return the metric's normal level, or None if nothing has been learned."""
        for row in self._panel.find_rows(metric):
            normal = self._conclusions.get_normal(row)
            return average_values(normal, normal.count if self._is_traffic else np.ones(len(normal.count)))
        return None

    def count_results_to_learn(self, metric: str) -> int:
        """Count the further results that each key needs, until half of the last round's keys have their baseline."""
        for row in self._panel.find_rows(metric):
            counts = self._conclusions.get_normal(row).count + self._memory.reference.count[row]
            present = [self._columns[key] for key in self._state.present_keys if key in self._columns]
            known = np.sort((counts + self._memory.pending.count[row])[present or ...])
            return max(0, self._warm - int(known[len(known) // 2])) if len(known) else self._warm
        return self._warm
