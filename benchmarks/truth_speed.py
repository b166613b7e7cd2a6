"""Runs graded a second by `truth`, agentevals and DeepEval, on the same simulated 8-call runs.

The other two are installed into a throwaway environment, with their telemetry off. Each tool gets its own objects
ready-made, compares names and arguments in any order, and must give the right verdict on every run.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

OTHERS = ["agentevals==0.0.9", "deepeval==4.3.1"]
NO_TELEMETRY = {
    "DEEPEVAL_TELEMETRY_OPT_OUT": "1",
    "DEEPEVAL_UPDATE_WARNING_OPT_IN": "0",
    "DEEPEVAL_DISABLE_DOTENV": "1",
    "ERROR_REPORTING": "0",
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "OTEL_SDK_DISABLED": "true",
}
RUNS, REPEATS, SECONDS = 500, 5, 1.0


def examples():
    """Expected calls, actual calls, and the right verdict. One run in ten has a wrong argument."""
    chance = random.Random(8)
    for number in range(RUNS):
        expected = [
            (f"tool_{index % 6}", {"id": f"AA{chance.randrange(10**6)}", "seats": index, "where": {"city": "Denver"}})
            for index in range(8)
        ]
        actual = json.loads(json.dumps(chance.sample(expected, 8)))
        if number % 10 == 0:
            actual[3][1]["id"] = "wrong"
        yield expected, actual, number % 10 != 0


def coalmine():
    from coalmine import AgentRun, Case, ToolCall, grade_truth

    def prepare(expected, actual):
        case = Case("t", "go", expect_tools=[{"name": name, "args": args} for name, args in expected])
        return AgentRun("t", [ToolCall(*call) for call in actual], "done"), case

    return prepare, lambda run, case: grade_truth(run, case).score == 1


def agentevals():
    from agentevals.trajectory.match import create_trajectory_match_evaluator

    evaluate = create_trajectory_match_evaluator(trajectory_match_mode="superset", tool_args_match_mode="superset")

    def messages(calls):
        calls = [{"function": {"name": name, "arguments": json.dumps(args)}} for name, args in calls]
        return [{"role": "assistant", "content": "", "tool_calls": calls}]

    return (
        lambda expected, actual: (messages(actual), messages(expected)),
        lambda actual, expected: evaluate(outputs=actual, reference_outputs=expected)["score"],
    )


def deepeval():
    from deepeval.metrics import ToolCorrectnessMetric
    from deepeval.models import DeepEvalBaseLLM
    from deepeval.test_case import LLMTestCase, ToolCall, ToolCallParams

    class NoModel(DeepEvalBaseLLM):  # the metric wants one, though this comparison never calls it
        load_model = generate = a_generate = get_model_name = lambda *arguments: None

    metric = ToolCorrectnessMetric(
        evaluation_params=[ToolCallParams.INPUT_PARAMETERS], threshold=1, async_mode=False, model=NoModel()
    )

    def prepare(*both):
        expected, actual = ([ToolCall(name=name, input_parameters=args) for name, args in calls] for calls in both)
        return (LLMTestCase(input="go", actual_output="done", tools_called=actual, expected_tools=expected),)

    return prepare, lambda case: metric.measure(case, _show_indicator=False) == 1


TOOLS = {"truth": coalmine, "agentevals": agentevals, "DeepEval": deepeval}


def runs_a_second(tool):
    """The best of several timings, in CPU time."""
    prepare, passes = TOOLS[tool]()
    prepared = [prepare(expected, actual) for expected, actual, _ in examples()]
    if [bool(passes(*objects)) for objects in prepared] != [right for *_, right in examples()]:
        sys.exit(f"{tool} gave a wrong verdict")
    best = 0.0
    for _ in range(REPEATS):
        start, graded = time.process_time(), 0
        while (spent := time.process_time() - start) < SECONDS:
            for objects in prepared:
                passes(*objects)
            graded += len(prepared)
        best = max(best, graded / spent)
    return best


def measure():
    """Runs a second by tool, and `ratio`: that of `truth` over the faster of the others."""
    from uv import find_uv_bin

    with tempfile.TemporaryDirectory() as folder:
        python = Path(folder, "others", "bin", "python")
        subprocess.run([find_uv_bin(), "venv", "--quiet", "--python", sys.executable, python.parents[1]], check=True)
        subprocess.run([find_uv_bin(), "pip", "install", "--quiet", "--python", python, *OTHERS], check=True)
        speeds = {}
        for tool in TOOLS:
            command = [sys.executable if tool == "truth" else python, "-P", Path(__file__).resolve(), "--only", tool]
            output = subprocess.check_output(command, cwd=folder, env=os.environ | NO_TELEMETRY)
            speeds[tool] = float(output.splitlines()[-1])
    return speeds | {"ratio": speeds["truth"] / max(speeds["agentevals"], speeds["DeepEval"])}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=TOOLS, help="time one tool, in this environment")
    if tool := parser.parse_args().only:
        print(runs_a_second(tool))
        return
    speeds = measure()
    for tool in TOOLS:
        print(f"{tool}: {speeds[tool]:,.0f} runs a second")
    print(f"truth is {speeds['ratio']:.1f} times as fast as the faster of the others")


if __name__ == "__main__":
    main()
