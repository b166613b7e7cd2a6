"""Frozen runs, and what the judge said of them each time."""

from datetime import datetime
from typing import Any

from sqlalchemy import Column, Index
from sqlmodel import Field

from . import DOCUMENT, LARGE_ROWS, ROW_NUMBER, Row, get_table


class AnchorRow(Row, table=True):
    """One anchor. It has its own copy of the run, which retention does not remove."""

    __tablename__ = "anchors"
    __table_args__ = (LARGE_ROWS,)

    agent: str = Field(primary_key=True)
    question: str = Field(primary_key=True)  # the name of the grade that the judge gives it
    id: str = Field(primary_key=True)
    origin: str
    label: str | None
    task_id: str | None
    added_at: datetime
    digest: str  # of what the judge is shown
    record: dict[str, Any] = Field(sa_type=DOCUMENT)
    verdict: str | None  # the judge's latest
    reason: str
    judge_version: str
    judged_at: datetime | None


class AnchorRoundRow(Row, table=True):
    """The counts from judging an agent's anchors once."""

    __tablename__ = "anchor_rounds"
    __table_args__ = (Index("anchor_rounds_by_time", "agent", "at"),)

    pk: int = Field(sa_column=Column(ROW_NUMBER, primary_key=True))
    agent: str
    at: datetime
    judge_version: str
    both_pass: int
    judge_only: int
    human_only: int
    both_fail: int
    ungraded: int
    compared: int  # anchors with a usual verdict to compare with, labelled or not
    kept: int
    question: str = Field(sa_column_kwargs={"server_default": "judge"})


anchors = get_table(AnchorRow)
anchor_rounds = get_table(AnchorRoundRow)
