"""Scores and labels that came before their run, kept until it arrives."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import bindparam, delete, func, select

from coalmine.core.formats import Format
from coalmine.store.database import Tx
from coalmine.store.sql import split_into_batches, upsert
from coalmine.store.tables.inbox import early_feedback

from .runs import Late

c = early_feedback.c
SCORES = Format("early scores", dict[str, float])
REMARKS = Format("early remarks", dict[str, dict[str, Any]])
ANY_AGENT = ""  # of feedback that goes to whichever agent gets its run
_ANY_WAITING = select(c.run_id).where(c.agent.in_([bindparam("agent"), ANY_AGENT])).limit(1)


def add(tx: Tx, agent: str, feedback: Mapping[str, Late], now: datetime) -> None:
    """Keep feedback by run id, together with what waits for the same run already. Hold the agent's lock."""
    earlier = take(tx, agent, list(feedback))
    merged = {run_id: earlier.get(run_id, Late()).combine(late) for run_id, late in feedback.items()}
    rows = [
        {"agent": agent, "run_id": run_id, "scores": SCORES.stamp(late.scores), "label": late.label, "arrived_at": now}
        | {"remarks": REMARKS.stamp(late.remarks) if late.remarks else None}
        for run_id, late in merged.items()
    ]
    upsert(tx, early_feedback, rows, replace=["scores", "label", "arrived_at", "remarks"])


def take(tx: Tx, agent: str, run_ids: Sequence[str]) -> dict[str, Late]:
    """Remove and return the feedback that waits for these runs."""
    if not run_ids or tx.scalar(_ANY_WAITING, {"agent": agent}) is None:
        return {}
    is_ours = c.agent.in_([agent, ANY_AGENT])
    found: dict[str, Late] = {}
    for some in split_into_batches(run_ids):
        gone = tx.execute(delete(early_feedback).where(is_ours, c.run_id.in_(some)).returning(early_feedback))
        for row in sorted(gone, key=lambda row: row.arrived_at):
            remarks = REMARKS.load(row.remarks) if row.remarks else {}
            late = Late(scores=SCORES.load(row.scores), label=row.label, remarks=remarks)
            found[row.run_id] = found.get(row.run_id, Late()).combine(late)
    return found


def count_waiting(tx: Tx, *agents: str) -> int:
    """Return how many runs of these agents have feedback waiting for them."""
    return tx.execute(select(func.count()).where(c.agent.in_(agents))).scalar_one()


def list_agents(tx: Tx, arrived_by: datetime) -> set[str]:
    """Return the agents that have feedback this old."""
    return set(tx.scalars(select(c.agent).where(c.arrived_at <= arrived_by).distinct()))


def expire(tx: Tx, agent: str, arrived_by: datetime) -> int:
    """Remove the agent's feedback that is this old, and return for how many runs it was."""
    return tx.execute(delete(early_feedback).where(c.agent == agent, c.arrived_at <= arrived_by)).rowcount
