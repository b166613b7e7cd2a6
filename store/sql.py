"""The few statements that SQLite and PostgreSQL spell differently."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from hashlib import blake2b
from operator import itemgetter
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar
from weakref import WeakKeyDictionary

from sqlalchemy import BigInteger, Connection, Table, bindparam, func, select
from sqlalchemy.dialects import sqlite

from .many_rows import write_rows

if TYPE_CHECKING:
    from sqlalchemy.dialects import postgresql

T = TypeVar("T")
Columns = tuple[str, ...]
Insert: TypeAlias = "postgresql.Insert | sqlite.Insert"

_LOCK = select(func.pg_advisory_xact_lock(bindparam("number", type_=BigInteger)))
_HELD: WeakKeyDictionary[Connection, set[str]] = WeakKeyDictionary()  # a `Connection` serves a single transaction


def insert(tx: Connection, table: Table) -> Insert:
    """Return an INSERT that has `on_conflict_do_nothing` and `on_conflict_do_update`."""
    return _build_insert(_is_postgres(tx), table)


def _build_insert(is_postgres: bool, table: Table) -> Insert:
    if not is_postgres:
        return sqlite.insert(table)
    from sqlalchemy.dialects import postgresql  # slow to import

    return postgresql.insert(table)


def upsert(
    tx: Connection,
    table: Table,
    rows: Sequence[Mapping[str, Any]],
    *,
    key: Iterable[str] = (),
    replace: Iterable[str] = (),
    add: Iterable[str] = (),
    lowest: Iterable[str] = (),
    highest: Iterable[str] = (),
) -> None:
    """Insert rows. Where the key (by default the primary one) is taken, combine the named columns instead."""
    key = tuple(key) or tuple(column.name for column in table.primary_key)
    statement = _build_upsert(_is_postgres(tx), table, key, *map(tuple, (replace, add, lowest, highest)))
    # One statement of PostgreSQL cannot change a row twice.
    has_repeats = _is_postgres(tx) and len(set(map(itemgetter(*key), rows))) < len(rows)
    for some in split_into_batches(rows, 1) if has_repeats else [rows]:
        write_rows(tx, statement, some)


def insert_rows(tx: Connection, table: Table, rows: Sequence[Mapping[str, Any]], *, skip_taken: bool = False) -> None:
    """Insert rows that all name the same columns. With `skip_taken`, leave out those whose key is there already."""
    write_rows(tx, _build_plain_insert(_is_postgres(tx), table, skip_taken), rows)


@cache
def _build_plain_insert(is_postgres: bool, table: Table, skip_taken: bool) -> Insert:
    statement = _build_insert(is_postgres, table)
    return statement.on_conflict_do_nothing() if skip_taken else statement


@cache  # building the statement takes longer than running it
def _build_upsert(
    is_postgres: bool, table: Table, key: Columns, replace: Columns, add: Columns, lowest: Columns, highest: Columns
) -> Insert:
    statement = _build_insert(is_postgres, table)
    old, new = table.c, statement.excluded
    least, greatest = (func.least, func.greatest) if is_postgres else (func.min, func.max)
    changes: dict[str, Any] = {
        **{name: new[name] for name in replace},
        **{name: old[name] + new[name] for name in add},
        **{name: least(old[name], new[name]) for name in lowest},
        **{name: greatest(old[name], new[name]) for name in highest},
    }
    return statement.on_conflict_do_update(index_elements=key, set_=changes)


def split_into_batches(items: Sequence[T], size: int = 1000) -> Iterator[Sequence[T]]:
    """Yield slices that are small enough for one statement."""
    return (items[start : start + size] for start in range(0, len(items), size))


def lock(tx: Connection, name: str) -> None:
    """Make other writers that ask for this name wait until the transaction ends. On SQLite all writers do."""
    if not _is_postgres(tx):
        return
    held = _HELD.setdefault(tx, set())
    if name not in held:  # callers ask again rather than rely on each other
        tx.execute(_LOCK, {"number": hash_to_number(name)})
        held.add(name)


def lock_agent(tx: Connection, agent: str) -> None:
    """Take the lock for changing an agent's runs, rounds or sums. Take it before other locks, and in order of name."""
    lock(tx, f"agent {agent}")


def hash_to_number(*parts: object) -> int:
    """Hash values to a signed 64-bit number, which fits a BIGINT."""
    digest = blake2b("\0".join(map(str, parts)).encode(), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)


def _is_postgres(tx: Connection) -> bool:
    return tx.dialect.name == "postgresql"
