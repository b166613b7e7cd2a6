"""What is read every few seconds must not grow with the history. SQLite's own steps are counted, not time."""

from datetime import timedelta

import pytest
from clock import START
from fastapi.testclient import TestClient
from sqlalchemy import event

from coalmine.app.server.api import create_api
from coalmine.core.grade import make_pass
from coalmine.core.run import AgentRun
from coalmine.store.runs import runs


def store_round(monitor, days_ago, trials):
    at, grades = START - timedelta(days=days_ago), {"truth": make_pass("fine")}
    same = {"agent": "travel", "started_at": at, "round_id": str(days_ago), "grades": grades}
    batch = [
        AgentRun(f"case-{number % 5}", id=f"{source}-{days_ago}-{number}", source=source, **same)
        for source in ("canary", "traffic")
        for number in range(5 * trials)
    ]
    with monitor.store.write() as tx:
        runs.add(tx, batch, lambda run: run.started_at)


@pytest.mark.parametrize("path", ["/metrics", "/api/v1/status"])
def test_old_runs_do_not_slow_a_scrape(make_monitor, path):
    monitor, steps = make_monitor(), []
    client = TestClient(create_api(monitor))

    def count_steps():
        steps.clear()
        client.get(path).raise_for_status()
        return len(steps)

    store_round(monitor, 0, trials=5)
    store_round(monitor, 30, trials=5)
    event.listen(monitor.store._readers, "checkout", lambda db, *_: db.set_progress_handler(lambda: steps.append(1), 1))
    before = count_steps()
    store_round(monitor, 31, trials=200)
    assert count_steps() < 1.5 * before
