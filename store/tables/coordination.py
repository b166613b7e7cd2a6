"""What processes that share a database tell each other."""

from datetime import datetime
from typing import Any

from sqlmodel import Field

from . import DOCUMENT, Row, table_of


class CheckpointRow(Row, table=True):
    __tablename__ = "checkpoints"

    key: str = Field(primary_key=True)
    value: dict[str, Any] = Field(sa_type=DOCUMENT)


class LeaseRow(Row, table=True):
    __tablename__ = "leases"

    name: str = Field(primary_key=True)
    holder: str
    expires_at: datetime


checkpoints = table_of(CheckpointRow)
leases = table_of(LeaseRow)
