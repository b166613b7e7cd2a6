"""The connection to SQLite or PostgreSQL, and its transactions."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import orjson
from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, DatabaseError, InterfaceError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeout

from coalmine.core.errors import CannotMeasure, InputError

from .many_rows import dump_json
from .migrate import upgrade

Tx = Connection

PATIENCE = 30  # seconds that a writer waits for other writers
# Connections to PostgreSQL for reading, and as many for writing. Only some stay open while they are idle, since each
# takes a place in a pooler: with the fewest, `serve` and a worker leave room in PgBouncer's default pool of 20.
MOST_CONNECTIONS, FEWEST_KEPT = 10, 3
AGENTS_A_CONNECTION = 5  # many agents keep more busy, and a new connection has to plan each statement anew
_PRAGMAS = (
    "journal_mode=WAL",
    "synchronous=FULL",
    "foreign_keys=ON",
    "journal_size_limit=67108864",
    # A batch of random ids changes hundreds of the indexes' disk pages. With the default sizes they overflow the
    # cache, and are copied from the log to the database at every commit.
    "cache_size=-8000",
    "wal_autocheckpoint=12000",
)


class StoreUnavailable(CannotMeasure):
    """The database is down, full or busy. Nothing of the transaction was kept, and it may be tried again."""


class Store:
    """An open database. Opening it brings its schema up to date. `agents` says how many it has to serve."""

    def __init__(self, url: str, *, agents: int = 1) -> None:
        self.url = _parse_url(url)
        self.is_postgres = self.url.get_backend_name() == "postgresql"
        if self.is_postgres:
            kept = min(max(agents // AGENTS_A_CONNECTION, FEWEST_KEPT), MOST_CONNECTIONS)
            # Writers wait for each other's locks. With connections of their own, readers never wait behind them.
            self._writers = _make_postgres_engine(self.url, kept)
            self._readers = _make_postgres_engine(self.url, kept, isolation_level="REPEATABLE READ")
        else:
            self._writers = self._readers = _make_sqlite_engine(self.url)
        self._write_lock = threading.Lock()
        self._current = threading.local()
        self._file_id: int | None = None  # of a SQLite file, once it exists
        try:
            upgrade(self)
        except DatabaseError as error:
            raise InputError(f"{self.url.database} is not a Coalmine database: {error.orig}") from None
        if not self.is_postgres:
            self._file_id = _identify_file(str(self.url.database))

    @contextmanager
    def read(self) -> Iterator[Tx]:
        """Open a transaction that gives a consistent view. Inside a `write()`, use that transaction."""
        if outer := getattr(self._current, "tx", None):
            yield outer
            return
        with self._connect(self._readers) as tx:
            if not self.is_postgres:
                tx.exec_driver_sql("BEGIN")
            yield tx

    @contextmanager
    def write(self) -> Iterator[Tx]:
        """Open a transaction that is all or nothing, and on disk when the block ends.

        Inside another `write()`, it joins that one.
        """
        if outer := getattr(self._current, "tx", None):
            yield outer
            return
        with nullcontext() if self.is_postgres else self._hold_write_lock(), self._connect(self._writers) as tx:
            if not self.is_postgres:
                # A transaction that reads first would fail at once on meeting another writer, instead of waiting.
                tx.exec_driver_sql("BEGIN IMMEDIATE")
            self._current.tx = tx
            try:
                yield tx
                tx.commit()
                self._require_file(with_log=True)
            finally:
                self._current.tx = None

    def close(self) -> None:
        """Close the connections."""
        self._writers.dispose()
        self._readers.dispose()

    def _require_file(self, *, with_log: bool = False) -> None:
        """Raise StoreUnavailable if SQLite's file, or its log of recent writes, is no longer where it was opened.

        SQLite would go on writing to a deleted file, and all of that would be lost when the process ends.
        """
        if self._file_id is None:
            return
        path = str(self.url.database)
        if _identify_file(path) != self._file_id or (with_log and _identify_file(f"{path}-wal") is None):
            raise StoreUnavailable(f"the database {path} was deleted or replaced while in use; restart Coalmine")

    @contextmanager
    def _hold_write_lock(self) -> Iterator[None]:
        """Let this process's threads write to SQLite one at a time.

        SQLite's own waiting is a sleep and retry, in which a busy thread starves the others.
        """
        if not self._write_lock.acquire(timeout=PATIENCE):
            raise StoreUnavailable("the database is busy")
        try:
            yield
        finally:
            self._write_lock.release()

    @contextmanager
    def _connect(self, engine: Engine) -> Iterator[Tx]:
        self._require_file()
        try:
            with engine.connect() as connection:
                yield connection
        except (OperationalError, InterfaceError, PoolTimeout) as error:
            cause = str(getattr(error, "orig", error)).partition("\n")[0]
            raise StoreUnavailable(f"the database {self.url.database} is unavailable: {cause}") from None


def _identify_file(path: str) -> int | None:
    """Return the number that the file system knows a file by, or None if there is no such file."""
    try:
        return Path(path).stat().st_ino
    except OSError:
        return None


def _parse_url(url: str) -> URL:
    try:
        parsed = make_url(url)
    except (ArgumentError, ValueError):
        parsed = None
    if parsed and parsed.get_backend_name() in ("postgres", "postgresql"):
        return parsed.set(drivername="postgresql+psycopg")
    if parsed and parsed.drivername == "sqlite" and parsed.database and not parsed.database.endswith(":memory:"):
        return parsed
    raise InputError("the database must be sqlite:///FILE or postgresql://USER:PASSWORD@HOST/NAME")


def _make_engine(url: URL, **options: Any) -> Engine:
    return create_engine(
        url,
        json_serializer=dump_json,
        json_deserializer=orjson.loads,
        hide_parameters=True,
        **options,
    )


def _make_postgres_engine(url: URL, kept: int, **options: Any) -> Engine:
    # The last connection is used again first, since it has the plans of the latest statements.
    pool = {"pool_size": kept, "max_overflow": MOST_CONNECTIONS - kept, "pool_use_lifo": True, "pool_pre_ping": True}
    try:
        return _make_engine(url, connect_args={"connect_timeout": 10}, **pool, **options)
    except ImportError:
        raise InputError("PostgreSQL needs the `postgres` extra: install Coalmine as `.[postgres]`") from None


def _make_sqlite_engine(url: URL) -> Engine:
    try:
        Path(str(url.database)).parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder of {url.database}: {error.strerror}") from None
    engine = _make_engine(url, max_overflow=-1, connect_args={"timeout": PATIENCE, "isolation_level": None})

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        for pragma in _PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")

    return engine
