"""Work on what agents have sent: assembly, judging and assessment. It is divided by agent, into jobs.

A job holds only the name of its lot. What there is to do stays in the store, so a lost job loses nothing.
"""

import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from coalmine.monitor.alerting.assess import assess
from coalmine.monitor.intake.assembly import assemble_batch, list_agents_to_assemble
from coalmine.monitor.judge.ask import AT_A_TIME
from coalmine.monitor.judge.traffic_judge import judge_next, list_lanes_to_judge
from coalmine.monitor.project.context import Monitor
from coalmine.monitor.project.workers import Queue
from coalmine.store.runs import inbox, rounds

from .background_tasks import stretch_period
from .guard import run_guarded

TURN_SECONDS = 5  # after which a job ends although it has more to do, so that one agent's flood holds up no other

Lot = Sequence[Any]  # an agent, and for the judge one of its lanes


class AgentTask(NamedTuple):
    """One kind of job."""

    name: str  # in the logs and in /metrics, with `{}` for the agent
    queue: Queue
    step: Callable[..., bool]  # given the monitor and a lot, does some of it, and says whether there may be more
    at_a_time: int  # in one process


class Lookout(NamedTuple):
    """A search, every so many `seconds`, for the lots that a task has work in."""

    name: str
    seconds: float
    task: AgentTask
    list_lots: Callable[[Monitor], Sequence[Lot]]


def _assess_all(monitor: Monitor, agent: str) -> bool:
    assess(monitor, agent)
    return False


ASSEMBLY = AgentTask("assemble", "assembly", assemble_batch, 4)  # one computes while the others wait for the database
JUDGING = AgentTask("judge traffic", "judging", judge_next, AT_A_TIME)
ASSESSMENT = AgentTask("assess {}", "assessment", _assess_all, 16)  # some may be waiting for a probe or the anchors
AGENT_TASKS = (ASSEMBLY, JUDGING, ASSESSMENT)


def list_lookouts(monitor: Monitor) -> list[Lookout]:
    """Return the searches for work. Each takes one query, however many agents there are."""
    return [
        Lookout("due traces", 0.5, ASSEMBLY, _list_due_traces),
        Lookout("runs to judge", 1, JUDGING, list_lanes_to_judge),
        Lookout("due rounds", 1, ASSESSMENT, _list_due_rounds),
        # Most late values wait for the next round, and are found again and again until then.
        Lookout("late values", stretch_period(monitor, 3), ASSESSMENT, _list_late_values),
    ]


def do_job(monitor: Monitor, task: AgentTask, lot: Lot) -> None:
    """Work on a lot until it is done or its turn is over. A failure is logged and counted."""

    def take_turn() -> None:
        ends_at = time.monotonic() + TURN_SECONDS
        while not monitor.stopping.is_set() and task.step(monitor, *lot) and time.monotonic() < ends_at:
            pass

    run_guarded(monitor, task.name.format(lot[0]), take_turn)


def _list_due_traces(monitor: Monitor) -> list[Lot]:
    return [(agent,) for agent in list_agents_to_assemble(monitor)]


def _list_due_rounds(monitor: Monitor) -> list[Lot]:
    with monitor.store.read() as tx:
        return [(agent,) for agent in rounds.list_agents_with_due(tx, list(monitor.config.agents), monitor.now())]


def _list_late_values(monitor: Monitor) -> list[Lot]:
    with monitor.store.read() as tx:
        return [(agent,) for agent in inbox.list_agents_with_late(tx, list(monitor.config.agents))]
