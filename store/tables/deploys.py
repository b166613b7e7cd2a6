"""The deploys that Coalmine was told of, and how their tests ended."""

from datetime import datetime

from sqlalchemy import Column, Index, UniqueConstraint
from sqlmodel import Field

from . import ROW_NUMBER, Row, get_table


class DeployRow(Row, table=True):
    """One deploy, with the fields of `Deploy`."""

    __tablename__ = "deploys"
    __table_args__ = (UniqueConstraint("id", name="deploys_by_id"), Index("deploys_by_agent", "agent", "pk"))

    pk: int = Field(sa_column=Column(ROW_NUMBER, primary_key=True))
    id: str
    agent: str
    commit: str | None
    release: str | None
    at: datetime
    verdict: str
    reason: str
    runs: int
    waves: int
    due_at: datetime
    alert_id: str | None


deploys = get_table(DeployRow)
