"""The clock that drives scheduled and background tasks, and knows whether it is still ticking."""

import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Self, get_args

from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.base import BaseTrigger

from coalmine.monitor.config import Schedule
from coalmine.monitor.notify.channel_health import send_heartbeat
from coalmine.monitor.project.context import Monitor
from coalmine.monitor.project.workers import Queue, hand_over
from coalmine.store.checkpoints import Checkpoint
from coalmine.store.database import StoreUnavailable

from .agent_tasks import list_lookouts
from .background_tasks import BackgroundTask, list_background_tasks, stretch_period
from .dispatcher import Dispatcher
from .guard import run_guarded
from .scheduled_tasks import ScheduledTask, TaskKind, do_if_due, find_due_slot, list_scheduled_tasks, spread_first_looks

# A task is also looked at between its times: another process may have died in the middle of it.
RECHECK_SECONDS = 5
PULSE_SECONDS = 5
STALLED_AFTER_SECONDS = 60
PULSE = Checkpoint("pulse", datetime)


class Scheduler:
    """The clock of the tasks. It runs inside a `with` block, whose end stops the work under way and waits for it."""

    def __init__(self, monitor: Monitor) -> None:
        self.monitor = monitor
        self._pulsed_at = time.monotonic()
        self._can_write = True
        self._dispatcher = Dispatcher(monitor)
        tasks: list[tuple[str, Callable[[], object], BaseTrigger]] = [
            ("pulse", self._write_pulse, _Every(PULSE_SECONDS)),
            ("heartbeat", self._send_heartbeat, _Every(60)),
        ]
        for task in list_background_tasks(monitor):
            tasks.append((task.name, partial(self._start, task), _Every(task.seconds)))
        for lookout in list_lookouts(monitor):
            tasks.append((lookout.name, partial(self._dispatcher.dispatch, lookout), _Every(lookout.seconds)))
        recheck = timedelta(seconds=stretch_period(monitor, RECHECK_SECONDS))
        on_schedules = list_scheduled_tasks(monitor)
        for kind in get_args(TaskKind):
            own = [each for each in on_schedules if each.kind == kind]
            delays = spread_first_looks(kind, [each.schedule for each in own], datetime.now(UTC))
            for scheduled, delay in zip(own, delays, strict=True):
                trigger = _OnSchedule(scheduled.schedule, recheck, delay)
                tasks.append((scheduled.name, partial(self._start_if_due, scheduled), trigger))
        self._clock = BackgroundScheduler(
            executors={"default": ThreadPoolExecutor(len(tasks) + 1)},  # a slow round holds up nothing else
            job_defaults={"misfire_grace_time": None, "coalesce": True, "max_instances": 1},
            timezone=UTC,
        )
        for name, work, trigger in tasks:
            self._clock.add_job(run_guarded, trigger, (monitor, name, work), name=name)

    def __enter__(self) -> Self:
        self._clock.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.monitor.stopping.set()
        self._clock.shutdown()
        self._dispatcher.close()

    def list_failing_parts(self) -> list[str]:
        """Return those of "database" and "scheduler" that are not working."""
        try:
            with self.monitor.store.read() as tx:
                PULSE.get(tx)
            database = self._can_write
        except StoreUnavailable:
            database = False
        ticking = self._clock.running and time.monotonic() - self._pulsed_at < STALLED_AFTER_SECONDS
        return [part for part, works in (("database", database), ("scheduler", ticking)) if not works]

    def _start(self, task: BackgroundTask) -> None:
        if not (task.is_upkeep and self._hand_over("upkeep", task.name)):
            task.work(self.monitor)

    def _start_if_due(self, task: ScheduledTask) -> None:
        queue: Queue = "rounds" if task.kind == "canary" else "checks"
        if find_due_slot(self.monitor, task) and not self._hand_over(queue, task.name):
            do_if_due(self.monitor, task)

    def _hand_over(self, queue: Queue, name: str) -> bool:
        return hand_over(self.monitor, queue, {name: [{"name": name}]})

    def _write_pulse(self) -> None:
        """Note that the clock still ticks, and try a write, since a database on a full disk still answers reads."""
        self._pulsed_at = time.monotonic()
        try:
            with self.monitor.store.write() as tx:
                PULSE.put(tx, value=self.monitor.now())
            self._can_write = True
        except StoreUnavailable:
            self._can_write = False

    def _send_heartbeat(self) -> None:
        if not self.list_failing_parts():
            send_heartbeat(self.monitor)


class _Every(BaseTrigger):  # type: ignore[misc]
    """A trigger with a fixed period.

    Unlike APScheduler's interval, it first fires at once, so that a task still runs when restarts are frequent.
    """

    def __init__(self, seconds: float) -> None:
        self.span = timedelta(seconds=seconds)

    def get_next_fire_time(self, previous: datetime | None, now: datetime) -> datetime:
        return now + self.span if previous else now


class _OnSchedule(BaseTrigger):  # type: ignore[misc]
    """A trigger that fires after `first`, and from then on at each scheduled time and every `recheck` in between."""

    def __init__(self, schedule: Schedule, recheck: timedelta, first: timedelta) -> None:
        self.schedule, self.recheck, self.first = schedule, recheck, first

    def get_next_fire_time(self, previous: datetime | None, now: datetime) -> datetime:
        return min(self.schedule.find_next_slot(now), now + self.recheck) if previous else now + self.first
