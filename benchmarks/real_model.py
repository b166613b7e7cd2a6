"""A scheduled round under `coalmine serve`, with a real local model as the agent and as the judge.

    .venv/bin/python benchmarks/real_model.py FOLDER [--size 360M]

FOLDER caches the model (see local_model.py). This checks the plumbing: so small a model is no fit judge, and its chat
template offers it no tools.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import local_model

COALMINE = [sys.executable, "-m", "coalmine"]
PATIENCE = 1800
QUESTIONS = {
    "capital": ("What is the capital of France?", "Paris"),
    "country": ("Which country is Tokyo in?", "Japan"),
    "currency": ("Which currency is used in Germany?", "euro"),
    "language": ("Which language is spoken in Brazil?", "Portuguese"),
    "ocean": ("Which ocean lies between London and New York?", "Atlantic"),
    "airport": ("Which city does the airport code DEN stand for?", "Denver"),
}


def write_project(folder, api_base):
    cases = [{"task_id": name, "input": asked, "success_contains": fact} for name, (asked, fact) in QUESTIONS.items()]
    cases.append({"task_id": "weather", "input": "Is it raining in Denver?", "expect_tools": ["get_weather"]})
    model = {"name": local_model.MODEL, "api_base": api_base, "tools": "tools.yaml", "temperature": 0, "max_tokens": 40}
    agent = {"model": model, "golden": "golden.yaml", "schedule": "1d", "concurrency": 1, "timeout": "5m"}
    judge = {"model": local_model.MODEL, "api_base": api_base, "timeout": "20m", "max_tokens": 200}
    (folder / "golden.yaml").write_text(json.dumps(cases))
    (folder / "tools.yaml").write_text(json.dumps([{"name": "get_weather", "result": "dry"}]))
    (folder / "coalmine.yaml").write_text(json.dumps({"agents": {"quiz": agent}, "judge": judge}))
    return len(cases)


def scheduled_round(folder, cases):
    """The runs of the scheduler's first round, once each has the judge's verdict."""
    deadline = time.monotonic() + PATIENCE
    with subprocess.Popen([*COALMINE, "serve", "--port", "0"], cwd=folder) as server:
        try:
            while server.poll() is None and time.monotonic() < deadline:
                time.sleep(10)
                runs = [
                    json.loads(line) for line in subprocess.check_output([*COALMINE, "export"], cwd=folder).splitlines()
                ]
                if len(runs) >= cases and all("judge" in run["grades"] or run["status"] != "ok" for run in runs):
                    return runs
        finally:
            server.terminate()
    sys.exit("the round did not finish")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--size", choices=["135M", "360M"], default="135M")
    arguments = parser.parse_args()
    with local_model.serve(arguments.folder, arguments.size) as api_base, tempfile.TemporaryDirectory() as folder:
        runs = scheduled_round(folder, write_project(Path(folder), api_base))
    verdicts = [run["grades"].get("judge", {}).get("outcome") for run in runs]
    for run, verdict in zip(runs, verdicts, strict=True):
        said = (run["final_answer"] or run["error"] or "")[:60]
        print(f"{run['task_id']:9} {run['status']:7} passed={run['passed']!s:5} judge={verdict!s:8} {said!r}")
    print(f"passed: {sum(bool(run['passed']) for run in runs)} of {len(runs)}; judge: {dict(Counter(verdicts))}")
    print(f"served model: { ({run['served_model'] for run in runs}) }; cost: { ({run['cost_usd'] for run in runs}) }")
    if not all(run["status"] == "ok" and run["input_tokens"] for run in runs) or not {"pass", "fail"} & {*verdicts}:
        sys.exit("a run failed or lacks its token counts, or the judge gave no verdict")


if __name__ == "__main__":
    main()
