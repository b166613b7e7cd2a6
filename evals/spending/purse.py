"""The money of a canary budget.

The purse holds two days' budget, and a little less than five days' budget flows into it in a week. So no week can spend
more than seven days' budget, even one that empties a full purse.
"""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

DAY = timedelta(days=1)
CAPACITY = 2.0  # days' budget; on a flaky suite, a drop takes several hundred runs to show
INCOME = (7 - CAPACITY - 0.1) / 7  # of the budget; a tenth of a day's is left for runs that cost more than was expected
FOR_TICKS = 0.7  # of the income, until the reserve is full; then ticks get all of it


@dataclass(frozen=True)
class CanaryBudget:
    """An agent's budget, with the settings that it is spread by."""

    usd_per_day: float
    interval: timedelta  # between two ticks
    trials: int = 1

    @property
    def capacity(self) -> float:
        """The most that the purse holds."""
        return CAPACITY * self.usd_per_day

    def compute_income(self, span: timedelta) -> float:
        """Return what flows into the purse in a span of time."""
        return INCOME * self.usd_per_day * (span / DAY)


@dataclass
class Purse:
    """What an agent may still spend, and where its cycle of the cases stands."""

    at: datetime  # of the last refill
    balance: float
    for_ticks: float  # the part of the balance that the next tick may spend; below 0 after a costly run
    waiting: list[str] = field(default_factory=list)  # the cases whose turn is still to come in this cycle
    is_turn_next: bool = True  # ticks take cases in turn, and choose them, alternately

    @classmethod
    def fill(cls, budget: CanaryBudget, now: datetime) -> "Purse":
        """Return a full purse, with the money for a first tick."""
        return cls(now, budget.capacity, min(budget.compute_income(budget.interval), budget.capacity))

    @property
    def reserve(self) -> float:
        """The money that is kept for when there is a reason."""
        return max(self.balance - max(self.for_ticks, 0), 0)

    def refill(self, budget: CanaryBudget, now: datetime) -> None:
        """Add the income since the last refill. Ticks that were missed are not made up for."""
        income = budget.compute_income(max(now - self.at, timedelta()))
        overflow = self.balance + income - budget.capacity
        # What ticks owe for a costly run comes back to the reserve, so it is no gap that has to be filled.
        gap = budget.capacity - budget.compute_income(budget.interval) - (self.balance - self.for_ticks)
        is_full = gap <= (1 - FOR_TICKS) * income
        self.for_ticks += income if is_full or overflow >= income else FOR_TICKS * income
        self.for_ticks = min(self.for_ticks, 1.5 * budget.compute_income(budget.interval), budget.capacity)
        self.balance = min(self.balance + income, budget.capacity)
        self.at = max(now, self.at)

    def can_pay(self, usd: float, budget: CanaryBudget) -> bool:
        """Say whether the balance covers a run. One that costs more than the purse holds needs a full purse."""
        return round(self.balance - min(usd, budget.capacity), 9) >= 0

    def pay(self, usd: float, *, is_tick: bool = False) -> None:
        """Take money out. A negative sum gives back what was taken for runs that cost less, or did not run."""
        self.balance -= usd
        self.for_ticks -= usd * is_tick
