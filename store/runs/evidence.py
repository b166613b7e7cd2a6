"""Reading runs for what they say about a cause: versions, models, failures and requests, round by round."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import TypeVar

from sqlalchemy import ColumnElement, func, literal, select

from coalmine.alerts.cause.scene import EDITION_MARK, AgentVersion, SeenRound
from coalmine.alerts.rules.served_models import Sighting
from coalmine.core.grade import JUDGE
from coalmine.core.metrics import find_metric
from coalmine.core.run import AgentRun
from coalmine.store.database import Tx
from coalmine.store.tables.runs import rounds, runs

from .run_rows import rebuild_run
from .run_values import select_case_key, select_value
from .runs import fetch, select_runs

c = runs.c
T = TypeVar("T")


def list_sightings(tx: Tx, agent: str, source: str, round_ids: Sequence[str]) -> dict[str, dict[str, list[Sighting]]]:
    """Return the served models of each of these rounds that names one, by the name that was requested."""
    labels = (c.round_id, c.requested_model, c.served_model)
    query = select(*labels, func.count(), func.min(c.started_at), func.max(c.started_at))
    query = query.where(c.agent == agent, c.source == source, c.round_id.in_(round_ids), c.served_model != "")
    found: dict[str, dict[str, list[Sighting]]] = defaultdict(lambda: defaultdict(list))
    for round_id, requested, *sighting in tx.execute(
        query.group_by(*labels).order_by(c.served_model, c.requested_model)
    ):
        found[round_id][requested or ""].append(Sighting(*sighting))
    return dict(found)


def find_lookback_start(tx: Tx, agent: str, source: str, before: datetime, count: int) -> datetime:
    """Return the start of the earliest of the last `count` rounds before this time."""
    r = rounds.c
    query = select(r.started_at).where(r.agent == agent, r.source == source, r.started_at < before)
    return min(tx.scalars(query.order_by(r.started_at.desc()).limit(count)), default=before)


def summarise_rounds(tx: Tx, agent: str, source: str, metric: str, since: datetime, until: datetime) -> list[SeenRound]:
    """Summarise the rounds that began in this span, both ends included, oldest first."""
    labels = (c.round_id, c.commit, c.release, c.requested_model, c.system_fingerprint, c.status)
    span = _build_span_conditions(agent, source, since, until)
    query = select(*labels, func.count(), func.min(c.started_at), func.max(c.started_at)).where(*span).group_by(*labels)
    seen: dict[str, SeenRound] = {}
    for id, commit, release, model, fingerprint, status, count, first_at, last_at in tx.execute(query):
        round = seen.setdefault(id, SeenRound(first_at, last_at))
        round.first_at = min(round.first_at, first_at)
        round.last_at = max(round.last_at, last_at)
        round.runs += count
        if status != "ok":
            round.failed += count
        if commit or release or status == "ok":  # a run that crashed may not have reported its version
            round.versions[AgentVersion(commit, release)] += count
        if model:
            round.requested_models[model] += count
        if fingerprint:
            round.fingerprints[fingerprint] += count
    value = select_value(find_metric(metric))
    # An edited case is another case, as it is for the detector.
    edition = func.coalesce(c.case_hash, "") if source == "canary" else literal("")
    case = (select_case_key(source) + EDITION_MARK + edition).label("edition")
    parts = (c.round_id, case, c.commit, c.release)
    sums = select(*parts, func.count(value), func.sum(value)).where(*span).group_by(*parts)
    for id, key, commit, release, count, total in tx.execute(sums).all():
        if id in seen:  # on PostgreSQL, a write transaction may see a round arrive between two queries
            _add_results(seen[id].results, key, count, total)
            _add_results(seen[id].version_results, AgentVersion(commit, release), count, total)
    return sorted(seen.values(), key=lambda round: round.first_at)


def _add_results(results: dict[T, tuple[int, float]], key: T, count: int, total: float | None) -> None:
    known_count, known_total = results.get(key, (0, 0.0))
    results[key] = known_count + count, known_total + float(total or 0)


def sample(
    tx: Tx, agent: str, source: str, metric: str, since: datetime, until: datetime, size: int
) -> list[tuple[AgentRun, float]]:
    """Return up to `size` runs from all over the rounds that began in this span, each with its value of the metric."""
    value = select_value(find_metric(metric))
    keys = tx.scalars(
        select(c.pk).where(*_build_span_conditions(agent, source, since, until), value.is_not(None))
    ).all()
    # The keys are shuffled by a hash. Taking every nth run could miss a kind of run that repeats in a fixed order.
    chosen = sorted(keys, key=lambda pk: pk * 2654435761 % 2**32)[:size]
    query = select_runs().add_columns(value.label("value")).where(c.pk.in_(chosen))
    return [(rebuild_run(row), float(row["value"])) for row in tx.execute(query).mappings()]


def list_errors(tx: Tx, agent: str, source: str, since: datetime, until: datetime, limit: int) -> list[str]:
    """Return up to `limit` error messages of the runs that failed or timed out in the rounds of this span."""
    query = select_runs().where(
        *_build_span_conditions(agent, source, since, until), c.status.in_(["error", "timeout"])
    )
    return [run.error or "" for run in fetch(tx, query.limit(limit))]


def list_judged_since(
    tx: Tx, agent: str, source: str, since: datetime, limit: int, grade: str = JUDGE
) -> list[AgentRun]:
    """Return the first `limit` runs from this time on whose grade of this name is a pass or a fail, oldest first."""
    query = select_runs().where(c.agent == agent, c.source == source, c.started_at >= since)
    is_judged = c.judge.in_(["pass", "fail"]) if grade == JUDGE else select_value(find_metric(grade)).is_not(None)
    return fetch(tx, query.where(is_judged).order_by(c.started_at).limit(limit))


def _build_span_conditions(agent: str, source: str, since: datetime, until: datetime) -> list[ColumnElement[bool]]:
    """Return the conditions for the runs of the rounds that began in this span, without skipped runs."""
    r = rounds.c
    ids = select(r.id).where(r.agent == agent, r.source == source, r.started_at.between(since, until))
    return [c.agent == agent, c.source == source, c.round_id.in_(ids), c.status != "skipped"]
