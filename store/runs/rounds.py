"""Rounds: one pass over an agent's cases, or one schedule interval of its traffic."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Select, String, bindparam, column, select, update, values

from coalmine.core.run import AgentRun, Source
from coalmine.evals.stats.totals import Totals
from coalmine.store.database import Tx
from coalmine.store.sql import upsert
from coalmine.store.sums.rollups import Summand
from coalmine.store.tables.runs import rounds

c = rounds.c
# These are asked for every agent again and again, and building a statement takes longer than running it.
_OWN = select(rounds).where(c.agent == bindparam("agent"))
_UNASSESSED = _OWN.where(c.assessed.is_(False)).order_by(c.started_at, c.pk).limit(bindparam("limit"))
_DUE = _UNASSESSED.where(c.closes_at <= bindparam("now"))
_OF_SOURCE = _OWN.where(c.source == bindparam("source"))
_BY_ID = _OF_SOURCE.where(c.id == bindparam("id"))
_LATEST = _OF_SOURCE.where(c.rerun.is_(False)).order_by(c.started_at.desc(), c.pk.desc()).limit(1)
_LATEST_CLOSED = _LATEST.where(c.closes_at <= bindparam("closed_by"))


@dataclass(frozen=True)
class Round:
    """One stored round, with the sums over its runs."""

    agent: str
    source: Source
    id: str
    started_at: datetime  # of its first run
    ended_at: datetime  # of its last run
    closes_at: datetime  # from then on no more runs are expected
    rerun: bool
    imported: bool
    assessed: bool
    totals: Totals


def list_due(tx: Tx, agent: str, now: datetime, limit: int = 500) -> list[Round]:
    """Return the closed canary and traffic rounds that have not been assessed, oldest first."""
    return _read(tx, _DUE, agent=agent, now=now, limit=limit)


def list_agents_with_due(tx: Tx, agents: Collection[str], now: datetime) -> list[str]:
    """Return those of these agents that have a round which is due to be assessed."""
    query = select(c.agent).where(c.agent.in_(agents), c.assessed.is_(False), c.closes_at <= now)
    return sorted(tx.scalars(query.distinct()))


def has_open(tx: Tx, agent: str, source: str, now: datetime) -> bool:
    """Say whether a live round of this source, which is no re-run, is still to close."""
    query = select(c.pk).where(c.agent == agent, c.assessed.is_(False), c.closes_at > now)
    # With the source in an expression, the index of unassessed rounds is the one that serves.
    return tx.scalar(query.where(c.source + "" == source, ~c.imported, ~c.rerun).limit(1)) is not None


def list_between(
    tx: Tx, agent: str, source: str, since: datetime | None = None, until: datetime | None = None
) -> list[Round]:
    """Return the rounds that began in this span, oldest first, open ones and re-runs included."""
    query = select(rounds).where(c.agent == agent, c.source == source)
    if since is not None:
        query = query.where(c.started_at >= since)
    if until is not None:
        query = query.where(c.started_at < until)
    return _read(tx, query.order_by(c.started_at, c.pk))


def find_latest(tx: Tx, agent: str, source: str, closed_by: datetime | None = None) -> Round | None:
    """Return the newest round that is not a re-run. A re-run may hold just the cases that were failing."""
    query = _LATEST if closed_by is None else _LATEST_CLOSED
    return next(iter(_read(tx, query, agent=agent, source=source, closed_by=closed_by)), None)


def index_latest(tx: Tx, agents: Collection[str], closed_by: datetime | None = None) -> dict[tuple[str, str], Round]:
    """Return what `find_latest` does for these agents' canaries and traffic, by agent and source, in one query."""
    pairs = [(agent, source) for agent in agents for source in ("canary", "traffic")]
    wanted = values(column("agent", String), column("source", String)).data(pairs).cte("wanted")
    own = rounds.alias().c
    newest = select(own.pk).where(own.agent == wanted.c.agent, own.source == wanted.c.source, own.rerun.is_(False))
    if closed_by is not None:
        newest = newest.where(own.closes_at <= closed_by)
    key = newest.order_by(own.started_at.desc(), own.pk.desc()).limit(1).scalar_subquery()
    found = _read(tx, select(rounds).where(c.pk.in_(select(key).select_from(wanted))))
    return {(round.agent, round.source): round for round in found}


def get(tx: Tx, agent: str, source: str, round_id: str) -> Round | None:
    """Return the round with this id, if there is one."""
    return next(iter(_read(tx, _BY_ID, agent=agent, source=source, id=round_id)), None)


def list_sources(tx: Tx) -> list[tuple[str, Source]]:
    """Return each agent and source that has runs."""
    return [
        (row.agent, row.source) for row in tx.execute(select(c.agent, c.source).distinct().order_by(c.agent, c.source))
    ]


def mark_assessed(tx: Tx, *assessed: Round) -> None:
    """Record that these rounds have been assessed."""
    own = (c[name] == bindparam(f"own_{name}") for name in ("agent", "source", "id"))
    if rows := [{"own_agent": each.agent, "own_source": each.source, "own_id": each.id} for each in assessed]:
        tx.execute(update(rounds).where(*own).values(assessed=True), rows)


def unmark_assessed(tx: Tx, agent: str, source: str) -> None:
    """Make every round due again, for a replay."""
    tx.execute(update(rounds).where(c.agent == agent, c.source == source).values(assessed=False))


def close(tx: Tx, agent: str, source: str, round_id: str, now: datetime) -> None:
    """Close a round now, so that it is due to be assessed."""
    tx.execute(update(rounds).where(c.agent == agent, c.source == source, c.id == round_id).values(closes_at=now))


def close_imported(tx: Tx, agent: str, now: datetime) -> None:
    """Close all of the agent's imported rounds that have not been assessed."""
    tx.execute(update(rounds).where(c.agent == agent, c.assessed.is_(False), c.imported).values(closes_at=now))


def extend(tx: Tx, runs: Iterable[Summand], closes_at: Callable[[AgentRun], datetime], imported: bool) -> None:
    """Count new runs into their rounds, which begin with their first run."""
    members: dict[tuple[Any, ...], list[Summand]] = defaultdict(list)
    for each in runs:
        members[each.run.agent, each.run.source, each.run.round_id].append(each)
    rows = [_build_row(group, closes_at(group[-1].run), imported) for group in members.values()]
    key = ["agent", "source", "id"]
    upsert(tx, rounds, rows, key=key, add=Totals._fields, lowest=["started_at"], highest=["ended_at", "closes_at"])


def revise(tx: Tx, before: Iterable[AgentRun], after: Iterable[AgentRun]) -> None:
    """Correct the sums of rounds for stored runs that have changed from `before` to `after`."""
    differences: dict[tuple[Any, ...], list[Totals]] = defaultdict(list)
    for old, new in zip(before, after, strict=True):
        differences[new.agent, new.source, new.round_id] += [Totals.from_run(new), Totals.from_run(old).negate()]
    for (agent, source, round_id), parts in differences.items():
        if changes := {name: c[name] + step for name, step in Totals.sum(parts)._asdict().items() if step}:
            tx.execute(update(rounds).where(c.agent == agent, c.source == source, c.id == round_id).values(changes))


def _build_row(members: Sequence[Summand], closes_at: datetime, imported: bool) -> dict[str, Any]:
    runs = [each.run for each in members]
    first = runs[0]
    spans = [(run.started_at, timedelta(milliseconds=run.latency_ms or 0)) for run in runs if run.started_at]
    return {
        "agent": first.agent,
        "source": first.source,
        "id": first.round_id,
        "started_at": min(start for start, _ in spans),
        "ended_at": max(start + length for start, length in spans),
        "closes_at": closes_at,
        "rerun": first.rerun,
        "imported": imported,
        "assessed": first.source == "gate",  # gate runs never enter the baseline
        **Totals.sum(each.totals for each in members)._asdict(),
    }


def _read(tx: Tx, query: Select[Any], **parameters: Any) -> list[Round]:
    own = [name for name in Round.__dataclass_fields__ if name != "totals"]
    return [
        Round(**{name: row[name] for name in own}, totals=Totals(*(row[name] for name in Totals._fields)))
        for row in tx.execute(query, parameters).mappings()
    ]
