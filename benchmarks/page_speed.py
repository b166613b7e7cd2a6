"""How long each page's data and `/metrics` take, with a million runs over 90 days and with ten million.

    .venv/bin/python benchmarks/page_speed.py [FOLDER]

The runs are simulated: 30 cases every 15 minutes, the rest traffic in 20 segments, two commits a day, and an incident
in the last hours. The first million go through the store's own write path. For ten million, SQL stores each of them
nine times more and multiplies the sums. That needs about 12 GB of disk. FOLDER keeps both databases for the next time.
"""

import json
import shutil
import sqlite3
import statistics
import sys
import tempfile
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from random import Random

from fastapi.testclient import TestClient
from sqlalchemy import update

from coalmine import AgentRun, Grade, ToolCall
from coalmine.app.report.document import build_document
from coalmine.app.server.api import create_api
from coalmine.evals.stats.totals import Tally, Totals
from coalmine.monitor.alerting.assess import assess
from coalmine.monitor.config import load_config
from coalmine.monitor.project.context import Monitor
from coalmine.monitor.views import cases, cost, failures, incident, incident_list, judge, now, runs, versions
from coalmine.monitor.views.view import make_view
from coalmine.store.runs import runs as stored_runs
from coalmine.store.runs.search import Wanted
from coalmine.store.tables.runs import rounds

RUNS, DAYS, CASES, SEGMENTS = 1_000_000, 90, 30, 20
END, TICK = datetime(2026, 6, 1, 13, 30, tzinfo=UTC), timedelta(minutes=15)
TICKS = timedelta(days=DAYS) // TICK
BREAKS_AT = END - timedelta(hours=3)
RANGES = [timedelta(days=days) for days in (1, 3, 7, 14, 30, 90)]
USERS, TURNS = 50_000, 3
REASONS = [
    *(f'{tool} failed: "HTTP {status}"' for tool in ("search", "book", "pay") for status in (429, 500, 502, 503, 504)),
    *(f"called the forbidden tool tool_{number}" for number in range(20)),
]
CONFIG = {"agents": {"travel": {"schedule": "15m"}}, "judge": {"model": "openai/gpt-4o-mini"}}


def a_run(dice, tick, number):
    at, canary = END - (TICKS - tick) * TICK, number < CASES
    item = number if canary else dice.randrange(SEGMENTS)
    outcome = "fail" if dice.random() < (0.9 if at >= BREAKS_AT and item < 6 else 0.03) else "pass"
    grade = Grade(outcome, float(outcome == "pass"), dice.choice(REASONS) if outcome == "fail" else "as expected", "1")
    flight = f"AA{dice.randrange(1000)}"
    return AgentRun(
        f"case-{item}" if canary else None,
        [
            ToolCall("search", {"to": "Denver"}, [flight], latency_ms=dice.uniform(20, 200)),
            ToolCall("book", {"flight_id": flight}, "ok", latency_ms=dice.uniform(20, 200)),
        ],
        f"{flight} is booked.",
        id=f"{tick}-{number}",
        agent="travel",
        source="canary" if canary else "traffic",
        started_at=at + dice.random() * (TICK / 30 if canary else TICK),
        round_id=at.isoformat(),
        input=f"Book {flight} to Denver for Friday, unless it rains there.",
        case_hash=f"{item:016x}" if canary else None,
        segment=None if canary else f"segment-{item}",
        session_id=None if canary else f"{tick}-{number // TURNS}",
        user_id=None if canary else f"<user:{dice.randrange(USERS):012x}>",
        commit=f"{(tick + 20) // 48:07x}",
        served_model=f"model-{tick // 3000}",
        latency_ms=dice.lognormvariate(7.5, 0.5),
        cost_usd=dice.lognormvariate(-5, 0.5),
        scores={} if canary or dice.random() > 0.1 else {"thumbs_up": float(outcome == "pass")},
        grades={"truth" if canary else "rules": grade} | ({"judge": grade} if canary or dice.random() < 0.1 else {}),
    )


def no_model(request):
    raise AssertionError("a page must call no model")


def open_monitor(folder):
    (folder / "coalmine.yaml").write_text(json.dumps(CONFIG))
    return Monitor(load_config(folder / "coalmine.yaml"), now=lambda: END, complete=no_model)


def fill(folder, count):
    monitor, dice = open_monitor(folder), Random(0)
    for first in range(0, TICKS, 48):
        sizes = {tick: count * (tick + 1) // TICKS - count * tick // TICKS for tick in range(first, first + 48)}
        batch = [a_run(dice, tick, number) for tick, size in sizes.items() for number in range(size)]
        with monitor.store.write() as tx:
            stored_runs.add(tx, batch, lambda run: run.started_at)
    with monitor.store.write() as tx:  # three days are enough for the detectors to find the incident
        tx.execute(update(rounds).where(rounds.c.started_at < END - timedelta(days=3)).values(assessed=True))
    assess(monitor, "travel", notify=False)
    monitor.store.close()


def multiply(file, times):
    with closing(sqlite3.connect(file)) as database, database:
        database.executescript("PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF; PRAGMA cache_size=-500000")
        (last,) = database.execute("SELECT max(pk) FROM runs").fetchone()
        indexes = database.execute("SELECT name, sql FROM sqlite_master WHERE name GLOB 'run*_by_*'").fetchall()
        for name, _ in indexes:
            database.execute(f"DROP INDEX {name}")
        columns = [name for _, name, *_ in database.execute("PRAGMA table_info(runs)")]
        for copy in range(1, times):
            changed = {"pk": f"pk + {copy * last}", "id": f"'copy{copy}-' || id", "trial": str(copy)}
            values = ", ".join(changed.get(name, f'"{name}"') for name in columns)
            database.execute(f"INSERT INTO runs SELECT {values} FROM runs WHERE pk <= {last}")
            contents = f"SELECT run + {copy * last}, started_at, contents FROM run_contents WHERE run <= {last}"
            database.execute(f"INSERT INTO run_contents (run, started_at, contents) {contents}")
        for _, definition in indexes:
            database.execute(definition)
        sums = {"rollups": Totals._fields, "rounds": Totals._fields, "tallies": Tally._fields}
        for table, names in (sums | {"counters": ["value"], "spending": ["usd", "calls"]}).items():
            database.execute(f"UPDATE {table} SET {', '.join(f'{name} = {times} * {name}' for name in names)}")


def versions_page(monitor, view):
    versions.list_versions(monitor, view, "model_version")
    *_, before, after = versions.list_versions(monitor, view, "version")
    assert versions.compare_versions(monitor, view, "version", before.name, after.name).shared


def runs_page(monitor, view, wanted):
    runs.read_filters(monitor, view)
    runs.find(monitor, view, wanted)


def incident_page(monitor):
    firing = incident_list.list_incidents(monitor)[0]
    broken = incident.read_setting(monitor, incident_list.find_incident(monitor, firing.id).lead).cases[0]
    assert runs.get_run(monitor, "travel", broken.good_run).passed
    assert not runs.get_run(monitor, "travel", broken.bad_run).passed


BY_VIEW = {
    "Now": now.read_overview,
    "Versions": versions_page,
    "Cases": lambda monitor, view: cases.estimate_reliability(monitor, view, cases.read_case_grid(monitor, view)),
    "Runs": lambda monitor, view: runs_page(monitor, view, Wanted()),
    "Runs, a filter that matches none": lambda monitor, view: runs_page(monitor, view, Wanted("labelled")),
    "Runs, a search that matches none": lambda monitor, view: runs_page(monitor, view, Wanted(text="Timbuktu")),
    "Failures": failures.read_trends,
    "Judge": judge.read_judging,
    "Cost and speed": cost.read_costs,
}

ROUTES = {
    "API, runs": ["runs", "runs?outcome=failed", "runs?task_id=case-1", "runs?since=30d&source=traffic"],
    "API, a session, user or kind": ["runs?session_id=9-11", "runs?user_id=<user:000000000007>", "runs?kind=1-2-3"],
    "API, a filter that matches none": ["runs?environment=none", "runs?outcome=timeout", "runs?outcome=ungraded"],
    "API, a search that matches none": ["runs?q=Timbuktu", "runs?q=415 555 0123"],
    "API, failures": ["failures", "failures?since=1h", "failures?since=30d", "failures?since=89d"],
}


def seconds(clock, work, *arguments):
    """The median of three."""
    taken = []
    for _ in range(3):
        started = clock()
        work(*arguments)
        taken.append(clock() - started)
    return statistics.median(taken)


def read_route(client, path):
    client.get(f"/api/v1/{path}").raise_for_status()


def time_pages(folder, clock):
    """For each page, the slowest of its sources and time ranges."""
    monitor = open_monitor(folder)
    views = [make_view(monitor, "travel", source, span) for source in ("canary", "traffic") for span in RANGES]
    taken = {name: max(seconds(clock, page, monitor, view) for view in views) for name, page in BY_VIEW.items()}
    taken["Incident"] = seconds(clock, incident_page, monitor)
    taken["Weekly report"] = seconds(clock, build_document, monitor, UTC)
    with TestClient(create_api(monitor)) as client:
        taken["/metrics"] = seconds(clock, lambda: client.get("/metrics").raise_for_status())
        for name, paths in ROUTES.items():
            taken[name] = max(seconds(clock, read_route, client, path) for path in paths)
    monitor.store.close()
    return taken


def measure(keep=None, clock=time.perf_counter):
    """Seconds by page, for each number of runs."""
    with tempfile.TemporaryDirectory(dir=keep) as scratch:
        small, large = (Path(keep or scratch) / str(count) for count in (RUNS, 10 * RUNS))
        aside = Path(scratch) / "unfinished"
        if not small.exists():
            aside.mkdir()
            fill(aside, RUNS)
            aside.rename(small)
        if not large.exists():
            shutil.copytree(small, aside)
            multiply(aside / "coalmine.db", 10)
            aside.rename(large)
        return {RUNS: time_pages(small, clock), 10 * RUNS: time_pages(large, clock)}


if __name__ == "__main__":
    result = measure(*sys.argv[1:2])
    print(f"{'seconds':34}", *(f"{count:>12,}" for count in result))
    for name in result[RUNS]:
        print(f"{name:34}", *(f"{taken[name]:12.3f}" for taken in result.values()))
