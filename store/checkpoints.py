"""Small JSON documents by key: the state that detectors and jobs carry from one time to the next."""

from typing import Any

from sqlalchemy import delete, select

from .database import Tx
from .sql import upsert
from .tables.coordination import checkpoints


def get(tx: Tx, key: str) -> Any:
    """The document, or None."""
    return tx.scalar(select(checkpoints.c.value).where(checkpoints.c.key == key))


def put(tx: Tx, key: str, value: Any) -> None:
    upsert(tx, checkpoints, [{"key": key, "value": value}], replace=["value"])


def remove(tx: Tx, key: str) -> None:
    tx.execute(delete(checkpoints).where(checkpoints.c.key == key))
