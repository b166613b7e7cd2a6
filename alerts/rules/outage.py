"""The plain rule for an agent that is down. It needs no baseline, so it pages from the first day."""

import math
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

NEARLY_ALL, HALF = 0.9, 0.5
LONGEST_STREAK = 8
FEWEST_WHILE_FLAPPING = 5  # rounds; shorter runs of bad ones are part of the fault that has paged already
FEWEST_TO_RESOLVE = 3
# Hung runs are reported last, so a round that is much smaller than the outage's may only lack them.
ROUNDS_WORTH_TO_RESOLVE = 1.5


class RoundCount(NamedTuple):
    """How many of a round's runs were bad."""

    time: float
    bad: float
    runs: float


@dataclass
class Outage:
    """The state of the rule for one kind of bad run: those that crashed or timed out, or those that did not pass."""

    assumed: float  # the usual share of bad runs before any has been seen
    half_is_enough: bool
    bad: float = 0
    runs: float = 0
    firing: bool = False
    streak: list[RoundCount] = field(default_factory=list)  # the latest rounds that say the opposite of `firing`
    down: bool = False  # whether the last round looked like an outage
    runs_when_down: float = 0  # in the last round that did

    @property
    def usual(self) -> float:
        """The usual share of bad runs, erring high."""
        return min((self.bad + 2 * math.sqrt(self.bad) + self.assumed) / (self.runs + 1), 1.0)

    @property
    def surprise(self) -> float:
        """How unlikely the latest bad rounds are, as minus the log of a chance."""
        return self._measure_surprise(self.usual)

    def update(
        self, time: float, bad: float, runs: float, allowance: float, *, is_flapping: bool = False
    ) -> Literal["fired", "resolved"] | None:
        """Take a round's counts, and say whether the outage fired or resolved with it.

        After "fired", `streak` holds the outage's rounds until the next call.
        """
        if not runs:
            return None
        usual = self.usual
        share = bad / runs
        was_down = self.down
        self.down = share > usual and share >= (HALF if self.half_is_enough else NEARLY_ALL)
        if self.down:
            self.runs_when_down = runs
        if self.firing:
            well = share <= usual + 0.2 * (1 - usual)
            earlier = [] if was_down else self.streak
            self.streak = [*earlier, RoundCount(time, bad, runs)] if well else []
            if self._has_recovered():
                self.firing = False
                self.streak = []
                return "resolved"
            return None

        self.streak.append(RoundCount(time, bad, runs))
        while len(self.streak) > (LONGEST_STREAK if self.down else 0):
            oldest = self.streak.pop(0)
            self.bad += oldest.bad
            self.runs += oldest.runs
        nearly_all = len(self.streak) >= 2 and all(each.bad >= NEARLY_ALL * each.runs for each in self.streak[-2:])
        fewest = FEWEST_WHILE_FLAPPING if is_flapping else 2 if nearly_all else 3
        if len(self.streak) >= fewest and self._measure_surprise(usual) >= -math.log(allowance):
            self.firing = True
            return "fired"
        return None

    def _has_recovered(self) -> bool:
        """Say whether the streak of good rounds is long and large enough to end the outage."""
        runs = sum(each.runs for each in self.streak)
        is_whole = runs >= ROUNDS_WORTH_TO_RESOLVE * self.runs_when_down or len(self.streak) >= LONGEST_STREAK
        return len(self.streak) >= 2 and runs >= FEWEST_TO_RESOLVE and is_whole

    def _measure_surprise(self, usual: float) -> float:
        """Return minus the log of a bound on the chance of this streak.

        It is small for few runs, so that two failed runs at night do not count as an outage.
        """
        bad, runs = sum(each.bad for each in self.streak), sum(each.runs for each in self.streak)
        if bad <= usual * runs:
            return 0.0
        good = runs - bad
        return bad * math.log(bad / runs / usual) + (good * math.log(good / runs / (1 - usual)) if good else 0)

    def start_afresh(self) -> None:
        """Forget what is usual, and assume nothing until the next round has shown it."""
        self.bad = self.runs = 0
        self.assumed = 1.0
        self.firing = self.down = False
        self.streak = []
