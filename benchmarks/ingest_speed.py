"""How many spans a second `coalmine serve` takes from an HTTP request to a graded run on SQLite, and in what memory.

    .venv/bin/python benchmarks/ingest_speed.py --help

The traffic is simulated: OTLP protobuf in the GenAI conventions, 500 spans a request, from two senders. A trace has a
root, five model calls that each repeat the conversation so far, and four tool calls. No two traces have the same
words. Redaction and rules are on, every tenth trace holds an e-mail address, and every tenth books an invented flight.
The time runs from the first request until the last run is stored, so it includes the 5 s wait after a trace's root.
This tree and an earlier commit take turns, each with every watch that it has.
"""

import argparse
import json
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path

import httpx
import psutil
from earlier_commit import FIRST_RELEASE, alternate, export
from opentelemetry.proto.trace.v1.trace_pb2 import Span, TracesData
from speed import show

SPANS_A_TRACE, SPANS_A_REQUEST, SENDERS = 10, 500, 2
TRACES_A_REQUEST = SPANS_A_REQUEST // SPANS_A_TRACE
RULES = {"grounded": ["book.flight_id"], "requires": {"book": ["search"]}, "forbid_tools": ["refund"]}
REQUEST = "Please book the cheaper of the morning flights from Denver to Boston on Friday, with an aisle seat if any."
SERIAL = "######"  # stands for the request's number, so that the senders spend no time on encoding


def message(role, **part):
    return {"role": role, "parts": [part]}


def conversation(number):
    """The attributes of a trace's spans, with the root last."""
    tag = f"{SERIAL}x{number:02}"
    who = f"u{tag}@example.com" if number % 10 == 5 else f"u{tag}"
    flight = "ZZ999" if number % 10 == 0 else f"A{tag}"
    calls = [
        ("profile", {"user": who}, f"{who} likes aisles"),
        ("search", {"to": "Boston"}, json.dumps([{"id": f"A{tag}", "usd": 189}, {"id": "UA456", "usd": 412}])),
        ("seats", {"flight_id": f"A{tag}"}, f"12C is free on A{tag}"),
        ("book", {"flight_id": flight}, f"confirmed: Q{tag}"),
    ]
    talk = [message("user", type="text", content=f"{REQUEST} I am {who}.")]

    def chat(reply):
        return {
            "gen_ai.operation.name": "chat",
            "gen_ai.request.model": "gpt-4o",
            "gen_ai.response.model": "gpt-4o-2024-08-06",
            "gen_ai.response.id": f"r{tag}-{len(talk)}",
            "gen_ai.usage.input_tokens": 100 * len(talk),
            "gen_ai.usage.output_tokens": 20,
            "gen_ai.input.messages": json.dumps(talk, separators=(",", ":")),
            "gen_ai.output.messages": json.dumps([reply], separators=(",", ":")),
        }

    for at, (name, args, result) in enumerate(calls):
        call_id = f"c{tag}-{at}"
        asked = message("assistant", type="tool_call", id=call_id, name=name, arguments=args)
        yield chat(asked)
        yield {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": name,
            "gen_ai.tool.call.id": call_id,
            "gen_ai.tool.call.arguments": json.dumps(args),
            "gen_ai.tool.call.result": result,
        }
        talk += [asked, message("tool", type="tool_call_response", id=call_id, response=result)]
    yield chat(message("assistant", type="text", content=f"I booked {flight}, seat 12C."))
    yield {}


def template():
    spans, now = [], time.time_ns()
    for number in range(TRACES_A_REQUEST):
        for at, attributes in enumerate(conversation(number), 1):
            is_root = at == SPANS_A_TRACE
            span = Span(
                trace_id=f"{number:02}{SERIAL}-a-trace".encode(),
                span_id=at.to_bytes(8),
                parent_span_id=b"" if is_root else SPANS_A_TRACE.to_bytes(8),
                name=attributes.get("gen_ai.operation.name", "agent"),
                start_time_unix_nano=now + (0 if is_root else at) * 10**8,
                end_time_unix_nano=now + (at + 1) * 10**8,
            )
            for key, value in attributes.items():
                span.attributes.add(key=key, value={"int_value" if isinstance(value, int) else "string_value": value})
            spans.append(span)
    return TracesData(resource_spans=[{"scope_spans": [{"spans": spans}]}]).SerializeToString()


def request(body, number):
    serial = f"{number * 0x9E3779 % 16**6:06x}"  # scattered, as real ids are
    return body.replace(SERIAL.encode(), serial.encode())


def send(client, body, number):
    while (answer := client.post("/v1/traces", content=request(body, number))).status_code in (429, 503):
        time.sleep(float(answer.headers["Retry-After"]))
    assert (answer.status_code, answer.content) == (200, b"")


@contextmanager
def serving(folder, environment=None):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    (folder / "coalmine.yaml").write_text(json.dumps({"agents": {"travel": {"rules": RULES}}}))
    command = [sys.executable, "-m", "coalmine", "serve", "--port", str(port)]
    server = subprocess.Popen(command, cwd=folder, env=environment)
    headers = {"Content-Type": "application/x-protobuf"}
    try:
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", headers=headers, timeout=120) as client:
            while server.poll() is None:
                with suppress(httpx.TransportError):
                    if client.get("/healthz").status_code == 200:
                        break
                time.sleep(0.2)
            yield psutil.Process(server.pid), client
    finally:
        server.terminate()
        server.wait()


def count_cpu_seconds(process):
    """With its children, whether or not they have ended."""
    return sum(sum(each.cpu_times()[:4]) for each in [process, *process.children()])


def once(spans, environment):
    body, requests = template(), spans // SPANS_A_REQUEST
    traces = requests * TRACES_A_REQUEST
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(Path(folder), environment) as (server, client),
        closing(sqlite3.connect(Path(folder) / "coalmine.db")) as database,
        ThreadPoolExecutor(SENDERS) as senders,
    ):
        started, cpu_before = time.perf_counter(), count_cpu_seconds(server)
        sent = [senders.submit(partial(send, client, body, number)) for number in range(requests)]
        graded, memory = 0, []
        while graded < traces:
            time.sleep(0.25)
            while sent and sent[0].done():
                sent.pop(0).result()
            graded = database.execute("SELECT max(pk) FROM runs").fetchone()[0] or 0
            memory.append(sum(each.memory_info().rss for each in [server, *server.children()]) / 2**20)
        seconds, cpu_seconds = time.perf_counter() - started, count_cpu_seconds(server) - cpu_before
        verdicts = dict(database.execute("SELECT passed, count(*) FROM runs GROUP BY passed"))
    assert verdicts == {1: traces * 9 // 10, 0: traces // 10}
    return {
        "spans_a_second": traces * SPANS_A_TRACE / seconds,
        "spans_a_cpu_second": traces * SPANS_A_TRACE / cpu_seconds,
        "peak_mib_first_quarter": max(memory[: len(memory) // 4]),
        "peak_mib": max(memory),
    }


def measure(commit=FIRST_RELEASE, spans=1_000_000, repeats=1):
    with export(commit) as environments:
        figures = alternate(partial(once, spans), environments, repeats)
    return {"spans": spans, "bytes_a_span": len(template()) / SPANS_A_REQUEST, **figures}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--commit", default=FIRST_RELEASE, help="the commit to compare with")
    parser.add_argument("--spans", type=int, default=1_000_000, help="the spans to send in one turn")
    parser.add_argument("--repeats", type=int, default=1, help="the turns that each side gets")
    show(measure(**vars(parser.parse_args())), "")
