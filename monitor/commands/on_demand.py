"""Running rounds now, because a person asked for them."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from coalmine.core.errors import CannotMeasure, InputError
from coalmine.monitor.alerting.actions import remind
from coalmine.monitor.alerting.stale import check_without_serving
from coalmine.monitor.budget import check_budget
from coalmine.monitor.canaries.agents import was_never_reached
from coalmine.monitor.canaries.round import name_canary_task, run_round
from coalmine.monitor.experiments.deploys import read_deploy, run_due_test
from coalmine.monitor.notify.channel_health import check_channels, send_heartbeat
from coalmine.monitor.notify.delivery import deliver
from coalmine.monitor.project.context import Monitor
from coalmine.monitor.project.leases import hold_lease
from coalmine.monitor.project.slots import finish_slot
from coalmine.monitor.scheduling.background_tasks import list_reaction_tasks
from coalmine.store.alerting.deploys import Deploy
from coalmine.store.runs import runs
from coalmine.store.runs.rounds import Round


def list_canary_agents(monitor: Monitor, agent: str | None) -> list[str]:
    """Return the agents, or the one named, that have cases and a way to run them."""
    settings = monitor.config.agents
    return [name for name in settings if agent in (None, name) and settings[name].has_canaries]


def run_round_now(monitor: Monitor, agent: str, advance: Callable[[int], None]) -> list[Round]:
    """Run a canary round, which counts as the current scheduled one.

    If another process has a round under way, it waits for that first.
    """
    if not monitor.load_cases(agent):
        raise InputError(f"{monitor.config.agents[agent].golden} holds no cases")
    with _wait_for_lease(monitor, name_canary_task(agent)):
        done = run_round(monitor, agent, advance=advance)
        if done:
            finish_slot(monitor.store, name_canary_task(agent), monitor.now())
    return done


def wait_for_verdict(monitor: Monitor, deploy: Deploy) -> Deploy:
    """Test a deploy in this process, or wait while another does, and return it with its verdict."""
    while deploy.verdict == "pending":
        run_due_test(monitor, deploy.agent)
        if (deploy := read_deploy(monitor, deploy.id)).verdict == "pending":
            time.sleep(0.5)
    deliver(monitor)
    return deploy


def require_measured(monitor: Monitor, round: Round) -> None:
    """Raise `CannotMeasure` if no run of the round reached the agent."""
    if round.totals.errors < round.totals.runs:
        return
    with monitor.store.read() as tx:
        members = runs.list_of_round(tx, round.agent, round.source, round.id, contents=True)
    if all(was_never_reached(run) or run.status == "skipped" for run in members):
        raise CannotMeasure(f"{round.agent} was never reached: {members[0].error}")


def send_what_is_due(monitor: Monitor) -> None:
    """Do once the checks and the sending that `serve` does in the background. This is for a `run` from cron."""
    for task in list_reaction_tasks(monitor):
        task.work(monitor)
    check_without_serving(monitor)
    remind(monitor)
    check_budget(monitor)
    check_channels(monitor)
    deliver(monitor)
    send_heartbeat(monitor)


@contextmanager
def _wait_for_lease(monitor: Monitor, name: str) -> Iterator[None]:
    """Wait until the lease is ours, and hold it during the block. At shutdown the block runs without it."""
    while True:
        with hold_lease(monitor.store, name) as ours:
            if ours or monitor.stopping.is_set():
                yield
                return
        time.sleep(0.5)
