"""What an agent's canaries buy: how soon each kind of drop would page."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from math import ceil, inf, sqrt
from statistics import median_low
from typing import Any, get_args

from coalmine.alerts.drift.detector import WARM
from coalmine.alerts.watch import Stream
from coalmine.core.fingerprint import fingerprint
from coalmine.core.words import format_count, format_dollars, format_duration
from coalmine.evals.spending.menu import ASSUMED_USD, Menu
from coalmine.monitor.alerting import watches
from coalmine.monitor.alerting.assess import SOON
from coalmine.monitor.config import AgentConfig
from coalmine.monitor.project.context import Monitor
from coalmine.store.checkpoints import Checkpoint
from coalmine.store.database import StoreUnavailable

from .menus import read_menu
from .rehearsal import Harm, Rehearsal

HARMS: tuple[Harm, ...] = get_args(Harm)
IN_SUMMARY: tuple[Harm, ...] = ("outage", "8_points")
WORDS: dict[Harm, str] = {
    "outage": "an outage",
    "one_case": "one broken case",
    "8_points": "a drop of 8 points",
    "3_points": "a drop of 3 points",
}
HORIZON = timedelta(days=14)
SUMMARY_LASTS = timedelta(days=1)
# A rehearsal takes between so many steps. If it needs fewer or more, it is made again with shorter or longer ones.
FEWEST_STEPS, MOST_STEPS, LONGER_BY = 6, 48, 4
FIRST_STEP: dict[Harm, timedelta] = {
    "outage": timedelta(),
    "one_case": timedelta(hours=1),
    "8_points": timedelta(hours=1),
    "3_points": timedelta(hours=16),
}
FEWEST_TRIALS, MOST_TRIALS = 5, 81
CLOSE = 0.95  # of the median
SECOND_TRY = 6  # further trials before steps are made longer, since long ones overstate the wait
STEPS_TO_SETTLE, STEPS_BETWEEN = 20, 1  # healthy ones; the evidence takes some to reach its usual level
EFFORT: dict[Harm, int] = {"outage": 60, "one_case": 450, "8_points": 1400, "3_points": 300}  # in simulated rounds


@dataclass(frozen=True)
class CanaryPlan:
    """What one agent's canaries cost, and the median hours until each harm pages. None is not within 14 days."""

    name: str
    usd_per_day: float | None
    hours_to_page: Mapping[Harm, float | None] | None  # None if too few runs are stored to say
    runs: int  # the stored ones that it rests on
    untelling: Sequence[str] = ()
    notes: Sequence[str] = ()

    @property
    def summary(self) -> str:
        """The plan in one line."""
        if self.hours_to_page is None:
            return "How soon a drop would page is not known yet: most cases have no graded canary run."
        price = "At an unknown cost" if self.usd_per_day is None else f"At {format_dollars(self.usd_per_day)} a day"
        times = (f"{WORDS[harm]} {describe_wait(self.hours_to_page[harm])}" for harm in IN_SUMMARY)
        return f"{price}, {' and '.join(times)}."

    def to_json(self) -> dict[str, Any]:
        """Return the plan as plain values."""
        return vars(self) | {"summary": self.summary}


@dataclass(frozen=True)
class PlanSummary:
    """The line of a plan, as it is kept for those who cannot wait for a rehearsal."""

    text: str
    at: datetime
    made_for: str  # a hash of the settings and the cases


SUMMARY = Checkpoint("plan {}", PlanSummary)


def describe_wait(hours: float | None) -> str:
    """Say when something pages, as the end of a sentence."""
    if hours is None:
        return f"does not page within {HORIZON.days} days"
    return f"pages after about {format_duration(timedelta(hours=hours))}"


def list_planned_agents(monitor: Monitor) -> list[str]:
    """Return the agents that have cases. They need no way to be run, since imported history is enough."""
    return [name for name, settings in monitor.config.agents.items() if settings.golden]


def make_plan(
    monitor: Monitor, agent: str, usd: float | None = None, harms: Collection[Harm] = HARMS, effort: float = 1.0
) -> CanaryPlan:
    """Work out what the agent's present spending buys, or a canary budget of `usd`. `effort` scales the time taken."""
    settings, menu = monitor.config.agents[agent], read_menu(monitor, agent)
    settings = settings if usd is None else settings.model_copy(update={"canary_budget_usd": usd})
    whole = menu.price(menu.task_ids) * settings.trials * settings.schedule.per_day
    cost = min(settings.canary_budget_usd or inf, whole) if menu.is_priced else None
    counts = [record.passes.n for record in menu.records]
    if not counts or not median_low(counts):
        price = f", for about {format_dollars(menu.price(menu.task_ids) * settings.trials)}" if menu.is_priced else ""
        advice = f"Import history, or make one round with `coalmine run`{price}."
        return CanaryPlan(agent, cost, None, sum(counts), notes=[advice])
    with monitor.store.read() as tx:
        streams = list(watches.read_progress(tx, agent).last)
    stage = _Stage(settings, menu, monitor.config.false_pages_per_year, streams)
    hours = {harm: stage.time_page(harm, EFFORT[harm] * effort) for harm in harms}
    plan = CanaryPlan(
        agent, cost, hours, sum(counts), menu.list_untelling(), _list_notes(monitor, settings, menu, cost)
    )
    if usd is None:
        with suppress(StoreUnavailable), monitor.store.write() as tx:  # `status` has to work on a full disk
            SUMMARY.put(tx, agent, value=PlanSummary(plan.summary, monitor.now(), _hash_settings(monitor, agent)))
    return plan


def read_summary(monitor: Monitor, agent: str) -> str | None:
    """Return the line of the agent's last plan, unless that is out of date. It is quick."""
    with monitor.store.read() as tx:
        kept = SUMMARY.get(tx, agent)
    if kept is None or monitor.now() - kept.at >= 2 * SUMMARY_LASTS:
        return None
    return kept.text if kept.made_for == _hash_settings(monitor, agent) else None


def summarise(monitor: Monitor, agent: str) -> str:
    """Return the line of the agent's plan, and work it out first if need be. That can take a few seconds."""
    return read_summary(monitor, agent) or make_plan(monitor, agent, harms=IN_SUMMARY).summary


def refresh_summary(monitor: Monitor) -> None:
    """Work out again one line that is missing or a day old. All at once, a fleet's would take a core for minutes."""
    for agent in list_planned_agents(monitor):
        with monitor.store.read() as tx:
            kept = SUMMARY.get(tx, agent)
        is_due = not (kept and read_summary(monitor, agent)) or monitor.now() - kept.at >= SUMMARY_LASTS
        if is_due and make_plan(monitor, agent, harms=IN_SUMMARY).hours_to_page:
            return


def _hash_settings(monitor: Monitor, agent: str) -> str:
    settings = monitor.config.agents[agent]
    spending = [settings.canary_budget_usd, settings.schedule.per_day, settings.trials]
    cases = [case.hash for case in monitor.load_cases(agent)]
    return fingerprint([*spending, settings.protect, monitor.config.false_pages_per_year, cases])


def _list_notes(monitor: Monitor, settings: AgentConfig, menu: Menu, cost: float | None) -> list[str]:
    """Return what limits the plan, or could improve it."""
    notes, cap = [], monitor.config.daily_budget_usd
    if (results := median_low(record.passes.n for record in menu.records)) < WARM:
        notes.append(
            f"Most cases have only {format_count(results, 'graded run')}, so these figures are rough. "
            f"They hold once each has {WARM}."
        )
    if settings.canary_budget_usd and not menu.is_priced:
        notes.append(f"No run has a known cost, so each counts as {format_dollars(ASSUMED_USD)} for the budget.")
    if settings.canary_budget_usd and settings.schedule.interval > 2 * SOON:
        notes.append("Under a budget, `schedule: 15m` costs no more, and finds an outage sooner.")
    if cap is not None and cost is not None and cost > cap:
        notes.append(f"daily_budget_usd is only {format_dollars(cap)}, so pages will come later than this.")
    if not settings.has_canaries:
        notes.append("Coalmine cannot run this agent yet. It needs one of python, http, command and model.")
    return notes


class _Trial:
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
        stride, trials = self._find_stride(harm)
        while self._effort_left > 0 and len(trials) < MOST_TRIALS and not self._is_settled(trials):
            trials += [self._begin(harm, stride, len(trials) + more) for more in range(2)]
            self._find_median(trials)
        if (hours := self._find_median(trials)) == inf and stride < self._longest_stride:
            hours = self._find_median(self._begin_few(harm, self._longest_stride))  # the first few were lucky
        return None if hours == inf else round(hours, 2)

    def _is_settled(self, trials: list[_Trial]) -> bool:
        """Say whether more trials would hardly move the median, since those just below it are close to it."""
        hours, middle = sorted(trial.hours for trial in trials), len(trials) // 2
        lower = hours[middle - ceil(sqrt(middle))] + self._interval / timedelta(hours=1) / 4
        return len(trials) > FEWEST_TRIALS + SECOND_TRY and lower >= CLOSE * hours[middle]

    def _find_stride(self, harm: Harm) -> tuple[int, list[_Trial]]:
        """Return the length of step that suits a harm, with the trials that have shown this."""
        stride = min(max(FIRST_STEP[harm] // self._interval, 1), self._longest_stride)
        tried: dict[int, list[_Trial]] = {}
        while stride not in tried:
            trials = tried[stride] = self._begin_few(harm, stride)
            is_too_short = self._find_median(trials) == inf and stride < self._longest_stride
            if is_too_short and any(trial.hours < inf for trial in trials):
                trials += [self._begin(harm, stride, len(trials) + more) for more in range(SECOND_TRY)]
            steps = self._find_median(trials) / (stride * self._interval / timedelta(hours=1))
            if steps == inf:
                stride = min(stride * LONGER_BY, self._longest_stride)
            elif steps < FEWEST_STEPS:
                stride = ceil(stride / LONGER_BY)
        return stride, tried[stride]

    def _begin_few(self, harm: Harm, stride: int) -> list[_Trial]:
        return [self._begin(harm, stride, number) for number in range(FEWEST_TRIALS)]

    def _find_median(self, trials: list[_Trial]) -> float:
        """Carry trials on until their median is known. The slower half need not reach their pages for that."""
        while True:
            quicker = sorted(trials, key=lambda trial: trial.hours)[: len(trials) // 2 + 1]
            if not (behind := next((trial for trial in quicker if not trial.is_over), None)):
                return quicker[-1].hours
            self._effort_left -= behind.take_step()

    def _begin(self, harm: Harm, stride: int, number: int) -> _Trial:
        """Start a trial. The healthy agent goes on between trials, so that the harm meets another state each time."""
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
        return _Trial(rehearsal, began_at, min(HORIZON, MOST_STEPS * stride * self._interval))
