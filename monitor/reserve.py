"""Each agent's account under `canary_budget_usd`: its purse as it is stored, and payments from its reserve.

Runs are paid for before they start, at their expected price, so a killed process never spends money twice.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime

from coalmine.core.run import AgentRun
from coalmine.evals.spending.purse import CanaryBudget, Purse
from coalmine.store.checkpoints import Checkpoint
from coalmine.store.database import Tx
from coalmine.store.sql import lock_agent

from .config import AgentConfig
from .project.context import Monitor

KEPT_FOR_ALARMS = 0.08  # of the purse; deploys and `confirm` leave it, so that an outage still gets its second look


@dataclass
class Account:
    """What is stored of one agent's canary budget."""

    purse: Purse
    saving_at: datetime | None = None  # the last tick that ran nothing, because it was saving up for a run
    checked: list[str] = field(default_factory=list)  # the recent alerts for which every case was run


ACCOUNT = Checkpoint("canary budget {}", Account)


def make_budget(settings: AgentConfig) -> CanaryBudget | None:
    """Return an agent's canary budget, or None if it has none."""
    if settings.canary_budget_usd is None:
        return None
    return CanaryBudget(settings.canary_budget_usd, settings.schedule.interval, settings.trials)


def read_account(tx: Tx, agent: str, budget: CanaryBudget, now: datetime) -> Account:
    """Return an agent's account, with its income up to now."""
    account = ACCOUNT.get(tx, agent) or Account(Purse.fill(budget, now))
    account.purse.refill(budget, now)
    return account


@contextmanager
def edit_account(monitor: Monitor, agent: str, budget: CanaryBudget) -> Iterator[Account]:
    """Yield an agent's account under a lock, and store it when the block ends."""
    with monitor.store.write() as tx:
        lock_agent(tx, agent)
        yield (account := read_account(tx, agent, budget, monitor.now()))
        ACCOUNT.put(tx, agent, value=account)


def read_spare_usd(monitor: Monitor, agent: str) -> float | None:
    """Return what a deploy's test or `confirm` may take from the reserve now, or None if there is no budget."""
    if (budget := make_budget(monitor.config.agents[agent])) is None:
        return None
    with monitor.store.read() as tx:
        return _find_spare(read_account(tx, agent, budget, monitor.now()).purse, budget)


def withdraw(monitor: Monitor, agent: str, usd: float) -> bool:
    """Take money for an experiment from the reserve, and say whether it was there. With no budget, it always is."""
    if (budget := make_budget(monitor.config.agents[agent])) is None:
        return True
    with edit_account(monitor, agent, budget) as account:
        if is_there := round(_find_spare(account.purse, budget) - usd, 9) >= 0:
            account.purse.pay(usd)
    return is_there


def settle(
    monitor: Monitor, agent: str, prices: Mapping[str, float], runs: Iterable[AgentRun], *, is_tick: bool = False
) -> None:
    """Correct the account by how much more or less these runs cost than the `prices` that were paid for them."""
    extra = sum(find_cost(run, prices) - prices.get(run.case_key, 0) for run in runs)
    if round(extra, 9) and (budget := make_budget(monitor.config.agents[agent])):
        with edit_account(monitor, agent, budget) as account:
            account.purse.pay(extra, is_tick=is_tick)


def find_cost(run: AgentRun, prices: Mapping[str, float]) -> float:
    """Return what a run counts as: its cost or, if that is unknown, its case's usual price."""
    if run.cost_usd is not None:
        return run.cost_usd
    return 0.0 if run.status == "skipped" else prices.get(run.case_key, 0.0)


def _find_spare(purse: Purse, budget: CanaryBudget) -> float:
    return max(purse.reserve - KEPT_FOR_ALARMS * budget.capacity, 0.0)
