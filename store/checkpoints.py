"""Small values by key: the state that watches and tasks carry from one time to the next."""

from typing import TypeVar

from sqlalchemy import bindparam, delete, select

from coalmine.core.formats import Format

from .database import Tx
from .sql import upsert
from .tables.coordination import checkpoints

T = TypeVar("T")
_VALUE = select(checkpoints.c.value).where(checkpoints.c.key == bindparam("key"))


class Checkpoint(Format[T]):
    """One kind of checkpoint. Its name is its stored key, with `{}` for each part that tells two of a kind apart."""

    def get(self, tx: Tx, *parts: str) -> T | None:
        """Return the stored value, or None if there is none."""
        stored = tx.scalar(_VALUE, {"key": self.name.format(*parts)})
        return None if stored is None else self.load(stored)

    def put(self, tx: Tx, *parts: str, value: T) -> None:
        """Store the value in place of an earlier one."""
        upsert(tx, checkpoints, [{"key": self.name.format(*parts), "value": self.dump(value)}], replace=["value"])

    def remove(self, tx: Tx, *parts: str) -> None:
        """Remove the stored value, if there is one."""
        tx.execute(delete(checkpoints).where(checkpoints.c.key == self.name.format(*parts)))
