"""Storing and finding runs. Rounds, roll-ups, counters and spending change in the same transaction."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from sqlalchemy import Select, insert, select, tuple_, update

from ..evals.grade import Grade
from ..evals.run import AgentRun, Label
from . import counters, model_versions, rollups, rounds, spending
from .database import Store, Tx
from .run_rows import contents_of, figures_of, run_from
from .sql import lock_agent
from .tables.runs import run_contents, runs

c = runs.c
BATCH = 1000


def add(
    tx: Tx, batch: Sequence[AgentRun], closes_at: Callable[[AgentRun], datetime], origin: spending.Origin = "own"
) -> list[AgentRun]:
    """Store runs that have their agent, id, source, start and round, and return those that were new.

    Of a run that is already there, only late scores and a label are taken. `closes_at` says, from a round's newest
    run, when that round will be complete.
    """
    added = []
    for agent in sorted({str(run.agent) for run in batch}):
        lock_agent(tx, agent)
        own = [run for run in batch if run.agent == agent]
        for start in range(0, len(own), BATCH):
            added += _add(tx, agent, own[start : start + BATCH], closes_at, origin)
    return added


def amend(
    tx: Tx,
    agent: str,
    run_id: str,
    *,
    grades: Mapping[str, Grade] | None = None,
    scores: Mapping[str, float] | None = None,
    label: Label | None = None,
) -> AgentRun | None:
    """Add what came late to a stored run. A grader's verdict, once given, stands; only `ungraded` is replaced."""
    lock_agent(tx, agent)
    row = tx.execute(select_runs().where(c.agent == agent, c.id == run_id)).mappings().first()
    if row is None:
        return None
    before = run_from(row)
    settled = {name for name, grade in before.grades.items() if grade.outcome != "ungraded"}
    fresh = {name: grade for name, grade in (grades or {}).items() if name not in settled}
    after = replace(
        before,
        grades={**before.grades, **fresh},
        scores={**before.scores, **(scores or {})},
        label=label or before.label,
    )
    if after == before:
        return before
    tx.execute(update(runs).where(c.pk == row["pk"]), figures_of(after))
    tx.execute(update(run_contents).where(run_contents.c.run == row["pk"]), {"contents": contents_of(after)})
    rollups.apply(tx, [(replace(before, tool_calls=()), row["model_version"])], -1)
    rollups.apply(tx, [(replace(after, tool_calls=()), row["model_version"])])
    rounds.revise(tx, before, after)
    if not row["imported"]:
        counters.add(tx, {counters.grade_key(after, name, grade): 1 for name, grade in fresh.items()})
    return after


def select_runs(contents: bool = True) -> Select[Any]:
    """The start of any query for runs; `fetch` runs it."""
    return select(runs, run_contents.c.contents).outerjoin(run_contents) if contents else select(runs)


def fetch(tx: Tx, query: Select[Any]) -> list[AgentRun]:
    return [run_from(row) for row in tx.execute(query).mappings()]


def get(tx: Tx, agent: str, run_id: str) -> AgentRun | None:
    return next(iter(fetch(tx, select_runs().where(c.agent == agent, c.id == run_id))), None)


def of_round(tx: Tx, agent: str, source: str, round_id: str, *, contents: bool = False) -> list[AgentRun]:
    """Without `contents`, runs lack their input, calls, answer, error, metadata and the grades' reasons."""
    query = select_runs(contents).where(c.agent == agent, c.source == source, c.round_id == round_id)
    return fetch(tx, query.order_by(c.pk))


def newest(tx: Tx, agent: str, source: str, limit: int = 1, *, contents: bool = False) -> list[AgentRun]:
    query = select_runs(contents).where(c.agent == agent, c.source == source)
    return fetch(tx, query.order_by(c.started_at.desc()).limit(limit))


def scan(
    store: Store, agent: str, source: str, since: datetime | None = None, until: datetime | None = None
) -> Iterator[AgentRun]:
    """Every run, oldest first. A page at a time, since a long reader makes SQLite's log grow."""
    query = select_runs().where(c.agent == agent, c.source == source).order_by(c.started_at, c.pk).limit(BATCH)
    if until is not None:
        query = query.where(c.started_at < until)
    page = query if since is None else query.where(c.started_at >= since)
    while True:
        with store.read() as tx:
            rows = tx.execute(page).mappings().all()
        yield from map(run_from, rows)
        if len(rows) < BATCH:
            return
        last = rows[-1]
        page = query.where(
            c.started_at >= last["started_at"], tuple_(c.started_at, c.pk) > (last["started_at"], last["pk"])
        )


def _add(
    tx: Tx, agent: str, batch: Sequence[AgentRun], closes_at: Callable[[AgentRun], datetime], origin: spending.Origin
) -> list[AgentRun]:
    seen = set(tx.scalars(select(c.id).where(c.agent == agent, c.id.in_([run.id for run in batch]))))
    new, again = [], []
    for run in batch:
        (again if run.id in seen else new).append(run)
        seen.add(run.id)
    if new:
        imported = origin == "imported"
        versioned = list(zip(new, model_versions.names_for(tx, agent, new), strict=True))
        rows = [figures_of(run) | {"model_version": name, "imported": imported} for run, name in versioned]
        keys = {run_id: pk for run_id, pk in tx.execute(insert(runs).returning(c.id, c.pk), rows)}
        tx.execute(insert(run_contents), [{"run": keys[run.id], "contents": contents_of(run)} for run in new])
        rounds.extend(tx, new, closes_at, imported)
        rollups.apply(tx, versioned)
        spending.add(
            tx,
            (
                spending.Charge(agent, "agent", run.started_at, run.cost_usd, origin)
                for run in new
                if run.started_at and (run.status != "skipped" or run.cost_usd)
            ),
        )
        if not imported:
            counters.count_runs(tx, new)
    for run in again:
        if run.scores or run.label:
            amend(tx, agent, str(run.id), scores=run.scores, label=run.label)
    return new
