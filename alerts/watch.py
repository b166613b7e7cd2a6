"""The whole decision for one stream of an agent's rounds: which metrics changed, and what to run again."""

import sys
from collections.abc import Collection, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from math import inf
from typing import Any, Literal, NamedTuple

import numpy as np

from coalmine.core.metrics import BEHAVIOUR_PREFIX, TOOL_USE_PREFIX, Metric, find_metric
from coalmine.core.outline import TOOL_ERRORS, TOOL_PREFIX

from .alert import Rule
from .change import Change
from .cycles import Cycle
from .drift.arrays import Array, Mask
from .drift.detector import Batch, Detector
from .drift.first_format import upgrade_detector
from .drift.memory import DetectorState
from .edits import Edits
from .news import News
from .parties import Parties
from .reach import Reach, find_reach
from .round_values import RoundValues
from .rules.limits import Limit, Streak, check_limit
from .rules.outage import Outage
from .rules.rollout import Rollouts
from .tools import Tools

# Traffic's judge verdicts and senders' scores arrive after its runs, so they are a stream of their own.
Stream = Literal["canary", "traffic", "verdicts"]
SHARES: dict[Stream, float] = {"canary": 4, "traffic": 2, "verdicts": 1}
# Of a stream's false pages. These rules meet strong evidence or none, so a small share hardly slows them.
OUTAGE_SHARE, ROLLOUT_SHARE = 0.04, 0.04

MOST_RERUNS = 6  # after one scheduled round
# Re-runs cost money, so a doubt that lasts gets only so many, and then one for every few scheduled rounds.
MOST_RERUNS_IN_ALL, ROUNDS_A_RERUN = 48, 8
MOST_LOOKS = 2  # later rounds that one alarming round may ask for
MOST_REPEATS = 10  # of one case in a re-run
# How far a recovery must have got, from 0 to 1, before re-runs are spent on it. Those of a few cases are cheap.
HOPEFUL_FOR_FEW, HOPEFUL_FOR_ALL = 0.08, 0.3


def compute_allowance(
    false_pages_per_year: float, interval: timedelta, stream: Stream, active: Collection[Stream]
) -> float:
    """Return the false pages that one round of a stream may cost.

    The active streams share the year's false pages. Their shares add up however the streams depend on each other.
    """
    share = SHARES[stream] / sum(SHARES[each] for each in {stream, *active})
    return spread_over_year(false_pages_per_year * share, interval)


def spread_over_year(false_pages_per_year: float, interval: timedelta) -> float:
    """Return one round's part of a year's false pages. However rare rounds are, it is at most one in twenty."""
    return min(false_pages_per_year * (interval / timedelta(days=365)), 0.05)


class Trouble(NamedTuple):
    """What may be firing in a stream."""

    rule: Rule
    metric: str  # its name, which for a tool's errors holds the tool
    version: str = ""  # of a rollout


class Firing(NamedTuple):
    """How a trouble stands."""

    is_recovering: bool = False
    fall_times: Sequence[datetime] = ()  # of drift: when each of its open falls fired


@dataclass(frozen=True)
class Decision:
    """What a watch concludes from one round."""

    changes: Sequence[Change] = ()
    rerun: tuple[str, ...] = ()  # the keys to run again at once, each as often as it is listed
    firing: Mapping[Trouble, Firing] = field(default_factory=dict)
    alarming: bool = False  # so bad that it is a blip or else an incident, which only a later round can tell
    doubt: float = 0.0  # as in `Detector.doubt`; under a canary budget, it decides on bursts
    suspects: tuple[str, ...] = ()  # the keys that look broken by themselves; only a canary budget asks for them


@dataclass
class WatchState:
    """All that a watch remembers. An empty one has seen nothing."""

    detector: DetectorState = field(default_factory=DetectorState)
    streaks: dict[str, Streak] = field(default_factory=dict)  # by limit
    crashing: Outage = field(default_factory=lambda: Outage(assumed=0.02, half_is_enough=True))
    failing: Outage = field(default_factory=lambda: Outage(assumed=1.0, half_is_enough=False))
    outage: str | None = None  # the metric that it fired on
    rollouts: Rollouts = field(default_factory=Rollouts)
    edits: Edits = field(default_factory=Edits)
    news: News = field(default_factory=News)
    parties: Parties = field(default_factory=Parties)
    tools: Tools = field(default_factory=Tools)
    fired_at: float = 0.0  # the time of the last round that fired anything
    suite: list[str] = field(default_factory=list)  # the keys of the last scheduled round of canaries
    open_pass: Cycle = field(default_factory=Cycle)  # the open cycle, under the key that it is stored by
    reruns: int = 0  # since that round
    recent_reruns: float = 0.0  # those that scheduled rounds have not yet made up for


def upgrade_first_state(old: dict[str, Any]) -> dict[str, Any]:
    """Return the JSON of a `WatchState` for that of the first release."""
    edits = {name: old[name] for name in ("hashes", "graders", "configured", "absent", "unproven") if name in old}
    rest = {name: value for name, value in old.items() if name not in edits}
    return rest | {"edits": edits, "detector": upgrade_detector(old.get("detector", {}))}


class Watch:
    """The detector and the plain rules for one stream of one agent, with all that they remember."""

    def __init__(
        self,
        stream: Stream,
        protected: Sequence[Metric],
        limits: Sequence[Limit] = (),
        state: WatchState | None = None,
        *,
        behaviour: bool = False,
        has_budget: bool = False,
    ) -> None:
        self.stream, self._limits, self._behaviour = stream, limits, behaviour
        self._has_budget = has_budget
        self._protected = {metric.name: metric for metric in protected}
        self._state = state = deepcopy(state or WatchState())
        state.streaks = {limit.name: state.streaks.get(limit.name, Streak()) for limit in limits}
        self.detector = Detector(self._find_watched, state.detector, is_traffic=stream != "canary")

    def _find_watched(self, name: str) -> Metric | None:
        """Return the metric of this name, if the detector is to watch it."""
        if name.startswith((BEHAVIOUR_PREFIX, TOOL_USE_PREFIX)):
            return find_metric(name) if self._behaviour else None
        if name.startswith(TOOL_PREFIX):
            return find_metric(name) if TOOL_ERRORS in self._protected else None
        return None if name == TOOL_ERRORS else self._protected.get(name)

    def dump_state(self) -> WatchState:
        """Return all that the watch remembers, to be stored."""
        return replace(self._state, detector=self.detector.dump_state())

    def observe(self, round: RoundValues, allowance: float) -> Decision:
        """Take the next round, which has at least one run."""
        state = self._state
        reach = find_reach(round, state.suite)
        if round.own_keys:
            self._note_round(round)
        # Canaries are our own, and each is a trial by itself.
        has_parties = self.stream != "canary" and round.parties
        weights = state.parties.weigh(round.parties) if has_parties else np.ones(len(round.keys))
        # Runs from before an alert fired cannot show that it is over, so what is firing does not see them.
        hidden_from = self._find_firing() if round.at.timestamp() < state.fired_at else {}

        changes = self._follow_edits(round)
        can_show_outage = not reach.is_partial and (reach.can_begin_outage or state.outage)
        if can_show_outage and self.stream != "verdicts" and all(each.rule != "outage" for each in hidden_from):
            changes += self._check_outage(round, weights, allowance * OUTAGE_SHARE)
        down = self._list_down(reach.least_surprise)
        # An outage is one alert, not one for each metric, and is never learned as normal.
        if not (down and (state.outage or not self.detector.is_watching)):
            batch = self._make_batch(round, weights, reach.is_partial, hidden_from)
            changes += self.detector.update(batch, allowance * (1 - OUTAGE_SHARE - ROLLOUT_SHARE))
            changes += self._check_rollouts(round, weights, allowance * ROLLOUT_SHARE)
        changes += self._check_limits(round, reach, hidden_from)

        if any(change.kind == "fired" for change in changes):
            state.fired_at = max(state.fired_at, round.at.timestamp())
        firing, is_canary = self._find_firing(), self.stream == "canary"
        doubt = self.detector.doubt if is_canary and not down else 0.0
        suspects = tuple(sorted(self.detector.find_blamed_keys())) if is_canary and self._has_budget else ()
        return Decision(changes, self._choose_reruns(firing, doubt), firing, self._is_alarming(down), doubt, suspects)

    def accept(
        self,
        rule: Rule,
        name: str,
        since: datetime | None = None,
        until: datetime | None = None,
        keys: Sequence[str] = (),
    ) -> None:
        """Take the present level as normal. A plain limit stays quiet until it is kept and then broken again.

        `name` is the metric or, for a rollout, the version. The times are as in `Detector.accept`. For canaries, a
        rollout is a deploy's test, of which the watch has no fall to keep: it learns those `keys` afresh, or else all.
        """
        if rule == "drift":
            self.detector.accept(name, since, until)
        elif rule == "rollout" and self.stream == "canary":
            moved = [each.name for each in self.detector.metrics if each.of_failures or each.grader]
            at = datetime.fromtimestamp(self._state.fired_at, UTC)
            self.detector.forget(at, dict.fromkeys(keys or self._state.edits.absent, moved))
        elif rule == "rollout":
            self._state.rollouts.accept(name)
        elif rule == "outage":
            self._state.crashing.start_afresh()
            self._state.failing.start_afresh()
            self._state.outage = None
            for each in self.detector.metrics:
                self.detector.accept(each.name)

    def _note_round(self, round: RoundValues) -> None:
        """Count the re-runs, and note which cases the suite has."""
        state = self._state
        state.reruns = state.reruns + 1 if round.rerun else 0
        state.recent_reruns = max(state.recent_reruns + (1 if round.rerun else -1 / ROUNDS_A_RERUN), 0)
        if self.stream == "canary" and (suite := round.suite or (() if round.rerun else round.own_keys)):
            state.suite = list(suite)

    def _list_down(self, least_surprise: float = -inf) -> list[Outage]:
        """Return the outage rules that the latest runs look bad to. One that has not fired must be this surprised."""
        outages = (self._state.crashing, self._state.failing)
        return [each for each in outages if each.down and (each.firing or each.surprise >= least_surprise)]

    def _make_batch(self, round: RoundValues, weights: Array, partial: bool, hidden_from: Collection[Trouble]) -> Batch:
        """Return what the detector is shown of a round."""
        state = self._state
        if displaced := state.tools.note(round.outlines):
            self.detector.drop(metrics=displaced)
        values = {**round.values, **state.tools.collect_values(round.outlines)}
        for trouble in hidden_from:
            if trouble.rule == "drift":
                values.pop(trouble.metric, None)
        changed_at = state.news.note(round.at, filter(None, {*round.versions, *round.models}))
        is_news = state.news.was_rare
        return Batch(round.at, round.keys, values, weights, round.rerun, partial, changed_at, is_news, round.suite)

    def _follow_edits(self, round: RoundValues) -> list[Change]:
        """Start afresh wherever a case or a grader has changed, so that no edit pages."""
        state = self._state
        edited, metrics = state.edits.note(round), self.detector.metrics
        # Nothing else would ever clear the suspicion or the alert of a broken case that has left the suite.
        removed = (
            edited.removed & self.detector.find_blamed_keys() if edited.removed and self.stream == "canary" else ()
        )
        afresh: dict[str, list[str]] = {}
        if regraded := [each.name for each in metrics if any(map(each.depends_on, edited.graders))]:
            afresh = dict.fromkeys(state.edits.absent, regraded)
        if keys := {*edited.keys, *removed, *edited.forgotten}:
            afresh |= {key: [each.name for each in metrics] for key in keys}
        if (edited.keys or regraded) and not state.failing.firing:
            state.failing.start_afresh()
        changes = self.detector.forget(round.at, afresh) if afresh else []
        if edited.forgotten:
            self.detector.drop(keys=edited.forgotten)
        return changes

    def _check_outage(self, round: RoundValues, weights: Array, allowance: float) -> list[Change]:
        """Pass a round to the two outage rules, for crashes and for failures. Together they fire one alert."""
        state = self._state
        errors, timeouts, passed = map(round.get_values, ("errors", "timeouts", "pass_rate"))
        ended = errors + timeouts
        # A new case that crashes says nothing of the agent, while there are others to go by.
        if unproven := set(state.edits.unproven):
            proven = np.array([key not in unproven for key in round.keys])
            state.edits.prove(round.select_keys(ended == 0))
            ended = np.where(proven, ended, np.nan) if proven.any() else ended
        kinds: list[tuple[Outage, Mask, Mask]] = [(state.crashing, ended > 0, ended >= 0)]
        if "pass_rate" in self._protected:
            kinds.append((state.failing, passed == 0, passed >= 0))

        changes = []
        for outage, bad, known in kinds:
            bad_runs, runs = float(weights @ bad), float(weights @ known)
            # One long session can fill two quiet rounds with failures, so runs that come in clumps have to prove more.
            metric = "errors" if outage is state.crashing else "pass_rate"
            clumping = self.detector.get_clumping(metric) if bad_runs else 1  # a round with no bad run fires nothing
            chance = max((allowance / 2) ** clumping, sys.float_info.min)
            is_flapping = bool(bad_runs) and not self.detector.flapping.isdisjoint(("pass_rate", "errors", "timeouts"))
            event = outage.update(round.at.timestamp(), bad_runs, runs, chance, is_flapping=is_flapping)
            if event == "fired" and not state.outage:
                mostly = "timeouts" if np.nansum(timeouts) > np.nansum(errors) else "errors"
                state.outage = mostly if outage is state.crashing or state.crashing.down else "pass_rate"
                shown = state.crashing if state.crashing.down else outage
                changes.append(_describe_outage(state.outage, shown, bad, round))
        if state.outage and not (state.crashing.firing or state.failing.firing):
            changes.append(Change("resolved", state.outage, round.at, rule="outage"))
            state.outage = None
        return changes

    def _check_rollouts(self, round: RoundValues, weights: Array, allowance: float) -> list[Change]:
        """Compare the versions that serve traffic side by side. A case of a round of canaries has only one."""
        if self.stream == "canary":
            return []
        shares = [each for each in self._protected.values() if not each.unit.is_amount and each.name != TOOL_ERRORS]
        return list(self._state.rollouts.observe(round, weights, shares, self.detector.get_clumping, allowance))

    def _check_limits(self, round: RoundValues, reach: Reach, hidden_from: Collection[Trouble]) -> list[Change]:
        """Pass a round to the floors and ceilings, which go by the mean of the whole suite, and to the cap on a run."""
        changes = []
        whole = round if reach.mean_counts == "alone" else None
        if reach.mean_counts == "in a cycle" and self._limits:
            whole = self._state.open_pass.add(round, {limit.metric for limit in self._limits})
        for limit in self._limits:
            shown = round if limit.rule == "runaway" else whole
            is_hidden = Trouble(limit.rule, limit.metric) in hidden_from
            if shown and not is_hidden and (change := check_limit(limit, self._state.streaks[limit.name], shown)):
                changes.append(change)
        return changes

    def _is_alarming(self, down: Sequence[Outage]) -> bool:
        """Say whether the last round or two were very bad, and no outage has fired yet."""
        streaks = [len(outage.streak) for outage in down]
        return not self._state.outage and 0 < max([self.detector.blips, *streaks]) <= MOST_LOOKS

    def _find_firing(self) -> dict[Trouble, Firing]:
        """Return each trouble that is firing."""
        state, firing = self._state, {}
        for name in self.detector.firing:
            progress, _ = self.detector.get_recovery(name)
            firing[Trouble("drift", name)] = Firing(progress > 0, self.detector.list_fall_times(name))
        for name, version in state.rollouts.list_firing():
            if name in self._protected:
                firing[Trouble("rollout", name, version)] = Firing()
        for limit in self._limits:
            if (streak := state.streaks[limit.name]).firing:
                firing[Trouble(limit.rule, limit.metric)] = Firing(streak.rounds > 0)
        if state.outage:
            firing[Trouble("outage", state.outage)] = Firing(not self._list_down())
        return firing

    def _choose_reruns(self, firing: Mapping[Trouble, Firing], doubt: float) -> tuple[str, ...]:
        """Return the cases to run again at once: all of them, just the few that broke, or none.

        Re-runs settle a suspicion, or confirm a recovery.
        """
        state = self._state
        is_spent = state.reruns >= MOST_RERUNS or state.recent_reruns >= MOST_RERUNS_IN_ALL
        if self.stream != "canary" or is_spent or self._list_down():
            return ()
        everything = tuple(state.suite)
        limit_kept = any(it.is_recovering and trouble.rule in ("floor", "ceiling") for trouble, it in firing.items())
        outage_over = any(outage.firing and outage.streak for outage in (state.crashing, state.failing))
        if doubt >= 1 or limit_kept or outage_over:
            return everything
        few: dict[str, None] = {}
        for name in sorted(self.detector.firing - self.detector.flapping):
            progress, keys = self.detector.get_recovery(name)
            if keys and len(keys) <= len(set(everything)) / 3 and progress >= HOPEFUL_FOR_FEW:
                few |= dict.fromkeys(key for key in keys if key in everything)
            elif progress >= HOPEFUL_FOR_ALL:
                return everything
        return tuple(few) * min(MOST_REPEATS, len(everything) // max(len(few), 1))


def _describe_outage(metric: str, outage: Outage, bad: Mask, values: RoundValues) -> Change:
    runs = sum(each.runs for each in outage.streak)
    before = outage.bad / outage.runs if outage.runs else None
    after = sum(each.bad for each in outage.streak) / runs
    if metric == "pass_rate":
        before = None if before is None else 1 - before
        after = 1 - after
    onset = datetime.fromtimestamp(outage.streak[0].time, UTC)
    return Change("fired", metric, onset, before, after, round(runs), values.select_keys(bad), "outage")
