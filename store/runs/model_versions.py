"""Model versions: the served model, split wherever a probe found that it changed under one name."""

from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import bindparam, select, update

from coalmine.core.run import AgentRun
from coalmine.store.database import Tx
from coalmine.store.sql import lock_agent, upsert
from coalmine.store.sums import rollups
from coalmine.store.tables.runs import model_versions, runs

from .run_rows import rebuild_run

LOOKBACK = 50  # runs
v = model_versions.c
_OPENED = select(v.served_model, v.since, v.name).where(v.agent == bindparam("agent")).order_by(v.since.desc())


def name_versions(tx: Tx, agent: str, batch: Sequence[AgentRun]) -> list[str]:
    """Return each run's model version, which is empty if it is unknown.

    A run that failed before any model answered counts for the model of the run before it. Otherwise no version would
    ever have a timeout.
    """
    opened = tx.execute(_OPENED, {"agent": agent}).all()
    names = [""] * len(batch)
    latest: dict[tuple[str | None, str | None], str] = {}  # the served model, by source and requested model
    for place, run in sorted(enumerate(batch), key=lambda pair: pair[1].started_at or 0):
        key = (run.source, run.requested_model)
        served = run.served_model or ""
        if not served and run.status != "ok":
            if key not in latest:
                version = _find_version_before(tx, agent, run)
                latest[key] = next((model for model, _, name in opened if name == version), version)
            served = latest[key]
        latest[key] = latest[run.source, None] = served
        begun = (name for model, since, name in opened if model == served and since <= run.started_at)
        names[place] = next(begun, served)
    return names


def _find_version_before(tx: Tx, agent: str, run: AgentRun) -> str:
    """Return the model version of the last stored run before this one that requested the same model."""
    c = runs.c
    query = select(c.requested_model, c.model_version).where(c.agent == agent, c.source == run.source)
    recent = tx.execute(query.where(c.started_at <= run.started_at).order_by(c.started_at.desc()).limit(LOOKBACK))
    return next((name for model, name in recent.all() if name and run.requested_model in (None, model)), "")


def begin(tx: Tx, agent: str, served_model: str | None, since: datetime, name: str) -> None:
    """Open the version `name` for the agent's runs on this served model from `since` on, stored ones included."""
    lock_agent(tx, agent)
    served = served_model or ""
    upsert(
        tx, model_versions, [{"agent": agent, "served_model": served, "since": since, "name": name}], replace=["name"]
    )
    c = runs.c
    older = tx.scalars(select(v.name).where(v.agent == agent, v.served_model == served)).all()
    affected = (
        c.agent == agent,
        c.source.in_(["canary", "gate", "traffic"]),  # so that the index on time can be used
        c.started_at >= since,
        c.model_version.in_([served, *older]),
    )
    stored = [(rebuild_run(row), row["model_version"]) for row in tx.execute(select(runs).where(*affected)).mappings()]
    rollups.apply(tx, [(run, name) for run, _ in stored], without=stored)
    tx.execute(update(runs).where(*affected).values(model_version=name))
