"""Nothing is lost, and nothing is doubled, when processes are killed, PostgreSQL restarts and the disk fills."""

import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import UTC, datetime

import httpx
import pytest
import spans
import yaml
from disk import empty, fill, small_disk
from postgres import Postgres
from programs import COALMINE, free_port, running, serving, wait_for
from project import write_project
from prometheus_client.parser import text_string_to_metric_families
from receivers import Receiver
from recount import assert_sums_match

from coalmine.store.alerting import alerts, outbox
from coalmine.store.database import Store
from coalmine.store.runs import rounds

pytestmark = [pytest.mark.long, pytest.mark.timeout(7200)]  # each wait has its own limit, and --kills can be large


class Sender(threading.Thread):
    """Posts a round of runs and a trace, again and again. Like a real exporter, it repeats what was not acknowledged.

    Three slow rounds and three quick ones take turns, so that pages are on their way at every moment.
    """

    def __init__(self, url):
        super().__init__(daemon=True)
        self.url, self.stopping = url, threading.Event()
        self.runs, self.traces, self.answers = [], [], Counter()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stopping.set()
        self.join()

    def run(self):
        with httpx.Client(base_url=self.url, timeout=60) as client:
            for number in range(1, 10**9):
                common = {"agent": "posted", "round_id": f"round-{number}", "latency_ms": 9000 * (number // 3 % 2)}
                records = [common | {"id": f"{number}-{n}", "final_answer": "Booked. " * 200} for n in range(10)]
                if not self._post(client, "/api/v1/runs", records):
                    return
                self.runs += [record["id"] for record in records]
                start = round(time.time() * 1000) - spans.START
                chat = spans.chat([spans.user(f"trace {number}")], spans.says("Booked."))
                root = spans.span(1, start, start, chat, trace=number)
                trace = spans.export(root, resource={"service.name": "traced"})
                if not self._post(client, "/v1/traces", trace):
                    return
                self.traces.append(f"trace {number}")

    def _post(self, client, path, body):
        while not self.stopping.wait(0.05):
            with suppress(httpx.TransportError):
                status = client.post(path, json=body).status_code
                self.answers[status] += 1
                if status == 200:
                    return True
        return False

    def wait_to_be_heard(self):
        before = len(self.traces)
        wait_for(lambda: len(self.traces) > before + 1, "runs to be acknowledged")

    def wait_to_be_refused(self, meanwhile=lambda: None):
        before = self.answers[503]
        wait_for(lambda: meanwhile() or self.answers[503] > before, "runs to be refused")


def write_busy_project(folder, database, receiver):
    write_project(folder, count=4, agent={"schedule": "2s", "concurrency": 2})
    config = yaml.safe_load((folder / "coalmine.yaml").read_text())
    watched = {"schedule": "1s", "traffic": {"settle": "1s"}, "protect": ["errors"]}
    config["agents"] |= {"posted": watched | {"ceilings": {"latency": "5s"}}, "traced": watched}
    config |= {"database": database, "notify": [{"webhook": receiver.url}]}
    (folder / "coalmine.yaml").write_text(yaml.safe_dump(config))


def kill_often(folder, arguments, kills, ready, seed):
    """Mostly while it works; now and then while it starts."""
    chance = random.Random(seed)
    for _ in range(kills):
        with running([*COALMINE, *arguments], folder, {"TMPDIR": str(folder)}) as process:
            if chance.random() < 0.8:
                ready()
            time.sleep(chance.uniform(0, 2))
            assert process.poll() is None
            process.kill()


def health(server):
    return httpx.get(f"{server.url}/healthz", timeout=60).json().get("failing", [])


def assert_nothing_lost(server, database, sender, receiver):
    """Once the sender has stopped."""
    assert set(sender.answers) <= {200, 503}
    recovered_at = datetime.now(UTC)
    with closing(Store(database)) as store:

        def settled():
            with store.read() as tx:
                canaries = rounds.list_between(tx, "travel", "canary")
                return (
                    any(round.started_at > recovered_at and round.totals.passes == 4 for round in canaries)
                    and all(round.assessed for round in rounds.list_between(tx, "posted", "traffic"))
                    and sum(round.totals.runs for round in rounds.list_between(tx, "traced", "traffic"))
                    >= len(sender.traces)
                    and not outbox.count_waiting(tx)
                )

        wait_for(settled, "rounds to run, runs to be assessed and pages to be sent")
        families = text_string_to_metric_families(httpx.get(f"{server.url}/metrics").text)
        (counted,) = (
            sample.value
            for family in families
            for sample in family.samples
            if sample.name == "coalmine_runs_total" and sample.labels.items() >= {("agent", "posted"), ("status", "ok")}
        )
        server.terminate()
        assert server.wait(120) == 0
        posted = Counter(run.id for run in assert_sums_match(store, "posted", "traffic"))
        traced = Counter(run.input for run in assert_sums_match(store, "traced", "traffic"))
        canaries = assert_sums_match(store, "travel", "canary")
        with store.read() as tx:
            pages = [incident for incident in alerts.list_incidents(tx, agent="posted") if incident.severity == "page"]
    assert [posted[run] for run in sender.runs] == [1] * len(sender.runs)
    assert [traced[trace] for trace in sender.traces] == [1] * len(sender.traces)
    assert counted == posted.total() <= len(sender.runs) + 10  # the last post may have been stored, but not answered
    assert len({(run.round_id, run.task_id) for run in canaries}) == len(canaries)
    assert {run.status for run in canaries} == {"ok"}  # none of this is the agent's fault
    delivered = {(message["groupKey"], message["status"]) for message in receiver.received}
    assert len(pages) >= len(sender.runs) // 60 - 1 > 0
    assert {(page.id, state) for page in pages for state in ("firing", page.state)} <= delivered
    print(f"{len(sender.runs):,} runs, {len(sender.traces):,} traces, {len(canaries):,} canaries, {len(pages)} pages")


def test_postgresql_with_a_worker(tmp_path, request):
    port, kills, alive = free_port(), request.config.getoption("--kills"), tmp_path / "coalmine-worker-alive"

    def worker_is_ready():
        alive.unlink(missing_ok=True)
        wait_for(alive.exists, "the worker to reach the database")

    with small_disk(2000) as disk, Postgres(durable=True, within=disk) as postgres, Receiver() as receiver:
        write_busy_project(tmp_path, database := postgres.new_database(), receiver)
        sender = Sender(f"http://127.0.0.1:{port}")
        with sender:
            with ThreadPoolExecutor() as pool:
                killing_workers = pool.submit(kill_often, tmp_path, ["worker"], kills, worker_is_ready, seed=1)
                kill_often(tmp_path, ["serve", "--port", port], kills, sender.wait_to_be_heard, seed=2)
                killing_workers.result()
            with (
                serving(tmp_path, port) as server,
                running([*COALMINE, "worker"], tmp_path, {"TMPDIR": str(tmp_path)}) as worker,
            ):
                worker_is_ready()
                postgres.stop()
                sender.wait_to_be_refused()
                assert health(server) == ["database"]
                postgres.start()
                sender.wait_to_be_heard()

                sender.wait_to_be_refused(meanwhile=lambda: fill(disk))
                empty(disk)
                if postgres.is_running:  # with no room for its log, it gives up
                    postgres.stop()
                postgres.start()
                sender.wait_to_be_heard()
                worker_is_ready()
                sender.stopping.set()
                sender.join()
                worker.terminate()
                assert worker.wait(120) == 0
                assert_nothing_lost(server, database, sender, receiver)


def test_sqlite(tmp_path, request):
    port, kills = free_port(), request.config.getoption("--kills") // 4
    with small_disk(500) as disk, Receiver() as receiver, Sender(f"http://127.0.0.1:{port}") as sender:
        write_busy_project(tmp_path, database := f"sqlite:///{disk}/coalmine.db", receiver)
        kill_often(tmp_path, ["serve", "--port", port], kills, sender.wait_to_be_heard, seed=3)
        with serving(tmp_path, port) as server:
            sender.wait_to_be_refused(meanwhile=lambda: fill(disk))
            wait_for(lambda: fill(disk) or health(server) == ["database"], "/healthz to fail")
            empty(disk)
            sender.wait_to_be_heard()
            wait_for(lambda: not health(server), "/healthz to recover")
            sender.stopping.set()
            sender.join()
            assert_nothing_lost(server, database, sender, receiver)
