"""100 agents and 10 million runs a day, for five minutes, on one `serve` and a PostgreSQL of its own.

    .venv/bin/python benchmarks/fleet.py [SECONDS [AGENTS]]

Each agent exports the simulated 10-span traces of ingest_speed.py every 5 s, as an OpenTelemetry SDK does. The judge
sees 1% of them. Each also runs 10 judged canaries every 5 minutes, which is as many as 30 every 15.
"""

import json
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import psutil
import psycopg
from ingest_speed import RULES, SPANS_A_TRACE, send, template
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData
from stand_ins import judge_at, stand_ins, write_project

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
from postgres import Postgres
from programs import serving, wait_for

EXPORT_SECONDS, TRACES_AN_EXPORT, CASES = 5, 6, 10
NAMES = [f"agent-{number:03}" for number in range(100)]


def write_fleet(folder, url, database, agents):
    write_project(folder, url, CASES, {"schedule": "5m", "rules": RULES, "traffic": {"sample": 0.01}})
    one = json.loads((folder / "coalmine.yaml").read_text())["agents"]["travel"]
    config = {"agents": dict.fromkeys(NAMES[:agents], one), "judge": judge_at(url), "database": database}
    (folder / "coalmine.yaml").write_text(json.dumps(config))


def an_export():
    data = TracesData.FromString(template())
    del data.resource_spans[0].scope_spans[0].spans[TRACES_AN_EXPORT * SPANS_A_TRACE :]
    data.resource_spans[0].resource.attributes.add(key="service.name", value={"string_value": NAMES[0]})
    return data.SerializeToString()


def timed_send(client, body, number, agents):
    """Seconds until it was taken."""
    started = time.perf_counter()
    send(client, body.replace(NAMES[0].encode(), NAMES[number % agents].encode()), number)
    return time.perf_counter() - started


def cpu_seconds(process):
    return sum(sum(each.cpu_times()[:4]) for each in [process, *process.children()])


def measure(seconds=300, agents=100):
    exports = seconds * agents // EXPORT_SECONDS
    with stand_ins(0.2) as url, Postgres(durable=True) as postgres, tempfile.TemporaryDirectory() as folder:
        write_fleet(Path(folder), url, address := postgres.new_database(), agents)
        with (
            serving(Path(folder)) as server,
            httpx.Client(
                base_url=server.url, headers={"Content-Type": "application/x-protobuf"}, timeout=120
            ) as client,
            psycopg.connect(address, autocommit=True) as database,
            ThreadPoolExecutor(agents) as senders,
        ):

            def ask(query):
                return database.execute(query).fetchone()[0]

            serve, engine = psutil.Process(server.pid), psutil.Process(ask("SELECT pg_backend_pid()")).parent()
            body, sent, started = an_export(), [], time.perf_counter()
            before = cpu_seconds(serve), cpu_seconds(engine)
            for number in range(exports):
                time.sleep(max(0, started + number * EXPORT_SECONDS / agents - time.perf_counter()))
                sent.append(senders.submit(timed_send, client, body, number, agents))
            scrape = client.get("/metrics").raise_for_status()
            waits = [each.result() for each in sent]
            traces = exports * TRACES_AN_EXPORT
            wait_for(lambda: ask("SELECT count(*) FROM runs WHERE source = 'traffic'") == traces, "the runs", 900)
            taken = time.perf_counter() - started
            assert ask("SELECT count(DISTINCT agent) FROM runs WHERE source = 'canary'") == agents
            assert not ask("SELECT count(*) FROM runs WHERE source = 'canary' AND status <> 'ok'")
            sizes = database.execute("SELECT relname, pg_total_relation_size(relid) FROM pg_stat_user_tables")
            return {
                "offered_runs_a_second": traces / seconds,
                "last_run_stored_after_seconds": taken - seconds,
                "export_seconds_median": statistics.median(waits),
                "export_seconds_slowest": max(waits),
                "scrape_seconds": scrape.elapsed.total_seconds(),
                "serve_cores": (cpu_seconds(serve) - before[0]) / taken,
                "postgres_cores": (cpu_seconds(engine) - before[1]) / taken,
                "serve_megabytes": serve.memory_info().rss / 1e6,
                "bytes_a_run": {table: size / traces for table, size in sorted(sizes) if size > 20 * traces},
            }


if __name__ == "__main__":
    print(measure(*map(int, sys.argv[1:])))
