import json
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from programs import coalmine, environment, free_port, serving, wait_for

from coalmine import AgentRun, Client, ToolCall
from coalmine.collectors import client as client_module


@pytest.fixture
def server():
    """Answers with the statuses in `script`, then with 200."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            server.batches.append([json.loads(line) for line in body.splitlines()])
            self.send_response(server.script.pop(0) if server.script else 200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.script, server.batches, server.url = [], [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def python(code):
    return subprocess.run([sys.executable, "-c", code], env=environment(), capture_output=True, text=True, timeout=120)


def test_runs_reach_a_real_server_with_its_token(tmp_path):
    (tmp_path / "coalmine.yaml").write_text("agents: {travel: {}, other: {}}")
    with serving(tmp_path, env={"COALMINE_TOKEN": "a" * 32, "COALMINE_INGEST_TOKEN": "b" * 32}) as serve:
        client = Client(serve.url + "/", agent="travel", token="b" * 32)
        client.record(AgentRun(None, [ToolCall("book", {"id": 1})], "Booked."))
        client.record({"agent": "nobody"})
        assert client.flush(120)
        assert httpx.get(f"{serve.url}/healthz").is_success
    [record] = map(json.loads, coalmine(tmp_path, "export").stdout.splitlines())
    assert (record["agent"], record["final_answer"], record["tool_calls"][0]["args"]) == (
        "travel",
        "Booked.",
        {"id": 1},
    )
    assert client.dropped == 1


def test_a_batch_is_sent_again_unchanged_while_the_server_is_busy(server):
    server.script = [503]
    client, messages = Client(server.url), [{"role": "user", "content": "Hi"}]
    client.record(messages)
    messages[0]["content"] = "changed later"
    assert client.flush(120)
    first, second = server.batches
    assert first == second
    assert (first[0]["input"], client.dropped) == ("Hi", 0)
    assert first[0]["id"]


def test_nothing_is_raised_and_every_loss_is_counted(server, caplog):
    server.script = [401]
    for client, run in [(Client(server.url), {}), (Client("no url"), {}), (Client(server.url), object())]:
        client.record(run)
        assert client.flush(120)
        assert client.dropped == 1
    assert "401" in caplog.text
    assert "must begin with http://" in caplog.text


def test_the_queue_is_bounded_and_drains_when_the_server_is_back(server, monkeypatch):
    monkeypatch.setattr(client_module, "_MAX_WAITING_BYTES", 25_000)
    server.script = [503] * 1000
    client = Client(server.url)
    for _ in range(5):
        client.record({"input": "x" * 10_000})
    assert client.dropped == 3
    wait_for(lambda: server.batches)
    server.script.clear()
    assert client.flush(120)
    assert len({run["id"] for batch in server.batches for run in batch}) == 2


def test_a_canarys_run_is_not_recorded(server, monkeypatch):
    monkeypatch.setenv("COALMINE_SOURCE", "canary")
    client = Client(server.url)
    client.record({})
    assert client.flush()
    assert server.batches == []


def test_waiting_runs_are_sent_at_exit_once_also_from_a_forked_child(server):
    done = python(f"""
import multiprocessing, coalmine
client = coalmine.Client({server.url!r})
for number in range(100):
    client.record({{"id": number}})
child = multiprocessing.get_context("fork").Process(target=client.record, args=({{"id": 100}},))
child.start()
""")
    assert done.returncode == 0
    assert sorted(int(run["id"]) for batch in server.batches for run in batch) == list(range(101))


@pytest.mark.parametrize("listening", [True, False], ids=["silent", "absent"])
def test_a_program_ends_though_the_server_does_not_answer(listening):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        port = silent.getsockname()[1] if listening else free_port()
        done = python(f"""
from coalmine.collectors import client
client._TIMEOUT_SECONDS = 0.2
client.Client("http://127.0.0.1:{port}").record({{}})
""")
    assert done.returncode == 0
    assert "1 run(s) dropped" in done.stderr


def test_the_client_imports_only_the_standard_library():
    done = python("""
import sys
before = set(sys.modules)
from coalmine import Client
print({name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
""")
    assert done.stdout.strip() == "{'coalmine'}"
