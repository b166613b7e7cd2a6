import os
import subprocess
import sys
import threading
import time
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import closing
from functools import partial

import pytest
from programs import alive, wait_for

from coalmine.collectors import second_core
from coalmine.collectors.second_core import SecondCore


@pytest.fixture
def core():
    with closing(SecondCore()) as core:
        yield core


def test_each_thread_gets_its_own_answer_from_one_other_process(core):
    other = core.call(os.getpid)
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(core.call, [partial(bytes, 100_000 + size) for size in range(40)]))
    assert [len(answer) - 100_000 for answer in answers] == list(range(40))
    assert core.call(os.getpid) == other != os.getpid()


def test_an_error_is_raised_to_the_caller_and_the_process_goes_on(core):
    other = core.call(os.getpid)
    with pytest.raises(ValueError, match="seven"):
        core.call(partial(int, "seven"))
    assert core.call(os.getpid) == other


def test_what_the_work_prints_does_not_spoil_its_answer(core):
    other = core.call(os.getpid)
    assert core.call(partial(os.write, 1, b"noise")) == 5
    assert core.call(os.getpid) == other


def test_a_call_whose_process_dies_is_made_here_and_the_next_in_a_new_process(core):
    killed = core.call(os.getpid)
    assert core.call(partial(eval, f"__import__('os').getpid() == {os.getpid()} or __import__('os')._exit(1)"))
    assert core.call(os.getpid) not in (killed, os.getpid())


def test_only_calls_in_close_succession_leave_this_process(core, monkeypatch):
    assert [core.call_if_frequent(os.getpid) == os.getpid() for _ in range(2)] == [True, False]
    monkeypatch.setattr(second_core, "FREQUENT_SECONDS", 0)
    assert core.call_if_frequent(os.getpid) == os.getpid()


def test_a_shutdown_ends_the_call_and_its_process(core):
    other, stopping = core.call(os.getpid), threading.Event()
    threading.Timer(0.05, stopping.set).start()
    with pytest.raises(CancelledError):
        core.call(partial(time.sleep, 600), stopping)
    assert not alive(other)


def test_a_long_call_does_not_hold_up_the_others(core, monkeypatch):
    monkeypatch.setattr(second_core, "WAIT_SECONDS", 0.01)
    core.call(os.getpid)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(core.call, partial(time.sleep, 0.5))
        assert wait_for(lambda: core.call(os.getpid) == os.getpid(), "a call to be made here")


def test_niceness_lowers_only_the_priority_of_the_other_process():
    own = os.nice(0)
    with closing(SecondCore(niceness=3)) as core:
        assert (core.call(partial(os.nice, 0)), os.nice(0)) == (min(own + 3, 19), own)


def test_the_process_ends_when_it_is_idle():
    with closing(SecondCore(idle_seconds=0.05)) as core:
        other = core.call(os.getpid)
        assert wait_for(lambda: not alive(other), "the idle process to end")
        assert core.call(os.getpid) != other


def test_the_process_ends_quietly_when_its_parent_is_killed():
    lines = "core = SecondCore(); print(core.call(os.getpid), flush=True); os.kill(os.getpid(), 9)"
    script = f"import os; from {second_core.__name__} import SecondCore; {lines}"
    parent = subprocess.run([sys.executable, "-P", "-c", script], capture_output=True, text=True, timeout=30)
    assert wait_for(lambda: not alive(int(parent.stdout)), "the orphan to end")
    assert parent.stderr == ""
