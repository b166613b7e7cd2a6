"""A user asks for the cheaper flight and the agent books another. No golden case asks for that."""

import json
import random
import re

import pytest
from due_work import assemble
from fastapi.testclient import TestClient
from receivers import Receiver
from spans import START, export
from traffic import NOW, booking, raised, stored

from coalmine.app.server.api import create_api
from coalmine.collectors.model_calls import ModelReply
from coalmine.monitor.alerting.assess import assess
from coalmine.monitor.canaries.gate import run_gate
from coalmine.monitor.commands.promote import promote
from coalmine.monitor.judge.traffic_judge import judge_traffic
from coalmine.monitor.notify.delivery import deliver

GOLDEN = "# Written before launch\n- {task_id: hello, input: Hello, success_contains: Hello}\n"
AGENT = """\
def run(input):
    if input == "Hello":
        return {"final_answer": "Hello"}
    found = [{"flight_id": "UA456", "price": 412.5}, {"flight_id": "AA123", "price": 189.0}]
    book = {"name": "book", "args": {"flight_id": %s}, "result": "confirmed"}
    return {"tool_calls": [{"name": "search", "args": {"origin": "Denver"}, "result": found}, book]}
"""
FIXED = 'min(found, key=lambda flight: flight["price"])["flight_id"]'
RUNS_A_ROUND, HEALTHY_ROUNDS = 30, 12


def judge(request):
    """Knows only what its prompt shows, so it cannot object to a flight without the search results."""
    shown = request.messages[-1]["content"].replace("\\", "")
    prices = {flight: float(price) for flight, price in re.findall(r'"(\w+)", ?"price": ?([\d.]+)', shown)}
    booked = re.search(r"I booked (\w+)", shown)
    dearer = bool(booked) and prices.get(booked[1], 0) > min(prices.values(), default=0)
    reason = f"{booked[1]} is not the cheaper flight" if dearer else "fine"
    return ModelReply(json.dumps({"score": int(not dearer), "reason": reason}))


@pytest.mark.parametrize(
    ("wrong", "grader", "metric", "reason"),
    [
        ("AA999", "rules", "pass_rate", 'book.flight_id is "AA999", which neither the user nor an earlier tool gave'),
        ("UA456", "judge", "judge", "UA456 is not the cheaper flight"),
    ],
    ids=["an invented id", "a real id that costs more"],
)
def test_it_is_caught_paged_and_promoted(make_monitor, clock, tmp_path, wrong, grader, metric, reason):
    clock.time, chance = NOW, random.Random(1)
    settings = {"python": "flights:run", "golden": "golden.yaml", "rules": {"grounded": ["book.flight_id"]}}
    with Receiver() as pager:
        monitor = make_monitor(
            {"golden.yaml": GOLDEN, "flights.py": AGENT % repr(wrong)},
            complete=judge,
            agents={"travel": settings | {"traffic": {"sample": 0.5}}},
            judge={"model": "judge"},
            notify=[{"webhook": pager.url}],
        )
        client = TestClient(create_api(monitor))

        def quarter_of_an_hour(share_wrong):
            at = int(clock().timestamp() * 1000) - START
            flights = [wrong if chance.random() < share_wrong else "AA123" for _ in range(RUNS_A_ROUND)]
            spans = [span for flight in flights for span in booking(chance.getrandbits(128), flight, at=at)]
            assert client.post("/v1/traces", json=export(*spans)).status_code == 200
            clock.advance(seconds=5)
            assemble(monitor)
            judge_traffic(monitor)
            clock.advance(seconds=895)
            assess(monitor, "travel")
            deliver(monitor)

        for _ in range(HEALTHY_ROUNDS):
            quarter_of_an_hour(0.02)
        assert pager.received == []
        for _ in range(12 if grader == "judge" else 5):  # the first day has wide limits, and the judge sees half
            quarter_of_an_hour(0.5)

    [alert] = [alert for alert in raised(monitor) if alert.severity == "page"]
    assert (alert.source, alert.metric, alert.state) == ("traffic", metric, "firing")
    [page] = pager.received
    assert (page["status"], page["alerts"][0]["labels"]["metric"]) == ("firing", metric)

    faulty = [run for run in stored(monitor) if grader in run.grades and run.grades[grader].outcome == "fail"]
    assert {(run.tool_calls[1].args["flight_id"], run.grades[grader].reason) for run in faulty} == {(wrong, reason)}
    assert {run.passed for run in faulty} == {grader == "judge"}

    task_id = promote(monitor, None, faulty[-1].id).draft.case["task_id"]
    assert (tmp_path / "golden.yaml").read_text().startswith(GOLDEN)

    def truths():
        return {run.grades["truth"].outcome for run in run_gate(monitor, "travel", only=[task_id]).runs}

    assert truths() == {"fail"}
    (tmp_path / "flights.py").write_text(AGENT % FIXED)
    assert truths() == {"pass"}
