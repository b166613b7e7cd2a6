"""Canaries under `canary_budget_usd`: a few runs at each tick, and bursts from the reserve when there is a reason."""

from datetime import timedelta

import numpy as np

from coalmine.alerts.alert import Alert
from coalmine.core.fingerprint import fingerprint
from coalmine.core.round_kinds import add_round_kind
from coalmine.evals.spending.choice import MOST_BURSTS, Order, Signs, plan_burst, plan_check, plan_tick
from coalmine.evals.spending.menu import Menu
from coalmine.evals.spending.purse import CanaryBudget
from coalmine.monitor import budget as daily_budget
from coalmine.monitor import reserve
from coalmine.monitor.alerting import watches
from coalmine.monitor.alerting.assess import assess
from coalmine.monitor.project.context import Monitor
from coalmine.monitor.providers import model_changes
from coalmine.store.alerting import alerts
from coalmine.store.runs import runs
from coalmine.store.runs.rounds import Round

from .measuring import make_round_id, measure_round
from .menus import read_menu

REASON_LASTS = timedelta(days=1)


class Trickle:
    """One agent's budgeted canaries. Hold the lease on its canary rounds while using it."""

    def __init__(self, monitor: Monitor, agent: str, budget: CanaryBudget) -> None:
        self._monitor, self._agent, self._budget = monitor, agent, budget
        self._menu: Menu = read_menu(monitor, agent)

    def run_tick(self, round_id: str) -> None:
        """Run what a scheduled time has money for, and the bursts that follow from it."""
        if not self._menu.task_ids:
            return
        signs, rng = self._read_signs(), self._seed(round_id)
        with reserve.edit_account(self._monitor, self._agent, self._budget) as account:
            order = plan_tick(account.purse, self._budget, self._menu, signs, rng)
            account.saving_at = None if order.task_ids else self._monitor.now()
        if self._run(order, round_id):
            self.run_bursts()

    def run_every_case(self) -> None:
        """Run every case once if an alert has given a reason since the last time, and then the bursts that follow."""
        reasons = list_reasons(self._monitor, self._agent)
        with reserve.edit_account(self._monitor, self._agent, self._budget) as account:
            is_new = not set(reasons).issubset(account.checked)
            order = plan_check(account.purse, self._budget, self._menu) if is_new and self._menu.task_ids else None
            account.checked = reasons
        if order and self._run(order, make_round_id(self._monitor)):
            self.run_bursts()

    def run_bursts(self) -> list[Round]:
        """Assess what has run, and spend from the reserve for as long as that leaves a doubt. Return the bursts."""
        monitor, done = self._monitor, list[Round]()
        while not monitor.stopping.is_set():
            assess(monitor, self._agent)
            if len(done) >= MOST_BURSTS:
                break
            signs, rng = self._read_signs(), self._seed(monitor.now().isoformat(), len(done))
            if not (signs.doubt or signs.rerun) or not daily_budget.allows_quietly(monitor, "rerun"):
                break
            with reserve.edit_account(monitor, self._agent, self._budget) as account:
                order = plan_burst(account.purse, self._budget, self._menu, signs, rng)
            if not (burst := self._run(order, make_round_id(monitor))):
                break
            done += burst
        return done

    def _run(self, order: Order, round_id: str) -> list[Round]:
        """Run an order as one round, and settle what it cost."""
        if not order.task_ids:
            return []
        monitor, agent = self._monitor, self._agent
        round_id = add_round_kind(round_id, order.kind) if order.kind else round_id
        with monitor.store.read() as tx:
            left = reserve.read_account(tx, agent, self._budget, monitor.now()).purse.balance
            earlier = {run.id for run in runs.list_of_round(tx, agent, "canary", round_id)}  # from before a restart
        is_chosen = order.kind in ("chosen", "burst")
        done = measure_round(
            monitor, agent, round_id, order.task_ids, rerun=is_chosen, most_usd=order.usd + max(left, 0)
        )
        with monitor.store.read() as tx:
            made = [run for run in runs.list_of_round(tx, agent, "canary", round_id) if run.id not in earlier]
        reserve.settle(monitor, agent, self._menu.prices, made, is_tick=order.is_tick)
        return done

    def _read_signs(self) -> Signs:
        with self._monitor.store.read() as tx:
            progress = watches.read_progress(tx, self._agent)
        return Signs(progress.doubt, progress.suspects, progress.rerun, progress.look_again_at is not None)

    def _seed(self, *parts: object) -> np.random.Generator:
        """Return random numbers that follow from the agent and the round, so that a history can be reproduced."""
        return np.random.default_rng(list(fingerprint([self._agent, *parts]).encode()))


def open_trickle(monitor: Monitor, agent: str) -> Trickle | None:
    """Return the agent's budgeted canaries, or None if it has no canary budget."""
    budget = reserve.make_budget(monitor.config.agents[agent])
    return Trickle(monitor, agent, budget) if budget else None


def has_new_reason(monitor: Monitor, agent: str) -> bool:
    """Say whether `Trickle.run_every_case` has something to do."""
    if not (reasons := list_reasons(monitor, agent)):
        return False
    with monitor.store.read() as tx:
        account = reserve.ACCOUNT.get(tx, agent)
    return account is None or not set(reasons).issubset(account.checked)


def list_reasons(monitor: Monitor, agent: str) -> list[str]:
    """Return the ids of the recent incidents after which every case is worth a run."""
    since = monitor.now() - REASON_LASTS
    with monitor.store.read() as tx:
        recent = alerts.list_alerts(tx, agent, since=since)
    return sorted({alert.incident_id for alert in recent if alert.fired_at >= since and _is_reason(alert)})


def _is_reason(alert: Alert) -> bool:
    """Say whether an alert tells of a changed model, a changed behaviour, or traffic that got worse or stopped."""
    is_traffic_worse = alert.source == "traffic" and alert.rule != "improvement"
    return alert.metric == model_changes.METRIC or alert.rule == "behaviour" or is_traffic_worse
