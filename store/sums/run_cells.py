"""Runs read in the shape of the sums, for the part of an hour that the hourly sums cannot give."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from sqlalchemy import BigInteger, ColumnElement, Select, case, cast, extract, func, literal, select

from coalmine.core.grade import JUDGE
from coalmine.core.metrics import METRICS, ROLLED_UP
from coalmine.evals.stats.totals import Tally, Totals
from coalmine.store.database import Tx
from coalmine.store.runs.run_rows import rebuild_run
from coalmine.store.runs.run_values import select_case_key, select_value
from coalmine.store.tables.runs import run_contents, runs

from .rollups import HOUR, list_tallies

c = runs.c


def select_seconds(time: ColumnElement[datetime]) -> ColumnElement[int]:
    """Return the expression for a time in whole seconds of Unix time."""
    return cast(func.floor(extract("epoch", time)), BigInteger)


def select_as_rollups(source: str) -> Select[Any]:
    """Return a query that gives each run as one row of the hourly roll-ups, with its `round_id` beside it."""
    seconds = select_seconds(c.started_at)
    commit, release = (func.nullif(column, "") for column in (c.commit, c.release))
    columns: dict[str, Any] = {
        "start": seconds - seconds % HOUR,
        "item": select_case_key(source),
        "case_hash": literal("") if source == "traffic" else func.coalesce(c.case_hash, ""),
        "version": func.coalesce(commit + " " + release, commit, release, ""),
        "model_version": c.model_version,
        "rerun": c.rerun,
        "first_at": seconds,
        "last_at": seconds,
        "round_id": c.round_id,
    }
    return select(*(column.label(name) for name, column in (columns | _select_totals()).items()))


def iterate_tallies(tx: Tx, span: list[ColumnElement[bool]], kind: str) -> Iterator[tuple[str, str, Tally]]:
    """Yield the name, the case key and the tally that each of these runs adds to the tallies of one kind."""
    if kind == "failure":
        query = select(c.failure_kind, func.count()).where(*span, c.failure_kind > 0, c.rerun.is_(False))
        yield from ((str(number), "", Tally(count)) for number, count in tx.execute(query.group_by(c.failure_kind)))
        return
    whole = select(runs, run_contents.c.contents).outerjoin(run_contents) if kind == "tool" else select(runs)
    for row in tx.execute(whole.where(*span)).mappings():
        for (own_kind, name, case_key), tally in list_tallies(rebuild_run(row)):
            if own_kind == kind:
                yield name, case_key, tally


def _select_totals() -> dict[str, Any]:
    """Return the expression for each field of a run's `Totals`."""
    counts = c.status != "skipped"
    fields: dict[str, Any] = {}
    for name, sums in ROLLED_UP.items():
        verdict = case((c.judge == "pass", 1.0), (c.judge == "fail", 0.0))
        value = case((counts, verdict if name == JUDGE else select_value(METRICS[name])))
        fields[sums.n] = case((value.is_(None), 0), else_=1)
        fields[sums.total] = func.coalesce(value, 0)
        if sums.squares:
            fields[sums.squares] = func.coalesce(value * value, 0)
    fields["skipped"] = case((counts, 0), else_=1)
    fields["judge_ungraded"] = case((counts & (c.judge == "ungraded"), 1), else_=0)
    return {name: fields[name] for name in Totals._fields}
