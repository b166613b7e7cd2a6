import json
import re
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import httpx
import pytest
from assistant import converse, find_failing_run
from playwright.sync_api import sync_playwright
from programs import COALMINE, coalmine, free_port, program, running, wait_for
from project import exported
from provider import Provider, Reply

from coalmine.app.demo import live, project, simulation, story
from coalmine.app.demo.provider import serve_model
from coalmine.app.demo.simulated_model import SimulatedModel
from coalmine.core.errors import CannotMeasure, InputError
from coalmine.monitor.canaries.round import run_round
from coalmine.monitor.project.context import Monitor

SIMULATING = "The history is still being simulated"
# Each event's first hour, the hour by which it is over, and a metric that must show it.
EVENTS = {
    "commit": (story.BAD_COMMIT, story.ITS_FIX, "pass_rate"),
    "outage": (story.TIMEOUT_SPIKE.start, story.TIMEOUT_SPIKE.stop, "timeouts"),
    "judge": (story.STRICT_JUDGE.start, story.STRICT_JUDGE.stop, "judge_agreement"),
    "provider": (story.MODEL_SWAP, None, "model_changed"),
}


@contextmanager
def demo(folder, *arguments, env=None):
    with running([*COALMINE, "demo", "--port", 0, *arguments], folder, env) as process:

        def address():
            assert process.poll() is None, "the demo has exited"
            return re.search(r"The demo is at (\S+)", process.log.read_text())

        process.url = wait_for(address, "the demo's address")[1]
        yield process


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    folder, chromium = tmp_path_factory.mktemp("demo"), program("chromium")
    with demo(folder, "--keep", "kept", env={"COALMINE_DATABASE_URL": f"sqlite:///{folder}/real.db"}) as process:
        with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
            page = browser.new_page()
            page.goto(process.url, timeout=120_000)
            page.locator(".js-plotly-plot").first.wait_for(timeout=120_000)
            early = page.inner_text("body")
            page.get_by_text(SIMULATING).wait_for(state="detached", timeout=900_000)
            page.get_by_text("pass rate fell").first.wait_for(timeout=120_000)
            wait_for(lambda: httpx.get(f"{process.url}/healthz", timeout=60).is_success, "the demo to be healthy")
            page.reload(timeout=120_000)
            page.locator(".js-plotly-plot").first.wait_for(timeout=120_000)
            text = page.inner_text("body")
        process.terminate()
        assert process.wait(120) == 0
    alerts = json.loads(coalmine(folder / "kept", "alerts", "list", "--json").stdout)
    start = datetime.fromisoformat(min(each["fired_at"] for each in alerts if each["metric"] == "model_changed"))
    start -= timedelta(hours=story.MODEL_SWAP)

    def hour(time):
        return time and round((datetime.fromisoformat(time) - start) / timedelta(hours=1), 1)

    alerts = [SimpleNamespace(**each, fired=hour(each["fired_at"]), ended=hour(each["resolved_at"])) for each in alerts]
    log = process.log.read_text()
    return SimpleNamespace(folder=folder, early=early, text=text, log=log, alerts=alerts, start=start)


@pytest.mark.long
def test_the_first_chart_comes_while_the_history_plays_and_the_page_says_so(simulated):
    assert SIMULATING in simulated.early
    assert "stale" not in simulated.early.lower()
    assert SIMULATING not in simulated.text


@pytest.mark.long
def test_the_page_says_that_it_is_simulated_and_shows_the_open_incident(simulated):
    assert "simulated" in simulated.text.lower()
    assert "pass rate fell" in simulated.text
    assert "no traffic" not in simulated.text
    assert '"level": "error"' not in simulated.log


@pytest.mark.long
def test_the_history_ends_now_and_reaches_no_real_installation(simulated):
    assert timedelta(0) < datetime.now(UTC) - simulated.start - timedelta(days=story.DAYS) < timedelta(hours=1)
    assert not (simulated.folder / "real.db").exists()


@pytest.mark.parametrize("cause", EVENTS)
@pytest.mark.long
def test_each_event_is_found_in_time_and_ends_with_its_cause(simulated, cause):
    began, over, metric = EVENTS[cause]
    found = [alert for alert in simulated.alerts if alert.cause == cause]
    assert metric in {alert.metric for alert in found}
    assert began <= min(alert.fired for alert in found) < began + 3 * story.ROUND_HOURS
    if over:  # a notice of behaviour is told once, and has no end
        assert all(alert.ended and alert.ended >= over for alert in found if alert.metric != "behaviour")


@pytest.mark.long
def test_no_alert_is_false_or_has_the_wrong_cause(simulated):
    def last_event(alert):
        return next((cause for cause, (began, *_) in reversed(EVENTS.items()) if began <= alert.fired), None)

    assert [(alert.summary, alert.cause) for alert in simulated.alerts if alert.cause != last_event(alert)] == []


@pytest.mark.long
def test_each_of_the_agents_three_troubles_is_one_page_and_the_judges_is_none(simulated):
    pages = {alert.incident_id: (alert.cause, alert.state) for alert in simulated.alerts if alert.severity == "page"}
    assert sorted(pages.values()) == [("commit", "resolved"), ("outage", "resolved"), ("provider", "firing")]


def test_a_history_that_was_interrupted_is_begun_again(tmp_path):
    def count_runs():
        return len(exported(tmp_path / "kept"))

    with demo(tmp_path, "--keep", "kept") as process:
        wait_for(lambda: count_runs() > 100, "a few rounds")
        process.terminate()
        assert process.wait(120) == 0
    before = count_runs()
    with live.open_folder(tmp_path / "kept", True) as folder, simulation.open_simulation(folder, None) as again:
        assert datetime.now(UTC) - again.monitor.now() > timedelta(days=story.DAYS - 1)
    assert 0 < count_runs() < 100 < before


def test_live_rounds_reach_the_simulated_provider_through_litellm(tmp_path):
    (tmp_path / project.ANCHORS).touch()
    with serve_model(SimulatedModel(story.BEGINNING)) as api_base:
        settings = project.build_simulated_settings(story.BEGINNING, api_base, "1m", "3h", "24h")
        settings["agents"][story.AGENT] |= {"concurrency": 20, "timeout": "100s"}
        monitor = Monitor(project.write_project(tmp_path, settings))
        with closing(monitor.store):
            [round] = run_round(monitor, story.AGENT)
    assert round.totals.runs == round.totals.judged == 21
    assert round.totals.passes >= 18


def test_a_real_model_is_agent_and_judge_and_gets_no_simulated_past(tmp_path):
    def answer(request):
        return "I can only help with travel." if "tools" in request.body else '{"score": 1, "reason": "Fine."}'

    with (
        Provider(answer) as provider,
        demo(tmp_path, "--model", "openai/mine", "--api-base", provider.url, env={"TMPDIR": str(tmp_path)}) as process,
    ):
        judged = 'coalmine_grades_total{agent="travel",grader="judge",outcome="pass",source="canary"} 21.0'
        wait_for(lambda: judged in httpx.get(f"{process.url}/metrics", timeout=60).text, "a judged round")
        [folder] = tmp_path.glob("coalmine-demo-*")
        assert "simulated" not in (folder / "coalmine.yaml").read_text()
        process.terminate()
        assert process.wait(120) == 0
    assert {request.body["model"] for request in provider.requests} == {"mine"}
    assert not folder.exists()


def test_a_real_model_that_cannot_be_used_stops_the_start(tmp_path):
    with Provider(Reply("no such model", status=404)) as provider:
        for api_base, cause in ((provider.url, "no such model"), (f"http://127.0.0.1:{free_port()}", "onnect")):
            with pytest.raises(CannotMeasure, match=cause), live.use_real_model(tmp_path, "openai/mine", api_base):
                pass


def test_a_folder_that_holds_anything_else_is_left_alone(tmp_path):
    project.write_project(tmp_path, project.build_real_settings("openai/mine", None))
    with pytest.raises(InputError, match="something other than this demo"), live.open_folder(tmp_path, True):
        pass
    (tmp_path / "coalmine.yaml").write_text("agents: {mine: {}}")
    with pytest.raises(InputError, match="something other than this demo"), live.open_folder(tmp_path, False):
        pass
    assert (tmp_path / "coalmine.yaml").read_text() == "agents: {mine: {}}"


@pytest.mark.long
def test_an_assistant_gets_from_the_status_to_the_failing_call_in_three_calls(simulated):
    incident, run = converse(simulated.folder / "kept", find_failing_run)
    tool = incident["kinds_that_grew"][0]["untrusted"]["kind"].partition(":")[0]
    assert (incident["cause"], run["passed"]) == ("provider", False)
    assert tool in [call["name"] for call in run["untrusted"]["tool_calls"]]
    assert any(tool in reason for reason in run["untrusted"]["faults"].values())
