import json

import pytest
from budgeted_agent import AGENT, World, list_cases
from programs import coalmine
from project import write_lines, write_project

from coalmine.monitor.experiments.compare import Contender, compare_now
from coalmine.monitor.views.status import read_status


@pytest.fixture
def compare(make_monitor, clock):
    def run(candidate, most_usd=100, model="new"):
        world = World(clock, [1.0] * 10)
        world.by_model = {"new": candidate}
        monitor = make_monitor({"golden.yaml": list_cases(10)}, world, agents={"travel": AGENT})
        found = compare_now(monitor, Contender("travel"), Contender("travel", model), most_usd, lambda steps: None)
        assert read_status(monitor).agents[0].sources[0].last_run_at is None  # no baseline has seen these runs
        return found

    return run


def test_it_runs_until_the_answer_is_clear(compare):
    found = compare([0.0] * 2 + [1.0] * 8)
    assert found.contrast.verdict == "worse"
    assert [shift.case for shift in found.contrast.lost] == ["case-0", "case-1"]
    assert found.spent_usd < 8
    assert compare([1.0] * 10).contrast.verdict == "same"


def test_it_stops_at_the_stated_cost(compare):
    found = compare([1.0] * 10, most_usd=0.75)
    assert (found.contrast.verdict, found.spent_usd) == ("unsure", pytest.approx(0.7))


def test_a_python_agent_gets_the_model_and_one_that_ignores_it_is_found_out(tmp_path):
    write_project(tmp_path, count=8)
    (tmp_path / "agent.py").write_text(
        "import os, pathlib\n"
        "def run(input):\n"
        "    model = 'old' if pathlib.Path('deaf').exists() else os.getenv('COALMINE_MODEL', 'old')\n"
        "    call = {'name': 'book', 'args': {'flight_id': 'AA123' if model == 'old' else 'XX999'}}\n"
        "    return {'tool_calls': [call], 'served_model': model, 'cost_usd': 0.01}\n"
    )
    done = coalmine(tmp_path, "compare", "travel", "--model", "new")
    assert (done.returncode, done.stdout.splitlines()[0]) == (1, "travel with new is worse than travel.")
    (tmp_path / "deaf").touch()
    done = coalmine(tmp_path, "compare", "travel", "--model", "new")
    assert done.returncode == 3
    assert "Both sides used the same model" in done.stdout


def test_stored_runs_are_compared_in_the_time_that_both_ran(tmp_path):
    write_project(tmp_path, count=2)
    costs = [("old", day, 0.5 if day < 5 else 0.08) for day in range(1, 10)] + [
        ("new", day, 0.1) for day in range(5, 10)
    ]
    records = [
        {"task_id": f"case-{n}", "served_model": model, "cost_usd": usd, "started_at": f"2026-03-0{day}T09:00Z"}
        | {"final_answer": "Booked."}
        for model, day, usd in costs
        for n in range(2)
    ]
    assert coalmine(tmp_path, "import", write_lines(tmp_path / "runs.jsonl", records)).returncode == 0
    cost = json.loads(coalmine(tmp_path, "compare", "travel", "--model", "new", "--stored", "--json").stdout)["cost"]
    assert (cost["a"], cost["b"], cost["difference"]) == pytest.approx((0.08, 0.1, 0.02))
