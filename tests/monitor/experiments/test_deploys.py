import json
import re
import subprocess
import threading
from pathlib import Path

import pytest
import yaml
from budgeted_agent import AGENT, World, list_cases, list_pages
from fastapi.testclient import TestClient
from programs import coalmine, environment, program, serving
from receivers import Receiver

from coalmine.app.server.api import create_api
from coalmine.monitor.alerting.actions import accept
from coalmine.monitor.canaries.round import run_round
from coalmine.monitor.experiments.deploy_follow_ups import follow_deploys
from coalmine.monitor.experiments.deploys import read_deploy, record_deploy, run_due_test
from coalmine.monitor.views.failures import list_failures
from coalmine.monitor.views.gauges import GaugeReader
from coalmine.monitor.views.status import read_status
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


def test_the_views_and_the_page_show_what_a_bad_deploy_broke(site):
    monitor, world = site()
    world.rates[3] = 0
    deploy(monitor, "v2")
    [listed] = list_failures(monitor, None, "canary", None)
    [canary] = read_status(monitor).agents[0].sources
    assert (listed.failed, canary.metrics[0].last, canary.metrics[0].n) == (1, 11 / 12, 12)
    scores = GaugeReader(monitor).read().case_scores
    assert [task_id for (_, task_id), score in scores.items() if score < 1] == list(list_pages(monitor)[0].lead.cases)
    assert list_pages(monitor)[0].lead.details[0].startswith("For example, case-3 failed answer: ")


def test_an_accepted_broken_case_pages_no_more_and_the_others_keep_their_baseline(site):
    monitor, world = site()
    world.rates[3] = 0
    accept(monitor, deploy(monitor, "v2").alert_id)
    assert deploy(monitor, "v3").verdict == "ok"
    world.serve(monitor, 12)
    assert len(list_pages(monitor)) == 1
    world.rates[5] = 0
    world.serve(monitor, 8)
    assert [page.lead.cases for page in list_pages(monitor) if page.state == "firing"] == [("case-5",)]


def test_the_page_shortens_a_whole_hash_and_the_answer_keeps_it(site):
    monitor, world = site()
    world.rates[3], commit = 0, "9f3c2ab" + "0" * 33
    found = record_deploy(monitor, None, commit, None)
    run_due_test(monitor, "travel")
    assert "the deploy of 9f3c2ab is a regression" in list_pages(monitor)[0].lead.summary
    assert read_deploy(monitor, found.id).commit == commit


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
    monitor, world = site(canary_budget_usd=0.2)
    first = record_deploy(monitor, None, "abc", None)
    assert "can spare" in deploy(monitor, "v2").reason
    assert (read_deploy(monitor, first.id).verdict, world.calls) == ("unmeasured", [])
    monitor, _ = site(release="v1")
    other = deploy(monitor, "v3")
    assert (other.verdict, other.reason.partition(";")[0]) == ("unmeasured", "the agent answers as v1, and not as v3")


def run_canaries(monitor, world, count):
    for _ in range(count):
        world.clock.advance(minutes=15)
        run_round(monitor, "travel")
    follow_deploys(monitor)


def test_later_canaries_settle_a_deploy_for_which_there_was_no_money(site, database):
    monitor, world = site({"database": database}, canary_budget_usd=0.2)
    first = deploy(monitor, "v1")
    run_canaries(monitor, world, 1)
    second = deploy(monitor, "v2")
    run_canaries(monitor, world, 1)
    assert [read_deploy(monitor, each.id) for each in (first, second)] == [first, second]  # 24 runs are too few
    run_canaries(monitor, world, 3)
    first, second = (read_deploy(monitor, each.id) for each in (first, second))
    assert (second.verdict, second.runs) == ("ok", 48)
    # The second may have repaired what the first broke, so nobody may take the first for a safe one to go back to.
    assert first.verdict == "unmeasured"
    assert re.search("can spare .* with 1 later deploy, show no lasting harm: 60 of 60 runs passed", first.reason)
    run_canaries(monitor, world, 1)
    assert read_deploy(monitor, first.id) == first


def test_a_drop_some_time_after_an_untested_deploy_is_noted_and_left_to_the_watch(site):
    monitor, world = site(canary_budget_usd=0.2)
    untested = deploy(monitor, "v1")
    world.rates[3] = 0
    run_canaries(monitor, world, 5)
    untested = read_deploy(monitor, untested.id)
    assert (untested.verdict, untested.alert_id) == ("unmeasured", None)
    assert "do worse: case-3 failed all" in untested.reason


class Server(Receiver):
    """An `http` agent that is being rolled out. While it has no release, its proxy answers 503."""

    release, final_answer = "v1", "Booked."

    def answer(self, path, headers, body):
        reply = {"final_answer": self.final_answer, "release": self.release}
        return (200, json.dumps(reply).encode()) if self.release else (503, b"no healthy upstream")


@pytest.mark.parametrize(
    ("releases", "verdict", "reason"),
    [
        (["v1", None, None, "v2"], "ok", "runs passed"),
        (["v1"] * 6, "unmeasured", "the agent answers as v1, and not as v2"),
        ([None] * 6, "regression", "where the baseline expects"),
    ],
)
def test_a_server_gets_five_minutes_to_answer_as_the_new_version(site, clock, releases, verdict, reason):
    with Server() as server:
        monitor, _ = site(model=None, http=server.url)
        found = record_deploy(monitor, None, None, "v2")
        for asked, release in enumerate(releases):
            assert (found.verdict, len(server.requests)) == ("pending", asked)  # one run for each try
            server.release, clock.time = release, found.due_at
            for _ in range(2):  # the second is too early
                run_due_test(monitor, "travel")
            found = read_deploy(monitor, found.id)
    assert (found.verdict, len(list_pages(monitor))) == (verdict, verdict == "regression")
    assert reason in found.reason
    assert (clock() - found.at).total_seconds() == (70 if verdict == "ok" else 310)


def test_wrong_requests_are_refused(site):
    http = TestClient(create_api(site()[0]))
    bodies = [{}, {"commit": " "}, {"commit": "x" * 201}, {"comit": "x"}, {"commit": 5}, {"agent": "no", "commit": "x"}]
    assert [http.post("/api/v1/deploys", json=body).status_code for body in bodies] == [400] * 5 + [404]
    assert http.get("/api/v1/deploys/none").status_code == 404


def test_the_recipes_of_the_manual_wait_for_the_verdict_of_a_real_server(site, tmp_path):
    program("curl"), program("jq")
    manual = (Path(__file__).parents[3] / "docs/deploys.md").read_text()
    [step], template, _ = map(yaml.safe_load, re.findall(r"```yaml\n(.*?)```", manual, re.DOTALL))
    [job] = template["spec"]["metrics"][0]["provider"]["job"]["spec"]["template"]["spec"]["containers"]
    token = {"COALMINE_TOKEN": "t" * 32}

    def run_github_step(commit):
        script = ["bash", "-e", "-c", step["run"].replace("sleep 5", "sleep 0.2")]
        variables = environment(COALMINE_URL=server.url, GITHUB_SHA=commit, **token)
        return subprocess.run(script, env=variables, capture_output=True, text=True, timeout=120)

    with Server() as agent:
        site(model=None, http=agent.url, schedule="365d")
        with serving(tmp_path, env=token) as server:
            arguments = [word.replace("{{args.release}}", "v1") for word in job["args"]]
            arguments = [word.replace("http://coalmine:8450", server.url) for word in arguments]
            assert coalmine(tmp_path, *arguments).returncode == 2
            done = [run_github_step("41d07ee")]
            agent.final_answer = "Sorry."
            done += [run_github_step("9f3c2ab"), coalmine(tmp_path, *arguments, "--json", env=token)]
    verdicts = [(each.returncode, json.loads(each.stdout)["verdict"]) for each in done]
    assert verdicts == [(0, "ok"), (1, "regression"), (1, "regression")]
