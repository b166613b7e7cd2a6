"""The queues of `coalmine worker` processes, as other processes see them. With SQLite there are none."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, get_args

from .context import Monitor

Queue = Literal[
    "rounds",  # leading a scheduled canary round, which is mostly waiting for its trials
    "canaries",  # some of a round's trials
    "checks",  # the anchors, or a probe
    "assembly",
    "judging",
    "assessment",
    "upkeep",  # slow work that is never urgent
]


def hand_over(monitor: Monitor, queue: Queue, payloads: Mapping[str, Sequence[dict[str, Any]]]) -> bool:
    """Queue jobs by key, if a worker is alive, and say whether one is. A key that has unfinished jobs gets no more.

    If none is, the caller is to do the work. So the jobs that dead workers have left in this queue are deleted.
    """
    if not monitor.store.is_postgres:
        return False
    from coalmine.store import jobs  # needs the `postgres` extra

    with monitor.store.write() as tx:
        if has_workers := jobs.has_live_workers(tx):
            jobs.put(tx, queue, payloads)
        else:
            jobs.clear(tx, queue)
    return has_workers


def count_waiting_jobs(monitor: Monitor) -> dict[str, int]:
    """Return the number of jobs that wait in each queue."""
    if not monitor.store.is_postgres:
        return {}
    from coalmine.store import jobs

    with monitor.store.read() as tx:
        return dict.fromkeys(get_args(Queue), 0) | jobs.count_waiting(tx)
