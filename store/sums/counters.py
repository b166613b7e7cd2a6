"""Counts since the installation began. They never fall, and imported history does not move them."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from sqlalchemy import select

from coalmine.core.grade import Grade
from coalmine.core.round_kinds import find_round_kind
from coalmine.core.run import AgentRun
from coalmine.store.database import Tx
from coalmine.store.sql import upsert
from coalmine.store.tables.rollups import counters

DURATION_BOUNDS = (0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 20.0, 30.0, 60.0, 120.0, 300.0, float("inf"))  # seconds


class CounterKey(NamedTuple):
    """What one counter counts. The agent and the source are empty where they do not apply."""

    agent: str
    source: str
    kind: str
    name: str


def add(tx: Tx, amounts: Mapping[CounterKey, float]) -> None:
    """Raise each counter by its amount."""
    # In order, so that two transactions cannot each wait for a row that the other holds.
    upsert(tx, counters, [{**key._asdict(), "value": amounts[key]} for key in sorted(amounts)], add=["value"])


def read(tx: Tx, kind: str | None = None) -> dict[CounterKey, float]:
    """Return the value of every counter, or of those of one kind."""
    query = select(*(counters.c[name] for name in CounterKey._fields), counters.c.value)
    if kind is not None:
        query = query.where(counters.c.kind == kind)
    return {CounterKey(*key): value for *key, value in tx.execute(query)}


def count_runs(tx: Tx, runs: Iterable[AgentRun]) -> None:
    """Count new runs by their status, their grades and their duration."""
    amounts: dict[CounterKey, float] = defaultdict(float)
    for run in runs:
        agent, source = str(run.agent), _name_source(run)
        amounts[CounterKey(agent, source, "runs", run.status)] += 1
        for name, grade in run.grades.items():
            amounts[make_grade_key(run, name, grade)] += 1
        if run.latency_ms is not None and run.status != "skipped":
            seconds = run.latency_ms / 1000
            bound = DURATION_BOUNDS[bisect_left(DURATION_BOUNDS, seconds)]
            amounts[CounterKey(agent, source, "duration", str(bound))] += 1
            amounts[CounterKey(agent, source, "duration", "sum")] += seconds
    add(tx, amounts)


def make_grade_key(run: AgentRun, grader: str, grade: Grade) -> CounterKey:
    """Return the key of the counter for this grade of a run."""
    return CounterKey(str(run.agent), _name_source(run), "grades", join_grade_name(grade.outcome, grader))


def join_grade_name(outcome: str, grader: str) -> str:
    """Return the stored name of the counter for one outcome of one grader, such as `pass truth`."""
    return f"{outcome} {grader}"


def split_grade_name(name: str) -> tuple[str, str]:
    """Return the outcome and the grader from a name that `join_grade_name` made. A grader's name may hold spaces."""
    outcome, _, grader = name.partition(" ")
    return outcome, grader


def _name_source(run: AgentRun) -> str:
    """Return the source that a run is counted under. Chosen cases would bias the rates of the canaries."""
    return "chosen" if find_round_kind(run.round_id) in ("chosen", "burst") else str(run.source)
