"""Runs many trials at once, for a caller that is not asynchronous."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from dataclasses import replace
from queue import SimpleQueue
from typing import Generic, NamedTuple, Protocol, TypeVar

from coalmine.core.case import Case
from coalmine.core.run import AgentRun

from .agent import Agent, make_skipped_run

log = logging.getLogger(__name__)
Start = TypeVar("Start")

PAUSE_SECONDS = 3.0
# Trials that start together also end together. Each one's latency would then include our work on all the others,
# so more than this many are started a little apart.
MOST_IN_STEP = 8
STAGGER_SECONDS = 0.002


class StopSignal(Protocol):
    """Something that says when to stop, as a `threading.Event` does."""

    def is_set(self) -> bool:
        """Say whether it is time to stop."""


class Trial(NamedTuple, Generic[Start]):
    """One ended trial: its case's position, what was noted at its start, and its run."""

    position: int
    start: Start
    run: AgentRun


class _Pulse:
    """Counts the times that this process stood still, because it was suspended or got no processor time."""

    def __init__(self) -> None:
        self._pauses = 0
        self._seen_at = time.time()  # not the monotonic clock, which stops while the machine sleeps

    def count_pauses(self) -> int:
        """Return the pauses so far. Call it often, since a long gap between calls counts as a pause."""
        now = time.time()
        if now - self._seen_at > PAUSE_SECONDS:
            self._pauses += 1
        self._seen_at = now
        return self._pauses


def attempt_all(
    agent: Agent, cases: Sequence[Case], concurrency: int, note_start: Callable[[], Start], stop: StopSignal
) -> Generator[Trial[Start], None, None]:
    """Yield one trial for each case, as they end, each with what `note_start` said just before it.

    The trials run on a thread of their own, so whatever the caller does between two of them enters no latency.
    After `stop`, or a fault of our own, the unfinished ones are skipped.
    """
    ended: SimpleQueue[Trial[Start] | str] = SimpleQueue()
    abandoned = threading.Event()
    pulse = _Pulse()

    async def work() -> None:
        waiting = iter(enumerate(cases))

        async def take_trials() -> None:
            for position, case in waiting:
                if stop.is_set():
                    return
                start = note_start()
                pauses_before = pulse.count_pauses()
                try:
                    run = await attempt(case)
                except Exception as error:
                    log.exception("could not run %r", case.task_id)
                    run = make_skipped_run(_describe_our_fault(error))
                if pulse.count_pauses() != pauses_before:
                    run = _excuse_pause(run)
                ended.put(Trial(position, start, run))

        async with agent.open_session(len(cases), concurrency) as attempt, asyncio.TaskGroup() as group:
            at_once = min(concurrency, len(cases))
            for _ in range(at_once):
                group.create_task(take_trials())
                if at_once > MOST_IN_STEP:
                    await asyncio.sleep(STAGGER_SECONDS)

    async def work_until_stopped() -> None:
        task = asyncio.create_task(work())
        while not (task.done() or stop.is_set() or abandoned.is_set()):
            await asyncio.wait([task], timeout=0.1)
            pulse.count_pauses()
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task

    def run_loop() -> None:
        cause = "the round was stopped"
        try:
            asyncio.run(work_until_stopped())
        except Exception as error:
            log.exception("could not run a round")
            cause = _describe_our_fault(error)
        finally:
            ended.put(cause)

    thread = threading.Thread(target=run_loop, name="trials", daemon=True)
    thread.start()
    unfinished = set(range(len(cases)))
    try:
        while not isinstance(next_one := ended.get(), str):
            unfinished.remove(next_one.position)
            yield next_one
        if unfinished:
            start = note_start()
            yield from (Trial(position, start, make_skipped_run(next_one)) for position in sorted(unfinished))
    finally:
        abandoned.set()
        thread.join()


def _excuse_pause(run: AgentRun) -> AgentRun:
    """Remove from a run what a pause of ours can explain: its latency, a timeout or an error.

    What the agent answered still counts.
    """
    if run.status in ("error", "timeout"):
        run = replace(
            run, status="skipped", error=f"Coalmine itself was paused during the run, which ended in: {run.error}"
        )
    return replace(run, latency_ms=None)


def _describe_our_fault(error: Exception) -> str:
    return f"Coalmine could not run the agent: {type(error).__name__}: {error}"
