"""Tasks on the user's schedules. Each is done once for each scheduled time, however many processes there are."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import Literal

from coalmine.collectors.labels import read_labelled_runs
from coalmine.monitor import budget
from coalmine.monitor.alerting.assess import find_second_look_time
from coalmine.monitor.canaries.round import name_canary_task, run_round
from coalmine.monitor.canaries.trickle import open_trickle
from coalmine.monitor.config import ProbeConfig, Schedule
from coalmine.monitor.intake.pipeline import name_round
from coalmine.monitor.judge.judge_drift import judge_anchors
from coalmine.monitor.judge.questions import read_rubric
from coalmine.monitor.project.context import Monitor
from coalmine.monitor.project.leases import hold_lease
from coalmine.monitor.project.slots import add_extra_slot, finish_slot, read_extra_slot, read_last_slot
from coalmine.monitor.providers.probes import check_probe, name_probe

from .guard import run_guarded

TaskKind = Literal["canary", "judge", "probe"]

STARTED_AT_ONCE = 5  # of each kind
# Judging the anchors takes many calls, and is in no hurry.
SECONDS_APART: dict[TaskKind, int] = {"canary": 3, "probe": 3, "judge": 30}


@dataclass(frozen=True)
class ScheduledTask:
    """Work that is done on one of the user's schedules."""

    kind: TaskKind
    name: str
    schedule: Schedule
    work: Callable[[datetime], object]  # given the scheduled time
    sooner: Callable[[], datetime | None] = lambda: None  # a time at which it is wanted outside its schedule


def list_scheduled_tasks(monitor: Monitor) -> list[ScheduledTask]:
    """Return the probe, canary and judge tasks that the config asks for.

    It also reads the files that they need, so that a mistake in one stops the start and not a round at night.
    """
    probes = [
        ScheduledTask("probe", name_probe(probe), probe.schedule, partial(_run_scheduled_probe, monitor, probe))
        for probe in monitor.config.probes
    ]
    return probes + [task for agent in monitor.config.agents for task in _list_tasks_of(monitor, agent)]


def _list_tasks_of(monitor: Monitor, agent: str) -> Iterator[ScheduledTask]:
    settings, judge = monitor.config.agents[agent], monitor.config.resolve_judge(agent)
    monitor.load_cases(agent)
    monitor.graders.load(agent)
    if settings.has_canaries:
        work = partial(_run_scheduled_round, monitor, agent)
        sooner = partial(find_second_look_time, monitor, agent)
        yield ScheduledTask("canary", name_canary_task(agent), monitor.config.resolve_schedule(agent), work, sooner)
    if judge:
        read_rubric(judge)
        if judge.anchors:
            read_labelled_runs(judge.anchors)
        schedule = monitor.config.stagger(agent, judge.schedule)
        yield ScheduledTask("judge", f"judge {agent}", schedule, lambda _: judge_anchors(monitor, agent))


def _run_scheduled_round(monitor: Monitor, agent: str, slot: datetime) -> None:
    is_extra = slot != monitor.config.resolve_schedule(agent).find_slot(slot)
    if not budget.allows(monitor, "rerun" if is_extra else "canary"):
        return
    round_id = name_round(slot) + ("-extra" if is_extra else "")
    if trickle := open_trickle(monitor, agent):
        trickle.run_tick(round_id)
    else:
        run_round(monitor, agent, round_id)


def _run_scheduled_probe(monitor: Monitor, probe: ProbeConfig, _: datetime) -> None:
    for agent in check_probe(monitor, probe).need_a_round:
        add_extra_slot(monitor.store, name_canary_task(agent), monitor.now())


def spread_first_looks(kind: TaskKind, schedules: Sequence[Schedule], now: datetime) -> list[timedelta]:
    """Return how long after a start each task of a kind is first looked at. After a break, all are due together.

    A few begin at once, and the others one by one. A task whose own time would follow soon just waits for that.
    """
    waits = [schedule.find_next_slot(now) - now for schedule in schedules]
    delays = list(waits)
    for place, index in enumerate(sorted(range(len(waits)), key=waits.__getitem__)):
        delay = timedelta(seconds=SECONDS_APART[kind] * max(place + 1 - STARTED_AT_ONCE, 0))
        if 2 * delay < waits[index]:
            delays[index] = delay
    return delays


def find_due_slot(monitor: Monitor, task: ScheduledTask) -> datetime | None:
    """Return the scheduled time that is still to be done, if any. Of several missed times, only the last is."""
    slot, last = task.schedule.find_slot(monitor.now()), read_last_slot(monitor.store, task.name)
    if last is None and task.schedule.crontab:  # a crontab task waits for its time, even at the first start
        finish_slot(monitor.store, task.name, slot)
        return None
    slot = max(slot, read_extra_slot(monitor.store, task.name) or slot)
    if (sooner := task.sooner()) and sooner <= monitor.now():
        slot = max(slot, sooner)
    return slot if last is None or slot > last else None


def do_if_due(monitor: Monitor, task: ScheduledTask) -> None:
    """Do a task if it is due and no other process is doing it, and record that it was done."""
    with hold_lease(monitor.store, task.name) as ours:
        if not ours or (slot := find_due_slot(monitor, task)) is None:
            return
        # Failed work counts as done, since it would fail and cost again. A lost database or a shutdown leaves it due.
        if run_guarded(monitor, task.name, partial(task.work, slot)) and not monitor.stopping.is_set():
            finish_slot(monitor.store, task.name, slot)
