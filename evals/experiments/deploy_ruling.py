"""Whether a deploy made the agent worse.

Every case runs once. A case that has only failed is then tried again, until it passes or counts as broken. After that,
waves of the most telling cases run until a drop is clear or is ruled out.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from math import log
from typing import Literal, NamedTuple

import numpy as np

from coalmine.core.words import MOST_NAMED, format_count, quote
from coalmine.evals.gate.pass_counts import (
    FEWEST_TRIALS,
    PassCount,
    compute_chance_of_failures,
    compute_log_odds_of_drop,
    count_tries_to_break,
)
from coalmine.evals.spending.menu import TYPICAL_DROP, Menu

DeployVerdict = Literal["pending", "ok", "regression", "unmeasured"]

MOST_RUNS = 150  # or two runs of each case, if that is more
WAVE_RUNS = 20
BY_CHANCE = 0.002  # at each look; failures come in whole numbers, so all looks together stay under 1%
LOOKS_WORSE = 0.05  # when the runs are used up, a result this unlikely is not called ok
RULED_OUT = log(0.025)  # the odds of a typical drop


class DeployRun(NamedTuple):
    """One run after the deploy."""

    task_id: str
    passed: bool | None  # None if it could not be graded, or was of another version
    is_retry: bool = False  # it ran because the case had failed, so it says nothing of the suite


class Wave(NamedTuple):
    """The runs to make next."""

    task_ids: list[str]
    is_retry: bool = False


class Ruling(NamedTuple):
    """What the runs so far show."""

    verdict: DeployVerdict
    reason: str
    cases: Sequence[str] = ()  # those that got worse, the worst first
    before: float | None = None  # the pass rate that the baseline gives for these runs
    after: float | None = None
    n: int = 0


class DeployTest:
    """The runs after a deploy, beside the baseline from before it."""

    def __init__(self, menu: Menu, outcomes: Sequence[DeployRun]) -> None:
        self._menu, self._outcomes = menu, outcomes
        self._before = {each.task_id: each.passes for each in menu.records if each.passes.n >= FEWEST_TRIALS}
        self._all = _count_passes(outcomes)
        planned = _count_passes(each for each in outcomes if not each.is_retry)
        self._planned = {task_id: now for task_id, now in planned.items() if task_id in self._before}
        self._pairs = [(self._before[task_id], now) for task_id, now in self._planned.items()]
        self._runs_left = max(MOST_RUNS, 2 * len(menu.task_ids)) - len(outcomes)

    def plan_wave(self, rng: np.random.Generator) -> Wave:
        """Return the runs to make while the verdict is pending."""
        tried = {each.task_id for each in self._outcomes}
        if untried := [task_id for task_id in self._menu.list_by_worth() if task_id not in tried]:
            return Wave(untried)
        if doubtful := [task_id for task_id, left in self._count_tries_left().items() for _ in range(min(left, 2))]:
            return Wave(doubtful[: self._runs_left], is_retry=True)
        return Wave(self._menu.choose(min(WAVE_RUNS, self._runs_left), rng))

    def rule(self, stopped_by: str | None = None) -> Ruling:
        """Return the verdict. `stopped_by` says why no more runs can be made, and then it is never pending."""
        cases, tries_left = len(self._menu.task_ids), self._count_tries_left()
        if 2 * len(self._before) < max(cases, 1):
            lack = f"only {len(self._before)} of {format_count(cases, 'case')} had {FEWEST_TRIALS} graded runs"
            return Ruling("unmeasured", f"there is no baseline yet: {lack} before the deploy")
        if not any(before.passed for before in self._before.values()):
            return Ruling("unmeasured", "no case passed before the deploy, so nothing could get worse")
        if broken := [task_id for task_id, left in tries_left.items() if left <= 0]:
            return self._describe_broken(broken)
        chance = compute_chance_of_failures(self._pairs)
        if chance <= BY_CHANCE:
            return self._describe_suite("regression", "{figures}")

        tried = {each.task_id for each in self._outcomes}
        untried = sum(task_id not in tried for task_id in self._menu.task_ids)
        unseen = [task_id for task_id, before in self._before.items() if before.passed and task_id not in self._all]
        if not untried and 2 * len(unseen) > len(self._before):
            return Ruling("unmeasured", f"{len(unseen)} of {format_count(cases, 'case')} could not be graded")
        is_ruled_out = compute_log_odds_of_drop(self._pairs, TYPICAL_DROP) <= RULED_OUT
        is_complete = not untried and not tries_left
        if not (is_complete and is_ruled_out):
            if stopped_by:
                return self._describe_suite("unmeasured", f"{stopped_by}; " + "{figures}")
            if untried or self._runs_left > 0:
                return self._describe_suite("pending", "{figures}")
            if tries_left or chance <= LOOKS_WORSE:
                return self._describe_suite("unmeasured", "it looks worse, but that may be chance: {figures}")
        left_out = len(unseen) + cases - len(self._before)
        remarks = [
            *([] if is_ruled_out else ["no case broke, but the cases vary too much to rule out a drop of 8 points"]),
            *([f"{format_count(left_out, 'case')} had no baseline or no grade"] if left_out else []),
        ]
        return self._describe_suite("ok", "; ".join(["{figures}", *remarks]))

    def _count_tries_left(self) -> dict[str, int]:
        """Return, for each case that used to pass and has now only failed, the failures that it is from broken."""
        left = {}
        for task_id, now in self._all.items():
            if now.passed or not (before := self._before.get(task_id)):
                continue
            # A short record without a failure may be luck, so one failure is assumed.
            if needed := count_tries_to_break(PassCount(before.passed, max(before.n, before.passed + 1))):
                left[task_id] = needed - now.n
        return left

    def _describe_broken(self, broken: Sequence[str]) -> Ruling:
        passed, n = map(sum, zip(*(self._before[task_id] for task_id in broken), strict=True))
        runs = sum(self._all[task_id].n for task_id in broken)
        names = ", ".join(map(quote, broken[:MOST_NAMED]))
        names += f" and {len(broken) - MOST_NAMED} more" if len(broken) > MOST_NAMED else ""
        reason = f"{names} failed all {runs} runs, and had passed {passed:,} of {n:,} before"
        return Ruling("regression", reason, broken, passed / n, 0.0, runs)

    def _describe_suite(self, verdict: DeployVerdict, wording: str) -> Ruling:
        """Return a ruling whose reason has the suite's figures in the place of `{figures}`."""
        n = sum(now.n for now in self._planned.values())
        if not n:
            return Ruling(verdict, wording.replace("{figures}", "no run has been graded"))
        expected = {task_id: now.n * _find_rate(self._before[task_id]) for task_id, now in self._planned.items()}
        lost = {task_id: expected[task_id] - now.passed for task_id, now in self._planned.items()}
        worse = sorted((task_id for task_id in lost if lost[task_id] > 0.5), key=lambda task_id: -lost[task_id])
        passed, usual = sum(now.passed for now in self._planned.values()), sum(expected.values())
        figures = f"{passed} of {format_count(n, 'run')} passed, where the baseline expects {usual:.0f}"
        return Ruling(verdict, wording.replace("{figures}", figures), worse, usual / n, passed / n, n)


def _find_rate(passes: PassCount) -> float:
    return passes.passed / passes.n


def _count_passes(outcomes: Iterable[DeployRun]) -> Mapping[str, PassCount]:
    counts = Counter((each.task_id, each.passed) for each in outcomes if each.passed is not None)
    return {
        task_id: PassCount(counts[task_id, True], counts[task_id, True] + counts[task_id, False])
        for task_id, _ in counts
    }
