"""Writing the hourly and daily sums. `trends` reads them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain
from math import ceil, log
from typing import Any, NamedTuple

from coalmine.core.grade import JUDGE_REVIEW
from coalmine.core.run import AgentRun
from coalmine.evals.stats.totals import Tally, Totals
from coalmine.store.database import Tx
from coalmine.store.sql import hash_to_number, upsert
from coalmine.store.tables.rollups import rollups, tallies

HOUR, DAY = 3600, 86400
LATENCY_RATIO = 1.1  # bucket k holds latencies up to LATENCY_RATIO ** k milliseconds
MOST_TALLIES_HELD = 10_000  # in memory; senders choose the names, so there may be any number

CELL = ("agent", "source", "seconds", "start")
ROLLUP_LABELS = ("item", "case_hash", "version", "model_version", "rerun")
TALLY_LABELS = ("kind", "name", "item")

CellKey = tuple[Any, ...]

_hash_labels = lru_cache(maxsize=4096)(hash_to_number)  # the same few come back in every hour
_ONE = Tally(1)
_BY_OUTCOME = {"pass": Tally(n=1, hits=1), "fail": Tally(n=1), "ungraded": Tally(missing=1)}
_UNTIMED = {False: Tally(n=1, missing=1), True: Tally(n=1, hits=1, missing=1)}  # by whether the call failed


class Summand(NamedTuple):
    """A run, as it enters the sums or leaves them."""

    run: AgentRun
    model_version: str
    totals: Totals  # the run's own
    is_removed: bool = False


def apply(tx: Tx, runs: Iterable[tuple[AgentRun, str]], without: Iterable[tuple[AgentRun, str]] = ()) -> None:
    """Add runs, each with its model version, to the sums, and take out those in `without`."""
    added = (Summand(run, version, Totals.from_run(run)) for run, version in runs)
    removed = (Summand(run, version, Totals.from_run(run).negate(), is_removed=True) for run, version in without)
    add(tx, chain(added, removed))


def add(tx: Tx, summands: Iterable[Summand]) -> None:
    """Add these to the sums of their hours and days."""
    totals: dict[CellKey, list[tuple[Totals, float]]] = defaultdict(list)  # each with its run's time
    counts: dict[CellKey, list[Tally]] = defaultdict(list)
    for run, model_version, own_totals, is_removed in summands:
        assert run.started_at is not None
        at = run.started_at.timestamp()
        hour, day = _find_cells(run, at)
        case_hash = "" if run.source == "traffic" else run.case_hash or ""
        labels = (run.case_key, case_hash, run.version or "", model_version, run.rerun)
        totals[hour + labels].append((own_totals, at))
        totals[day + labels].append((own_totals, at))
        for names, tally in list_tallies(run):
            signed = tally.negate() if is_removed else tally
            counts[hour + names].append(signed)
            counts[day + names].append(signed)
            if len(counts) >= MOST_TALLIES_HELD:
                _add_tallies(tx, counts)
                counts.clear()
    rows = []
    for key, timed in totals.items():
        parts, times = zip(*timed, strict=True)
        rows.append(_build_row(key, ROLLUP_LABELS, parts) | {"first_at": min(times), "last_at": max(times)})
    upsert(tx, rollups, rows, add=Totals._fields, lowest=["first_at"], highest=["last_at"])
    _add_tallies(tx, counts)


def count_failures(tx: Tx, failed: Iterable[tuple[AgentRun, int]]) -> None:
    """Add failed runs, each with the number of its kind, to the tallies."""
    counts: dict[CellKey, list[Tally]] = defaultdict(list)
    for run, number in failed:
        if run.started_at and not run.rerun:
            for cell in _find_cells(run, run.started_at.timestamp()):
                counts[*cell, "failure", str(number), ""].append(_ONE)
    _add_tallies(tx, counts)


def _find_cells(run: AgentRun, at: float) -> tuple[CellKey, CellKey]:
    """Return the values of `CELL` for the hour and the day in which a run began."""
    return (run.agent, run.source, HOUR, int(at) // HOUR * HOUR), (run.agent, run.source, DAY, int(at) // DAY * DAY)


def _add_tallies(tx: Tx, counts: dict[CellKey, list[Tally]]) -> None:
    rows = [_build_row(key, TALLY_LABELS, parts) for key, parts in counts.items()]
    upsert(tx, tallies, [row for row in rows if any(row[name] for name in Tally._fields)], add=Tally._fields)


def list_tallies(run: AgentRun) -> Iterator[tuple[CellKey, Tally]]:
    """Yield what a run adds to the tallies, each with its values of `TALLY_LABELS`."""
    if run.status == "skipped" or run.rerun:
        return
    for name, grade in run.grades.items():
        if name != JUDGE_REVIEW:
            yield ("grader", name, ""), _BY_OUTCOME[grade.outcome]
    for name, score in run.scores.items():
        yield ("score", name, run.case_key), Tally(1, score)
    for call in run.tool_calls:
        latency, failed = call.latency_ms, bool(call.error)
        tally = _UNTIMED[failed] if latency is None else Tally(1, int(failed), 0, latency, latency**2)
        yield ("tool", call.name, ""), tally
    if run.latency_ms is not None:
        bucket = ceil(log(max(run.latency_ms, 1), LATENCY_RATIO))
        yield ("latency", str(bucket), ""), _ONE


def _build_row(key: CellKey, labels: tuple[str, ...], parts: Sequence[Totals] | Sequence[Tally]) -> dict[str, Any]:
    sums = parts[0] if len(parts) == 1 else map(sum, zip(*parts, strict=True))
    names = (*CELL, *labels, "cell", *parts[0]._fields)
    return dict(zip(names, (*key, _hash_labels(*key[len(CELL) :]), *sums), strict=True))
