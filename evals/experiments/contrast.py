"""How one agent or model compares with another, in quality, cost and latency."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from coalmine.evals.stats.compare import Shift, estimate_difference, find_shifts
from coalmine.evals.stats.totals import Totals

ContrastVerdict = Literal["better", "worse", "same", "unsure"]

COMPARED = ("pass_rate", "cost", "latency")
SAME_WITHIN = 0.05  # of the pass rate
MOST_CYCLES = 20
Z_OF_MANY_LOOKS = 2.67  # Pocock's bound: 95% for all of 20 looks together


@dataclass(frozen=True)
class Gap:
    """One metric on both sides. `a` and `b` are plain means, and the difference of b from a is taken case by case."""

    a: float | None
    b: float | None
    difference: float | None
    low: float | None
    high: float | None
    n_a: int
    n_b: int


@dataclass(frozen=True)
class Contrast:
    """How side B compares with side A, on the cases that both have run."""

    verdict: ContrastVerdict
    gaps: Mapping[str, Gap]
    lost: list[Shift[str]]
    gained: list[Shift[str]]
    shared: int
    unshared: int


def contrast(a: Mapping[str, Totals], b: Mapping[str, Totals], z: float) -> Contrast:
    """Compare two sides' totals by task id. The verdict goes by the pass rate."""
    shared = [task_id for task_id in a if task_id in b]
    sides = [Totals.sum(side[task_id] for task_id in shared) for side in (a, b)]
    gaps = {}
    for metric in COMPARED:
        first, second = (side.estimate(metric) for side in sides)
        change = estimate_difference(metric, a, b, z).change
        gaps[metric] = Gap(first.value, second.value, change.value, change.low, change.high, first.n, second.n)
    shifts = find_shifts(a, b)
    lost = [shift for shift in shifts if shift.change < 0]
    gained = [shift for shift in reversed(shifts) if shift.change > 0]
    return Contrast(_decide(gaps["pass_rate"]), gaps, lost, gained, len(shared), len(a.keys() ^ b.keys()))


def _decide(gap: Gap) -> ContrastVerdict:
    """Return the verdict. If neither side ever passed, nothing has been compared."""
    if gap.low is None or gap.high is None or not (gap.a or gap.b):
        return "unsure"
    if gap.high < 0:
        return "worse"
    if gap.low > 0:
        return "better"
    return "same" if gap.low >= -SAME_WITHIN and gap.high <= SAME_WITHIN else "unsure"
