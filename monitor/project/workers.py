"""The queues of `coalmine worker` processes. With SQLite there are none.

Any worker takes canaries and checks. The other jobs grade runs and raise alerts by the worker's own config, so they go
only to the workers that *match*: those with the same config file and release as the process that has the work.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any, Literal, get_args
from uuid import uuid4

from coalmine.store import leases
from coalmine.store.database import Tx

from .context import Monitor
from .leases import hold_lease

Queue = Literal[
    "rounds",  # leading a scheduled canary round, which is mostly waiting for its trials
    "canaries",  # some of a round's trials
    "checks",  # the anchors, or a probe
    "assembly",
    "judging",
    "assessment",
    "upkeep",  # slow work that is never urgent
]
FOR_ANY_WORKER: tuple[Queue, ...] = ("canaries", "checks")


def name_queue(monitor: Monitor, queue: Queue) -> str:
    """Return the name under which a queue's jobs are stored."""
    return queue if queue in FOR_ANY_WORKER else f"{queue} {monitor.config.fingerprint}"


@contextmanager
def announce_worker(monitor: Monitor) -> Iterator[None]:
    """Let other processes see what this worker matches, for the length of the block."""
    with monitor.store.write() as tx:
        leases.forget_lapsed(tx, datetime.now(UTC))
    with hold_lease(monitor.store, _name_workers(monitor) + uuid4().hex):
        yield


def hand_over(monitor: Monitor, queue: Queue, payloads: Mapping[str, Sequence[dict[str, Any]]]) -> bool:
    """Queue jobs by key, if a worker can take them, and say whether one can. A key with unfinished jobs gets no more.

    If none can, the caller is to do the work. So the jobs that dead workers have left in this queue are deleted.
    """
    if not monitor.store.is_postgres:
        return False
    from coalmine.store import jobs  # needs the `postgres` extra

    with monitor.store.write() as tx:
        if has_taker := jobs.has_live_workers(tx) and (queue in FOR_ANY_WORKER or _has_match(monitor, tx)):
            jobs.put(tx, name_queue(monitor, queue), payloads)
        else:
            jobs.clear(tx, name_queue(monitor, queue))
    return has_taker


def has_only_other_workers(monitor: Monitor) -> bool:
    """Say whether workers are alive, and none of them matches."""
    if not monitor.store.is_postgres:
        return False
    from coalmine.store import jobs

    with monitor.store.read() as tx:
        return jobs.has_live_workers(tx) and not _has_match(monitor, tx)


def count_waiting_jobs(monitor: Monitor) -> dict[str, int]:
    """Return the number of jobs that wait in each queue."""
    if not monitor.store.is_postgres:
        return {}
    from coalmine.store import jobs

    with monitor.store.read() as tx:
        waiting = jobs.count_waiting(tx)
    return {queue: waiting.get(name_queue(monitor, queue), 0) for queue in get_args(Queue)}


def _has_match(monitor: Monitor, tx: Tx) -> bool:
    return leases.is_any_held(tx, _name_workers(monitor), datetime.now(UTC))


def _name_workers(monitor: Monitor) -> str:
    """Return how the leases of the matching workers begin."""
    return f"worker {monitor.config.fingerprint} "
