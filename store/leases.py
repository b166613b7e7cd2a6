"""Named locks that outlast a transaction, and lapse when their holder dies."""

from datetime import datetime

from sqlalchemy import delete, or_, select

from .database import Tx
from .sql import insert
from .tables.coordination import leases


def take(tx: Tx, name: str, holder: str, now: datetime, until: datetime) -> bool:
    """Take or extend the lease, unless someone else still holds it."""
    statement = insert(tx, leases).values(name=name, holder=holder, expires_at=until)
    taken = statement.on_conflict_do_update(
        index_elements=["name"],
        set_={"holder": holder, "expires_at": until},
        where=or_(leases.c.holder == holder, leases.c.expires_at <= now),
    )
    return tx.execute(taken.returning(leases.c.name)).first() is not None


def is_any_held(tx: Tx, prefix: str, now: datetime) -> bool:
    """Say whether a lease is held whose name begins in this way."""
    held = select(leases.c.name).where(leases.c.name.startswith(prefix, autoescape=True), leases.c.expires_at > now)
    return tx.scalar(held.limit(1)) is not None


def release(tx: Tx, name: str, holder: str) -> None:
    """Give the lease up, if this holder has it."""
    tx.execute(delete(leases).where(leases.c.name == name, leases.c.holder == holder))


def forget_lapsed(tx: Tx, now: datetime) -> None:
    """Delete the leases whose holders have died."""
    tx.execute(delete(leases).where(leases.c.expires_at <= now))
