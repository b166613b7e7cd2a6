"""Real `coalmine worker` processes beside a real `serve`. A judge's key tells which process asked it."""

import json
import threading
import time
from collections import Counter
from contextlib import closing

import httpx
import pytest
import spans
import yaml
from programs import serving, wait_for, working
from project import write_project
from provider import Provider, Reply
from sqlalchemy import text

from coalmine.monitor.alerting.actions import list_alerts
from coalmine.monitor.alerting.queues import check_workers
from coalmine.monitor.project.workers import hand_over
from coalmine.store import jobs
from coalmine.store.database import Store
from coalmine.store.runs import inbox, runs
from coalmine.store.traffic import flow

pytestmark = pytest.mark.long

GRADER = """\
import os

def where(run, case):
    return 1, os.environ["WHERE"]
"""


def send_traces(server, numbers):
    start = round(time.time() * 1000) - spans.START
    chats = {number: spans.chat([spans.user(f"trace {number}")], spans.says("Booked.")) for number in numbers}
    roots = [spans.span(1, start, start, chat, trace=number) for number, chat in chats.items()]
    httpx.post(f"{server.url}/v1/traces", json=spans.export(*roots), timeout=60).raise_for_status()


def test_a_worker_does_the_work_of_serve_which_takes_it_back_when_the_worker_dies(tmp_path, postgres):
    url, may_answer = postgres.new_database(), threading.Event()

    def judge(request):
        assert may_answer.wait(240)
        return json.dumps({"score": 1, "reason": request.headers["authorization"].removeprefix("Bearer ")})

    def wait_until_judged(count):
        def is_done():
            with store.read() as tx:
                return flow.read_flow(tx, "travel").judged == count and not inbox.count_waiting(tx, "travel")

        wait_for(is_done, "the runs to be judged and assessed")
        stored = runs.scan(store, "travel", "traffic")
        return Counter((run.grades["where"].reason, run.grades["judge"].reason) for run in stored)

    with Provider(judge) as provider, closing(Store(url)) as store:
        agent = {"schedule": "2s", "traffic": {"sample": 1, "settle": "1s"}, "graders": ["checks:where"]}
        judging = {"model": "openai/gpt-4o", "api_base": provider.url, "api_key": "${WHERE}"}
        config = {"agents": {"travel": agent}, "judge": judging, "database": url}
        (tmp_path / "coalmine.yaml").write_text(yaml.safe_dump(config))
        (tmp_path / "checks.py").write_text(GRADER)
        with working(tmp_path, env={"WHERE": "worker"}) as worker, serving(tmp_path, env={"WHERE": "serve"}) as server:
            may_answer.set()
            send_traces(server, range(1, 11))
            assert wait_until_judged(10) == {("worker", "worker"): 10}

            may_answer.clear()
            send_traces(server, range(11, 14))
            wait_for(lambda: len(provider.requests) == 13, "the worker to ask the judge")
            worker.kill()
            send_traces(server, range(14, 16))
            may_answer.set()
            assert wait_until_judged(15) == {("worker", "worker"): 10, ("worker", "serve"): 3, ("serve", "serve"): 2}


def test_a_worker_leads_a_round_and_runs_as_many_jobs_at_once_as_it_is_told(tmp_path, postgres):
    together = threading.Barrier(13)
    with Provider(lambda request: Reply(body={"final_answer": together.wait(120)})) as provider:
        agent = {"python": None, "http": f"{provider.url}/run", "concurrency": 1}
        write_project(tmp_path, count=13, agent=agent, database=postgres.new_database())
        with working(tmp_path, "--jobs", 13) as worker, serving(tmp_path) as server:
            wait_for(lambda: '"round"' in worker.log.read_text(), "the round to end")
    assert (len(provider.requests), together.broken) == (13, False)
    assert '"round"' not in server.log.read_text()


def test_a_worker_with_another_config_gets_no_traffic_and_a_notice_says_so(make_monitor, tmp_path, postgres):
    url = postgres.new_database()
    same = make_monitor(database=url)
    with working(tmp_path):
        edited = make_monitor(database=url, agents={"travel": {}, "support": {}})
        assert [hand_over(monitor, "assembly", {}) for monitor in (same, edited)] == [True, False]
        assert hand_over(edited, "canaries", {})
        for states in ([], ["firing"]):
            check_workers(edited)
            assert [alert.state for alert in list_alerts(edited)] == states
        check_workers(same)
        assert [alert.state for alert in list_alerts(same)] == ["resolved"]


def test_a_job_whose_end_could_not_be_recorded_does_not_block_its_agent(make_monitor, tmp_path, postgres):
    monitor = make_monitor(database=postgres.new_database())

    def count_jobs():
        with monitor.store.read() as tx:
            return jobs.count_unfinished(tx, "key")

    with working(tmp_path) as worker:
        with monitor.store.write() as tx:
            finish = tx.scalar(text("SELECT proname FROM pg_proc WHERE proname LIKE 'procrastinate_finish_job%'"))
            tx.execute(text(f"DROP FUNCTION {jobs.SCHEMA}.{finish}"))
        assert hand_over(monitor, "assembly", {"key": [{"lot": ["travel"]}]})
        wait_for(lambda: not count_jobs(), "the job to be deleted")
        wait_for(lambda: finish in worker.log.read_text(), "the failure to be logged")
