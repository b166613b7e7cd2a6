"""Runs and the rounds that they belong to."""

from datetime import datetime
from typing import Any

from sqlalchemy import BigInteger, Column, Connection, ForeignKey, Index, UniqueConstraint, event, text
from sqlmodel import Field

from . import DOCUMENT, LARGE_ROWS, ROW_NUMBER, Row, get_table
from .rollups import add_totals_columns


def _make_sparse_index(name: str, column: str) -> Index:
    """Index only the runs that have a value in this column, so that the others cost nothing more to store."""
    is_set = text(f"{column} IS NOT NULL")
    index = Index(name, "agent", "source", column, "started_at")

    @event.listens_for(index, "before_create")
    def restrict(_: Index, connection: Connection, **__: Any) -> None:
        # As `postgresql_where`, this would make every command import PostgreSQL's dialect.
        index.dialect_options[connection.dialect.name]["where"] = is_set

    return index


class RunRow(Row, table=True):
    """The figures of one run. Its words are in `run_contents`."""

    __tablename__ = "runs"
    __table_args__ = (
        UniqueConstraint("agent", "id", name="runs_by_id"),
        Index("runs_by_time", "agent", "source", "started_at"),
        Index("runs_by_round", "agent", "source", "round_id"),
        Index("runs_by_case", "agent", "task_id", "started_at"),
        Index("runs_by_verdict", "agent", "source", "passed", "started_at"),
        _make_sparse_index("runs_by_failure", "failure_kind"),
        _make_sparse_index("runs_by_session", "session_id"),
        _make_sparse_index("runs_by_user", "user_id"),
    )

    pk: int = Field(sa_column=Column(ROW_NUMBER, primary_key=True))
    agent: str
    id: str
    source: str
    round_id: str
    started_at: datetime
    task_id: str | None
    case_hash: str | None
    segment: str | None
    trial: int = Field(sa_type=BigInteger)
    rerun: bool
    imported: bool
    status: str
    score: float | None
    passed: bool | None
    judge: str | None  # the judge's outcome, to filter by
    label: str | None
    latency_ms: float | None
    cost_usd: float | None
    commit: str | None
    release: str | None
    requested_model: str | None
    served_model: str | None
    model_version: str
    system_fingerprint: str | None
    input_tokens: int | None = Field(sa_type=BigInteger)
    cached_input_tokens: int | None = Field(sa_type=BigInteger)
    output_tokens: int | None = Field(sa_type=BigInteger)
    reasoning_tokens: int | None = Field(sa_type=BigInteger)
    # Queries read inside these two, so their version is that of the database, and only a migration changes them.
    scores: dict[str, float] = Field(sa_type=DOCUMENT)
    grades: dict[str, tuple[str, float | None, str]] = Field(sa_type=DOCUMENT)  # outcome, score and version
    cache_write_tokens: int | None = Field(sa_type=BigInteger)
    finish_reason: str | None
    session_id: str | None
    user_id: str | None
    environment: str | None
    outline: dict[str, float] | None = Field(sa_type=DOCUMENT)  # queries read inside this too
    failure_kind: int | None  # a number in `failure_kinds`, if the run has failed


class RunContentsRow(Row, table=True):
    """Everything that holds users' and agents' words, apart from the figures, so that retention can drop it."""

    __tablename__ = "run_contents"
    __table_args__ = (Index("run_contents_by_time", "started_at"), LARGE_ROWS)

    run: int = Field(sa_column=Column(ROW_NUMBER, ForeignKey("runs.pk"), primary_key=True, autoincrement=False))
    started_at: datetime  # so that retention need not look at the runs that it has already emptied
    contents: dict[str, Any] = Field(sa_type=DOCUMENT)


class RoundRow(Row, table=True):
    """One round, with the `Totals` of its runs."""

    __tablename__ = "rounds"
    __table_args__ = (
        UniqueConstraint("agent", "source", "id", name="rounds_by_id"),
        Index("rounds_by_time", "agent", "source", "started_at"),
        Index("rounds_to_assess", "agent", "assessed", "started_at"),
    )

    pk: int = Field(sa_column=Column(ROW_NUMBER, primary_key=True))
    agent: str
    source: str
    id: str
    started_at: datetime
    ended_at: datetime
    closes_at: datetime
    rerun: bool
    imported: bool
    assessed: bool


class ModelVersionRow(Row, table=True):
    """The name of the version that a served model has from a time on."""

    __tablename__ = "model_versions"

    agent: str = Field(primary_key=True)
    served_model: str = Field(primary_key=True)  # empty where the route hides it
    since: datetime = Field(primary_key=True)
    name: str


runs = get_table(RunRow)
run_contents = get_table(RunContentsRow)
rounds = add_totals_columns(get_table(RoundRow))
model_versions = get_table(ModelVersionRow)
