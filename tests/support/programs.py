"""Real programs on loopback."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil
import pytest

COALMINE = [sys.executable, "-m", "coalmine"]
PATIENCE = 120


def program(*names):
    """The path of the first of these programs that is installed. Skips the test if none is."""
    debian_postgres = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
    path = os.pathsep.join([*debian_postgres, str(Path(sys.executable).parent), os.environ["PATH"], "/usr/sbin"])
    for name in names:
        if found := shutil.which(name, path=path):
            return found
    pytest.skip(f"{names[0]} is not installed")


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def wait_for(check, what="a condition", patience=PATIENCE):
    """Poll until `check` returns something true, and return that. A refused connection counts as not yet."""
    deadline = time.monotonic() + patience
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if result := check():
                return result
        time.sleep(0.1)
    raise AssertionError(f"gave up waiting for {what}")


def environment(**extra):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("COALMINE_")}
    return inherited | extra


def coalmine(folder, *arguments, env=None, stdin=None):
    """Run one command to its end."""
    command = [*COALMINE, *map(str, arguments)]
    return subprocess.run(
        command, cwd=folder, env=environment(**env or {}), input=stdin, text=True, capture_output=True, timeout=280
    )


@contextmanager
def running(command, folder, env=None):
    """A process that is ended, with its children, when the block ends. Its output goes to the file `process.log`."""
    with tempfile.NamedTemporaryFile("w", dir=folder, prefix="process-", suffix=".log", delete=False) as log:
        process = subprocess.Popen(
            list(map(str, command)), cwd=folder, env=environment(**env or {}), stdout=log, stderr=subprocess.STDOUT
        )
    process.log = Path(log.name)
    try:
        yield process
    except BaseException:
        print(process.log.read_text()[-4000:])
        raise
    finally:
        if process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                for member in [process, *psutil.Process(process.pid).children(recursive=True)]:
                    with suppress(psutil.NoSuchProcess):
                        member.kill()
        process.wait()


@contextmanager
def serving(folder, port=None, env=None):
    """`coalmine serve`, once it is healthy, with its address as `process.url`."""
    port = port or free_port()
    with running([*COALMINE, "serve", "--port", port], folder, env) as process:
        process.url = f"http://127.0.0.1:{port}"

        def healthy():
            assert process.poll() is None, "serve has exited"
            return httpx.get(f"{process.url}/healthz", timeout=30).status_code == 200

        wait_for(healthy, "serve to be healthy")
        yield process


@contextmanager
def working(folder, *options, env=None):
    """`coalmine worker`, once it has reached its queues."""
    own = Path(tempfile.mkdtemp(dir=folder))
    with running([*COALMINE, "worker", *options], folder, {"TMPDIR": str(own)} | (env or {})) as process:
        wait_for((own / "coalmine-worker-alive").exists, "the worker to reach its queues")
        yield process
