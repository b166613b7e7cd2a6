"""What a case's record says of it: steady, flaky, broken, recovered and so on."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from math import log
from typing import Literal

SteadinessKind = Literal["broken", "always failing", "suspect", "flaky", "recovered", "too few runs", "steady"]
Counts = tuple[int, int]  # passes, trials

FLAKY = 0.05  # the share of failures, outside any break
FEWEST_STEADY = 5  # results
EVIDENCE = 7.0  # the log likelihood ratio of a break: three failures after ten passes, or two after thirty


@dataclass(frozen=True)
class Steadiness:
    """How steadily a case has passed."""

    kind: SteadinessKind
    broke_in: int | None = None  # the period in which a broken case began to fail


def classify_steadiness(periods: Sequence[Counts]) -> Steadiness:
    """Classify a case from its counts in the periods in which it ran, oldest first.

    A break is a stretch of periods that is clearly worse than the rest, such as an outage. It does not make the case
    flaky, and nor does one spell of failures that is too short to be a break.
    """
    if not any(passes for passes, _ in periods):
        return Steadiness("always failing")
    start = _find_worst_ending(periods)
    if _is_break(periods[start:], periods[:start]):
        # The break may have begun earlier, with periods that were bad but not mostly failures.
        likeliest = max(range(1, start + 1), key=lambda place: _measure_evidence(periods[place:], periods[:place]))
        return Steadiness("broken", likeliest)
    rest = list(periods)
    while True:
        start, stop = _find_worst_stretch(rest)
        if not _is_break(rest[start:stop], rest[:start] + rest[stop:]):
            break
        # The break may reach into the period on either side, so those go too, unless nothing would be left.
        rest = (rest[: max(0, start - 1)] + rest[stop + 1 :]) or rest[:start] + rest[stop:]
    passes, trials = _sum(rest)
    if trials - passes < FLAKY * trials:
        if len(rest) < len(periods):
            return Steadiness("recovered")
        return Steadiness("steady" if trials >= FEWEST_STEADY else "too few runs")
    if not _is_one_spell(rest):
        return Steadiness("flaky")
    return Steadiness("suspect" if periods[-1][0] < periods[-1][1] else "recovered")


def find_return(values: Iterable[tuple[datetime, float]], usual: float, bad: float) -> datetime | None:
    """Return the time from which the last values are back at their usual level, or None if they are not.

    That is the start of the ending in which the values lie furthest on the usual side, all together.
    """
    middle, direction = (usual + bad) / 2, usual - bad
    by_time: dict[datetime, float] = defaultdict(float)
    for at, value in values:
        by_time[at] += (value - middle) * direction
    start, most, gain = None, 0.0, 0.0
    for at in sorted(by_time, reverse=True):
        gain += by_time[at]
        if gain > most:
            start, most = at, gain
    return start


def _is_one_spell(periods: Sequence[Counts]) -> bool:
    """Say whether all the failures lie in some periods in a row, which are clearly worse than the others."""
    failing = [place for place, (passes, trials) in enumerate(periods) if passes < trials]
    spell = periods[failing[0] : failing[-1] + 1]
    others = [*periods[: failing[0]], *periods[failing[-1] + 1 :]]
    passes, trials = _sum(spell)
    return len(spell) == len(failing) and bool(others) and (2 * passes <= trials or _is_break(spell, others))


def _find_worst_ending(periods: Sequence[Counts]) -> int:
    """Return the start of the last periods in which failures most outnumber passes.

    If the last period was good, that ending is empty.
    """
    start, most, excess = len(periods), 0, 0
    for place in reversed(range(len(periods))):
        passes, trials = periods[place]
        excess += trials - 2 * passes
        if excess < 0 and not most:
            break
        if excess > most:
            start, most = place, excess
    return start


def _find_worst_stretch(periods: Sequence[Counts]) -> tuple[int, int]:
    """Return the start and stop of the periods in a row in which failures most outnumber passes."""
    worst, most, start, excess = (0, 0), 0, 0, 0
    for place, (passes, trials) in enumerate(periods):
        if excess <= 0:
            start, excess = place, 0
        excess += trials - 2 * passes
        if excess > most:
            worst, most = (start, place + 1), excess
    return worst


def _is_break(stretch: Sequence[Counts], rest: Sequence[Counts]) -> bool:
    return _measure_evidence(stretch, rest) >= EVIDENCE


def _measure_evidence(stretch: Sequence[Counts], rest: Sequence[Counts]) -> float:
    """Return the log likelihood ratio that the stretch is worse than the rest, or 0 if it is no worse."""
    inside, outside = _sum(stretch), _sum(rest)
    passes_inside, trials_inside = inside
    passes_outside, trials_outside = outside
    if passes_inside * trials_outside >= passes_outside * trials_inside:
        return 0.0
    return (
        _compute_log_likelihood(inside)
        + _compute_log_likelihood(outside)
        - _compute_log_likelihood(_sum([inside, outside]))
    )


def _sum(periods: Sequence[Counts]) -> Counts:
    return sum(passes for passes, _ in periods), sum(trials for _, trials in periods)


def _compute_log_likelihood(counts: Counts) -> float:
    """Return the log likelihood of these counts at their own pass rate."""
    passes, trials = counts
    return sum(part * log(part / trials) for part in (passes, trials - passes) if part)
