import json
import threading

import pytest
from budgeted_agent import AGENT, World, list_cases, list_pages
from fastapi.testclient import TestClient
from programs import coalmine, serving
from project import write_project

from coalmine.app.server.api import create_api
from coalmine.monitor.alerting.actions import accept
from coalmine.monitor.experiments.deploys import read_deploy, record_deploy, run_due_test
from coalmine.monitor.views.timeline import read_timeline
from coalmine.monitor.views.view import make_view


@pytest.fixture
def site(make_monitor, clock):
    def make(keys=None, **settings):
        world = World(clock, [1.0] * 12)
        monitor = make_monitor(
            {"golden.yaml": list_cases(12)}, world, agents={"travel": AGENT | settings}, **keys or {}
        )
        world.import_history(monitor, 25)
        return monitor, world

    return make


def deploy(monitor, release):
    found = record_deploy(monitor, None, None, release)
    run_due_test(monitor, "travel")
    return read_deploy(monitor, found.id)


def test_a_bad_deploy_pages_once_by_name_until_a_good_one(site, database):
    monitor, world = site({"database": database})
    assert deploy(monitor, "v1").verdict == "ok"
    world.rates[3] = 0
    bad = deploy(monitor, "v2")
    world.serve(monitor, 6)  # the watch finds it too
    [page] = list_pages(monitor)
    assert (bad.verdict, page.state, page.explanation.suspect, len(page.alerts)) == ("regression", "firing", "v2", 2)
    unrelated = deploy(monitor, "v3")
    assert (unrelated.verdict, unrelated.alert_id) == ("regression", None)
    assert "began before this deploy" in unrelated.reason
    world.rates[3] = 1
    assert deploy(monitor, "v4").verdict == "ok"
    world.serve(monitor, 4)
    assert [each.state for each in list_pages(monitor)] == ["resolved"]
    view = make_view(monitor, "travel", "canary", None)
    timeline = read_timeline(monitor, view)
    assert [each.release for each in timeline.deploys] == ["v1", "v2", "v3", "v4"]
    assert [mark.name for mark in timeline.marks if mark.kind == "commit"] == ["v1", "v2", "v3", "v4"]


@pytest.mark.parametrize("ending", ["rollback", "accept"])
def test_the_page_also_ends_without_another_deploy(site, ending):
    monitor, world = site()
    world.rates[3] = 0
    bad = deploy(monitor, "v2")
    if ending == "accept":
        accept(monitor, bad.alert_id)
    else:
        world.rates[3] = 1
        world.serve(monitor, 14)
    assert [each.state for each in list_pages(monitor)] == ["resolved"]


def test_a_test_that_was_cut_short_carries_on_without_repeating_runs(site):
    monitor, world = site(concurrency=1)
    world.rates[3] = 0

    def stop_midway(request):
        if len(world.calls) == 6:
            monitor.stopping.set()
        return world(request)

    monitor.complete = stop_midway
    cut = deploy(monitor, "v2")
    assert cut.verdict == "pending"
    monitor.complete, monitor.stopping = world, threading.Event()
    again = deploy(monitor, "v2")
    assert (again.id, again.verdict) == (cut.id, "regression")
    assert len(world.calls) <= again.runs + 1


def test_what_was_not_tested_is_unmeasured(site):
    monitor, world = site(canary_budget_usd=0.4)
    first = record_deploy(monitor, None, "abc", None)
    assert "can spare" in deploy(monitor, "v2").reason
    assert (read_deploy(monitor, first.id).verdict, world.calls) == ("unmeasured", [])
    monitor, _ = site(release="v1")
    other = deploy(monitor, "v3")
    assert (other.verdict, other.reason.partition(";")[0]) == ("unmeasured", "the agent answers as v1, and not as v3")


def test_wrong_requests_are_refused(site):
    http = TestClient(create_api(site()[0]))
    bodies = [{}, {"commit": " "}, {"commit": "x" * 201}, {"comit": "x"}, {"commit": 5}, {"agent": "no", "commit": "x"}]
    assert [http.post("/api/v1/deploys", json=body).status_code for body in bodies] == [400] * 5 + [404]
    assert http.get("/api/v1/deploys/none").status_code == 404


def test_a_pipeline_waits_for_the_verdict_of_a_real_server(tmp_path):
    write_project(tmp_path, count=2, agent={"trials": 6})
    assert coalmine(tmp_path, "run").returncode == 0
    (tmp_path / "broken").touch()
    with serving(tmp_path, env={"COALMINE_TOKEN": "t" * 32}) as server:
        arguments = ("deploy", "--release", "v2", "--wait", "--url", server.url, "--json")
        assert coalmine(tmp_path, *arguments).returncode == 2
        done = coalmine(tmp_path, *arguments, env={"COALMINE_TOKEN": "t" * 32})
    assert (done.returncode, json.loads(done.stdout)["verdict"]) == (1, "regression")
