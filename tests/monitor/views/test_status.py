"""What the status says beside an agent's state."""

from budgeted_agent import AGENT, World, list_cases

from coalmine.core.run import AgentRun
from coalmine.monitor.alerting.assess import assess
from coalmine.monitor.canaries.round import run_round
from coalmine.monitor.intake.records import ingest
from coalmine.monitor.views.status import read_status


def read_note(monitor):
    return read_status(monitor).agents[0].note


def test_a_critical_case_that_failed_its_last_run_is_named_before_anything_pages(make_monitor, clock):
    world, cases = World(clock, [0.9] * 12), list_cases(12)
    cases[3]["critical"] = True
    monitor = make_monitor({"golden.yaml": cases}, world, agents={"travel": AGENT})
    world.import_history(monitor, 25)
    notes = []
    for rate in (0, 1):
        world.rates[:] = 1
        world.rates[3:5] = rate
        run_round(monitor, "travel")
        notes.append(read_note(monitor))
    assert notes == ["1 critical case failed the last time: case-3.", ""]


def test_the_first_traffic_is_said_to_wait_for_its_round(make_monitor, clock):
    monitor = make_monitor()
    ingest(monitor, [AgentRun(final_answer="Hi", latency_ms=5, id=str(number)) for number in range(3)])
    assert "open round has 3 runs, which will count when it closes at" in read_note(monitor)
    clock.advance(minutes=20)
    assess(monitor, "travel")
    assert "open round" not in read_note(monitor)
