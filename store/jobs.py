"""The job queue for workers: Procrastinate, on PostgreSQL only. Nothing else in Coalmine knows which library it is.

A job can always be made again from the store. So the queue lives in a schema named after the library's own
table definitions, and a new release of the library gets a new, empty queue instead of a migration.
"""

import asyncio
import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial, wraps
from queue import SimpleQueue
from typing import Any, NamedTuple

import psycopg
from procrastinate import App, JobContext, PsycopgConnector, SyncPsycopgConnector
from procrastinate.exceptions import ProcrastinateException
from procrastinate.jobs import Status
from procrastinate.schema import SchemaManager
from sqlalchemy import text

from coalmine.core.fingerprint import fingerprint

from .database import Store, Tx
from .sql import lock

log = logging.getLogger(__name__)

SCHEMA = f"coalmine_jobs_{fingerprint(SchemaManager.get_schema())[:8]}"
JOBS = f"{SCHEMA}.procrastinate_jobs"
HEARTBEAT_SECONDS = 3
STALLED_SECONDS = 15
MOST_ATTEMPTS = 3  # a job that kills its worker must not go on to kill them all
_LIVE_WORKERS = f"procrastinate_workers WHERE last_heartbeat > now() - interval '{STALLED_SECONDS} seconds'"

Handle = Callable[[dict[str, Any]], object]  # given a job's payload

_SENDER = App(connector=SyncPsycopgConnector())  # never opened: it uses the connection of each transaction


class Taker(NamedTuple):
    """How a worker takes the jobs of one queue."""

    handle: Handle
    at_a_time: int
    listens: bool = False  # to begin a job at once, and not within a second; that takes a connection


def create(tx: Tx) -> None:
    """Create the queue's schema, unless it exists."""
    lock(tx, "job queue")
    if not _has_schema(tx):
        tx.execute(text(f"CREATE SCHEMA {SCHEMA}"))
        _get_driver_connection(tx).execute(SchemaManager.get_schema())


def has_live_workers(tx: Tx) -> bool:
    """Say whether any worker has sent a heartbeat lately."""
    return _has_schema(tx) and bool(tx.scalar(text(f"SELECT count(*) FROM {SCHEMA}.{_LIVE_WORKERS}")))


def put(tx: Tx, queue: str, payloads: Mapping[str, Sequence[dict[str, Any]]]) -> None:
    """Queue a job for each payload, under its key. A key that still has unfinished jobs gets no more.

    This must be the last thing that the transaction does.
    """
    lock(tx, f"jobs {queue}")
    unfinished = text(f"SELECT args->>'key' FROM {JOBS} WHERE status IN ('todo', 'doing') AND queue_name = :queue")
    taken = set(tx.scalars(unfinished, {"queue": queue}))
    new: list[dict[str, Any]] = [
        {"key": key, "payload": payload} for key in payloads if key not in taken for payload in payloads[key]
    ]
    if new:
        _SENDER.configure_task(queue, queue=queue, connection=_get_driver_connection(tx)).batch_defer(*new)


def count_unfinished(tx: Tx, key: str) -> int:
    """Count the jobs under a key that are waiting or running."""
    query = text(f"SELECT count(*) FROM {JOBS} WHERE status IN ('todo', 'doing') AND args->>'key' = :key")
    return int(tx.scalar(query, {"key": key}))


def withdraw(tx: Tx, key: str) -> None:
    """Delete all jobs under a key."""
    _delete(tx, "args->>'key' = :key", key=key)


def clear(tx: Tx, queue: str) -> None:
    """Delete all jobs of a queue."""
    if _has_schema(tx):
        _delete(tx, "queue_name = :queue", queue=queue)


def clear_others(tx: Tx, queues: Collection[str]) -> None:
    """Delete the waiting jobs of all queues but these."""
    _delete(tx, "status = 'todo' AND queue_name <> ALL(:queues)", queues=list(queues))


def count_waiting(tx: Tx) -> dict[str, int]:
    """Count the waiting jobs of each queue."""
    query = text(f"SELECT queue_name, count(*) AS n FROM {JOBS} WHERE status = 'todo' GROUP BY queue_name")
    return {row.queue_name: row.n for row in tx.execute(query)} if _has_schema(tx) else {}


async def work(store: Store, takers: Mapping[str, Taker], on_beat: Callable[[], None]) -> None:
    """Take jobs from the named queues until cancelled."""
    # Jobs run on the loop's threads, of which there are only a few by default. One more looks up the database's host.
    threads = 1 + sum(taker.at_a_time for taker in takers.values())
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(threads, "job"))
    address = store.url.set(drivername="postgresql").render_as_string(hide_password=False)
    ended: SimpleQueue[int | None] = SimpleQueue()  # the ids of jobs

    def run_job(handle: Handle, context: JobContext, key: str, payload: dict[str, Any]) -> None:
        try:
            handle(payload)
        finally:
            ended.put(context.job.id)

    while True:
        connector = PsycopgConnector(
            conninfo=address, kwargs={"connect_timeout": 10}, configure=_use_schema, min_size=1, max_size=4, timeout=10
        )
        app = App(connector=connector)
        for queue, taker in takers.items():
            app.task(name=queue, queue=queue, pass_context=True)(wraps(run_job)(partial(run_job, taker.handle)))
        try:
            async with app.open_async(), asyncio.TaskGroup() as group:
                group.create_task(_sweep(app, ended, on_beat))
                for queue, taker in takers.items():
                    group.create_task(_take_jobs(app, queue, taker))
        except* (ProcrastinateException, psycopg.Error, ConnectionError):
            log.warning("lost the job queue, and will connect again")
        await asyncio.sleep(1)


async def _use_schema(connection: psycopg.AsyncConnection[Any]) -> None:
    """Set a new connection to use the queue's schema. PgBouncer refuses or drops this as a start-up option."""
    await connection.execute(f"SET search_path TO {SCHEMA}")
    await connection.commit()


async def _take_jobs(app: App, queue: str, taker: Taker) -> None:
    await app.run_worker_async(
        queues=[queue],
        concurrency=taker.at_a_time,
        listen_notify=taker.listens,
        delete_jobs="always",
        install_signal_handlers=False,
        fetch_job_polling_interval=1,
        update_heartbeat_interval=HEARTBEAT_SECONDS,
        stalled_worker_timeout=STALLED_SECONDS,
    )
    raise ConnectionError  # it returns only when its heartbeat or its listener has failed


async def _sweep(app: App, ended: SimpleQueue[int | None], on_beat: Callable[[], None]) -> None:
    """Give the jobs of dead workers to live ones, and make sure that those which have ended here are deleted.

    If the library loses its connection as it deletes a job, the job stays, and its key would get no other.
    """
    while True:
        ids = [ended.get() for _ in range(ended.qsize())]
        for job in await app.job_manager.get_stalled_jobs(seconds_since_heartbeat=STALLED_SECONDS):
            with suppress(ProcrastinateException):  # another worker's sweep was first
                if job.attempts + 1 < MOST_ATTEMPTS:
                    await app.job_manager.retry_job(job)
                else:
                    await app.job_manager.finish_job(job, Status.FAILED, delete_job=True)
        # At the start, the sweep may be quicker than the takers are to register.
        if await app.connector.execute_query_all_async(f"SELECT 1 FROM {_LIVE_WORKERS}"):
            on_beat()
        await asyncio.sleep(HEARTBEAT_SECONDS)
        await app.connector.execute_query_async("DELETE FROM procrastinate_jobs WHERE id = ANY(%(ids)s)", ids=ids)


def _delete(tx: Tx, condition: str, **values: object) -> None:
    """Delete jobs, as the last thing that a transaction does. The table's triggers need the queue's schema."""
    _get_driver_connection(tx)
    tx.execute(text(f"DELETE FROM {JOBS} WHERE {condition}"), values)


def _has_schema(tx: Tx) -> bool:
    return tx.scalar(text("SELECT to_regclass(:name)"), {"name": JOBS}) is not None


def _get_driver_connection(tx: Tx) -> Any:
    """Return the transaction's own connection, set to use the queue's schema until the transaction ends."""
    tx.execute(text(f"SET LOCAL search_path TO {SCHEMA}"))
    return tx.connection.driver_connection
