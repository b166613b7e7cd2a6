"""Pages that used to depend on a grader, a queue or a probe behaving well."""

from dataclasses import replace
from datetime import timedelta

import pytest
from on_call import OnCall
from receivers import Receiver
from traffic import NOW, after, booking, raised, send

from coalmine.collectors.model_calls import ModelReply
from coalmine.core.run import AgentRun
from coalmine.monitor.alerting.actions import list_alerts
from coalmine.monitor.alerting.assess import assess
from coalmine.monitor.alerting.closer_look import look_closer
from coalmine.monitor.alerting.stale import check_staleness
from coalmine.monitor.commands.history import import_runs
from coalmine.monitor.intake.records import ingest
from coalmine.monitor.providers.probes import check_probe
from coalmine.monitor.views.status import read_status

SILENT = "def check(run, case):\n    return (0, 'leaked') if run.input == 'leak' else None\n"
TRAFFIC = {"model": None, "golden": None, "graders": ["own_work_checks:check"]}


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


def firing(monitor):
    return [alert.summary.partition(" since")[0] for alert in raised(monitor) if alert.state == "firing"]


def test_a_silent_graders_first_failures_page(make_monitor, receiver):
    team = OnCall(make_monitor, receiver, TRAFFIC, files={"own_work_checks.py": SILENT})
    assert team.serve(12, input="hi") == []
    assert "pass rate fell from 100% to 0%" in team.serve(4, input="leak")[0]


def test_a_silent_graders_first_failures_are_found_in_imported_history(make_monitor, clock):
    monitor = make_monitor({"own_work_checks.py": SILENT}, agents={"travel": TRAFFIC})
    run = AgentRun(final_answer="Done.")
    times = [clock() - timedelta(minutes=minutes) for minutes in range(400, 0, -1)]
    import_runs(monitor, [replace(run, started_at=at, input="hi" if n < 300 else "leak") for n, at in enumerate(times)])
    assert {alert.metric for alert in list_alerts(monitor)} == {"pass_rate"}


@pytest.mark.parametrize("is_added", [True, False])
def test_adding_or_editing_a_silent_grader_never_pages_and_it_is_then_watched(make_monitor, receiver, is_added):
    first = TRAFFIC | {"graders": []} if is_added else TRAFFIC
    team = OnCall(make_monitor, receiver, first, files={"own_work_checks.py": SILENT})

    def serve(ticks, stricter, leaks=0):
        heard = []
        for _ in range(ticks):
            inputs = ["rude"] * stricter + ["leak"] * leaks
            ingest(team.monitor, [AgentRun(input=text, final_answer="Done.") for text in inputs])
            heard += team.serve(1, 40 - len(inputs), input="hi")
        return heard

    assert serve(12, 16) == []
    team.keys["agents"]["travel"] |= TRAFFIC
    team.files["own_work_checks.py"] = SILENT.replace("== 'leak'", "in ('leak', 'rude')")
    team.restart()
    assert serve(24, 16) == []
    assert "pass rate fell" in serve(6, 16, 20)[0]


def test_a_hung_grader_holds_up_no_other_agent_and_is_named(make_monitor, clock):
    hung = "import threading\nend = threading.Event()\ndef check(run, case):\n    end.wait(60)\n"
    agents = {"a": {"graders": ["hung_checks:check"], "grader_timeout": "50ms"}, "b": {}}
    clock.time, monitor = NOW, make_monitor({"hung_checks.py": hung}, agents=agents)
    for trace in range(1, 13):
        send(monitor, *booking(trace), **{"service.name": "a"})
    send(monitor, *booking(13), **{"service.name": "b"})
    assert [run.passed for run in after(monitor, 10, "b")] == [True]
    assert [run.passed for run in after(monitor, 0, "a")] == [None] * 12
    check_staleness(monitor)
    assert firing(monitor) == ["a: the grader check left 12 of its last 12 runs ungraded"]


def wait(monitor, minutes):
    for _ in range(minutes):
        monitor.now.advance(minutes=1)
        check_staleness(monitor)


def test_a_queue_that_stops_moving_pages_until_it_moves(make_monitor, clock, database):
    clock.time, monitor = NOW, make_monitor(database=database)
    send(monitor, *booking())
    wait(monitor, 9)
    assert firing(monitor) == []
    wait(monitor, 3)
    assert firing(monitor) == ["travel is not being watched: its traces have been waiting to become runs"]
    assert read_status(monitor).agents[0].state == "firing"
    after(monitor, 0)
    wait(monitor, 30)
    assert firing(monitor) == ["travel is not being watched: its runs have been waiting to be assessed"]
    assess(monitor, "travel")
    wait(monitor, 1)
    assert firing(monitor) == []


def test_work_that_piled_up_while_the_monitor_was_off_is_no_stuck_queue(make_monitor, clock):
    clock.time, monitor = NOW, make_monitor()
    send(monitor, *booking())
    clock.advance(days=1)
    wait(monitor, 2)
    assert firing(monitor) == []


def test_the_page_is_sent_before_a_probe_is_asked(make_monitor, receiver):
    class Team(OnCall):
        sent_when_probed = None

        def _complete(self, request):
            if request.model != "probed":
                return super()._complete(request)
            if self.sent_when_probed is not None:
                self.sent_when_probed.append(len(receiver.received))
            return ModelReply("Yes", top_logprobs={"Yes": -0.1, "No": -2.4}, input_tokens=5, output_tokens=1)

    team = Team(make_monitor, receiver, {"max_run_cost_usd": 1}, probes=[{"model": "probed"}])
    check_probe(team.monitor, team.monitor.config.probes[0])
    team.live(2)
    team.cost, team.sent_when_probed = 5, []
    assert "over the cap" in team.live(1)[0]
    assert set(team.sent_when_probed) == {1}


def test_agents_that_fall_together_share_one_check_of_their_probe(make_monitor, clock):
    requests = []

    def complete(request):
        requests.append(request)
        return ModelReply("Yes", top_logprobs={"Yes": -0.1, "No": -2.4}, input_tokens=5, output_tokens=1)

    monitor = make_monitor(complete=complete, agents={"a": {}, "b": {}}, probes=[{"model": "probed"}])
    check_probe(monitor, monitor.config.probes[0])

    def is_probed_for(agent):
        before = len(requests)
        look_closer(monitor, agent, {"pass_rate"}, (), None)
        return len(requests) > before

    assert [is_probed_for(agent) for agent in "aba"] == [True, False, True]
    clock.advance(minutes=3)
    assert is_probed_for("b")
