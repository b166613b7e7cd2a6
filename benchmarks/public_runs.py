"""Grades the public WorkBench and τ-bench runs with `coalmine grade`, and compares with the reference grades.

The reference lets one call satisfy several expected ones, wants nested values wholly equal, and allows no repeat.
Each difference is listed with the rule that explains it. The exit code is 1 if one has no explanation.

The folder's agent_runs/ holds, as JSON Lines: SET_cases (Coalmine cases) and SET_grades (the reference's `truth` and
`path` for each run) for workbench and taubench_airline; workbench_runs (run records); and τ-bench's own
historical_trajectories/gpt-4o-airline.json, gzipped as taubench_airline_gpt-4o.json.gz.
"""

import argparse
import gzip
import json
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

PUBLISHED = ["0.420", "0.273", "0.220", "0.200"]


def read(path):
    text = (gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()).decode()
    return json.loads(text) if text.startswith("[") else [json.loads(line) for line in text.splitlines()]


def coalmine(folder, *arguments):
    command = [sys.executable, "-m", "coalmine", *map(str, arguments)]
    return subprocess.check_output(command, cwd=folder)


def holds(call, expected):
    """The reference's rule for one call."""
    args = call["args"] if isinstance(call["args"], dict) else {}
    return call["name"] == expected["name"] and expected["args"].items() <= args.items()


def without_extra_keys(actual, expected):
    if isinstance(actual, dict) and isinstance(expected, dict):
        return {key: without_extra_keys(actual[key], expected[key]) for key in actual if key in expected}
    if isinstance(actual, list) and isinstance(expected, list) and len(actual) == len(expected):
        return list(map(without_extra_keys, actual, expected))
    return actual


def explain(grader, passes, calls, expected):
    """Worked out from the data, with none of Coalmine's matching code."""
    if grader == "truth" and not passes:
        for want in expected:
            if expected.count(want) > sum(holds(call, want) for call in calls):
                return f"one-to-one pairing: {want['name']} is expected {expected.count(want)} times"
    if grader == "truth" and passes:
        for want in expected:
            trimmed = [call | {"args": without_extra_keys(call["args"], want["args"])} for call in calls]
            if not any(holds(call, want) for call in calls) and any(holds(call, want) for call in trimmed):
                return f"nested subset: {want['name']} has extra keys inside an argument"
    if grader == "path" and passes:
        repeated = [call for call in calls if calls.count(call) > 1]
        if repeated and all(calls.count(call) <= sum(holds(call, want) for want in expected) for call in repeated):
            return f"expected repeat: {repeated[0]['name']}"
    return None


def compare(name, folder, runs, cases_file, grades_file, keys):
    """Prints the agreement and each difference, and returns how many have no explanation."""
    (folder / "runs.jsonl").write_text("\n".join(map(json.dumps, runs)))
    output = coalmine(folder, "grade", "runs.jsonl", "--golden", cases_file, "--json")
    graded = [json.loads(line) for line in output.splitlines()]
    expected = {case["task_id"]: case["expect_tools"] for case in read(cases_file)}
    reference = {tuple(row[key] for key in keys): row for row in read(grades_file)}
    agree, unexplained = Counter(), 0
    for run, result in zip(runs, graded, strict=True):
        key = tuple(run[key] for key in keys)
        calls = [{"name": call["name"], "args": call["args"]} for call in result["tool_calls"]]
        for grader in ("truth", "path"):
            outcome = result["grades"][grader]["outcome"]
            if outcome == ("pass" if reference[key][grader] else "fail"):
                agree[grader] += 1
                continue
            why = outcome != "ungraded" and explain(grader, outcome == "pass", calls, expected[run["task_id"]])
            unexplained += not why
            print(f"  {name} {key}: {grader} is {outcome}, unlike the reference; {why or 'UNEXPLAINED'}")
    print(f"{name}: of {len(runs):,} runs, truth agrees on {agree['truth']:,} and path on {agree['path']:,}")
    errored = [result for result in graded if result["status"] == "error"]
    right = [result["score"] for result in errored if result["grades"]["truth"]["outcome"] == "pass"]
    if errored:
        print(f"{name}: {len(right)} runs pass truth but ended in an error; {right.count(0)} of them score 0")
    return unexplained


def pass_k(folder, cases_file):
    """As `coalmine grade` prints them for the runs that `import` stored and `export` gave back."""
    (folder / "coalmine.yaml").write_text(json.dumps({"agents": {"airline": {"golden": str(cases_file)}}}))
    coalmine(folder, "import", "runs.jsonl", "--json")
    (folder / "stored.jsonl").write_bytes(coalmine(folder, "export"))
    summary = coalmine(folder, "grade", "stored.jsonl").decode()
    return re.search(r"pass\^4 of scores\.reward: ([\d. ]+)", summary)[1].split()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the public data's folder, which holds agent_runs/")
    data = parser.parse_args().data.resolve() / "agent_runs"
    airline = [
        {"task_id": run["task_id"], "trial": run["trial"], "messages": run["traj"], "scores": {"reward": run["reward"]}}
        for run in read(data / "taubench_airline_gpt-4o.json.gz")
    ]
    airline_cases = data / "taubench_airline_cases.jsonl"
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        unexplained = compare(
            "WorkBench",
            folder,
            read(data / "workbench_runs.jsonl.gz"),
            data / "workbench_cases.jsonl.gz",
            data / "workbench_grades.jsonl.gz",
            ("task_id", "model", "toolset"),
        )
        unexplained += compare(
            "τ-bench", folder, airline, airline_cases, data / "taubench_airline_grades.jsonl", ("task_id", "trial")
        )
        figures = pass_k(folder, airline_cases)
    print(f"τ-bench: pass^1 to pass^4 are {', '.join(figures)}; published: {', '.join(PUBLISHED)}")
    sys.exit(bool(unexplained) or figures != PUBLISHED)


if __name__ == "__main__":
    main()
