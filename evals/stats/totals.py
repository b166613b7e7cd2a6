"""Sums over runs, from which every rate and mean follows. Sums can be added, which is what roll-ups need."""

from collections import namedtuple
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

from coalmine.core.grade import JUDGE
from coalmine.core.metrics import METRICS, ROLLED_UP
from coalmine.core.run import AgentRun
from coalmine.core.units import SHARE

from .intervals import Estimate, estimate_mean, estimate_rate


def _list_columns() -> dict[str, type[int] | type[float]]:
    """Return the name and type of each sum: three counts, and the columns that the table of metrics names."""
    columns: dict[str, type[int] | type[float]] = {"runs": int, "skipped": int, "judge_ungraded": int}
    for name, sums in ROLLED_UP.items():
        columns[sums.n] = int
        columns[sums.total] = int if METRICS[name].unit is SHARE else float
        if sums.squares:
            columns[sums.squares] = float
    return columns


COLUMNS = _list_columns()
_make_named_tuple: Any = namedtuple  # mypy follows only fields that are written out
_Sums = _make_named_tuple("_Sums", COLUMNS, defaults=[kind() for kind in COLUMNS.values()])
_ONE_RUN = _Sums(runs=1)
_PLACES = {name: place for place, name in enumerate(COLUMNS)}
# For each metric: how a run's value is read, the type of its sum, and the places of its count, sum and squares.
_RECIPES = [
    (
        sums.read or METRICS[name].source.read,
        COLUMNS[sums.total],
        _PLACES[sums.n],
        _PLACES[sums.total],
        _PLACES.get(sums.squares or ""),
    )
    for name, sums in ROLLED_UP.items()
]


class Totals(_Sums):  # type: ignore[misc,valid-type]
    """The sums over some runs, as a named tuple with a field for each of `COLUMNS`."""

    # The fields that code reads by name.
    runs: int  # without the skipped ones, which enter no rate
    skipped: int
    errors: int
    timeouts: int
    scored: int
    score_sum: float
    decided: int  # runs known to have passed or failed
    passes: int
    judged: int
    judge_passes: int
    judge_ungraded: int

    __slots__ = ()

    @classmethod
    def from_run(cls, run: AgentRun) -> "Totals":
        """Return the totals of one run."""
        if run.status == "skipped":
            return cls(skipped=1)
        fields = list(_ONE_RUN)
        if JUDGE in run.grades and run.grades[JUDGE].outcome == "ungraded":
            fields[_PLACES["judge_ungraded"]] = 1
        for read, kind, n, total, squares in _RECIPES:
            if (value := read(run)) is not None:
                fields[n], fields[total] = 1, kind(value)
                if squares is not None:
                    fields[squares] = value * value
        totals: Totals = cls._make(fields)
        return totals

    @classmethod
    def sum(cls, parts: Iterable["Totals"]) -> "Totals":
        """Add totals up."""
        return cls(*map(sum, zip(*parts, strict=True)))

    def negate(self) -> "Totals":
        """Return the totals that, when added, take these runs out again."""
        return Totals(*_negate(self))

    def get_sums(self, metric: str) -> tuple[int, float, float]:
        """Return a rolled-up metric's count, sum and sum of squares.

        For values up to 1, the sum stands in for the sum of squares, of which it is an upper bound.
        """
        sums = ROLLED_UP[metric]
        return getattr(self, sums.n), getattr(self, sums.total), getattr(self, sums.squares or sums.total)

    def estimate(self, metric: str) -> Estimate:
        """Return the mean of a rolled-up metric, with its interval."""
        n, total, squares = self.get_sums(metric)
        return _estimate_amount(n, total, squares) if METRICS[metric].unit.is_amount else estimate_rate(total, n)


class Tally(NamedTuple):
    """Sums for a grader (hits are passes), a sender's score (hits add it up) or a tool (hits are errors)."""

    n: int = 0
    hits: float = 0.0
    missing: int = 0  # a grader's ungraded runs, beside `n`; a tool's calls with no latency, within `n`
    total: float = 0.0  # of a tool's latencies
    squares: float = 0.0

    def negate(self) -> "Tally":
        """Return the tally that, when added, takes this one out again."""
        return Tally(*_negate(self))

    @property
    def rate(self) -> Estimate:
        """The hits per result, with an interval."""
        return estimate_rate(self.hits, self.n)

    @property
    def latency(self) -> Estimate:
        """The mean latency of a tool's calls, with an interval."""
        return _estimate_amount(self.n - self.missing, self.total, self.squares)


def _estimate_amount(n: int, total: float, squares: float) -> Estimate:
    """Return the mean of an amount, with an interval that does not reach below 0."""
    estimate = estimate_mean(total, squares, n)
    return estimate if estimate.low is None else replace(estimate, low=max(0.0, estimate.low))


def _negate(values: Iterable[Any]) -> list[Any]:
    return [-value for value in values]
