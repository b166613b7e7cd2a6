"""Handing a round's trials to `coalmine worker` processes when any are alive, and running them here when none are."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from coalmine.core.formats import Format
from coalmine.monitor.project.context import Monitor
from coalmine.monitor.project.workers import hand_over

from .batches import TrialBatch, find_unfinished, run_batch

HANDOUTS = 3  # a worker that is told to stop hands back part of its job undone
FIRST_PAUSE, LONGEST_PAUSE = 0.2, 1.0  # seconds between two looks at the jobs; many slow rounds may wait at once
CANARY_JOB = Format("canary job", TrialBatch)


def run_anywhere(monitor: Monitor, batch: TrialBatch, advance: Callable[[int], None]) -> None:
    """Run a batch on the workers, and here whatever they leave. Return when its runs are stored, or at shutdown."""
    for _ in range(HANDOUTS if monitor.store.is_postgres else 0):
        batch = find_unfinished(monitor, batch)
        if not batch.trials:
            return
        if monitor.stopping.is_set() or not _share_out(monitor, batch, advance):
            break
    if not monitor.stopping.is_set():
        run_batch(monitor, batch, advance)


def run_payload(monitor: Monitor, payload: dict[str, Any]) -> None:
    """Run the batch that a canary job holds."""
    run_batch(monitor, CANARY_JOB.load(payload))


def _share_out(monitor: Monitor, batch: TrialBatch, advance: Callable[[int], None]) -> bool:
    """Queue the batch as jobs, and wait for them. Return False at once if there is no worker.

    Each job has as many trials as a process runs at a time. The jobs are withdrawn if the round's time runs out, or no
    worker is left.
    """
    from coalmine.store import jobs

    key = f"round {batch.agent} {batch.round_id}"
    size = monitor.config.agents[batch.agent].concurrency
    parts = [replace(batch, trials=batch.trials[start : start + size]) for start in range(0, len(batch.trials), size)]
    if not hand_over(monitor, "canaries", {key: [CANARY_JOB.dump(part) for part in parts]}):
        return False
    left, pause = len(parts), FIRST_PAUSE
    while left and not monitor.stopping.wait(pause):
        with monitor.store.write() as tx:
            if monitor.now() > batch.closes_at or not jobs.has_live_workers(tx):
                jobs.withdraw(tx, key)
                break
            before, left = left, jobs.count_unfinished(tx, key)
        advance((before - left) * size)
        pause = min(1.2 * pause, LONGEST_PAUSE) if left == before else FIRST_PAUSE
    return True
