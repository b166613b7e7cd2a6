"""100 agents and 10 million runs a day, for ten minutes, on `serve`, one worker and a PostgreSQL of their own.

    .venv/bin/python benchmarks/fleet.py [SECONDS [AGENTS [WORKERS]]]

Each agent exports the simulated 10-span traces of ingest_speed.py every 5 s, as an OpenTelemetry SDK does. The judge
sees 1% of them. Each also runs 10 judged canaries every 5 minutes, which is as many as 30 every 15. The traffic begins
as soon as `serve` answers, so the measurement includes the start.

Twice a second it reads how long the oldest waiting trace has been there. That includes the 5 s which every trace waits
after its root. /metrics is scraped every 15 s. The worker has `--jobs 8`. The wait for the judge counts from
when an entry is due, which for a review is later than its arrival.

Rounds, anchors and reviews of failed runs begin as after any start. There are no probes or incidents. Spans are deleted
only after half an hour, so that is timed at the end.
"""

import json
import statistics
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx
import psutil
import psycopg
from ingest_speed import RULES, SPANS_A_TRACE, count_cpu_seconds, send, template
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData
from stand_ins import judge_at, stand_ins, write_project

from coalmine.monitor.config import load_config
from coalmine.monitor.intake.retention import prune
from coalmine.monitor.project.context import Monitor

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
from postgres import Postgres
from programs import serving, wait_for, working

EXPORT_SECONDS, TRACES_AN_EXPORT, CASES, SCRAPE_SECONDS, ROUND_SECONDS = 5, 6, 10, 15, 300
NAMES = [f"agent-{number:03}" for number in range(100)]
SECONDS_SINCE = "SELECT coalesce(extract(epoch FROM now() - min({})), 0)::float FROM {}"


def write_fleet(folder, url, database, agents):
    write_project(folder, url, CASES, {"schedule": f"{ROUND_SECONDS}s", "rules": RULES, "traffic": {"sample": 0.01}})
    one = json.loads((folder / "coalmine.yaml").read_text())["agents"]["travel"]
    config = {"agents": dict.fromkeys(NAMES[:agents], one), "judge": judge_at(url), "database": database}
    (folder / "coalmine.yaml").write_text(json.dumps(config))


def make_export():
    data = TracesData.FromString(template())
    del data.resource_spans[0].scope_spans[0].spans[TRACES_AN_EXPORT * SPANS_A_TRACE :]
    data.resource_spans[0].resource.attributes.add(key="service.name", value={"string_value": NAMES[0]})
    return data


def time_export(client, export, number, agents):
    """Send an export whose traces have just ended, and return the seconds until it was taken."""
    data = TracesData()
    data.CopyFrom(export)
    spans = data.resource_spans[0].scope_spans[0].spans
    shift = time.time_ns() - spans[-1].end_time_unix_nano
    for span in spans:
        span.start_time_unix_nano += shift
        span.end_time_unix_nano += shift
    body = data.SerializeToString().replace(NAMES[0].encode(), NAMES[number % agents].encode())
    started = time.perf_counter()
    send(client, body, number)
    return time.perf_counter() - started


@contextmanager
def sampling(read, seconds):
    """Yield a list that gains a value every so many seconds."""
    values, done = [], threading.Event()

    def sample():
        while not done.wait(seconds):
            values.append(read())

    with ThreadPoolExecutor(1) as pool:
        sampler = pool.submit(sample)
        try:
            yield values
        finally:
            done.set()
        sampler.result()


def time_deletion(folder, engine, traces):
    monitor = Monitor(load_config(folder / "coalmine.yaml"), now=lambda: datetime.now(UTC) + timedelta(hours=1))
    before = time.process_time(), count_cpu_seconds(engine)
    prune(monitor)
    used = {"worker": time.process_time() - before[0], "postgres": count_cpu_seconds(engine) - before[1]}
    monitor.store.close()
    return {name: 1000 * cpu / traces for name, cpu in used.items()}


def measure(seconds=600, agents=100, workers=1):
    exports = seconds * agents // EXPORT_SECONDS
    traces = exports * TRACES_AN_EXPORT
    with ExitStack() as stack:
        url, postgres = stack.enter_context(stand_ins(0.2)), stack.enter_context(Postgres(durable=True))
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        write_fleet(folder, url, address := postgres.new_database(), agents)
        working_ones = [stack.enter_context(working(folder, "--jobs", 8, fresh=True)) for _ in range(workers)]
        server = stack.enter_context(serving(folder, fresh=True))
        headers = {"Content-Type": "application/x-protobuf"}
        client = stack.enter_context(httpx.Client(base_url=server.url, headers=headers, timeout=120))
        database = stack.enter_context(psycopg.connect(address, autocommit=True))
        senders = stack.enter_context(ThreadPoolExecutor(agents))

        def ask(query):
            return database.execute(query).fetchone()[0]

        def read_delays():
            queues = [
                ("heard_at", f"traces WHERE agent = ANY('{{{','.join(NAMES)}}}') AND due_at IS NOT NULL"),
                ("coalesce(retry_at, queued_at)", "judge_queue WHERE coalesce(retry_at, queued_at) < now()"),
                ("closes_at", "rounds WHERE NOT assessed AND closes_at < now()"),
            ]
            return [ask(SECONDS_SINCE.format(*queue)) for queue in queues]

        def time_scrape():
            return client.get("/metrics").raise_for_status().elapsed.total_seconds()

        parts = {
            "serve": [psutil.Process(server.pid)],
            "worker": [psutil.Process(each.pid) for each in working_ones],
            "postgres": [psutil.Process(ask("SELECT pg_backend_pid()")).parent()],
        }
        before = {name: sum(map(count_cpu_seconds, part)) for name, part in parts.items()}
        export, sent, started = make_export(), [], time.perf_counter()
        with sampling(read_delays, 0.5) as delays, sampling(time_scrape, SCRAPE_SECONDS) as scrapes:
            for number in range(exports):
                time.sleep(max(0, started + number * EXPORT_SECONDS / agents - time.perf_counter()))
                sent.append(senders.submit(time_export, client, export, number, agents))
            waits = [each.result() for each in sent]
            wait_for(lambda: ask("SELECT count(*) FROM runs WHERE source = 'traffic'") == traces, "the runs", 900)
            taken = time.perf_counter() - started
        used = {name: sum(map(count_cpu_seconds, part)) - before[name] for name, part in parts.items()}
        wait_for(lambda: max(read_delays()) < 5, "the queues to empty", 60)
        up_to_date = (
            "SELECT count(*) FROM (SELECT agent FROM rounds WHERE source = 'canary' AND assessed AND NOT rerun"
            f" AND judged = {CASES} GROUP BY agent HAVING count(*) >= {seconds // ROUND_SECONDS}) AS done"
        )
        wait_for(lambda: seconds < ROUND_SECONDS or ask(up_to_date) == agents, "every agent's rounds", 30)
        assert not ask("SELECT count(*) FROM runs WHERE source = 'canary' AND passed IS NOT TRUE")
        assert not ask("SELECT count(*) FROM counters WHERE kind = 'task_failures'")
        sizes = database.execute("SELECT relname, pg_total_relation_size(relid) FROM pg_stat_user_tables")
        trace_delays, judge_delays, round_delays = zip(*delays, strict=True)
        return {
            "offered_runs_a_second": traces / seconds,
            "canary_runs": ask("SELECT count(*) FROM runs WHERE source = 'canary'"),
            "last_run_stored_after_seconds": taken - seconds,
            "oldest_trace_seconds_median": statistics.median(trace_delays),
            "oldest_trace_seconds_most": max(trace_delays),
            "oldest_trace_seconds_most_after_a_minute": max(trace_delays[120:] or trace_delays),
            "wait_for_the_judge_seconds_most": max(judge_delays),
            "wait_for_assessment_seconds_most": max(round_delays),
            "export_seconds_median": statistics.median(waits),
            "export_seconds_slowest": max(waits),
            "scrape_seconds_median": statistics.median(scrapes),
            "scrape_seconds_slowest": max(scrapes),
            "cores": {name: cpu / taken for name, cpu in used.items()},
            "cpu_ms_a_run": {name: 1000 * cpu / traces for name, cpu in used.items()},
            "megabytes": {
                name: sum(each.memory_info().rss / 1e6 for each in parts[name]) for name in ("serve", "worker")
            },
            "bytes_a_run": {table: size / traces for table, size in sorted(sizes) if size > 20 * traces},
            "cpu_ms_a_run_to_delete_spans": time_deletion(folder, *parts["postgres"], traces),
        }


if __name__ == "__main__":
    print(json.dumps(measure(*map(int, sys.argv[1:])), indent=1))
