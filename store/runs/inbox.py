"""The inbox: each live run, verdict and score waits here from its arrival until it has been assessed.

Writers hold the agent's lock, so an agent's entries are numbered in the order in which they became visible. A reader
can therefore say what it saw by the highest number alone.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import orjson
from sqlalchemy import ColumnElement, String, bindparam, delete, func, insert, select, update

from coalmine.core.formats import Format
from coalmine.core.metrics import read_late_values
from coalmine.core.run import AgentRun
from coalmine.store.database import Tx
from coalmine.store.sql import split_into_batches
from coalmine.store.tables.inbox import inbox
from coalmine.store.tables.runs import rounds

c = inbox.c
THE_RUN = ""  # in place of a metric: all that a run has, except its verdict and scores
GRADER_VERSIONS = Format("grader versions", dict[str, str])


class LateEntry(NamedTuple):
    """A run, verdict or score that came after its round was assessed."""

    pk: int
    source: str
    run_id: str
    metric: str
    graders: Mapping[str, str] | None
    ended_at: datetime
    arrived_at: datetime


def add_runs(tx: Tx, agent: str, runs: Sequence[AgentRun], graders: Mapping[str, str], now: datetime) -> None:
    """Enter new runs, with the verdicts and scores that they came with. `graders` are the versions that graded them."""
    _add(tx, agent, [(run, [THE_RUN, *read_late_values(run)]) for run in runs], graders, now)


def add_values(tx: Tx, agent: str, amended: Iterable[tuple[AgentRun, AgentRun]], now: datetime) -> None:
    """Enter the verdicts and scores that runs have gained. Each run is given as it was and as it is."""
    gains = []
    for before, after in amended:
        known = read_late_values(before)
        gains.append((after, [name for name, value in read_late_values(after).items() if known.get(name) != value]))
    _add(tx, agent, gains, {}, now)


def find_last_number(tx: Tx, agent: str) -> int:
    """Return the number of the agent's newest entry, or 0."""
    return tx.scalar(select(func.max(c.pk)).where(c.agent == agent)) or 0


def list_grader_versions(tx: Tx, agent: str, source: str, round_id: str) -> list[Mapping[str, str]]:
    """Return each set of configured graders' versions under which runs of a round arrived."""
    query = select(c.graders.cast(String)).where(*_of_round(agent, source, round_id), c.metric == THE_RUN).distinct()
    return [GRADER_VERSIONS.load(orjson.loads(text)) for text in tx.scalars(query)]


def list_late(tx: Tx, agent: str, limit: int) -> list[LateEntry]:
    """Return the agent's late entries, in the order of their arrival."""
    query = select(*(c[name] for name in LateEntry._fields)).where(c.agent == agent, c.is_late.is_(True))
    entries = map(LateEntry._make, tx.execute(query.order_by(c.pk).limit(limit)))
    return [
        each if each.graders is None else each._replace(graders=GRADER_VERSIONS.load(each.graders)) for each in entries
    ]


def list_agents_with_late(tx: Tx, agents: Collection[str]) -> list[str]:
    """Return those of these agents that have a late entry."""
    return sorted(tx.scalars(select(c.agent).where(c.agent.in_(agents), c.is_late.is_(True)).distinct()))


def clear_round(tx: Tx, agent: str, source: str, round_id: str, last_seen: int) -> None:
    """Remove the entries that a round's assessment saw. Those that came while it was being decided are now late."""
    own = _of_round(agent, source, round_id)
    tx.execute(delete(inbox).where(*own, c.pk <= last_seen))
    tx.execute(update(inbox).where(*own).values(is_late=True))


def remove(tx: Tx, entries: Sequence[LateEntry]) -> None:
    """Remove late entries that have been assessed."""
    if entries:
        tx.execute(delete(inbox).where(c.pk == bindparam("gone")), [{"gone": entry.pk} for entry in entries])


def count_waiting(tx: Tx, *agents: str) -> int:
    """Return how many of these agents' runs, verdicts and scores wait."""
    return tx.execute(select(func.count()).where(c.agent.in_(agents))).scalar_one()


def find_oldest_late(tx: Tx, agent: str) -> datetime | None:
    """Return when the late entry that has waited longest arrived."""
    oldest: datetime | None = tx.scalar(select(func.min(c.arrived_at)).where(c.agent == agent, c.is_late.is_(True)))
    return oldest


def list_agents(tx: Tx) -> set[str]:
    """Return the agents that have entries."""
    return set(tx.scalars(select(c.agent).distinct()))


def expire(tx: Tx, agent: str, arrived_by: datetime) -> int:
    """Remove the agent's entries that are this old, and return how many."""
    return tx.execute(delete(inbox).where(c.agent == agent, c.arrived_at <= arrived_by)).rowcount


def _add(
    tx: Tx, agent: str, gains: Sequence[tuple[AgentRun, list[str]]], graders: Mapping[str, str], now: datetime
) -> None:
    # No watch reads the gate's runs.
    gains = [(run, metrics) for run, metrics in gains if metrics and run.source != "gate"]
    if not gains:
        return
    assessed = _find_assessed_rounds(tx, agent, {(run.source, run.round_id) for run, _ in gains})
    versions = GRADER_VERSIONS.stamp(graders)
    rows = [
        {
            "is_late": (run.source, run.round_id) in assessed,
            "source": run.source,
            "round_id": run.round_id,
            "run_id": run.id,
            "metric": metric,
            "graders": versions if metric == THE_RUN else None,
            "ended_at": min(now, (run.started_at or now) + timedelta(milliseconds=run.latency_ms or 0)),
        }
        for run, metrics in gains
        for metric in metrics
    ]
    tx.execute(insert(inbox).values(agent=agent, arrived_at=now), rows)


def _find_assessed_rounds(tx: Tx, agent: str, wanted: set[tuple[Any, Any]]) -> set[tuple[str, str]]:
    r = rounds.c
    query = select(r.source, r.id).where(r.agent == agent, r.source.in_({source for source, _ in wanted}), r.assessed)
    ids = sorted({round_id for _, round_id in wanted})
    return {(row.source, row.id) for some in split_into_batches(ids) for row in tx.execute(query.where(r.id.in_(some)))}


def _of_round(agent: str, source: str, round_id: str) -> list[ColumnElement[bool]]:
    # Both values of `is_late` are listed so that the index serves.
    return [c.agent == agent, c.is_late.in_([False, True]), c.source == source, c.round_id == round_id]
