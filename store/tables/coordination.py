"""What processes that share a database tell each other."""

from datetime import datetime
from typing import Any

from sqlmodel import Field

from . import DOCUMENT, LARGE_ROWS, Row, get_table


class CheckpointRow(Row, table=True):
    """One small value that is kept under a key."""

    __tablename__ = "checkpoints"
    __table_args__ = (LARGE_ROWS,)

    key: str = Field(primary_key=True)
    value: dict[str, Any] = Field(sa_type=DOCUMENT)


class LeaseRow(Row, table=True):
    """One lock between processes, with its holder and its end."""

    __tablename__ = "leases"

    name: str = Field(primary_key=True)
    holder: str
    expires_at: datetime


checkpoints = get_table(CheckpointRow)
leases = get_table(LeaseRow)
