"""The files in deploy/ under a real Prometheus and Alertmanager, and an agent that a test can break."""

import json
import re
import shutil
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import yaml
from programs import program, running, wait_for

ROOT = Path(__file__).parents[2]
CASES = [{"task_id": f"case-{n}", "input": f"Book flight {n}", "success_contains": "booked"} for n in range(4)]
HURRY = {": 15s": ": 1s", "group_wait: 10s": "group_wait: 1s", "group_interval: 1m": "group_interval: 1s"}
HURRY |= {"for: 1m": "for: 1s"}


def replaced(text, replacements):
    longest_first = sorted(replacements, key=len, reverse=True)
    return re.sub("|".join(map(re.escape, longest_first)), lambda match: str(replacements[match[0]]), text)


def local_copy(name, folder, replacements):
    """A folder of deploy/ with this machine's addresses, shorter waits, and the example receivers filled in."""
    copy = Path(shutil.copytree(ROOT / "deploy" / name, folder / name, dirs_exist_ok=True))
    for file in copy.glob("*.yml"):
        text = re.sub(r"(?m)^    # ", "    ", file.read_text()) if name == "alertmanager" else file.read_text()
        file.write_text(replaced(text, HURRY | replacements))
    return copy


@contextmanager
def _until_ready(command, folder, port):
    with running([*command, f"--web.listen-address=127.0.0.1:{port}"], folder) as process:
        process.url = f"http://127.0.0.1:{port}"
        wait_for(lambda: httpx.get(f"{process.url}/-/ready").is_success, f"{command[0]} to be ready")
        yield process


def prometheus(folder, port, coalmine_port, token):
    (folder / "coalmine_token").write_text(token)
    addresses = {"coalmine:8450": f"127.0.0.1:{coalmine_port}", '"alertmanager:9093"': "", "/run/secrets": folder}
    config = local_copy("prometheus", folder, addresses) / "prometheus.yml"
    return _until_ready([program("prometheus"), f"--config.file={config}", "--storage.tsdb.path=tsdb"], folder, port)


def alertmanager(folder, port, receiver_url):
    config = local_copy("alertmanager", folder, {"https://example.com": receiver_url}) / "alertmanager.yml"
    command = [program("alertmanager", "prometheus-alertmanager"), f"--config.file={config}", "--storage.path=silences"]
    return _until_ready([*command, "--cluster.listen-address="], folder, port)


def query(prometheus_url, expression):
    """Each series' labels and value."""
    answer = httpx.get(f"{prometheus_url}/api/v1/query", params={"query": expression}, timeout=60).json()
    assert answer["status"] == "success", (expression, answer)
    return [(series["metric"], float(series["value"][1])) for series in answer["data"]["result"]]


class BreakableAgent:
    """An HTTP agent that passes every case until `broken` is set, and then none."""

    def __init__(self):
        self.broken = False
        agent = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                self.rfile.read(int(self.headers["Content-Length"]))
                record = {"final_answer": "No idea." if agent.broken else "It is booked.", "cost_usd": 0.002}
                body = json.dumps(record | {"commit": "3f2a9c1", "served_model": "model-1"}).encode()
                self.send_response(200)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *_: None  # a monitor that was killed
        self.port = self._server.server_port

    def write_project(self, folder, agent=None, others=None, **keys):
        """A round every second, and a floor that pages."""
        travel = {"http": f"http://127.0.0.1:{self.port}", "golden": "golden.yaml", "schedule": "1s"}
        travel |= {"protect": [], "floors": {"score": 0.9}, **(agent or {})}
        (folder / "coalmine.yaml").write_text(yaml.safe_dump({"agents": {"travel": travel, **(others or {})}, **keys}))
        (folder / "golden.yaml").write_text(yaml.safe_dump(CASES))

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
