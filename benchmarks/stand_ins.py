"""A stand-in HTTP agent and judge, in a process of their own, and a project that uses them."""

import asyncio
import json
import multiprocessing
import socket
import sys
from contextlib import contextmanager

from aiohttp import web

COALMINE = [sys.executable, "-m", "coalmine"]


def write_project(folder, url, cases, agent=None, **keys):
    golden = [
        {
            "task_id": f"book-{number}",
            "input": f"Book AA{number}",
            "expect_tools": [{"name": "search"}, {"name": "book", "args": {"flight_id": f"AA{number}"}}],
        }
        for number in range(cases)
    ]
    settings = {"http": f"{url}/run", "golden": "golden.yaml"} | (agent or {})
    (folder / "golden.yaml").write_text(json.dumps(golden))
    (folder / "coalmine.yaml").write_text(json.dumps({"agents": {"travel": settings}} | keys))


def judge_at(url):
    return {"model": "openai/gpt-4o-mini", "api_base": f"{url}/v1", "api_key": "none"}


def booking(flight):
    calls = [
        {"name": "search", "args": {}, "result": flight},
        {"name": "book", "args": {"flight_id": flight}, "result": "Confirmed. " * 30},
    ]
    return {"input": f"Book {flight}", "tool_calls": calls, "final_answer": f"{flight} is booked", "cost_usd": 0.002}


@contextmanager
def stand_ins(agent_seconds=0.0, judge_seconds=0.0):
    """Yields their address."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        process = multiprocessing.get_context("fork").Process(
            target=_serve, args=(listener, agent_seconds, judge_seconds)
        )
        process.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            process.kill()
            process.join()


def _serve(listener, agent_seconds, judge_seconds):
    async def run(request):
        await asyncio.sleep(agent_seconds)
        return web.json_response(booking((await request.json())["input"].removeprefix("Book ")))

    async def judge(request):
        await asyncio.sleep(judge_seconds)
        message = {"role": "assistant", "content": '{"score": 1, "reason": "It booked the flight."}'}
        choices = [{"index": 0, "message": message, "finish_reason": "stop"}]
        usage = {"prompt_tokens": 400, "completion_tokens": 15, "total_tokens": 415}
        return web.json_response({"id": "1", "model": "gpt-4o-mini", "choices": choices, "usage": usage})

    app = web.Application()
    app.add_routes([web.post("/run", run), web.post("/v1/chat/completions", judge)])
    web.run_app(app, sock=listener, print=None)
