"""Finding the commit that broke some cases, although they are flaky and the fault may lie outside the code.

1. The cases run on the last good commit. If they fail there too, the code is cleared.
2. They run on the commit at which they were seen to fail. If they pass there, the fault has not been reproduced.
3. The commits between are halved. Each is run until it is clearly good or bad.
4. The suspect and the commit before it run side by side. Only a clear difference in those new runs blames it, since an
   outside fault that came or went during step 3 would point to an innocent commit.
"""

from collections.abc import Callable, Sequence
from math import log
from random import Random
from typing import Literal, NamedTuple

from coalmine.evals.gate.pass_counts import PassCount, compute_chance_of_failures

ConfirmResult = Literal["commit", "not_commit", "unsure"]

RUNS_AT_A_TIME = 3
MOST_RUNS_OF_A_COMMIT = 36
CLEAR = log(200)  # the odds at which a commit counts as good or bad
SURELY_BAD = log(2000)  # and those at which the last good commit counts as failing, which clears the code
BY_CHANCE = 0.002  # of the difference in step 4, at each of its looks
PAIRS_AT_A_TIME, MOST_PAIRS = 6, 24
BEST_RATE, WORST_RATE = 0.9, 0.1  # no single run settles anything
LEAST_GAP = 0.25  # between the two rates; for a smaller one, far too many runs are needed


class CannotRun(Exception):
    """A commit could not be tried. The message says why."""


class OutOfRuns(Exception):
    """No more runs can be made. The message says why."""


class Proof(NamedTuple):
    """What an experiment has shown."""

    result: ConfirmResult
    reason: str
    commit: str | None = None  # the first bad one
    parent: str | None = None  # the one before it


# Given a commit and a number, it makes that many runs. The n-th run of each commit is of the same case.
TryCommit = Callable[[str, int], PassCount]


def bisect(commits: Sequence[str], good_rate: float, bad_rate: float, try_commit: TryCommit) -> Proof:
    """Search the commits, which go from the last good one to the one that was seen to fail.

    The rates are how often the cases passed before the incident, and during it.
    """
    good_rate, bad_rate = min(good_rate, BEST_RATE), max(bad_rate, WORST_RATE)
    if good_rate - bad_rate < LEAST_GAP:
        return Proof("unsure", "the cases fail only a little more often than before, so the runs would cost too much")
    try:
        return _Search(good_rate, bad_rate, try_commit).run(list(commits))
    except (CannotRun, OutOfRuns) as error:
        return Proof("unsure", str(error))


class _Search:
    """The steps of one search."""

    def __init__(self, good_rate: float, bad_rate: float, try_commit: TryCommit) -> None:
        self._try_commit, self._runs = try_commit, 0
        self._for_a_pass, self._for_a_failure = log(good_rate / bad_rate), log((1 - good_rate) / (1 - bad_rate))

    def run(self, commits: list[str]) -> Proof:
        first, last = commits[0], commits[-1]
        is_good, passes = self._classify(first, SURELY_BAD)
        if not is_good:
            return Proof("not_commit", f"the cases fail on the last good commit too: {_describe(first, passes)}")
        is_good, passes = (is_good, passes) if first == last else self._classify(last)
        if is_good:
            hint = "the fault has passed, or lies in a change that is not committed"
            return Proof("unsure", f"the cases now pass where they failed: {_describe(last, passes)}; {hint}")
        skipped: list[str] = []
        while untried := [commit for commit in commits[1:-1] if commit not in skipped]:
            middle = untried[len(untried) // 2]
            try:
                place = commits.index(middle)
                commits = commits[place:] if self._classify(middle)[0] else commits[: place + 1]
            except CannotRun:
                skipped.append(middle)
        if len(commits) > 2:
            span = f"after {commits[0]}, up to {commits[-1]}"
            return Proof("unsure", f"the first bad commit seems to lie {span}, but those between cannot be tried")
        return self._verify(*commits)

    def _classify(self, commit: str, bad_at: float = CLEAR) -> tuple[bool, PassCount]:
        """Run a commit until it is clear whether it is good, by Wald's sequential test. Also return its passes."""
        passes = PassCount(0, 0)
        for _ in range(MOST_RUNS_OF_A_COMMIT // RUNS_AT_A_TIME):
            passes = _add(passes, self._try_commit(commit, RUNS_AT_A_TIME))
            self._runs += RUNS_AT_A_TIME
            log_odds = passes.passed * self._for_a_pass + passes.failed * self._for_a_failure
            if not -bad_at < log_odds < CLEAR:
                return log_odds > 0, passes
        raise CannotRun(f"it stayed unclear whether a commit is good: {_describe(commit, passes)}")

    def _verify(self, parent: str, suspect: str) -> Proof:
        """Run two commits in a random order, so that no rhythm of the outside world can favour either."""
        passes = dict.fromkeys((parent, suspect), PassCount(0, 0))
        rng = Random(f"{suspect} {self._runs}")
        for _ in range(MOST_PAIRS // PAIRS_AT_A_TIME):
            # One at a time, since runs that start together share their luck.
            for commit in rng.sample([parent, suspect] * PAIRS_AT_A_TIME, 2 * PAIRS_AT_A_TIME):
                passes[commit] = _add(passes[commit], self._try_commit(commit, 1))
            before, after = passes[parent], passes[suspect]
            if compute_chance_of_failures([(before, after)]) <= BY_CHANCE:
                figures = f"{_describe(suspect, after)}, and {_describe(parent, before)} just before it"
                return Proof("commit", f"side by side, {figures}", suspect, parent)
        figures = f"{_describe(suspect, after)}, and {_describe(parent, before)}"
        return Proof("unsure", f"the likeliest commit was not clearly worse than the one before it: {figures}")


def _add(one: PassCount, other: PassCount) -> PassCount:
    return PassCount(one.passed + other.passed, one.n + other.n)


def _describe(commit: str, passes: PassCount) -> str:
    return f"{passes.passed} of {passes.n} runs passed on {commit}"
