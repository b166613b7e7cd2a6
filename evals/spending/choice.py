"""What each tick and each burst runs under a canary budget. Each function takes the price out of the purse."""

from collections.abc import Iterable, Sequence
from datetime import timedelta
from statistics import fmean
from typing import NamedTuple

import numpy as np

from coalmine.core.round_kinds import RoundKind

from .menu import Menu
from .purse import CanaryBudget, Purse

BURST_RUNS = 8  # in one round, after which the evidence is weighed again
MOST_BURSTS = 30  # after one tick; it matters only where runs are free
FEWEST_TO_CHOOSE = 3  # results of the middle case; until then every tick takes cases in turn
# The doubt that is worth a burst when the reserve is full, and when it is empty. At 1, a metric is suspicious.
DOUBT_IF_FULL, DOUBT_IF_EMPTY = 0.5, 1.5
KEPT_FROM_RECOVERY = 0.25  # of the purse; a recovery can wait for the ticks, and a new drop cannot
KEPT_FROM_CHECK = 0.5
# While the reserve is this low, ticks get only so much of the income, or else what it takes to notice an outage.
LOW_RESERVE, FOR_LEAN_TICKS, LEAN_PACE = 0.25, 0.25, timedelta(minutes=7.5)  # the last is the time for each run


class Signs(NamedTuple):
    """What the last round showed."""

    doubt: float = 0.0  # the evidence of a drop, as a share of what makes a metric suspicious
    suspects: Sequence[str] = ()  # the cases that look broken by themselves
    rerun: Sequence[str] = ()  # the cases that the watch would run again, if money did not matter
    is_alarming: bool = False  # so bad that only a later round can tell a blip from an incident


class Order(NamedTuple):
    """The runs of one round."""

    task_ids: list[str]
    kind: RoundKind | None  # None for a whole round
    usd: float  # that was taken out of the purse
    is_tick: bool  # whether that was the ticks' money, and not the reserve


def plan_tick(purse: Purse, budget: CanaryBudget, menu: Menu, signs: Signs, rng: np.random.Generator) -> Order:
    """Return the round of a scheduled time. It is empty while the money for a run is being saved up."""
    if purse.reserve < LOW_RESERVE * budget.capacity:
        purse.for_ticks = min(purse.for_ticks, _price_lean_tick(budget, menu))
    whole = menu.task_ids * budget.trials
    if round(min(purse.for_ticks, purse.balance) - menu.price(whole), 9) >= 0:
        purse.pay(menu.price(whole), is_tick=True)
        return Order(whole, None, menu.price(whole), is_tick=True)
    look = _choose_with_suspects(menu, signs, rng) if signs.is_alarming else []
    if purse.for_ticks < menu.price(look) and (order := _buy(purse, menu, look, "chosen")).task_ids:
        return order
    is_known = np.median([record.passes.n for record in menu.records]) >= FEWEST_TO_CHOOSE
    is_turn = purse.is_turn_next or not is_known
    purse.waiting = [task_id for task_id in purse.waiting if task_id in menu.prices]
    chosen = [] if is_turn else menu.choose(len(whole), rng)
    taken: list[str] = []
    while purse.for_ticks > 0 and len(taken) < len(whole):
        if is_turn and not purse.waiting:
            # In a new order each time, or hard cases that stand together in the file would look like an outage.
            purse.waiting = [menu.task_ids[index] for index in rng.permutation(len(menu.task_ids))]
        queue = purse.waiting if is_turn else chosen
        if not purse.can_pay(menu.prices[queue[-1]], budget):
            break
        taken.append(queue.pop())
        purse.pay(menu.prices[taken[-1]], is_tick=True)
    if taken:
        purse.is_turn_next = not is_turn
    return Order(taken, "in-turn" if is_turn else "chosen", menu.price(taken), is_tick=True)


def plan_burst(purse: Purse, budget: CanaryBudget, menu: Menu, signs: Signs, rng: np.random.Generator) -> Order:
    """Return the round that follows another at once, to settle a doubt or to confirm a recovery. It may be empty."""
    fullness = min(purse.reserve / budget.capacity, 1)
    task_ids: list[str] = []
    if signs.doubt >= DOUBT_IF_EMPTY * (DOUBT_IF_FULL / DOUBT_IF_EMPTY) ** fullness:
        task_ids = _choose_with_suspects(menu, signs, rng)
    elif signs.rerun and signs.doubt < 1 and fullness > KEPT_FROM_RECOVERY:
        few = [task_id for task_id in signs.rerun if task_id in menu.prices]
        task_ids = few[:BURST_RUNS] if len(set(few)) < len(menu.task_ids) else menu.choose(BURST_RUNS, rng)
    return _buy(purse, menu, task_ids, "burst")


def plan_check(purse: Purse, budget: CanaryBudget, menu: Menu) -> Order:
    """Return one run of each case, for a change that may have broken any. Half of the purse stays for what follows."""
    return _buy(purse, menu, menu.list_by_worth(), "burst", KEPT_FROM_CHECK * budget.capacity)


def _price_lean_tick(budget: CanaryBudget, menu: Menu) -> float:
    """Return what a tick may spend while deploys or an incident have drained the reserve."""
    for_outages = fmean(menu.prices.values()) * (budget.interval / LEAN_PACE)
    return max(FOR_LEAN_TICKS * budget.compute_income(budget.interval), for_outages)


def _choose_with_suspects(menu: Menu, signs: Signs, rng: np.random.Generator) -> list[str]:
    """Return a burst's cases. Up to half of its runs go to the cases that look broken."""
    suspects = [task_id for task_id in signs.suspects if task_id in menu.prices]
    again = (suspects * 2)[: BURST_RUNS // 2]
    return again + menu.choose(BURST_RUNS - len(again), rng)


def _buy(purse: Purse, menu: Menu, task_ids: Iterable[str], kind: RoundKind, kept: float = 0.0) -> Order:
    """Pay from the reserve for as many of these runs as it covers."""
    taken = []
    for task_id in task_ids:
        if round(purse.reserve - kept - menu.prices[task_id], 9) < 0:
            break
        purse.pay(menu.prices[task_id])
        taken.append(task_id)
    return Order(taken, kind, menu.price(taken), is_tick=False)
