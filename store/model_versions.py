"""Model versions: the served model, split wherever a probe found that it changed under one name."""

from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import func, select, update

from ..evals.run import AgentRun
from . import rollups
from .database import Tx
from .run_rows import run_from
from .sql import lock_agent, upsert
from .tables.runs import model_versions, runs


def names_for(tx: Tx, agent: str, batch: Sequence[AgentRun]) -> list[str]:
    """Each run's model version; empty if that is unknown."""
    c = model_versions.c
    opened = tx.execute(select(c.served_model, c.since, c.name).where(c.agent == agent).order_by(c.since.desc())).all()

    def name_for(run: AgentRun) -> str:
        served = run.served_model or ""
        return next((name for model, since, name in opened if model == served and since <= run.started_at), served)

    return [name_for(run) for run in batch]


def begin(tx: Tx, agent: str, served_model: str | None, since: datetime, name: str) -> None:
    """From `since` on, the agent's runs on this served model belong to the version `name`; stored ones too."""
    lock_agent(tx, agent)
    served = served_model or ""
    upsert(
        tx, model_versions, [{"agent": agent, "served_model": served, "since": since, "name": name}], replace=["name"]
    )
    c = runs.c
    affected = (
        c.agent == agent,
        c.source.in_(["canary", "gate", "traffic"]),  # lets the index on time serve
        c.started_at >= since,
        func.coalesce(c.served_model, "") == served,
    )
    stored = [(run_from(row), row["model_version"]) for row in tx.execute(select(runs).where(*affected)).mappings()]
    rollups.apply(tx, [(run, name) for run, _ in stored], without=stored)
    tx.execute(update(runs).where(*affected).values(model_version=name))
