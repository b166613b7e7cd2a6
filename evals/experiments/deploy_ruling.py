"""Whether a deploy made the agent worse.

Every case runs once. A case that has only failed is then tried again, until it passes or counts as broken. After that,
waves of the most telling cases run until a drop is clear or is ruled out. Only that makes a deploy `ok`.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from math import ceil, log
from typing import Literal, NamedTuple

import numpy as np

from coalmine.core.words import format_count, name_some
from coalmine.evals.gate.pass_counts import (
    FEWEST_TRIALS,
    PassCount,
    compute_chance_of_failures,
    compute_log_odds_of_drop,
    count_tries_to_break,
)
from coalmine.evals.spending.menu import Menu

DeployVerdict = Literal["pending", "ok", "regression", "unmeasured"]

DROP = 0.08  # of the suite's pass rate
USUAL_RUNS = 150  # they settle a steady suite
MOST_RUNS = 400  # or two runs of each case, if that is more
SMALLEST_WAVE, WAVE_RUNS, LATE_WAVE_RUNS = 8, 20, 50  # late waves are those after the usual runs
# The chance that counts as a regression at each look. Failures come in whole numbers, so all looks stay under 1%.
BY_CHANCE, LATE_BY_CHANCE = 0.002, 0.0005
RULED_OUT = log(0.025)  # the odds of the drop
TRIES_TO_GRADE = 3


class DeployRun(NamedTuple):
    """One run after the deploy."""

    task_id: str
    passed: bool | None  # None if it could not be graded
    is_retry: bool = False  # it ran because the case had failed, so it says nothing of the suite


class Wave(NamedTuple):
    """The runs to make next."""

    task_ids: list[str]
    is_retry: bool = False
    is_first_tries: bool = False  # no result had a say in choosing them, so they count in charts and rates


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
        self._tries = Counter(each.task_id for each in outcomes)
        self._runs_left = max(MOST_RUNS, 2 * len(menu.task_ids)) - len(outcomes)
        self._is_late = sum(now.n for now in self._planned.values()) > USUAL_RUNS
        # The share of passes that such a drop takes.
        self._lost_share = min(DROP / float(menu.rates.mean()), 0.5) if menu.task_ids else DROP
        # Cases that are usually graded, and have not been since the deploy. It may be what broke their grading.
        usual = (each.task_id for each in menu.records if each.passes.passed and each.passes.n > each.ungraded)
        self._unseen = [task_id for task_id in usual if task_id in self._before and task_id not in self._all]

    def plan_wave(self, rng: np.random.Generator) -> Wave:
        """Return the runs to make while the verdict is pending."""
        if untried := [task_id for task_id in self._menu.list_by_worth() if not self._tries[task_id]]:
            return Wave(untried, is_first_tries=True)
        doubtful = [task_id for task_id, left in self._count_tries_left().items() for _ in range(min(left, 2))]
        if again := doubtful + [task_id for task_id in self._unseen if self._tries[task_id] < TRIES_TO_GRADE]:
            return Wave(again[: self._runs_left], is_retry=True)
        passes_needed = ceil((RULED_OUT - self._weigh_drop()) / log(1 - self._lost_share))
        count = min(max(passes_needed, SMALLEST_WAVE), LATE_WAVE_RUNS if self._is_late else WAVE_RUNS)
        return Wave(self._menu.choose(min(count, self._runs_left), rng))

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
        if self._find_chance() <= (LATE_BY_CHANCE if self._is_late else BY_CHANCE):
            return self._describe_suite("regression")

        has_untried = not all(self._tries[task_id] for task_id in self._menu.task_ids)
        is_each_intact = not (has_untried or tries_left or self._unseen)
        if is_each_intact and self._weigh_drop() <= RULED_OUT:
            left_out = cases - len(self._before.keys() & self._all.keys())
            remark = f"; {format_count(left_out, 'case')} had no baseline or no grade" if left_out else ""
            return self._describe_suite("ok", end=remark)
        ungraded = [task_id for task_id in self._unseen if self._tries[task_id] >= TRIES_TO_GRADE]
        if ungraded and not tries_left:
            return self._describe_suite("unmeasured", f"{name_some(ungraded)} could not be graded; ")
        if not stopped_by and (has_untried or self._runs_left > 0):
            return self._describe_suite("pending")
        lack = stopped_by or f"{len(self._outcomes)} runs left it unclear"
        remark = f"; no case broke, but a drop of {DROP * 100:.0f} points is not ruled out" if is_each_intact else ""
        return self._describe_suite("unmeasured", f"{lack}; ", remark)

    def _find_chance(self) -> float:
        """Return the chance of so many failures if nothing changed.

        Cases are chosen for their good records, which are partly luck. So this goes by the menu's rates, which allow
        for that.
        """
        rates = dict(zip(self._menu.task_ids, self._menu.rates.tolist(), strict=True))
        sizes = {task_id: self._before[task_id].n for task_id in self._planned}
        return compute_chance_of_failures(
            [(PassCount(round(rates[task_id] * n), n), self._planned[task_id]) for task_id, n in sizes.items()]
        )

    def _weigh_drop(self) -> float:
        return compute_log_odds_of_drop(self._pairs, self._lost_share)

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
        reason = f"{name_some(broken)} failed all {runs} runs, and had passed {passed:,} of {n:,} before"
        return Ruling("regression", reason, broken, passed / n, 0.0, runs)

    def _describe_suite(self, verdict: DeployVerdict, start: str = "", end: str = "") -> Ruling:
        """Return a ruling whose reason has the suite's figures between these words."""
        n = sum(now.n for now in self._planned.values())
        if not n:
            return Ruling(verdict, f"{start}no run has been graded{end}")
        expected = {task_id: now.n * _find_rate(self._before[task_id]) for task_id, now in self._planned.items()}
        lost = {task_id: expected[task_id] - now.passed for task_id, now in self._planned.items()}
        worse = sorted((task_id for task_id in lost if lost[task_id] > 0.5), key=lambda task_id: -lost[task_id])
        passed, usual = sum(now.passed for now in self._planned.values()), sum(expected.values())
        figures = f"{passed} of {format_count(n, 'run')} passed, where the baseline expects {usual:.0f}"
        return Ruling(verdict, start + figures + end, worse, usual / n, passed / n, n)


def _find_rate(passes: PassCount) -> float:
    return passes.passed / passes.n


def _count_passes(outcomes: Iterable[DeployRun]) -> Mapping[str, PassCount]:
    counts = Counter((each.task_id, each.passed) for each in outcomes if each.passed is not None)
    return {
        task_id: PassCount(counts[task_id, True], counts[task_id, True] + counts[task_id, False])
        for task_id, _ in counts
    }
