"""A user's project in a folder: a config, some cases, and an agent that a test can break or slow down."""

import json

import yaml
from programs import coalmine

AGENT = """\
import os, pathlib, time

def run(input, task_id):
    with open("calls.log", "a") as log:
        print(task_id, file=log)
    while pathlib.Path("hold").exists() and task_id != "case-0":
        time.sleep(0.05)
    flight = "XX999" if pathlib.Path("broken").exists() else "AA123"
    call = {"name": "book", "args": {"flight_id": flight}}
    where = {"where": os.getenv("WHERE")}
    return {"tool_calls": [call], "final_answer": "Booked.", "cost_usd": 0.25, "metadata": where}
"""


def cases(count):
    booking = [{"name": "book", "args": {"flight_id": "AA123"}}]
    return [
        {"task_id": f"case-{number}", "input": f"Book {number}", "expect_tools": booking} for number in range(count)
    ]


def write_project(folder, count=3, agent=None, **keys):
    settings = {"python": "agent:run", "golden": "golden.yaml", "schedule": "365d"} | (agent or {})
    (folder / "coalmine.yaml").write_text(yaml.safe_dump({"agents": {"travel": settings}} | keys))
    (folder / "golden.yaml").write_text(yaml.safe_dump(cases(count)))
    (folder / "agent.py").write_text(AGENT)
    (folder / "calls.log").touch()


def calls(folder):
    """The task ids that the agent has been called with."""
    return (folder / "calls.log").read_text().split()


def exported(folder, *arguments, env=None):
    result = coalmine(folder, "export", *arguments, env=env)
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def write_lines(path, records):
    path.write_text("".join(f"{record if isinstance(record, str) else json.dumps(record)}\n" for record in records))
    return path
