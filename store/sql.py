"""The few statements that SQLite and PostgreSQL spell differently."""

from collections.abc import Iterable, Mapping, Sequence
from hashlib import blake2b
from typing import Any

from sqlalchemy import Connection, Table, func, select
from sqlalchemy.dialects import postgresql, sqlite


def insert(tx: Connection, table: Table) -> postgresql.Insert | sqlite.Insert:
    """An INSERT that has `on_conflict_do_nothing` and `on_conflict_do_update`."""
    return postgresql.insert(table) if _is_postgres(tx) else sqlite.insert(table)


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
    if not rows:
        return
    statement = insert(tx, table)
    old, new = table.c, statement.excluded
    least, greatest = (func.least, func.greatest) if _is_postgres(tx) else (func.min, func.max)
    changes: dict[str, Any] = {
        **{name: new[name] for name in replace},
        **{name: old[name] + new[name] for name in add},
        **{name: least(old[name], new[name]) for name in lowest},
        **{name: greatest(old[name], new[name]) for name in highest},
    }
    columns = list(key) or [column.name for column in table.primary_key]
    tx.execute(statement.on_conflict_do_update(index_elements=columns, set_=changes), rows)


def lock(tx: Connection, name: str) -> None:
    """Make other writers that ask for this name wait until the transaction ends. On SQLite all writers do."""
    if _is_postgres(tx):
        tx.execute(select(func.pg_advisory_xact_lock(number_for(name))))


def lock_agent(tx: Connection, agent: str) -> None:
    """Held by whoever changes an agent's runs, rounds or sums. Take it before other locks, and in order of name."""
    lock(tx, f"agent {agent}")


def number_for(*parts: object) -> int:
    digest = blake2b("\0".join(map(str, parts)).encode(), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)


def _is_postgres(tx: Connection) -> bool:
    return tx.dialect.name == "postgresql"
