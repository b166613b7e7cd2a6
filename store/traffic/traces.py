"""The pieces of traces, from their arrival until a while after they were assembled."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from functools import cache
from typing import Any, NamedTuple

import orjson
from sqlalchemy import Select, bindparam, case, delete, func, select, update

from coalmine.core.formats import Format
from coalmine.store.database import Tx
from coalmine.store.sql import hash_to_number, insert_rows, split_into_batches, upsert
from coalmine.store.tables.traffic import trace_links, trace_parts, traces

c = traces.c
# A stored part is this as one line, and then a line for each piece, in the format that `traces/pieces.py` gives it.
PIECE_IDS = Format("piece ids", list[str])


class Trace(NamedTuple):
    """One stored trace, without its pieces. `TraceRow` explains the fields."""

    pk: int
    id: str
    heard_at: datetime
    due_at: datetime | None
    has_ended: bool
    is_lone: bool
    pieces: int
    size: int
    assembled: int
    runs: int


class Part(NamedTuple):
    """What one request adds to a trace."""

    pieces: Sequence[tuple[str, bytes]]  # an id, and JSON on one line
    size: int
    links: Collection[str]
    is_lone: bool
    has_ended: bool
    due_at: datetime


# The statements of every request and batch are built once, since that takes longer than running them.
_TRACES = select(*(c[name] for name in Trace._fields))
_BY_ID = _TRACES.where(c.agent == bindparam("agent"), c.id.in_(bindparam("ids")))
_IS_DUE = c.due_at <= bindparam("now")
_DUE = _TRACES.where(c.agent == bindparam("agent"), _IS_DUE).order_by(c.due_at).limit(bindparam("limit"))
_PARTS = select(trace_parts.c.trace, trace_parts.c.pieces).where(trace_parts.c.trace.in_(bindparam("keys")))
_SAVE = (
    update(traces)
    .where(c.pk == bindparam("key"))
    .values(due_at=case((c.pieces == bindparam("read"), bindparam("due", type_=c.due_at.type)), else_=c.due_at))
)


def find_known(tx: Tx, agent: str, ids: Sequence[str]) -> dict[str, Trace]:
    """Return the stored traces that have one of these ids, by id."""
    found = (_read(tx, _BY_ID, agent=agent, ids=some) for some in split_into_batches(ids))
    return {trace.id: trace for some in found for trace in some}


def add(tx: Tx, agent: str, parts: Mapping[str, Part], now: datetime) -> None:
    """Add each part to the trace of that id, which is then due again."""
    if not parts:
        return
    rows = [
        {"agent": agent, "id": trace_id, "heard_at": now, "due_at": part.due_at, "has_ended": part.has_ended}
        | {"is_lone": part.is_lone, "pieces": len(part.pieces), "size": part.size, "assembled": 0, "runs": 0}
        for trace_id, part in parts.items()
    ]
    changes = ("heard_at", "due_at", "has_ended", "is_lone")
    upsert(tx, traces, rows, key=["agent", "id"], replace=changes, add=["pieces", "size"])
    stored = {trace.pk: parts[trace.id] for trace in find_known(tx, agent, list(parts)).values()}
    insert_rows(tx, trace_parts, [{"trace": pk, "pieces": _join_pieces(part.pieces)} for pk, part in stored.items()])
    links = [
        {"trace": pk, "link": hash_to_number(agent, link), "is_lone": part.is_lone}
        for pk, part in stored.items()
        for link in part.links
    ]
    insert_rows(tx, trace_links, links, skip_taken=True)
    for some in split_into_batches([pk for pk, part in stored.items() if part.is_lone]):  # its logs may have come first
        tx.execute(update(trace_links).where(trace_links.c.trace.in_(some)).values(is_lone=True))


def list_due(tx: Tx, agent: str, now: datetime, limit: int) -> list[Trace]:
    """Return the traces that are due to be assembled, the longest due first."""
    return _read(tx, _DUE, agent=agent, now=now, limit=limit)


def has_more_due_than(tx: Tx, agents: Collection[str], now: datetime, limit: int) -> bool:
    """Say whether these agents together have more than `limit` traces that are due."""
    return tx.scalar(select(c.pk).where(c.agent.in_(agents), c.due_at <= now).offset(limit).limit(1)) is not None


def list_agents_with_due(tx: Tx, agents: Collection[str], now: datetime) -> list[str]:
    """Return those of these agents that have a trace which is due."""
    return sorted(tx.scalars(select(c.agent).where(c.agent.in_(agents), c.due_at <= now).distinct()))


def find_oldest_due_time(tx: Tx, agent: str) -> datetime | None:
    """Return the earliest time at which one of the agent's waiting traces is due."""
    oldest: datetime | None = tx.scalar(select(func.min(c.due_at)).where(c.agent == agent))
    return oldest


def count_waiting(tx: Tx, *agents: str) -> int:
    """Count these agents' traces that are still to be assembled."""
    return tx.execute(select(func.count()).where(c.agent.in_(agents), c.due_at.is_not(None))).scalar_one()


def list_linked(tx: Tx, these: Collection[Trace], limit: int) -> list[Trace]:
    """Return the traces that share a call or response id with one of these, where either side is a lone call.

    Those that arrived nearest to these come first.
    """
    keys = [trace.pk for trace in these]
    return _read(tx, _select_linked(), keys=keys, first=min(keys), limit=limit)


@cache
def _select_linked() -> Select[Any]:
    own = select(trace_links.c.link).where(trace_links.c.trace.in_(bindparam("keys")))
    other = trace_links.alias().c
    lone = select(other.trace).where(other.is_lone.is_(True), other.link.in_(own))
    around = select(other.trace).where(other.is_lone.is_(False), other.link.in_(own.where(trace_links.c.is_lone)))
    nearness = func.abs(c.pk - bindparam("first"))
    return _TRACES.where(c.pk.in_(lone.union(around))).order_by(nearness).limit(bindparam("limit"))


def find_id_by_link(tx: Tx, agents: Collection[str], link: str) -> str | None:
    """Return the id of the newest trace that has this call or response id."""
    is_linked = trace_links.c.link.in_([hash_to_number(agent, link) for agent in agents])
    # Both values of `is_lone` are named, so that the index on links is used.
    owners = select(trace_links.c.trace).where(trace_links.c.is_lone.in_([True, False]), is_linked)
    found: str | None = tx.scalar(select(c.id).where(c.pk.in_(owners)).order_by(c.pk.desc()).limit(1))
    return found


def read_pieces(tx: Tx, these: Iterable[Trace]) -> list[tuple[str, str, bytes]]:
    """Return the pieces of these traces, each as its trace's id, its own id and its JSON."""
    ids = {trace.pk: trace.id for trace in these}
    found = []
    for pk, joined in tx.execute(_PARTS, {"keys": list(ids)}):
        head, *payloads = joined.split(b"\n")
        found += [(ids[pk], *piece) for piece in zip(PIECE_IDS.upgrade(orjson.loads(head)), payloads, strict=True)]
    return found


def save(tx: Tx, these: Sequence[Trace]) -> None:
    """Write their `due_at`, `assembled` and `runs`. One that has grown since it was read stays due."""
    if not these:
        return
    rows = [
        {"key": trace.pk, "read": trace.pieces, "due": trace.due_at, "assembled": trace.assembled, "runs": trace.runs}
        for trace in these
    ]
    tx.execute(_SAVE, rows)


def list_agents(tx: Tx) -> set[str]:
    """Return the agents that have stored traces."""
    return set(tx.scalars(select(c.agent).distinct()))


def forget(tx: Tx, agent: str, heard_by: datetime, limit: int, *, waiting_too: bool = False) -> int:
    """Remove assembled traces that have been quiet since then, and return how many."""
    query = select(c.pk).where(c.agent == agent, c.heard_at <= heard_by).limit(limit)
    old = list(tx.scalars(query if waiting_too else query.where(c.due_at.is_(None))))
    for column in (trace_parts.c.trace, trace_links.c.trace, c.pk):
        tx.execute(delete(column.table).where(column.in_(old)))
    return len(old)


def _read(tx: Tx, query: Select[Any], **parameters: Any) -> list[Trace]:
    return list(map(Trace._make, tx.execute(query, parameters).all()))


def _join_pieces(pieces: Sequence[tuple[str, bytes]]) -> bytes:
    ids, payloads = zip(*pieces, strict=True)
    return b"\n".join([orjson.dumps(PIECE_IDS.stamp(ids)), *payloads])
