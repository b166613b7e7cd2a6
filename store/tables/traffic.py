"""Traces that are becoming runs, and runs that wait for the judge."""

from datetime import datetime

from sqlalchemy import BigInteger, Column, Index, UniqueConstraint
from sqlmodel import Field

from . import LARGE_ROWS, ROW_NUMBER, Row, get_table


class TraceRow(Row, table=True):
    """One trace, and how far it has been assembled."""

    __tablename__ = "traces"
    __table_args__ = (
        UniqueConstraint("agent", "id", name="traces_by_id"),
        Index("traces_by_due", "agent", "due_at", "heard_at"),
    )

    pk: int = Field(sa_column=Column(ROW_NUMBER, primary_key=True))
    agent: str
    id: str
    heard_at: datetime  # when its latest piece arrived
    due_at: datetime | None  # None once it is assembled; a late piece sets it again
    has_ended: bool
    is_lone: bool  # a call with no span around it
    pieces: int
    size: int = Field(sa_type=BigInteger)  # of its pieces, in bytes
    assembled: int  # how many of its pieces
    runs: int  # how many it has made, with the traces that it is linked to


class TracePartRow(Row, table=True):
    """The pieces of one trace that came in one request."""

    __tablename__ = "trace_parts"
    __table_args__ = (Index("trace_parts_by_trace", "trace"), LARGE_ROWS)

    pk: int = Field(sa_column=Column(ROW_NUMBER, primary_key=True))
    trace: int = Field(sa_type=BigInteger)
    pieces: bytes


class TraceLinkRow(Row, table=True):
    """A call or response id that a trace holds. Calls with no span around them find their run by these."""

    __tablename__ = "trace_links"
    __table_args__ = (Index("trace_links_by_link", "is_lone", "link"), {"sqlite_with_rowid": False})

    trace: int = Field(primary_key=True, sa_type=BigInteger)
    link: int = Field(primary_key=True, sa_type=BigInteger)  # a hash of the agent and the id
    is_lone: bool


class JudgeQueueRow(Row, table=True):
    """One run that waits for the judge."""

    __tablename__ = "judge_queue"
    __table_args__ = (Index("judge_queue_by_time", "agent", "queued_at"),)

    pk: int = Field(sa_column=Column(ROW_NUMBER, primary_key=True))
    agent: str
    run_id: str
    round_id: str
    grade: str  # the name that the verdict gets
    queued_at: datetime
    retry_at: datetime | None  # it is not due before; a review may have to wait for its first attempt too
    attempts: int


traces = get_table(TraceRow)
trace_parts = get_table(TracePartRow)
trace_links = get_table(TraceLinkRow)
judge_queue = get_table(JudgeQueueRow)
