"""Giving kinds to the failed runs that an earlier release stored."""

from functools import partial
from itertools import product
from typing import get_args

from coalmine.core.run import Source
from coalmine.monitor.project.context import Monitor
from coalmine.store.runs import failure_counts
from coalmine.store.runs import runs as stored_runs

from .retention import BATCH, write_in_batches


def sort_old_failures(monitor: Monitor) -> None:
    """Sort all such runs into kinds, a batch at a time. It only reads if there are none."""
    with monitor.store.read() as tx:
        agents = [agent for agent in monitor.config.agents if failure_counts.has_unsorted(tx, agent)]
    for agent, source in product(agents, get_args(Source)):
        if monitor.stopping.is_set():
            return
        write_in_batches(monitor, partial(stored_runs.sort_old_failures, agent=agent, source=source, limit=BATCH))
