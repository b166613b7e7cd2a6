"""`coalmine worker`: takes jobs from the queues until it is told to stop."""

import asyncio
import gc
import logging
import signal
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from coalmine.core.errors import InputError
from coalmine.monitor.canaries.dispatch import run_payload
from coalmine.monitor.project.context import Monitor
from coalmine.monitor.project.models import load_litellm
from coalmine.monitor.project.workers import Queue, announce_worker, name_queue

from .agent_tasks import AGENT_TASKS, AgentTask, do_job
from .background_tasks import list_background_tasks
from .guard import run_guarded
from .scheduled_tasks import do_if_due, list_scheduled_tasks

log = logging.getLogger(__name__)

ALIVE = "coalmine-worker-alive"  # a file in the temporary folder, touched while the database answers
NAMED_TASKS_AT_A_TIME: dict[Queue, int] = {"rounds": 32, "checks": 2, "upkeep": 2}


def work(monitor: Monitor, canary_jobs: int) -> None:
    """Take jobs from the queues until SIGTERM or SIGINT. `canary_jobs` says how many of those run at a time."""
    if not monitor.store.is_postgres:
        raise InputError("workers need PostgreSQL; with SQLite, `serve` does all the work itself")
    from coalmine.store import jobs

    do_named = partial(_do_named_task, monitor, _index_tasks(monitor))
    by_queue: dict[Queue, jobs.Taker] = {
        "canaries": jobs.Taker(partial(_run_canaries, monitor), canary_jobs, listens=True),
        **{queue: jobs.Taker(do_named, at_a_time) for queue, at_a_time in NAMED_TASKS_AT_A_TIME.items()},
        **{task.queue: jobs.Taker(partial(_do_lot, monitor, task), task.at_a_time) for task in AGENT_TASKS},
    }
    takers = {name_queue(monitor, queue): taker for queue, taker in by_queue.items()}
    monitor.sends_messages = False  # `serve` does, and this machine may not reach the channels

    async def work_until_stopped() -> None:
        working = asyncio.create_task(jobs.work(monitor.store, takers, _mark_alive))

        def stop() -> None:
            monitor.stopping.set()
            working.cancel()

        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop)
        with suppress(asyncio.CancelledError):
            await working

    if monitor.config.judge:
        load_litellm()  # among busy threads, the import would hold up every job for most of a minute
    with monitor.store.write() as tx:
        jobs.create(tx)
        jobs.clear_others(tx, takers)  # what was queued for an earlier config
    gc.freeze()  # as in `serve`
    log.info("working", extra={"jobs": canary_jobs})
    with announce_worker(monitor):
        asyncio.run(work_until_stopped())
    log.info("stopped")


def _index_tasks(monitor: Monitor) -> dict[str, Callable[[], object]]:
    """Return the work of the scheduled tasks and the upkeep, by the names that their jobs hold."""
    upkeep = {task.name: partial(task.work, monitor) for task in list_background_tasks(monitor) if task.is_upkeep}
    return {**upkeep, **{task.name: partial(do_if_due, monitor, task) for task in list_scheduled_tasks(monitor)}}


def _do_named_task(monitor: Monitor, tasks: Mapping[str, Callable[[], object]], payload: dict[str, Any]) -> None:
    def refuse() -> None:
        raise InputError("this worker's config has no such task; start it with the config that `serve` has")

    run_guarded(monitor, payload["name"], tasks.get(payload["name"], refuse))


def _run_canaries(monitor: Monitor, payload: dict[str, Any]) -> None:
    run_guarded(monitor, "canary job", partial(run_payload, monitor, payload))


def _do_lot(monitor: Monitor, task: AgentTask, payload: dict[str, Any]) -> None:
    do_job(monitor, task, payload["lot"])


def _mark_alive() -> None:
    with suppress(OSError):
        Path(tempfile.gettempdir(), ALIVE).touch()
