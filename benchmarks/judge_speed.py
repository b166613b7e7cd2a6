"""How much faster four workers judge traffic than one does, when the judge is slow. Starts its own PostgreSQL.

The judge needs 2 s for a verdict. The runs belong to 100 agents, or all to one. The queue is full when the count
begins, 30 s after the first verdict, and still not empty when it ends a minute later.
"""

import json
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import httpx
import psycopg
from stand_ins import booking, judge_at, stand_ins

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
from postgres import Postgres
from programs import serving, wait_for, working

JUDGE_SECONDS, RUNS, WARM_UP_SECONDS, COUNT_SECONDS = 2.0, 3000, 30, 60


def count_verdicts_a_second(folder, address, url, agents, workers):
    names = [f"agent-{number}" for number in range(agents)]
    config = {"agents": {name: {"traffic": {"sample": 1}} for name in names}, "judge": judge_at(url)}
    (folder / "coalmine.yaml").write_text(json.dumps(config | {"database": address}))
    with ExitStack() as stack:
        for _ in range(workers):
            stack.enter_context(working(folder, fresh=True))
        server = stack.enter_context(serving(folder, fresh=True))
        database = stack.enter_context(psycopg.connect(address, autocommit=True))

        def count_judged():
            return database.execute("SELECT count(*) FROM runs WHERE judge = 'pass'").fetchone()[0]

        records = [booking(f"AA{number}") | {"agent": names[number % agents]} for number in range(RUNS)]
        httpx.post(f"{server.url}/api/v1/runs", json=records, timeout=120).raise_for_status()
        wait_for(count_judged, "the first verdict")
        time.sleep(WARM_UP_SECONDS)
        before = count_judged()
        time.sleep(COUNT_SECONDS)
        after = count_judged()
    assert after < RUNS
    return (after - before) / COUNT_SECONDS


def measure():
    figures = {}
    with (
        stand_ins(judge_seconds=JUDGE_SECONDS) as url,
        Postgres(durable=True) as postgres,
        tempfile.TemporaryDirectory() as folder,
    ):
        for name, agents in (("hundred_agents", 100), ("one_agent", 1)):
            one, four = (count_verdicts_a_second(Path(folder), postgres.new_database(), url, agents, n) for n in (1, 4))
            figures |= {f"{name}_one_worker": one, f"{name}_four_workers": four, f"{name}_speed_up": four / one}
    return figures


if __name__ == "__main__":
    print(measure())
