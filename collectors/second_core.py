"""Calling pure functions in a process of their own, since one Python process can use only one core.

The process starts at the first call, and ends when it has been idle for a minute or its parent is gone. A call that it
cannot take is made in the caller's thread, with the same result.
"""

import gc
import os
import pickle
import select
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")

IDLE_SECONDS = 60
WAIT_SECONDS = 1  # for the call before this one; a very long one must not hold up all others


class SecondCore:
    """One process that makes calls for any number of threads, one at a time. With `niceness`, it yields to others."""

    def __init__(self, idle_seconds: float = IDLE_SECONDS, niceness: int = 0) -> None:
        self._command = [sys.executable, "-P", "-m", __name__, str(idle_seconds), str(niceness)]
        self._process: subprocess.Popen[bytes] | None = None
        self._turn = threading.Lock()

    def call(self, work: Callable[[], T]) -> T:
        """Return what `work` returns, or raise what it raises. It must be fit to pickle, and may be done twice."""
        if self._turn.acquire(timeout=WAIT_SECONDS):
            try:
                if answers := self._ask(work):
                    return answers[0]
            finally:
                self._turn.release()
        return work()

    def _ask(self, work: Callable[[], T]) -> list[T]:
        """Return the process's answer, or none if the work failed there or the process has ended."""
        try:
            # In a session of its own, a Ctrl-C does not reach it.
            self._process = process = self._process or subprocess.Popen(
                self._command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
            )
            assert process.stdin
            assert process.stdout
            pickle.dump(work, process.stdin)
            process.stdin.flush()
            answers: list[T] = pickle.load(process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            self.close()
            return []
        return answers

    def close(self) -> None:
        """End the process. The next call starts another."""
        if process := self._process:
            self._process = None
            with suppress(OSError), process:
                process.kill()


def _answer_calls(idle_seconds: float) -> None:
    gc.set_threshold(50_000)  # as in the command
    with os.fdopen(os.dup(1), "wb") as to_parent:
        os.dup2(2, 1)  # what a library prints must not get among the answers
        while select.select([sys.stdin], [], [], idle_seconds)[0]:
            work = pickle.load(sys.stdin.buffer)
            try:
                answers = [work()]
            except Exception:  # the caller does it again, and so gets the error with its traceback
                answers = []
            pickle.dump(answers, to_parent)
            to_parent.flush()


if __name__ == "__main__":
    os.nice(int(sys.argv[2]))
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):  # the parent is gone
        _answer_calls(float(sys.argv[1]))
