"""Calling pure functions in a process of their own, since one Python process can use only one core.

The process starts at the first call, and ends when it has been idle for a minute or its parent is gone. If it fails,
the call is made in the caller's thread, with the same result.
"""

import gc
import os
import pickle
import select
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from math import inf
from selectors import EVENT_READ, DefaultSelector
from typing import IO, TypeVar

T = TypeVar("T")

IDLE_SECONDS = 60
WAIT_SECONDS = 1  # for the call before this one; a very long one must not hold up all others
FREQUENT_SECONDS = 2  # between calls; rarer ones do not fill a core
LOOK_SECONDS = 0.2  # between two looks at whether to stop


class SecondCore:
    """One process that makes calls for any number of threads, one at a time. With `niceness`, it yields to others."""

    def __init__(self, idle_seconds: float = IDLE_SECONDS, niceness: int = 0) -> None:
        self._command = [sys.executable, "-P", "-m", __name__, str(idle_seconds), str(niceness)]
        self._process: subprocess.Popen[bytes] | None = None
        self._turn = threading.Lock()
        self._called_at = -inf

    def call(self, work: Callable[[], T], stopping: threading.Event | None = None) -> T:
        """Return what `work` returns, or raise what it raises. It must be fit to pickle, and may be done twice.

        Raises CancelledError soon after `stopping` is set.
        """
        stopping = stopping or threading.Event()
        if self._turn.acquire(timeout=WAIT_SECONDS):
            try:
                if answers := self._ask(work, stopping):
                    return answers[0]
            finally:
                self._turn.release()
        if stopping.is_set():
            raise CancelledError
        return work()

    def call_if_frequent(self, work: Callable[[], T]) -> T:
        """Do as `call` does while calls follow one another closely. Make the others here, which needs no process."""
        before, self._called_at = self._called_at, time.monotonic()
        return self.call(work) if self._called_at - before < FREQUENT_SECONDS else work()

    def close(self) -> None:
        """End the process. The next call starts another."""
        if process := self._process:
            self._process = None
            with suppress(OSError), process:
                process.kill()

    def _ask(self, work: Callable[[], T], stopping: threading.Event) -> list[T]:
        """Return the process's answer, or none if the work failed there, or the process or the caller has ended."""
        question = pickle.dumps(work)
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            to_child, from_child = self._connect()
            to_child.write(question)
            to_child.flush()
            if _await_answer(from_child, stopping):
                answers: list[T] = pickle.load(from_child)
                return answers
        self.close()
        return []

    def _connect(self) -> tuple[IO[bytes], IO[bytes]]:
        """Return the process's input and output, and start it if it is not running."""
        if self._process is None or self._process.poll() is not None:
            self.close()
            # In a group of its own, a Ctrl-C does not reach it.
            pipe = subprocess.PIPE
            self._process = subprocess.Popen(self._command, stdin=pipe, stdout=pipe, process_group=0)
        assert self._process.stdin
        assert self._process.stdout
        return self._process.stdin, self._process.stdout


def _await_answer(from_child: IO[bytes], stopping: threading.Event) -> bool:
    with DefaultSelector() as selector:  # `select.select` fails in a process with over a thousand open files
        selector.register(from_child, EVENT_READ)
        while not stopping.is_set():
            if selector.select(LOOK_SECONDS):
                return True
    return False


def _answer_calls(idle_seconds: float) -> None:
    gc.set_threshold(50_000)  # as in the command
    with os.fdopen(os.dup(1), "wb") as to_parent:
        os.dup2(2, 1)  # what a library prints must not get among the answers
        while select.select([sys.stdin], [], [], idle_seconds)[0]:
            pickle.dump(_try_work(pickle.load(sys.stdin.buffer)), to_parent)
            to_parent.flush()


def _try_work(work: Callable[[], T]) -> list[T]:
    try:
        return [work()]
    except Exception:  # the caller does it again, and so gets the error with its traceback
        return []


if __name__ == "__main__":
    os.nice(int(sys.argv[2]))
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):  # the parent is gone
        _answer_calls(float(sys.argv[1]))
