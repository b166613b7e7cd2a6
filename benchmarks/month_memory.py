"""The memory of one process over a simulated month of all that `serve` does, with the clock moved by hand.

Every 15 minutes: 10 canaries, each judged through litellm; 20 posted runs; every other task; a scrape; the status.
"""

import sys
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil
from fastapi.testclient import TestClient
from stand_ins import booking, judge_at, stand_ins, write_project

from coalmine.app.server.api import create_api
from coalmine.monitor.config import load_config
from coalmine.monitor.project.context import Monitor
from coalmine.monitor.scheduling.background_tasks import list_background_tasks
from coalmine.monitor.scheduling.scheduled_tasks import do_if_due, list_scheduled_tasks
from coalmine.store.runs import rounds

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
from due_work import do_agent_tasks

DAYS, ROUNDS_A_DAY, CASES = 30, 96, 10


def measure():
    start = now = datetime(2026, 1, 1, tzinfo=UTC)
    megabytes = {}
    with stand_ins() as url, tempfile.TemporaryDirectory() as folder:
        write_project(Path(folder), url, CASES, judge=judge_at(url), retention="7d")
        monitor = Monitor(load_config(Path(folder, "coalmine.yaml")), now=lambda: now)
        scheduled, recurring = list_scheduled_tasks(monitor), list_background_tasks(monitor)
        with TestClient(create_api(monitor)) as client:
            for number in range(1, DAYS * ROUNDS_A_DAY + 1):
                now = start + number * timedelta(days=1) / ROUNDS_A_DAY
                client.post("/api/v1/runs", json=[booking(f"UA{number}{n}") for n in range(20)]).raise_for_status()
                for task in scheduled:
                    do_if_due(monitor, task)
                do_agent_tasks(monitor)
                for task in recurring:
                    task.work(monitor)
                for path in ("/metrics", "/api/v1/status"):
                    client.get(path).raise_for_status()
                megabytes[(now - start).days] = psutil.Process().memory_info().rss / 1e6
        with monitor.store.read() as tx:
            # The stand-in's real latency wanders with the machine's load, and draws some re-runs.
            judged = sum(
                round.totals.judged for round in rounds.list_between(tx, "travel", "canary") if not round.rerun
            )
    assert judged == DAYS * ROUNDS_A_DAY * CASES
    return {f"day_{day}_megabytes": megabytes[day] for day in (1, 10, 20, 30)}


if __name__ == "__main__":
    print(measure())
