"""How long `coalmine run` takes for 500 cases against an HTTP agent that needs 200 ms, at concurrency 50.

    .venv/bin/python benchmarks/round_speed.py

No client can beat 2.0 s. The round is timed from the first request's arrival to the last answer, by the agent.
"""

import asyncio
import json
import socket
import statistics
import sys
import tempfile
import time
from pathlib import Path

from aiohttp import web
from earlier_commit import compile_package

CASES, AGENT_SECONDS, CONCURRENCY = 500, 0.2, 50
FLOOR_SECONDS = CASES / CONCURRENCY * AGENT_SECONDS


def write_project(folder, port):
    cases = [
        {
            "task_id": f"book-{number}",
            "input": f"Book AA{number}",
            "expect_tools": [{"name": "book", "args": {"flight_id": f"AA{number}"}}],
            "success_contains": "is booked",
        }
        for number in range(CASES)
    ]
    agent = {"http": f"http://127.0.0.1:{port}/", "golden": "golden.yaml", "concurrency": CONCURRENCY}
    (folder / "golden.yaml").write_text(json.dumps(cases))
    (folder / "coalmine.yaml").write_text(json.dumps({"agents": {"travel": agent}}))


async def coalmine(folder, *arguments):
    command = [sys.executable, "-m", "coalmine", *arguments]
    process = await asyncio.create_subprocess_exec(*command, cwd=folder, stdout=asyncio.subprocess.PIPE)
    output, _ = await process.communicate()
    assert process.returncode == 0
    return output


async def once(folder):
    """On a new database, whose creation is part of the command's time."""
    times = []

    async def answer(request):
        times.append(time.perf_counter())
        flight = (await request.json())["input"].removeprefix("Book ")
        await asyncio.sleep(AGENT_SECONDS)
        times.append(time.perf_counter())
        calls = [{"name": "book", "args": {"flight_id": flight}}]
        return web.json_response({"tool_calls": calls, "final_answer": f"{flight} is booked"})

    runner = web.ServerRunner(web.Server(answer))
    await runner.setup()
    listener = socket.create_server(("127.0.0.1", 0))
    await web.SockSite(runner, listener).start()
    write_project(folder, listener.getsockname()[1])
    started = time.perf_counter()
    await coalmine(folder, "run")
    ended = time.perf_counter()
    await runner.cleanup()
    runs = [json.loads(line) for line in (await coalmine(folder, "export")).splitlines()]
    assert len(times) == 2 * len(runs) == 2 * CASES
    assert all(run["passed"] for run in runs)
    return {
        "round_seconds": times[-1] - times[0],
        "stored_seconds": ended - times[0],  # with grading, storing, assessing and the program's exit
        "command_seconds": ended - started,
        "reported_latency_ms": statistics.median(run["latency_ms"] for run in runs),
    }


def measure(repeats=5):
    """Medians over the repeats."""
    compile_package()
    results = []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as folder:
            results.append(asyncio.run(once(Path(folder))))
    return {name: statistics.median(result[name] for result in results) for name in results[0]}


if __name__ == "__main__":
    result = measure()
    print(f"round:   {result['round_seconds']:.2f} s, {result['round_seconds'] / FLOOR_SECONDS:.2f} times the floor")
    print(
        f"         {result['stored_seconds']:.2f} s until it is graded, stored and assessed and the command has ended"
    )
    print(
        f"command: {result['command_seconds']:.2f} s, {result['command_seconds'] / FLOOR_SECONDS:.2f} times the floor"
    )
    print(f"latency: {result['reported_latency_ms']:.0f} ms reported for a {AGENT_SECONDS * 1000:.0f} ms agent")
