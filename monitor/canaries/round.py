"""A whole canary round: every case is tried, the round is assessed, and on suspicion cases are run again at once."""

from collections.abc import Callable

from coalmine.monitor import budget
from coalmine.monitor.alerting.assess import assess
from coalmine.monitor.project.context import Monitor
from coalmine.store.runs.rounds import Round

from .measuring import make_round_id, measure_round
from .trickle import open_trickle


def run_round(
    monitor: Monitor, agent: str, round_id: str | None = None, advance: Callable[[int], None] = lambda steps: None
) -> list[Round]:
    """Run a canary round and the re-runs that its assessment asks for, and return them all.

    Given the id of a round that was cut short, it runs only the missing trials. Under a canary budget, the re-runs are
    bursts from the reserve.
    """
    task_ids = [case.task_id for case in monitor.load_cases(agent)] * monitor.config.agents[agent].trials
    done = measure_round(monitor, agent, round_id or make_round_id(monitor), task_ids, advance=advance)
    if trickle := open_trickle(monitor, agent):
        return done + trickle.run_bursts()
    while not monitor.stopping.is_set():
        again = assess(monitor, agent)
        if not again or not budget.allows(monitor, "rerun"):
            break
        if not (rerun := measure_round(monitor, agent, make_round_id(monitor), again, rerun=True)):
            break
        done += rerun
    return done


def name_canary_task(agent: str) -> str:
    """Return the name that the lease and the slots of an agent's canary rounds are known by."""
    return f"canary {agent}"
