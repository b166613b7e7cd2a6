"""Giving the jobs of the agents' tasks to the workers, or to this process's threads when no worker is alive."""

import threading
from concurrent.futures import ThreadPoolExecutor

from coalmine.monitor.project.context import Monitor
from coalmine.monitor.project.leases import hold_lease
from coalmine.monitor.project.workers import hand_over

from .agent_tasks import AGENT_TASKS, AgentTask, Lookout, Lot, do_job
from .guard import run_guarded


class Dispatcher:
    """Starts a job for each lot that has work and no unfinished job."""

    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._threads = {task: ThreadPoolExecutor(task.at_a_time, task.queue) for task in AGENT_TASKS}
        self._begun: set[str] = set()  # the keys of the unfinished jobs of this process
        self._lock = threading.Lock()  # two lookouts may find the same lot

    def dispatch(self, lookout: Lookout) -> None:
        """Start the jobs that a lookout finds, and do not wait for them."""
        task = lookout.task
        found = {" ".join(map(str, (task.queue, *lot))): lot for lot in lookout.list_lots(self._monitor)}
        with self._lock:
            new = {key: lot for key, lot in found.items() if key not in self._begun}
            if not new or hand_over(self._monitor, task.queue, {key: [{"lot": new[key]}] for key in new}):
                return
            self._begun.update(new)
        for key, lot in new.items():
            self._threads[task].submit(self._do_here, task, key, lot)

    def close(self) -> None:
        """Drop the jobs that have not begun, and wait for the others."""
        for threads in self._threads.values():
            threads.shutdown(cancel_futures=True)

    def _do_here(self, task: AgentTask, key: str, lot: Lot) -> None:
        def do_unless_taken() -> None:
            with hold_lease(self._monitor.store, key) as ours:  # a second `serve` finds the same lots
                if ours:
                    do_job(self._monitor, task, lot)

        try:
            run_guarded(self._monitor, task.queue, do_unless_taken)
        finally:
            self._begun.discard(key)
