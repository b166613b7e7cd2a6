"""How soon `coalmine --help` and `serve` answer, and the memory that `serve` then idles at."""

import socket
import statistics
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import httpx
import psutil
from stand_ins import COALMINE, judge_at, stand_ins, write_project

IDLE_SECONDS = 30


def help_seconds():
    started = time.perf_counter()
    subprocess.run([*COALMINE, "--help"], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


def serve_once(url, judge, idle_seconds):
    """On a new database. Ready is when /healthz and the dashboard's page have both answered."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder, httpx.Client(base_url=f"http://127.0.0.1:{port}") as client:
        write_project(Path(folder), url, 30, judge=judge)
        started = time.perf_counter()
        server = psutil.Popen([*COALMINE, "serve", "--port", str(port)], cwd=folder, stderr=subprocess.DEVNULL)
        try:
            while not answers(client):
                assert server.poll() is None
                time.sleep(0.02)
            ready = time.perf_counter() - started
            time.sleep(idle_seconds)
            assert not idle_seconds or "coalmine_round_runs{" in client.get("/metrics").text
            return ready, sum(each.memory_info().rss for each in [server, *server.children(recursive=True)]) / 1e6
        finally:
            server.terminate()
            server.wait()


def answers(client):
    with suppress(httpx.TransportError):
        return all(client.get(path).status_code == 200 for path in ("/healthz", "/"))
    return False


def measure():
    with stand_ins() as url:
        return {
            "help_seconds": statistics.median(help_seconds() for _ in range(9)),
            "ready_seconds": statistics.median(serve_once(url, judge_at(url), 0)[0] for _ in range(5)),
            "idle_megabytes": serve_once(url, None, IDLE_SECONDS)[1],
            "idle_megabytes_with_judge": serve_once(url, judge_at(url), IDLE_SECONDS)[1],
        }


if __name__ == "__main__":
    print(measure())
