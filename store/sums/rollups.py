"""Writing the hourly and daily sums. `trends` reads them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, repeat
from math import ceil, log
from typing import Any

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


def apply(tx: Tx, runs: Iterable[tuple[AgentRun, str]], without: Iterable[tuple[AgentRun, str]] = ()) -> None:
    """Add runs, each with its model version, to the sums, and take out those in `without`."""
    totals: dict[CellKey, list[Totals]] = defaultdict(list)
    times: dict[CellKey, list[float]] = defaultdict(list)
    counts: dict[CellKey, list[Tally]] = defaultdict(list)
    for (run, model_version), is_removed in chain(zip(runs, repeat(False)), zip(without, repeat(True))):
        assert run.started_at is not None
        at = run.started_at.timestamp()
        case_hash = "" if run.source == "traffic" else run.case_hash or ""
        labels = (run.case_key, case_hash, run.version or "", model_version, run.rerun)
        own_totals = Totals.from_run(run)
        if is_removed:
            own_totals = own_totals.negate()
        cells = [(run.agent, run.source, seconds, int(at) // seconds * seconds) for seconds in (HOUR, DAY)]
        for cell in cells:
            totals[cell + labels].append(own_totals)
            times[cell + labels].append(at)
        for names, tally in list_tallies(run):
            for cell in cells:
                counts[cell + names].append(tally.negate() if is_removed else tally)
            if len(counts) >= MOST_TALLIES_HELD:
                _add_tallies(tx, counts)
                counts.clear()
    rows = [
        _build_row(key, ROLLUP_LABELS, parts) | {"first_at": min(times[key]), "last_at": max(times[key])}
        for key, parts in totals.items()
    ]
    upsert(tx, rollups, rows, add=Totals._fields, lowest=["first_at"], highest=["last_at"])
    _add_tallies(tx, counts)


def count_failures(tx: Tx, failed: Iterable[tuple[AgentRun, int]]) -> None:
    """Add failed runs, each with the number of its kind, to the tallies."""
    counts: dict[CellKey, list[Tally]] = defaultdict(list)
    for run, number in failed:
        if run.started_at and not run.rerun:
            for seconds in (HOUR, DAY):
                start = int(run.started_at.timestamp()) // seconds * seconds
                counts[run.agent, run.source, seconds, start, "failure", str(number), ""].append(Tally(1))
    _add_tallies(tx, counts)


def _add_tallies(tx: Tx, counts: dict[CellKey, list[Tally]]) -> None:
    rows = [_build_row(key, TALLY_LABELS, parts) for key, parts in counts.items()]
    upsert(tx, tallies, [row for row in rows if any(row[name] for name in Tally._fields)], add=Tally._fields)


def list_tallies(run: AgentRun) -> Iterator[tuple[CellKey, Tally]]:
    """Yield what a run adds to the tallies, each with its values of `TALLY_LABELS`."""
    if run.status == "skipped" or run.rerun:
        return
    for name, grade in run.grades.items():
        if name != JUDGE_REVIEW:
            graded = grade.outcome != "ungraded"
            yield ("grader", name, ""), Tally(n=int(graded), hits=int(grade.outcome == "pass"), missing=int(not graded))
    for name, score in run.scores.items():
        yield ("score", name, run.case_key), Tally(1, score)
    for call in run.tool_calls:
        latency = call.latency_ms or 0.0
        yield (
            ("tool", call.name, ""),
            Tally(
                n=1, hits=int(bool(call.error)), missing=int(call.latency_ms is None), total=latency, squares=latency**2
            ),
        )
    if run.latency_ms is not None:
        bucket = ceil(log(max(run.latency_ms, 1), LATENCY_RATIO))
        yield ("latency", str(bucket), ""), Tally(1)


def _build_row(key: CellKey, labels: tuple[str, ...], parts: list[Totals] | list[Tally]) -> dict[str, Any]:
    sums = map(sum, zip(*parts, strict=True))
    return {
        **dict(zip(CELL + labels, key, strict=True)),
        "cell": hash_to_number(*key[len(CELL) :]),
        **dict(zip(parts[0]._fields, sums, strict=True)),
    }
