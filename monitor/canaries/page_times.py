"""The median time from a harm to its page, found with as few attempts as will do. Each is one rehearsal of it."""

from collections.abc import Collection, Mapping
from datetime import datetime, timedelta
from math import ceil, inf, sqrt

from coalmine.alerts.watch import Stream
from coalmine.evals.spending.menu import Menu
from coalmine.monitor.config import AgentConfig

from .rehearsal import Harm, Rehearsal

HORIZON = timedelta(days=14)
# A rehearsal takes between so many steps. If it needs fewer or more, it is made again with shorter or longer ones.
FEWEST_STEPS, MOST_STEPS, LONGER_BY = 6, 48, 4
FIRST_STEP: dict[Harm, timedelta] = {
    "outage": timedelta(),
    "one_case": timedelta(hours=1),
    "8_points": timedelta(hours=1),
    "3_points": timedelta(hours=16),
}
FEWEST_ATTEMPTS, MOST_ATTEMPTS = 5, 81
CLOSE = 0.95  # of the median
SECOND_TRY = 6  # further attempts before steps are made longer, since long ones overstate the wait
STEPS_TO_SETTLE, STEPS_BETWEEN = 20, 1  # healthy ones; the evidence takes some to reach its usual level


def time_pages(
    settings: AgentConfig, menu: Menu, false_pages: float, streams: Collection[Stream], efforts: Mapping[Harm, float]
) -> dict[Harm, float | None]:
    """Return the hours until each harm pages, or None beyond the horizon. An effort is a number of simulated rounds."""
    stage = _Stage(settings, menu, false_pages, streams)
    return {harm: stage.time_page(harm, effort) for harm, effort in efforts.items()}


class _Attempt:
    """One rehearsal of a harm, which can be carried on step by step."""

    def __init__(self, rehearsal: Rehearsal, began_at: datetime, horizon: timedelta) -> None:
        self._rehearsal, self._began_at, self._horizon = rehearsal, began_at, horizon
        self.hours = 0.0  # until its page, or so far; infinity beyond the horizon
        self.is_over = False

    def take_step(self) -> float:
        """Go on to the next scheduled time, and return the effort that this took."""
        rehearsal, effort = self._rehearsal, self._rehearsal.effort
        rehearsal.take_step()
        waited = min(rehearsal.pages, default=rehearsal.now) - self._began_at
        is_missed = waited > HORIZON if rehearsal.pages else waited >= self._horizon
        self.hours = inf if is_missed else waited / timedelta(hours=1)
        self.is_over = is_missed or bool(rehearsal.pages)
        return rehearsal.effort - effort


class _Stage:
    """The rehearsals of one agent. They all begin from one simulated history."""

    def __init__(self, settings: AgentConfig, menu: Menu, false_pages: float, streams: Collection[Stream]) -> None:
        self._history = Rehearsal(settings, menu, false_pages, streams)
        self._healthy: dict[int, Rehearsal] = {}  # by stride
        self._interval = settings.schedule.interval
        self._longest_stride = ceil(HORIZON / (MOST_STEPS * self._interval))
        self._effort_left = 0.0

    def time_page(self, harm: Harm, effort: float) -> float | None:
        """Return the median hours from a harm to its page, or None if that is beyond the horizon."""
        self._effort_left = effort
        stride, attempts = self._find_stride(harm)
        while self._effort_left > 0 and len(attempts) < MOST_ATTEMPTS and not self._is_settled(attempts):
            attempts += [self._begin(harm, stride, len(attempts) + more) for more in range(2)]
            self._find_median(attempts)
        if (hours := self._find_median(attempts)) == inf and stride < self._longest_stride:
            hours = self._find_median(self._begin_few(harm, self._longest_stride))  # the first few were lucky
        return None if hours == inf else round(hours, 2)

    def _is_settled(self, attempts: list[_Attempt]) -> bool:
        """Say whether more attempts would hardly move the median, since those just below it are close to it."""
        hours, middle = sorted(attempt.hours for attempt in attempts), len(attempts) // 2
        lower = hours[middle - ceil(sqrt(middle))] + self._interval / timedelta(hours=1) / 4
        return len(attempts) > FEWEST_ATTEMPTS + SECOND_TRY and lower >= CLOSE * hours[middle]

    def _find_stride(self, harm: Harm) -> tuple[int, list[_Attempt]]:
        """Return the length of step that suits a harm, with the attempts that have shown this."""
        stride = min(max(FIRST_STEP[harm] // self._interval, 1), self._longest_stride)
        tried: dict[int, list[_Attempt]] = {}
        while stride not in tried:
            attempts = tried[stride] = self._begin_few(harm, stride)
            is_too_short = self._find_median(attempts) == inf and stride < self._longest_stride
            if is_too_short and any(attempt.hours < inf for attempt in attempts):
                attempts += [self._begin(harm, stride, len(attempts) + more) for more in range(SECOND_TRY)]
            steps = self._find_median(attempts) / (stride * self._interval / timedelta(hours=1))
            if steps == inf:
                stride = min(stride * LONGER_BY, self._longest_stride)
            elif steps < FEWEST_STEPS:
                stride = ceil(stride / LONGER_BY)
        return stride, tried[stride]

    def _begin_few(self, harm: Harm, stride: int) -> list[_Attempt]:
        return [self._begin(harm, stride, number) for number in range(FEWEST_ATTEMPTS)]

    def _find_median(self, attempts: list[_Attempt]) -> float:
        """Carry attempts on until their median is known. The slower half need not reach their pages for that."""
        while True:
            quicker = sorted(attempts, key=lambda attempt: attempt.hours)[: len(attempts) // 2 + 1]
            if not (behind := next((attempt for attempt in quicker if not attempt.is_over), None)):
                return quicker[-1].hours
            self._effort_left -= behind.take_step()

    def _begin(self, harm: Harm, stride: int, number: int) -> _Attempt:
        """Start an attempt. The healthy agent goes on between them, so that the harm meets another state each time."""
        steps = STEPS_BETWEEN
        if stride not in self._healthy:
            self._healthy[stride], steps = self._history.fork([stride], stride), STEPS_TO_SETTLE
        healthy = self._healthy[stride]
        effort = healthy.effort
        for _ in range(steps):
            healthy.take_step()
        self._effort_left -= healthy.effort - effort + 1  # a copy takes about as long as a round
        rehearsal = healthy.fork([stride, number, 1], stride)
        began_at = rehearsal.do_harm(harm, (0.5 + number * 0.618) % 1)  # evenly spread, however many there are
        return _Attempt(rehearsal, began_at, min(HORIZON, MOST_STEPS * stride * self._interval))
