"""A simulated agent with the stored rates and prices of a real one, watched as the real one is. Nothing is stored."""

from collections.abc import Collection, Sequence
from copy import deepcopy
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from math import ceil
from typing import Literal, Self

import numpy as np

from coalmine.alerts.drift.detector import WARM
from coalmine.alerts.round_values import RoundValues
from coalmine.alerts.watch import Decision, Stream, compute_allowance
from coalmine.core.round_kinds import RoundKind
from coalmine.evals.spending.choice import MOST_BURSTS, Signs, plan_burst, plan_tick
from coalmine.evals.spending.menu import Menu
from coalmine.evals.spending.purse import Purse
from coalmine.monitor.alerting.assess import SOON
from coalmine.monitor.alerting.watches import make_watch
from coalmine.monitor.config import AgentConfig
from coalmine.monitor.reserve import make_budget

Harm = Literal["outage", "one_case", "8_points", "3_points"]

START = datetime(2026, 1, 5, tzinfo=UTC)
POINTS: dict[Harm, float] = {"8_points": 0.08, "3_points": 0.03}
USUAL_CRASHES = 0.005  # of all runs, as far as a case fails that often
RUN_SECONDS = 30  # for a wave of runs
HISTORY_ROUNDS = 30
RUNS_LIKE_A_ROUND = 300  # in the time that they take to simulate
MERGED_BURSTS = 3  # into one round, where steps are long
PASSING = 0.5  # the least pass rate of a case that can break


class Rehearsal:
    """One simulated installation.

    Without a `seed`, its history holds no luck: every round has as many failures as the others.
    """

    def __init__(
        self,
        settings: AgentConfig,
        menu: Menu,
        false_pages_per_year: float,
        streams: Collection[Stream],
        seed: int | None = None,
    ) -> None:
        self._settings, self._menu = settings, menu
        self._false_pages, self._streams = false_pages_per_year, streams
        self._set_stride(1)
        self._columns = {task_id: column for column, task_id in enumerate(menu.task_ids)}
        # A floor pages on its own terms, and a notice of behaviour is no page.
        left_out: dict[str, object] = {"floors": {}, "ceilings": {}, "max_run_cost_usd": None, "behaviour": False}
        self._watch = make_watch(settings.model_copy(update=left_out), "canary")
        self._rng = np.random.default_rng([seed or 0, 1])
        self._slot = self.now = START
        self._decision = Decision()
        self.rates, self._is_down = menu.rates, False
        self.pages: list[datetime] = []
        self.spent_usd = 0.0
        self.effort = 0.0  # the rounds so far, of which large ones count for more
        self._learn_history(is_even=seed is None)
        self.purse = Purse.fill(self._budget, self.now) if self._budget else None

    def fork(self, seed: Sequence[int], stride: int) -> Self:
        """Return a copy that goes its own way from here.

        Each of its steps stands for `stride` scheduled times at once. Longer steps are rougher, and quicker.
        """
        copy = deepcopy(self, {id(shared): shared for shared in (self._menu, self._settings)})
        copy._rng = np.random.default_rng(seed)
        copy._set_stride(stride)
        return copy

    def _set_stride(self, stride: int) -> None:
        settings, self._stride = self._settings, stride
        self._interval, self._trials = settings.schedule.interval * stride, settings.trials * stride
        budget = make_budget(settings)
        self._budget = budget and replace(budget, interval=self._interval, trials=self._trials)
        self._allowance = compute_allowance(self._false_pages, self._interval, "canary", self._streams)

    def do_harm(self, harm: Harm, place: float) -> datetime:
        """Make the agent worse before the next step, while its reserve is full, and return when.

        `place`, from 0 to 1, says where in the interval that is, and which case breaks.
        """
        if harm == "outage":
            self._is_down = True
        elif harm == "one_case":
            passing = [column for column in np.argsort(self.rates) if self.rates[column] >= PASSING]
            self.rates = self.rates * ~np.isin(np.arange(len(self.rates)), passing[int(place * len(passing)) :][:1])
        else:
            self.rates = self.rates * max(1 - POINTS[harm] / self.rates.mean(), 0)
        self.pages = []
        if self.purse and self._budget:
            self.purse.balance = self._budget.capacity
        return self._slot + self._interval * place

    def take_step(self) -> None:
        """Go on to the next scheduled time, and do all that `serve` would do until the one after it."""
        self._slot += self._interval
        self.now = max(self.now, self._slot)
        self._run_tick()
        while self._decision.alarming and self.now + 2 * SOON < self._slot + self._interval:
            self.now += SOON
            if not self._run_tick():
                break

    def _run_tick(self) -> bool:
        """Run a scheduled round and what follows from it. Return whether anything ran."""
        menu, budget, purse = self._menu, self._budget, self.purse
        if budget is None or purse is None:
            self._run(menu.task_ids * self._trials, None, rerun=False)
            while self._decision.rerun and not self.pages:
                self._run(self._decision.rerun, None, rerun=True)
            return True
        purse.refill(budget, self.now)
        order = plan_tick(purse, budget, menu, self._read_signs(), self._rng)
        has_run = bool(order.task_ids)
        for _ in range(MOST_BURSTS + 1):
            if not order.task_ids:
                break
            self._run(order.task_ids, order.kind, rerun=order.kind == "burst")
            merged = range(min(self._stride, MERGED_BURSTS))
            bursts = [plan_burst(purse, budget, menu, self._read_signs(), self._rng) for _ in merged]
            order = bursts[0]._replace(task_ids=[task_id for burst in bursts for task_id in burst.task_ids])
        return has_run

    def _read_signs(self) -> Signs:
        # A step opens as many bets as one scheduled time does, so the evidence is lower by the stride.
        last = self._decision
        return Signs(last.doubt * self._stride, last.suspects, last.rerun, last.alarming)

    def _run(self, task_ids: Sequence[str], kind: RoundKind | None, *, rerun: bool) -> None:
        rates = self.rates[[self._columns[task_id] for task_id in task_ids]]
        luck = self._rng.random(len(task_ids))
        passed = (luck < rates) & (not self._is_down)
        crashed = (~passed & (luck > 1 - USUAL_CRASHES)) | self._is_down
        values = self._make_values(task_ids, passed, crashed)
        suite = self._menu.task_ids if kind else ()
        round = RoundValues(self.now, task_ids, values, rerun, suite=suite, is_chosen=kind in ("chosen", "burst"))
        self._decision = self._watch.observe(round, self._allowance)
        self.effort += 1 + len(task_ids) / RUNS_LIKE_A_ROUND
        self.spent_usd += self._menu.price(task_ids)
        self.now += timedelta(seconds=RUN_SECONDS * ceil(len(task_ids) / self._settings.concurrency / self._stride))
        self.pages += [self.now for change in self._decision.changes if change.kind == "fired"][:1]

    def _learn_history(self, *, is_even: bool) -> None:
        """Show the watch as many results of each case as are stored, or as it needs for a baseline if that is more."""
        counts = np.array([max(record.passes.n, WARM) for record in self._menu.records])
        failures = (counts * (1 - self.rates) + self._rng.random(len(counts))).astype(int)
        task_ids = np.repeat(self._menu.task_ids, counts)
        passed = np.concatenate([self._rng.permutation(n) >= bad for n, bad in zip(counts, failures, strict=True)])
        crashed = ~passed & (self._rng.random(len(passed)) * (1 - passed.mean()) < USUAL_CRASHES)
        rounds = np.concatenate([np.arange(n) * HISTORY_ROUNDS // n for n in counts])
        if is_even:  # the failures are dealt out like cards, and then the passes
            rounds[np.argsort(passed, kind="stable")] = np.arange(len(passed)) % HISTORY_ROUNDS
        for number in range(HISTORY_ROUNDS):
            if not (own := rounds == number).any():
                continue
            keys, at = task_ids[own].tolist(), START - (HISTORY_ROUNDS - number) * self._interval
            self._watch.observe(
                RoundValues(at, keys, self._make_values(keys, passed[own], crashed[own])), self._allowance
            )

    def _make_values(self, task_ids: Sequence[str], passed: np.ndarray, crashed: np.ndarray) -> dict[str, np.ndarray]:
        """Return the values of some runs. Cost and latency do not change, but they take their share of false pages."""
        steady = np.ones(len(task_ids))
        failures = {"pass_rate": passed * 1.0, "score": passed * 1.0, "errors": crashed * 1.0, "timeouts": 0 * steady}
        return failures | {"latency": steady, **({"cost": steady} if self._menu.is_priced else {})}
