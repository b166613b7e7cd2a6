"""The inbox: each live run, verdict and score waits here from its arrival until it has been assessed.

Writers hold the agent's lock, so an agent's entries are numbered in the order in which they became visible. A reader
can therefore say what it saw by the highest number alone.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import orjson
from sqlalchemy import String, bindparam, delete, false, func, select, true, update

from coalmine.core.formats import Format
from coalmine.core.metrics import list_gains, read_late_values
from coalmine.core.run import AgentRun
from coalmine.store.database import Tx
from coalmine.store.sql import insert_rows, split_into_batches
from coalmine.store.tables.inbox import inbox
from coalmine.store.tables.runs import rounds

from .rounds import Round

c, r = inbox.c, rounds.c
THE_RUN = ""  # in place of a metric: all that a run has, except its verdict and scores
GRADER_VERSIONS = Format("grader versions", dict[str, str])

# These are asked for every round, and building a statement takes longer than running it.
_OF_ROUND = (
    c.agent == bindparam("of_agent"),
    c.is_late.in_([true(), false()]),  # so that the index serves
    c.source == bindparam("of_source"),
    c.round_id == bindparam("of_round"),
)
_LAST_NUMBER = select(func.max(c.pk)).where(c.agent == bindparam("of_agent"))
_GRADERS_OF_ROUND = select(c.graders.cast(String)).where(*_OF_ROUND, c.metric == THE_RUN).distinct()
_ASSESSED = select(r.source, r.id).where(
    r.agent == bindparam("agent"), r.source.in_(bindparam("sources")), r.id.in_(bindparam("ids")), r.assessed
)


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
    _add(tx, agent, [(after, list_gains(before, after)) for before, after in amended], {}, now)


def find_last_number(tx: Tx, agent: str) -> int:
    """Return the number of the agent's newest entry, or 0."""
    return tx.scalar(_LAST_NUMBER, {"of_agent": agent}) or 0


def list_grader_versions(tx: Tx, agent: str, source: str, round_id: str) -> list[Mapping[str, str]]:
    """Return each set of configured graders' versions under which runs of a round arrived."""
    found = tx.scalars(_GRADERS_OF_ROUND, {"of_agent": agent, "of_source": source, "of_round": round_id})
    return [GRADER_VERSIONS.load(orjson.loads(text)) for text in found]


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


def clear_rounds(tx: Tx, assessed: Sequence[Round], last_seen: int) -> None:
    """Remove the entries that these rounds' assessment saw. Those that came while it was being decided are now late."""
    if rows := [{"of_agent": each.agent, "of_source": each.source, "of_round": each.id} for each in assessed]:
        tx.execute(delete(inbox).where(*_OF_ROUND, c.pk <= last_seen), rows)
        tx.execute(update(inbox).where(*_OF_ROUND).values(is_late=True), rows)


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
            "agent": agent,
            "arrived_at": now,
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
    insert_rows(tx, inbox, rows)


def _find_assessed_rounds(tx: Tx, agent: str, wanted: set[tuple[Any, Any]]) -> set[tuple[str, str]]:
    sources, ids = sorted({source for source, _ in wanted}), sorted({round_id for _, round_id in wanted})
    asked = ({"agent": agent, "sources": sources, "ids": some} for some in split_into_batches(ids))
    return {(row.source, row.id) for values in asked for row in tx.execute(_ASSESSED, values)}
