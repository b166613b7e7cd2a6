"""Tasks that recur every few seconds or minutes. Each is cheap when idle, and safe in several processes."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from coalmine.alerts.alert import Topic
from coalmine.monitor import budget
from coalmine.monitor.alerting.actions import remind
from coalmine.monitor.alerting.queues import check_workers
from coalmine.monitor.alerting.stale import check_staleness
from coalmine.monitor.canaries.plan import refresh_summary
from coalmine.monitor.canaries.round import name_canary_task
from coalmine.monitor.canaries.trickle import has_new_reason, open_trickle
from coalmine.monitor.experiments.confirm import confirm_new_pages
from coalmine.monitor.experiments.deploy_follow_ups import follow_deploys
from coalmine.monitor.experiments.deploys import run_due_test
from coalmine.monitor.intake.environments import check_environments
from coalmine.monitor.intake.old_failures import sort_old_failures
from coalmine.monitor.intake.refusals import check_refusals
from coalmine.monitor.intake.retention import prune
from coalmine.monitor.notify import transitions
from coalmine.monitor.notify.channel_health import check_channels
from coalmine.monitor.notify.delivery import deliver
from coalmine.monitor.project.context import Monitor
from coalmine.monitor.project.leases import hold_lease
from coalmine.monitor.providers.retirements import check_retirements
from coalmine.monitor.views.week_in_brief import send_report
from coalmine.store.alerting import alerts


class BackgroundTask(NamedTuple):
    """Work that is done every so many `seconds`."""

    name: str
    seconds: float
    work: Callable[[Monitor], object]
    is_upkeep: bool = False  # slow and never urgent, so a worker does it if there is one


def stretch_period(monitor: Monitor, seconds: float) -> float:
    """Return the period of a task that is done for each agent.

    It grows with the number of agents, or else tasks that find nothing to do would keep the process busy.
    """
    return seconds * max(1, len(monitor.config.agents) / 10)


def list_background_tasks(monitor: Monitor) -> list[BackgroundTask]:
    """Return the background tasks of `serve`. Their names appear in the logs and in /metrics."""
    return [
        BackgroundTask("deliver", 1, partial(deliver, wait=False)),
        *list_reaction_tasks(monitor),
        BackgroundTask("plans", 60, refresh_summary, is_upkeep=True),
        BackgroundTask("cases", stretch_period(monitor, 5), check_cases),
        BackgroundTask("silence", 60, check_staleness),
        BackgroundTask("workers", 60, check_workers),
        BackgroundTask("refusals", 60, check_refusals),
        BackgroundTask("environments", 60, check_environments),
        BackgroundTask("old failures", 600, sort_old_failures, is_upkeep=True),
        BackgroundTask("reminders", 60, remind),
        BackgroundTask("budget", 60, budget.check_budget),
        BackgroundTask("channels", 60, check_channels),
        BackgroundTask("report", 60, send_report),
        BackgroundTask("retention", 600, prune, is_upkeep=True),
        BackgroundTask("retirements", 3600, check_retirements),
    ]


def list_reaction_tasks(monitor: Monitor) -> list[BackgroundTask]:
    """Return the tasks that make runs because something has happened. Each agent has its own, since runs are slow."""
    tasks = [BackgroundTask("deploys", 60, follow_deploys)]
    for agent, settings in monitor.config.agents.items():
        if settings.has_canaries:
            tasks.append(BackgroundTask(f"react {agent}", stretch_period(monitor, 2), partial(react, agent=agent)))
        if settings.has_canaries and settings.confirm:
            work = partial(confirm_new_pages, agent=agent)
            tasks.append(BackgroundTask(f"confirm {agent}", stretch_period(monitor, 5), work))
    return tasks


def react(monitor: Monitor, agent: str) -> None:
    """Test the agent's pending deploy. Under a canary budget, also run its cases after an alert that gives a reason."""
    run_due_test(monitor, agent)
    if monitor.config.agents[agent].canary_budget_usd and has_new_reason(monitor, agent):
        with hold_lease(monitor.store, name_canary_task(agent)) as ours:
            if ours and budget.allows(monitor, "rerun") and (trickle := open_trickle(monitor, agent)):
                trickle.run_every_case()


def check_cases(monitor: Monitor) -> None:
    """Raise a notice when an edit has broken an agent's cases, and resolve it when they are repaired."""
    for agent in monitor.config.agents:
        kept = len(monitor.load_cases(agent))
        topic = Topic(agent, "monitor", "golden")
        problem = monitor.golden.problems.get(agent)
        with monitor.store.read() as tx:
            last = alerts.find_latest(tx, topic)
        if problem or (last and last.state == "firing"):
            with monitor.store.write() as tx:
                if problem:
                    summary = f"{agent}: the edited cases cannot be read, so the last good {kept} are still used"
                    transitions.fire(monitor, tx, topic, summary, details=problem.splitlines())
                else:
                    transitions.resolve(monitor, tx, topic)
