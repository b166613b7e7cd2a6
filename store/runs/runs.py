"""Storing and finding runs. Rounds, roll-ups, counters and spending change in the same transaction."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cache
from itertools import islice
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Select, bindparam, select, tuple_, update

from coalmine.core.grade import Grade
from coalmine.core.run import AgentRun, Label
from coalmine.evals.failures.faults import has_failed
from coalmine.evals.stats.totals import Totals
from coalmine.store.database import Store, Tx
from coalmine.store.sql import insert_rows, lock_agent, split_into_batches
from coalmine.store.sums import counters, rollups, spending
from coalmine.store.tables.runs import run_contents, runs

from . import failure_kinds, inbox, model_versions, rounds
from .run_rows import extract_contents, extract_figures, extract_late_figures, rebuild_run

c = runs.c
BATCH = 1000
MOST_REMARKS = 50  # under one key
_HAS_ID = (c.agent == bindparam("agent"), c.id.in_(bindparam("ids")))
_KEYS = select(c.id, c.pk).where(*_HAS_ID)
_BY_ID = select(runs).where(*_HAS_ID).order_by(c.pk)
_VERSIONS = select(c.commit, c.served_model).where(c.agent == bindparam("agent"), c.source == bindparam("source"))
_RECENT_VERSIONS = _VERSIONS.order_by(c.started_at.desc()).limit(20)


def add(
    tx: Tx, batch: Sequence[AgentRun], closes_at: Callable[[AgentRun], datetime], origin: spending.Spender = "own"
) -> list[AgentRun]:
    """Store runs that have their agent, id, source, start and round, and return those that were new.

    `closes_at` says, from a round's newest run, when that round will be complete.
    """
    added = []
    for agent in sorted({str(run.agent) for run in batch}):
        lock_agent(tx, agent)
        for some in split_into_batches([run for run in batch if run.agent == agent], BATCH):
            added += _add_batch(tx, agent, some, closes_at, origin)
    return added


class Late(NamedTuple):
    """What may reach a run after it is stored."""

    grades: Mapping[str, Grade] = {}
    scores: Mapping[str, float] = {}
    label: Label | None = None
    remarks: Mapping[str, dict[str, Any]] = {}  # what came with scores: by a key of the metadata, and then by score

    def combine(self, later: "Late") -> "Late":
        """Return these values together with later ones, which take their place where both have one."""
        grades, scores = {**self.grades, **later.grades}, {**self.scores, **later.scores}
        return Late(grades, scores, later.label or self.label, _merge_remarks(self.remarks, later.remarks))

    def add_to(self, run: AgentRun) -> AgentRun:
        """Return the run with these late values. A pass or a fail, once given, stays; only `ungraded` is replaced."""
        settled = {name: grade for name, grade in run.grades.items() if grade.outcome != "ungraded"}
        grades = {**run.grades, **self.grades, **settled}
        scores = {**run.scores, **self.scores}
        metadata = _merge_remarks(run.metadata, self.remarks)
        return replace(run, grades=grades, scores=scores, label=self.label or run.label, metadata=metadata)


def _merge_remarks(earlier: Mapping[str, Any], later: Mapping[str, dict[str, Any]]) -> dict[str, Any]:
    merged = dict(earlier)
    for key, by_name in later.items():
        known = merged[key] if isinstance(merged.get(key), dict) else {}
        merged[key] = dict(islice((known | by_name).items(), MOST_REMARKS))
    return merged


def amend_all(tx: Tx, agent: str, late: Mapping[str, Late], now: datetime | None) -> list[AgentRun]:
    """Add late values to stored runs, by id, and correct the sums. Return the runs that were found.

    New verdicts and scores enter the inbox as arrived `now`. With None they are history, which is not assessed alone.
    """
    lock_agent(tx, agent)
    queries = (select_runs().where(c.agent == agent, c.id.in_(ids)) for ids in split_into_batches(list(late), BATCH))
    stored = [(row, rebuild_run(row)) for query in queries for row in tx.execute(query).mappings()]
    amended = [(row, before, late[row["id"]].add_to(before)) for row, before in stored]
    if changed := [(row, before, after) for row, before, after in amended if after != before]:
        figures = [{"run": row["pk"], **extract_late_figures(after)} for row, _, after in changed]
        contents = [{"pk": row["pk"], "contents": extract_contents(after)} for row, _, after in changed]
        tx.execute(update(runs).where(c.pk == bindparam("run")), figures)
        tx.execute(update(run_contents).where(run_contents.c.run == bindparam("pk")), contents)
        _give_kinds(tx, agent, {row["pk"]: run for row, was, run in changed if has_failed(run) and not has_failed(was)})
        versions = [row["model_version"] for row, _, _ in changed]
        _, befores, afters = zip(*changed, strict=True)
        rollups.apply(tx, zip(afters, versions, strict=True), without=zip(befores, versions, strict=True))
        rounds.revise(tx, befores, afters)
        if now:
            inbox.add_values(tx, agent, zip(befores, afters, strict=True), now)
        fresh = (
            counters.make_grade_key(after, name, grade)
            for row, before, after in changed
            for name, grade in after.grades.items()
            if grade != before.grades.get(name) and not row["imported"]
        )
        counters.add(tx, Counter(fresh))
    return [after for _, _, after in amended]


def remove_label(tx: Tx, agent: str, run_id: str) -> None:
    """Take a person's label off a run. No sum holds labels."""
    tx.execute(update(runs).where(c.agent == agent, c.id == run_id).values(label=None))


def sort_old_failures(tx: Tx, agent: str, source: str, limit: int) -> int:
    """Give kinds to the oldest of the failed runs that were stored before there were any. Return how many they were."""
    lock_agent(tx, agent)
    query = select_runs().where(c.agent == agent, c.source == source, c.failure_kind == failure_kinds.UNSORTED)
    rows = tx.execute(query.order_by(c.started_at).limit(limit)).mappings().all()
    _give_kinds(tx, agent, {row["pk"]: rebuild_run(row) for row in rows})
    return len(rows)


def select_runs(contents: bool = True) -> Select[Any]:
    """Return the start of any query for runs. `fetch` executes it."""
    return select(runs, run_contents.c.contents).outerjoin(run_contents) if contents else select(runs)


def fetch(tx: Tx, query: Select[Any], **parameters: Any) -> list[AgentRun]:
    """Execute a query that began with `select_runs`, and return its runs."""
    result = tx.execute(query, parameters)
    names = list(result.keys())
    return [rebuild_run(dict(zip(names, row, strict=True))) for row in result.all()]


def get(tx: Tx, agent: str, run_id: str) -> AgentRun | None:
    """Return the run with this id, if there is one."""
    return next(iter(fetch(tx, select_runs().where(c.agent == agent, c.id == run_id))), None)


def list_by_id(tx: Tx, agent: str, run_ids: Sequence[str]) -> list[AgentRun]:
    """Return the figures of the stored runs among these, without their contents."""
    return [run for ids in split_into_batches(run_ids, BATCH) for run in fetch(tx, _BY_ID, agent=agent, ids=ids)]


def find_known_ids(tx: Tx, agent: str, run_ids: Sequence[str]) -> set[str]:
    """Return those of these ids that are stored."""
    return set(_find_keys(tx, agent, run_ids))


def _find_keys(tx: Tx, agent: str, run_ids: Sequence[str]) -> dict[str, int]:
    """Return the key of each stored run among these, by its id."""
    found = (tx.execute(_KEYS, {"agent": agent, "ids": ids}).all() for ids in split_into_batches(run_ids, BATCH))
    return {run_id: key for rows in found for run_id, key in rows}


def list_of_round(tx: Tx, agent: str, source: str, round_id: str, *, contents: bool = False) -> list[AgentRun]:
    """Return a round's runs, in the order in which they were stored.

    Without `contents`, runs lack their input, calls, answer, error, metadata and the grades' reasons.
    """
    return fetch(tx, _select_round(contents), agent=agent, source=source, round_id=round_id)


@cache  # building the statement takes longer than running it
def _select_round(contents: bool) -> Select[Any]:
    own = (column == bindparam(column.name) for column in (c.agent, c.source, c.round_id))
    return select_runs(contents).where(*own).order_by(c.pk)


def list_newest(tx: Tx, agent: str, source: str, limit: int = 1, *, contents: bool = False) -> list[AgentRun]:
    """Return the agent's latest runs of this source, newest first."""
    query = select_runs(contents).where(c.agent == agent, c.source == source)
    return fetch(tx, query.order_by(c.started_at.desc()).limit(limit))


def find_newest_versions(tx: Tx, agent: str, source: str) -> tuple[str | None, str | None]:
    """Return the commit and the served model of the latest runs that name them. A failed run may not."""
    recent = tx.execute(_RECENT_VERSIONS, {"agent": agent, "source": source}).all()
    commit, model = (next((row[at] for row in recent if row[at]), None) for at in (0, 1))
    return commit, model


def scan(
    store: Store,
    agent: str,
    source: str,
    since: datetime | None = None,
    until: datetime | None = None,
    only: Iterable[ColumnElement[bool]] = (),
) -> Iterator[AgentRun]:
    """Yield every run, oldest first. It reads a batch at a time, since a long reader makes SQLite's log grow."""
    query = select_runs().where(c.agent == agent, c.source == source, *only).order_by(c.started_at, c.pk).limit(BATCH)
    if until is not None:
        query = query.where(c.started_at < until)
    next_batch = query if since is None else query.where(c.started_at >= since)
    while True:
        with store.read() as tx:
            rows = tx.execute(next_batch).mappings().all()
        yield from map(rebuild_run, rows)
        if len(rows) < BATCH:
            return
        last = rows[-1]
        next_batch = query.where(
            c.started_at >= last["started_at"], tuple_(c.started_at, c.pk) > (last["started_at"], last["pk"])
        )


def _add_batch(
    tx: Tx, agent: str, batch: Sequence[AgentRun], closes_at: Callable[[AgentRun], datetime], origin: spending.Spender
) -> list[AgentRun]:
    """Store those of one agent's runs that are new, and return them."""
    seen = find_known_ids(tx, agent, [str(run.id) for run in batch])
    new: list[AgentRun] = []
    for run in batch:
        if run.id not in seen:
            new.append(run)
        seen.add(str(run.id))
    if not new:
        return []
    imported = origin == "imported"
    versions = model_versions.name_versions(tx, agent, new)
    _insert(tx, agent, new, versions, imported)
    summands = list(map(rollups.Summand, new, versions, map(Totals.from_run, new)))
    rounds.extend(tx, summands, closes_at, imported)
    rollups.add(tx, summands)
    if origin != "charged":
        spending.charge_runs(tx, new, origin)
    if not imported:
        counters.count_runs(tx, new)
    return new


def _insert(tx: Tx, agent: str, new: Sequence[AgentRun], versions: Sequence[str], imported: bool) -> None:
    """Write each run's two rows."""
    rows = list(map(extract_figures, new))
    for row, version, kind in zip(rows, versions, failure_kinds.assign(tx, agent, new), strict=True):
        row.update(model_version=version, imported=imported, failure_kind=kind)
    insert_rows(tx, runs, rows)
    keys = _find_keys(tx, agent, [str(run.id) for run in new])
    texts = [{"run": keys[str(run.id)], "started_at": run.started_at, "contents": extract_contents(run)} for run in new]
    insert_rows(tx, run_contents, texts)


def _give_kinds(tx: Tx, agent: str, stored: Mapping[int, AgentRun]) -> None:
    """Work out the kinds of stored runs, by their keys, and save them."""
    kinds = failure_kinds.assign(tx, agent, list(stored.values()))
    if rows := [{"run": pk, "failure_kind": kind} for pk, kind in zip(stored, kinds, strict=True)]:
        tx.execute(update(runs).where(c.pk == bindparam("run")), rows)
