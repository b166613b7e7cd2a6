"""Living through the demo's two weeks at speed: the real rounds, probes and detectors on a simulated clock."""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cache
from pathlib import Path
from random import Random

import orjson

from ...collectors.records import to_record
from ...evals.run import AgentRun
from ...monitor.agents import run_trials
from ...monitor.config import Config, parse_config
from ...monitor.context import Monitor
from ...monitor.duties import duties
from ...monitor.ingest import ingest
from ...monitor.traffic_judge import judge_traffic
from . import project, travel
from .customers import customers_an_hour, serve_customers
from .simulated_model import SimulatedModel
from .story import AGENT, BEGINNING, HOURS, Scene, scene_at

HOUR = timedelta(hours=1)


class _Clock:
    """Creeps on with every look, so that what happens later is later."""

    def __init__(self, time: datetime) -> None:
        self.time = time

    def __call__(self) -> datetime:
        self.time += timedelta(milliseconds=200)
        return self.time


def live_through(folder: Path, end: datetime, advance: Callable[[int], None] = lambda hours: None) -> None:
    """Fill the folder's database with the hours up to `end`."""

    @cache
    def config_in(scene: Scene) -> Config:
        return parse_config(project.simulated(scene, "1h"), folder)

    start = end - HOURS * HOUR
    clock, model, dice = _Clock(start), SimulatedModel(BEGINNING), Random(0)
    monitor = Monitor(project.write_project(folder, project.simulated(BEGINNING, "1h")), now=clock, complete=model)
    try:
        _write_anchors(monitor, model)
        scheduled = duties(monitor)
        done: dict[str, datetime] = {}
        for hour in range(HOURS):
            clock.time = start + hour * HOUR
            model.scene = scene_at(hour * HOUR)
            monitor.config = config_in(model.scene)
            for duty in scheduled:
                if (slot := duty.schedule.slot_at(clock.time)) != done.get(duty.name):
                    duty.work(slot)
                    done[duty.name] = slot
            clock.time = start + (hour + 0.9) * HOUR
            ingest(monitor, serve_customers(monitor, customers_an_hour(clock.time), 0.9 * HOUR, dice))
            judge_traffic(monitor)
            advance(1)
    finally:
        monitor.store.close()


def _write_anchors(monitor: Monitor, model: SimulatedModel) -> None:
    """Runs of a sound agent and of a faulty one, labelled by the simulation where a team would ask a person."""
    cases = [(case, 0) for case in monitor.cases(AGENT)]
    runs = run_trials(monitor, AGENT, cases, "canary")
    model.scene = replace(BEGINNING, swapped_model=True)
    runs += run_trials(monitor, AGENT, cases, "canary")
    records = [to_record(_labelled(run, number)) for number, run in enumerate(runs)]
    (monitor.config.folder / project.ANCHORS).write_bytes(b"".join(orjson.dumps(r) + b"\n" for r in records))


def _labelled(run: AgentRun, number: int) -> AgentRun:
    faulty = run.status != "ok" or travel.first_mistake(travel.understand(run.input), run.tool_calls)
    return replace(run, id=f"anchor-{number}", label="fail" if faulty else "pass")
