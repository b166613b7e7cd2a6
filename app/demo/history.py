"""The demo's two weeks of history, made quickly by the real rounds, probes and detectors on a simulated clock."""

from collections.abc import Generator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path
from random import Random
from typing import NamedTuple

import orjson

from coalmine.collectors.records import to_record
from coalmine.core.run import AgentRun
from coalmine.monitor.canaries.agents import run_trials
from coalmine.monitor.config import Config
from coalmine.monitor.intake.records import ingest
from coalmine.monitor.judge.traffic_judge import judge_traffic
from coalmine.monitor.project.context import Monitor
from coalmine.monitor.project.slots import finish_slot
from coalmine.monitor.scheduling.scheduled_tasks import list_scheduled_tasks

from . import project, travel
from .customers import count_customers, serve_customers
from .simulated_model import SimulatedModel
from .story import AGENT, BEGINNING, HOURS, ROUND_HOURS, StoryState, build_scene

HOUR = timedelta(hours=1)
BUSY = ROUND_HOURS * HOUR - timedelta(minutes=1)  # customers come until just before the next round


class Milestone(NamedTuple):
    """How far the history has come, and the config that holds there."""

    time: datetime
    config: Config


class _Clock:
    """A clock that moves on a little each time it is read, so that later events have later times."""

    def __init__(self, time: datetime) -> None:
        self.time = time

    def __call__(self) -> datetime:
        self.time += timedelta(milliseconds=50)
        return self.time


def simulate_history(folder: Path, end: datetime, api_base: str) -> Generator[Milestone, None, None]:
    """Fill the folder's database with the hours up to `end`, the last round's time, and yield after each round's hours.

    Nothing is sent to `api_base`. It is needed because a probe's history belongs to its endpoint.
    """
    start = end.astimezone(UTC).replace(second=0, microsecond=0) - HOURS * HOUR
    # Schedules count from the start, so that the story is the same at whatever time the demo is started.
    often = f"{start.minute} {start.hour % ROUND_HOURS}/{ROUND_HOURS} * * *"
    daily = f"{start:%M %H} * * *"

    @cache
    def write_config(scene: StoryState) -> Config:
        return project.write_project(folder, project.build_simulated_settings(scene, api_base, often, often, daily))

    clock = _Clock(start)
    model = SimulatedModel(BEGINNING)
    dice = Random(0)
    monitor = Monitor(write_config(BEGINNING), now=clock, complete=model)
    try:
        _write_anchors(monitor, model)
        scheduled = list_scheduled_tasks(monitor)
        for hour in range(0, HOURS + 1, ROUND_HOURS):
            clock.time = slot = start + hour * HOUR
            model.scene = build_scene(hour)
            monitor.config = write_config(model.scene)
            for task in scheduled:
                if task.schedule.find_slot(slot) == slot:
                    task.work(slot)
            if hour < HOURS:
                clock.time = slot + BUSY
                ingest(monitor, serve_customers(monitor, count_customers(hour), BUSY, dice))
                judge_traffic(monitor)
                yield Milestone(clock.time, monitor.config)
        for task in scheduled:  # or the live monitor would begin by doing them again
            finish_slot(monitor.store, task.name, slot)
    finally:
        monitor.store.close()


def _write_anchors(monitor: Monitor, model: SimulatedModel) -> None:
    """Write runs of a sound agent and of a faulty one as anchors. The simulation labels them in place of a person."""
    cases = [(case, 0) for case in monitor.load_cases(AGENT)]
    runs = run_trials(monitor, AGENT, cases, "canary")
    model.scene = replace(BEGINNING, swapped_model=True)
    runs += run_trials(monitor, AGENT, cases, "canary")
    records = [to_record(_label_run(run, number)) for number, run in enumerate(runs)]
    lines = [orjson.dumps(record) + b"\n" for record in records]
    (monitor.config.folder / project.ANCHORS).write_bytes(b"".join(lines))


def _label_run(run: AgentRun, number: int) -> AgentRun:
    wish = travel.parse_wish(" ".join(run.list_messages("user")) or run.input)
    faulty = run.status != "ok" or travel.find_first_mistake(wish, run.tool_calls)
    return replace(run, id=f"anchor-{number}", label="fail" if faulty else "pass")
