"""Anchors, and the rounds in which they were judged.

Each belongs to one question that the judge is asked, named as its grade is: `judge`, `judge.NAME` or `criteria`.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from datetime import datetime
from typing import Any, Literal

from sqlalchemy import ColumnElement, and_, bindparam, delete, insert, select, update

from coalmine.core.formats import Format
from coalmine.core.grade import JUDGE, Grade, Outcome
from coalmine.core.run import Label
from coalmine.evals.judge.calibration import Calibration
from coalmine.store.database import Tx
from coalmine.store.sql import upsert
from coalmine.store.tables.anchors import anchor_rounds, anchors

c = anchors.c
RECORD = Format("anchor record", dict[str, Any])  # the fields of a run record that the judge is shown

# From the config's file; a stored run that a person labelled; or an unlabelled run, frozen as labels were too few.
AnchorOrigin = Literal["file", "label", "sample"]


@dataclass(frozen=True, kw_only=True)
class Anchor:
    """A frozen run that the judge grades again and again, with its latest verdict."""

    agent: str
    question: str = JUDGE
    id: str  # the run's
    origin: AnchorOrigin
    label: Label | None
    task_id: str | None
    added_at: datetime
    digest: str
    verdict: Outcome | None = None
    reason: str = ""
    judge_version: str = ""
    judged_at: datetime | None = None

    @property
    def key(self) -> str:
        """The name under which the anchor is watched. It includes the digest, so an edited anchor is a new one."""
        return f"{self.digest} {self.id}"


@dataclass(frozen=True)
class AnchorRound:
    """The result of judging an agent's anchors once."""

    at: datetime
    judge_version: str
    calibration: Calibration  # against people's labels
    compared: int  # against the judge's own usual verdicts
    kept: int


def list_anchors(tx: Tx, agent: str, question: str = JUDGE) -> list[Anchor]:
    """Return an agent's anchors, oldest first."""
    query = (
        select(*(c[field.name] for field in fields(Anchor)))
        .where(_belongs_to(agent, question))
        .order_by(c.added_at, c.id)
    )
    return [Anchor(**row) for row in tx.execute(query).mappings()]


def list_agents(tx: Tx) -> set[str]:
    """Return the agents that have anchors."""
    return set(tx.scalars(select(c.agent).distinct()))


def read_records(tx: Tx, agent: str, question: str = JUDGE) -> dict[str, dict[str, Any]]:
    """Return each anchor's run record, by id."""
    return {
        row.id: RECORD.load(row.record)
        for row in tx.execute(select(c.id, c.record).where(_belongs_to(agent, question)))
    }


def save(tx: Tx, frozen: Sequence[tuple[Anchor, Mapping[str, Any]]]) -> None:
    """Store anchors, each with its run record, in place of any with the same id."""
    rows = {
        (anchor.agent, anchor.question, anchor.id): asdict(anchor) | {"record": RECORD.stamp(record)}
        for anchor, record in frozen
    }
    upsert(tx, anchors, list(rows.values()), replace=[column.name for column in c if not column.primary_key])


def relabel(tx: Tx, agent: str, run_id: str, label: Label, origin: AnchorOrigin, question: str = JUDGE) -> None:
    """Change an anchor's label and origin."""
    tx.execute(update(anchors).where(_belongs_to(agent, question), c.id == run_id).values(label=label, origin=origin))


def remove(tx: Tx, agent: str, ids: Collection[str], question: str = JUDGE) -> None:
    """Delete the agent's anchors with these ids."""
    if ids:
        tx.execute(
            delete(anchors).where(_belongs_to(agent, question), c.id == bindparam("gone")), [{"gone": id} for id in ids]
        )


def set_verdicts(tx: Tx, agent: str, grades: Mapping[str, Grade], at: datetime, question: str = JUDGE) -> None:
    """Store the judge's latest verdict on each of these anchors, by id."""
    rows = [
        {"which": run_id, "verdict": grade.outcome, "reason": grade.reason, "judge_version": grade.version}
        for run_id, grade in grades.items()
    ]
    if rows:
        tx.execute(
            update(anchors).where(_belongs_to(agent, question), c.id == bindparam("which")).values(judged_at=at), rows
        )


def add_round(tx: Tx, agent: str, round: AnchorRound, question: str = JUDGE) -> None:
    """Store the result of an anchor round."""
    values = asdict(round)
    tx.execute(insert(anchor_rounds).values(agent=agent, question=question, **values.pop("calibration"), **values))


def list_rounds(
    tx: Tx,
    agent: str,
    since: datetime | None = None,
    until: datetime | None = None,
    limit: int | None = None,
    question: str = JUDGE,
) -> list[AnchorRound]:
    """Return an agent's anchor rounds, oldest first. With a limit, return the newest ones."""
    r = anchor_rounds.c
    query = (
        select(anchor_rounds)
        .where(r.agent == agent, r.question == question)
        .order_by(r.at.desc(), r.pk.desc())
        .limit(limit)
    )
    if since is not None:
        query = query.where(r.at >= since)
    if until is not None:
        query = query.where(r.at < until)
    return [
        AnchorRound(
            row["at"],
            row["judge_version"],
            Calibration(*(row[field.name] for field in fields(Calibration))),
            row["compared"],
            row["kept"],
        )
        for row in reversed(tx.execute(query).mappings().all())
    ]


def _belongs_to(agent: str, question: str) -> ColumnElement[bool]:
    return and_(c.agent == agent, c.question == question)
