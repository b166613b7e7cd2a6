"""What an agent's canaries buy: how soon each kind of drop would page."""

from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from math import inf
from statistics import median_low
from typing import Any, get_args

from coalmine.alerts.drift.detector import WARM
from coalmine.collectors.second_core import SecondCore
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
from .page_times import HORIZON, time_pages
from .rehearsal import Harm

HARMS: tuple[Harm, ...] = get_args(Harm)
IN_SUMMARY: tuple[Harm, ...] = ("outage", "8_points")
WORDS: dict[Harm, str] = {
    "outage": "an outage",
    "one_case": "one broken case",
    "8_points": "a drop of 8 points",
    "3_points": "a drop of 3 points",
}
SUMMARY_LASTS = timedelta(days=1)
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
    is_rough: bool = False  # most cases have too few runs for a baseline

    @property
    def summary(self) -> str:
        """The plan in one line."""
        if self.hours_to_page is None:
            return "How soon a drop would page is not known yet: most cases have no graded canary run."
        price = "At its present pace" if self.usd_per_day is None else f"At {format_dollars(self.usd_per_day)} a day"
        times = (f"{WORDS[harm]} {describe_wait(self.hours_to_page[harm])}" for harm in IN_SUMMARY)
        return f"{price}, {' and '.join(times)}." + " That is a rough guess from few runs." * self.is_rough

    def to_json(self) -> dict[str, Any]:
        """Return the plan as plain values."""
        return vars(self) | {"summary": self.summary}


@dataclass(frozen=True)
class PlanSummary:
    """The line of a plan, as it is kept for those who cannot wait for a rehearsal."""

    text: str
    at: datetime
    made_for: str  # a hash of the settings and the cases
    rough_at: int | None = None  # of a rough plan: the revision of the agent's watches, since any round may change it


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
    monitor: Monitor,
    agent: str,
    usd: float | None = None,
    harms: Collection[Harm] = HARMS,
    effort: float = 1.0,
    core: SecondCore | None = None,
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
        progress = watches.read_progress(tx, agent)
    efforts = {harm: EFFORT[harm] * effort for harm in harms}
    work = partial(time_pages, settings, menu, monitor.config.false_pages_per_year, list(progress.last), efforts)
    hours = core.call(work, monitor.stopping) if core else work()
    notes = _list_notes(monitor, settings, menu, cost)
    plan = CanaryPlan(agent, cost, hours, sum(counts), menu.list_untelling(), notes, median_low(counts) < WARM)
    if usd is None:
        rough_at = progress.revision if plan.is_rough else None
        kept = PlanSummary(plan.summary, monitor.now(), _hash_settings(monitor, agent), rough_at)
        with suppress(StoreUnavailable), monitor.store.write() as tx:  # `status` has to work on a full disk
            SUMMARY.put(tx, agent, value=kept)
    return plan


def read_summary(monitor: Monitor, agent: str) -> str | None:
    """Return the line of the agent's last plan, unless that is out of date. It is quick."""
    with monitor.store.read() as tx:
        kept = SUMMARY.get(tx, agent)
    return kept.text if kept and _is_current(monitor, agent, kept, 2 * SUMMARY_LASTS) else None


def summarise(monitor: Monitor, agent: str) -> str:
    """Return the line of the agent's plan, and work it out first if need be. That can take a few seconds."""
    with monitor.store.read() as tx:
        kept = SUMMARY.get(tx, agent)
    if kept and not _is_due(monitor, agent, kept):
        return kept.text
    return make_plan(monitor, agent, harms=IN_SUMMARY).summary


def refresh_summary(monitor: Monitor) -> None:
    """Work out again the line that is longest due. All at once, a fleet's would take a core for minutes."""
    with monitor.store.read() as tx:
        lines = {agent: SUMMARY.get(tx, agent) for agent in list_planned_agents(monitor)}
    for agent, kept in sorted(lines.items(), key=lambda line: line[1].at.timestamp() if line[1] else 0):
        if monitor.stopping.is_set() or (kept and not _is_due(monitor, agent, kept)):
            continue
        # In this process, the seconds of computing would hold up all other work.
        with closing(SecondCore(niceness=10)) as core, suppress(CancelledError):
            if make_plan(monitor, agent, harms=IN_SUMMARY, core=core).hours_to_page:
                return


def _is_due(monitor: Monitor, agent: str, kept: PlanSummary) -> bool:
    if not _is_current(monitor, agent, kept, SUMMARY_LASTS):
        return True
    if kept.rough_at is None:
        return False
    with monitor.store.read() as tx:
        return kept.rough_at != watches.read_progress(tx, agent).revision


def _is_current(monitor: Monitor, agent: str, kept: PlanSummary, lasts: timedelta) -> bool:
    return monitor.now() - kept.at < lasts and kept.made_for == _hash_settings(monitor, agent)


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
