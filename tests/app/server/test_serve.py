import json
import signal

import pytest
from programs import COALMINE, coalmine, running, serving, wait_for
from project import calls, exported, write_project
from receivers import Receiver

from coalmine.store.database import Store
from coalmine.store.runs import rounds

pytestmark = pytest.mark.long


def assessed_rounds(url):
    store = Store(url)
    with store.read() as tx:
        found = [round for round in rounds.list_between(tx, "travel", "canary") if round.assessed]
    store.close()
    return found


def test_sigterm_ends_a_round_cleanly_and_the_next_start_finishes_it(tmp_path):
    write_project(tmp_path, agent={"concurrency": 1})
    (tmp_path / "hold").touch()
    with serving(tmp_path) as server:
        wait_for(lambda: calls(tmp_path) == ["case-0", "case-1"])
        port = server.url.rpartition(":")[2]
        taken = coalmine(tmp_path, "serve", "--port", port)
        assert (taken.returncode, "cannot listen" in taken.stderr) == (2, True)
        server.send_signal(signal.SIGTERM)
        assert server.wait(120) == 0
    assert [json.loads(line)["message"] for line in server.log.read_text().splitlines()] == ["serving", "stopped"]
    (tmp_path / "hold").unlink()
    with serving(tmp_path):
        (round,) = wait_for(lambda: assessed_rounds(f"sqlite:///{tmp_path}/coalmine.db"))
    assert (round.totals.runs, round.totals.passes, round.totals.skipped) == (3, 3, 0)
    assert calls(tmp_path) == ["case-0", "case-1", "case-1", "case-2"]


def test_two_servers_on_one_sqlite_file_double_no_round_and_no_page(tmp_path):
    with Receiver() as receiver:
        write_project(tmp_path, agent={"schedule": "1s", "floors": {"score": 0.9}}, notify=[{"webhook": receiver.url}])
        (tmp_path / "broken").touch()
        with serving(tmp_path) as first, serving(tmp_path) as second:
            seen = len(calls(tmp_path))
            wait_for(lambda: receiver.received and len(calls(tmp_path)) > seen + 12)
            for server in (first, second):
                server.terminate()
            assert (first.wait(120), second.wait(120)) == (0, 0)
    stored = exported(tmp_path)
    assert len(calls(tmp_path)) - len(stored) in range(4)  # at most the round that was under way is unfinished
    assert len({(run["round_id"], run["task_id"], run["trial"]) for run in stored}) == len(stored)
    assert len(receiver.received) == 1


def test_workers_share_a_round_and_take_over_from_one_that_is_killed(tmp_path, postgres):
    url = postgres.new_database()
    write_project(tmp_path, count=4, agent={"concurrency": 1}, database=url)
    (tmp_path / "hold").touch()

    def worker(name):
        return running([*COALMINE, "worker"], tmp_path, {"WHERE": name, "TMPDIR": str(tmp_path)})

    with worker("doomed") as doomed:
        wait_for((tmp_path / "coalmine-worker-alive").exists)
        with running([*COALMINE, "run"], tmp_path, {"WHERE": "leader"}) as leader:
            wait_for(lambda: "case-1" in calls(tmp_path))
            with worker("survivor") as survivor:
                wait_for(lambda: "case-2" in calls(tmp_path))
                doomed.kill()
                doomed.wait()
                (tmp_path / "hold").unlink()
                assert leader.wait(120) == 0
                survivor.terminate()
                assert survivor.wait(120) == 0
    where = {run["task_id"]: run["metadata"]["where"] for run in exported(tmp_path)}
    assert where == {"case-0": "doomed", "case-1": "survivor", "case-2": "survivor", "case-3": "survivor"}


def test_serve_and_a_worker_share_a_round_through_pgbouncer(tmp_path, postgres):
    url = postgres.new_database()
    with postgres.pooled(url) as pooled:
        write_project(tmp_path, database=pooled)
        with running([*COALMINE, "worker"], tmp_path, {"WHERE": "worker", "TMPDIR": str(tmp_path)}) as worker:
            wait_for((tmp_path / "coalmine-worker-alive").exists, "the worker to reach its queue")
            with serving(tmp_path, env={"WHERE": "serve"}):
                wait_for(lambda: assessed_rounds(url))
        assert [run["metadata"]["where"] for run in exported(tmp_path)] == ["worker"] * 3
    assert "lost the job queue" not in worker.log.read_text()
