"""How many runs a second `coalmine import` stores and assesses on SQLite, beside an earlier commit.

    .venv/bin/python benchmarks/import_speed.py --help

The whole command is timed, on a new database, with redaction and every watch that the version has. These histories
are simulated, and in each a commit breaks the agent for the last twentieth of the time:

- dense: 100,000 runs of traffic, 500 a round. Each has three tool calls, tokens to price, a user and a session.
- canaries: 40,000 runs of 20 cases, 20 a round, with the same calls.
- thin: 15,000 such runs of traffic, 5 a round. It is the unkind one, since a round costs more than its runs.

With `--data`, two public histories are added. The folder holds history/coding_agent/ (a project with the run records
of a coding agent) and agent_runs/ as public_runs.py describes it, whose 200 τ-bench transcripts are repeated 25 times.
"""

import argparse
import gzip
import json
import os
import random
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

from earlier_commit import FIRST_RELEASE, alternate, export
from ingest_speed import REQUEST, RULES
from public_runs import read
from speed import show

ROUND = timedelta(minutes=15)
START = datetime(2026, 1, 5, tzinfo=UTC)
CASES = 20


def simulate_run(chance, number, at, is_broken):
    who = f"u{chance.randrange(10**6)}" + "@example.com" * (number % 10 == 5)
    flight = f"A{chance.randrange(10**4)}"
    booked = "ZZ999" if chance.random() < (0.6 if is_broken else 0.05) else flight
    found = [{"id": flight, "usd": chance.randrange(100, 400)}, {"id": "UA456", "usd": 412}]
    return {
        "id": f"{chance.getrandbits(128):032x}",
        "started_at": at.isoformat(),
        "input": f"{REQUEST} I am {who}.",
        "tool_calls": [
            {"name": "profile", "args": {"user": who}, "result": f"{who} likes aisles"},
            {"name": "search", "args": {"to": "Boston"}, "result": json.dumps(found)},
            {"name": "book", "args": {"flight_id": booked}, "result": f"confirmed: Q{number}"},
        ],
        "final_answer": f"I booked {booked}, seat 12C.",
        "commit": "badbad1" if is_broken else "aaaaaaa",
        "served_model": "gpt-4o-2024-08-06",
        "input_tokens": round(2000 * chance.lognormvariate(0, 0.3)),
        "output_tokens": round(100 * chance.lognormvariate(0, 0.3)),
        "latency_ms": round(3000 * chance.lognormvariate(0, 0.4)),
    }


def simulate(runs, runs_a_round, describe):
    chance = random.Random(1)
    for number in range(runs):
        run = simulate_run(chance, number, START + ROUND * number / runs_a_round, number >= runs * 0.95)
        yield run | describe(number, run)


def write_project(folder, agent, runs):
    (folder / "coalmine.yaml").write_text(json.dumps({"agents": {"travel": agent}}))
    with (folder / "runs.jsonl").open("w") as file:
        file.writelines(json.dumps(run) + "\n" for run in runs)


def write_traffic(runs, runs_a_round, folder, scale):
    def name_parties(number, run):
        return {"user_id": run["tool_calls"][0]["args"]["user"], "session_id": f"s{number}"}

    write_project(folder, {"rules": RULES}, simulate(round(runs * scale), runs_a_round, name_parties))


def write_canaries(folder, scale):
    expected = [{"name": "search", "args": {"to": "Boston"}}, "book"]
    case = {"input": REQUEST, "expect_tools": expected, "success_contains": "booked A"}
    (folder / "golden.json").write_text(json.dumps([case | {"task_id": f"c{number}"} for number in range(CASES)]))
    runs = simulate(round(40_000 * scale), CASES, lambda number, _: {"task_id": f"c{number % CASES}"})
    write_project(folder, {"golden": "golden.json"}, runs)


def write_coding_agent(data, folder, scale):
    project = data / "history" / "coding_agent"
    for name in ("coalmine.yaml", "golden.jsonl"):
        shutil.copyfile(project / name, folder / name)
    lines = gzip.decompress((project / "runs.jsonl.gz").read_bytes()).splitlines(keepends=True)
    (folder / "runs.jsonl").write_bytes(b"".join(lines[: round(len(lines) * scale)]))


def write_transcripts(data, folder, scale):
    real = read(data / "agent_runs" / "taubench_airline_gpt-4o.json.gz")
    runs = (
        {"id": f"{copy}-{place}", "started_at": (START + ROUND * copy).isoformat()}
        | {"task_id": run["task_id"], "trial": run["trial"], "messages": run["traj"]}
        for copy in range(max(round(25 * scale), 1))
        for place, run in enumerate(real)
    )
    write_project(folder, {"golden": str(data / "agent_runs" / "taubench_airline_cases.jsonl")}, runs)


def list_histories(data):
    simulated = {
        "dense": partial(write_traffic, 100_000, 500),
        "canaries": write_canaries,
        "thin": partial(write_traffic, 15_000, 5),
    }
    public = {"coding_agent": partial(write_coding_agent, data), "transcripts": partial(write_transcripts, data)}
    return simulated | (public if data else {})


def once(folder, environment):
    with (folder / "runs.jsonl").open() as file:
        runs = sum(1 for _ in file)
    for old in folder.glob("coalmine.db*"):
        old.unlink()
    started = time.perf_counter()
    command = [sys.executable, "-m", "coalmine", "import", "runs.jsonl"]
    with subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    with closing(sqlite3.connect(folder / "coalmine.db")) as database:
        assessed = database.execute("SELECT sum(runs + skipped) FROM rounds WHERE assessed").fetchone()[0]
    assert (status, assessed) == (0, runs)
    return {
        "runs_a_second": runs / seconds,
        "runs_a_cpu_second": runs / (usage.ru_utime + usage.ru_stime),
        "peak_mib": usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10),
    }


def measure(commit=FIRST_RELEASE, scale=1.0, repeats=3, data=None, only=None):
    results = {}
    with export(commit) as environments:
        for name, write in list_histories(data and data.resolve()).items():
            if not only or name in only:
                with tempfile.TemporaryDirectory() as folder:
                    write(Path(folder), scale)
                    results[name] = alternate(partial(once, Path(folder)), environments, repeats)
    return results


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--commit", default=FIRST_RELEASE, help="the commit to compare with")
    parser.add_argument("--scale", type=float, default=1.0, help="the share of each history to import")
    parser.add_argument("--repeats", type=int, default=3, help="the turns that each side gets")
    parser.add_argument("--data", type=Path, help="the public data's folder")
    parser.add_argument("--only", nargs="+", choices=list_histories(Path()), help="the histories to import")
    show(measure(**vars(parser.parse_args())), "")
