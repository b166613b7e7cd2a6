"""`python -m coalmine` as a fork of a process that has done its imports, which are most of a command's time.

A fork is a process of its own, with its own folder, environment, streams, signals and exit code.
"""

import multiprocessing.forkserver
import os
import runpy
import signal
import sys
import tempfile
import threading
from functools import cache
from pathlib import Path
from subprocess import TimeoutExpired
from types import ModuleType
from unittest.mock import patch

import pytest

SUPPORT = str(Path(__file__).parent)
_starting = threading.Lock()


class Fork:
    """A running command, with the methods of a `Popen`. Its streams are the paths of files."""

    def __init__(self, arguments, folder, env, stdin, stdout, stderr):
        self.args = list(map(str, arguments))
        # A fork would run the main module again, and Streamlit's AppTest leaves a page's script in its place.
        with _starting, pytest.MonkeyPatch.context() as swap:
            swap.setitem(sys.modules, "__main__", ModuleType("__main__"))
            self._process = _start_server().Process(target=_run, args=(self.args, folder, env, stdin, stdout, stderr))
            self._process.start()
        self.pid, self.terminate, self.kill = self._process.pid, self._process.terminate, self._process.kill

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.returncode is None:
            raise TimeoutExpired(self.args, timeout)
        return self.returncode

    def send_signal(self, number):
        os.kill(self.pid, number)


@cache
def _start_server():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["preloaded"])
    with patch.dict(os.environ, PYTHONPATH=SUPPORT):
        multiprocessing.forkserver.ensure_running()
    return context


def _run(arguments, folder, env, stdin, stdout, stderr):
    assert "preloaded" in sys.modules, "the fork server's imports failed"
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    for number, (path, mode) in enumerate([(stdin, "rb"), (stdout, "ab"), (stderr, "ab")]):
        with Path(path).open(mode) as file:
            os.dup2(file.fileno(), number)
    tempfile.tempdir = None  # it follows TMPDIR
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.stdin = open(0, closefd=False)  # noqa: SIM115
    sys.path[:] = [str(folder), *(path for path in sys.path if path.startswith((sys.prefix, sys.base_prefix)))]
    sys.argv = ["coalmine", *arguments]
    runpy.run_module("coalmine", run_name="__main__", alter_sys=True)
