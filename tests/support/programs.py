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
from forks import Fork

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


def coalmine(folder, *arguments, env=None, stdin=None, fresh=False):
    """Run one command to its end. It is a fork, unless it must start a `fresh` interpreter."""
    env = environment(**env or {})
    if fresh:
        command = [*COALMINE, *map(str, arguments)]
        return subprocess.run(command, cwd=folder, env=env, input=stdin, text=True, capture_output=True, timeout=280)
    with tempfile.TemporaryDirectory() as aside:
        given, out, err = (Path(aside, name) for name in ("stdin", "stdout", "stderr"))
        given.write_text(stdin or "")
        with _ending(Fork(arguments, folder, env, given, out, err)) as process:
            return subprocess.CompletedProcess(process.args, process.wait(280), out.read_text(), err.read_text())


@contextmanager
def running(command, folder, env=None, fresh=False):
    """A process that is ended, with its children, when the block ends. Its output goes to the file `process.log`.

    A command of Coalmine's is a fork, unless it must start a `fresh` interpreter.
    """
    command, env = list(map(str, command)), environment(**env or {})
    with tempfile.NamedTemporaryFile("w", dir=folder, prefix="process-", suffix=".log", delete=False) as log:
        if command[: len(COALMINE)] == COALMINE and not fresh:
            process = Fork(command[len(COALMINE) :], folder, env, os.devnull, log.name, log.name)
        else:
            process = subprocess.Popen(command, cwd=folder, env=env, stdout=log, stderr=subprocess.STDOUT)
    process.log = Path(log.name)
    try:
        with _ending(process):
            yield process
    except BaseException:
        print(process.log.read_text()[-4000:])
        raise


@contextmanager
def _ending(process):
    try:
        yield process
    finally:
        if process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                for member in [process, *psutil.Process(process.pid).children(recursive=True)]:
                    with suppress(psutil.NoSuchProcess):
                        member.kill()
        process.wait()


@contextmanager
def serving(folder, port=None, env=None, fresh=False):
    """`coalmine serve`, once it is healthy, with its address as `process.url`."""
    port = port or free_port()
    with running([*COALMINE, "serve", "--port", port], folder, env, fresh) as process:
        process.url = f"http://127.0.0.1:{port}"

        def healthy():
            assert process.poll() is None, "serve has exited"
            return httpx.get(f"{process.url}/healthz", timeout=30).status_code == 200

        wait_for(healthy, "serve to be healthy")
        yield process


@contextmanager
def working(folder, *options, env=None, fresh=False):
    """`coalmine worker`, once it has reached its queues."""
    own = Path(tempfile.mkdtemp(dir=folder))
    with running([*COALMINE, "worker", *options], folder, {"TMPDIR": str(own)} | (env or {}), fresh) as process:
        wait_for((own / "coalmine-worker-alive").exists, "the worker to reach its queues")
        yield process


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
